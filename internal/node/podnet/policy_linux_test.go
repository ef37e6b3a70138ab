package podnet_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

// announce has the API show a pod, with no address if that is empty. It returns the pod's UID.
func (r rack) announce(name, node, address string) string {
	r.t.Helper()
	pods := r.plane.Client.CoreV1().Pods("default")
	pod, err := pods.Create(r.t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "c", Image: "none"}}},
	}, metav1.CreateOptions{})
	testenv.Must(r.t, err)
	pod.Status.PodIP = address
	_, err = pods.UpdateStatus(r.t.Context(), pod, metav1.UpdateOptions{})
	testenv.Must(r.t, err)
	return string(pod.UID)
}

func TestPolicyHoldsForNewPodsAndWithoutTheAgent(t *testing.T) {
	r := twoPods(t, rack.start)
	r.announce("one", "n1", "10.244.1.2")
	r.announce("two", "n2", "10.244.2.2")
	r.pod("n1", "beside")
	r.announce("beside", "n1", "10.244.1.3")
	named := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"name": name}}
	}
	policies := r.plane.Client.NetworkingV1().NetworkPolicies("default")
	_, err := policies.Create(t.Context(), &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: "guard"}, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *named("one"), Ingress: []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{PodSelector: named("two")}}}},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	denied := func(from, to string) string {
		return fmt.Sprintf("! ip netns exec %s timeout 1 busybox wget -qO- %s:8080 || exit 1", from, to)
	}
	holds := func() {
		t.Helper()
		r.reaches("two", "10.244.1.2", "one")
		r.Sh(denied("beside", "10.244.1.2"))
	}
	r.eventually(denied("beside", "10.244.1.2"))
	holds()
	r.reaches("n1", "10.244.1.2", "one")

	// A pod gains nothing by sending as its node, which may reach every pod.
	const pings = "ip netns exec one awk '/^Icmp: [0-9]/ { print $2 }' /proc/net/snmp"
	before := r.Sh(pings)
	r.Sh(`ip -n beside address add 10.77.0.11/32 dev eth0; ip netns exec beside busybox ping -c 1 -W 1 -I 10.77.0.11 10.244.1.2 || true
ip -n beside address delete 10.77.0.11/32 dev eth0`)
	if r.Sh(pings) != before {
		t.Error("a packet with the node's address got through")
	}

	// A new pod is shut off until the plugin has told the agent whose its address is, and then works at once.
	r.pod("n1", "new")
	r.Sh(denied("new", "10.244.2.2"))
	r.Sh(inNode("n1", `echo '{"prevResult": {"ips": [{"address": "10.244.1.4/24"}]}}' |
		CNI_COMMAND=ADD CNI_ARGS=K8S_POD_UID=`+r.announce("new", "n1", "")+` /proc/self/fd/3 plugin`))
	r.Sh("ip netns exec new timeout 10 busybox wget -qO- 10.244.2.2:8080")

	r.Sh("ip netns exec n1 nft flush table inet strake-policy")
	r.eventually(denied("beside", "10.244.1.2"))
	r.stopAgent("n1")
	holds()
	r.api.down.Store(true)
	r.runAgent("n1", "10.77.0.11", v1.VXLAN{})
	r.checks("")
	holds()

	r.api.down.Store(false)
	testenv.Must(t, policies.Delete(t.Context(), "guard", metav1.DeleteOptions{}))
	r.reaches("beside", "10.244.1.2", "one")
}
