package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func joinedByHand(name string) kube.Node {
	return kube.Node{Name: name, MachineID: "theirs", InternalIP: netip.MustParseAddr("192.0.2.9"), Ready: true}
}

const notOurs = "that Strake did not join, on 192.0.2.9"

func TestANodeThatSomeoneElseJoinedIsRefusedInThePlan(t *testing.T) {
	s := running(t, small())
	s.api.nodes["d"] = joinedByHand("d")
	s.refuses(strings.Replace(small(), "c: {}", "c: {}, d: {}", 1), Request{}, notOurs)

	// Strake has prepared the machine, and someone else has joined it.
	s = running(t, small())
	s.views["b"].status = kubeadm.Status{}
	delete(s.api.nodes["b"].Annotations, claimMark)
	s.refuses(small(), Request{}, "a Node b that Strake did not join")

	// Another machine's kubelet takes over the Node of a lost one, marks and all.
	for _, claimed := range []bool{true, false} {
		s = running(t, small())
		s.lose("a")
		node := joinedByHand("a")
		if node.Annotations = s.api.nodes["a"].Annotations; !claimed {
			delete(node.Annotations, claimMark)
		}
		s.api.nodes["a"] = node
		s.refuses(small(), Request{}, notOurs)
	}
}

func TestSomeoneElsesNodeOutlivesTheNodeThatLeftTheFile(t *testing.T) {
	without := strings.Replace(small(), ", c: {}", "", 1)
	s := running(t, small())
	s.lose("c")
	s.expect(without, "delete node/c")
	s.api.nodes["c"] = joinedByHand("c")
	s.expect(without)
	s.consent(without, "")
	if _, recorded := nodeRecords.Get(s.store, "c"); recorded {
		t.Error("the state still has the node")
	}
}

func TestUnmarkedNodesAreKnownByTheirMachinesAndMarked(t *testing.T) {
	s := running(t, small())
	for _, node := range s.api.nodes {
		delete(node.Annotations, claimMark)
	}
	s.expect(small(), "update node-mark/a", "update node-mark/b", "update node-mark/c", "update node-mark/c1")
	s.lose("b")
	s.wipe("c")
	line := rehearsal(t, s, small(), "a")
	line.inOrder(t, "update node-mark/b", "create host/b", "create node/b", "create node/c", "delete node/a")
	line.inOrder(t, "update node-mark/c", "create node/c")
}

func TestOnlyOurEtcdMembersAreRemoved(t *testing.T) {
	s := running(t, ha())
	s.api.etcd.members = append(s.api.etcd.members, etcd.Member{ID: 0xabc, Name: "theirs", PeerAddress: joinedByHand("").InternalIP, Started: true})
	for _, registered := range []bool{false, true} {
		if registered {
			s.api.nodes["theirs"] = joinedByHand("theirs")
		}
		p, err := s.compare(ha(), Request{})
		must(t, err)
		if p.changes("etcd-member/abc") || !strings.Contains(strings.Join(p.warnings, ""), "etcdctl member remove abc") {
			t.Errorf("the warnings are %q", p.warnings)
		}
	}

	s = running(t, ha())
	s.lose("c3")
	delete(s.api.nodes, "c3")
	if got := s.changes(strings.Replace(ha(), "c3", "c4", 1)); !slices.Contains(got, "delete etcd-member/3ec") {
		t.Errorf("got %q", got)
	}
}

// The plan sees only our Nodes, and the API then has others under their names.
func TestStepsTouchOnlyOurNodes(t *testing.T) {
	ctx, plane := t.Context(), cplane.Start(t)
	client, err := kube.ConnectTo(plane.Config)
	must(t, err)
	defer client.Close()
	api := connect.Kubernetes(client)
	register := func(node kube.Node) {
		_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Status: corev1.NodeStatus{
			NodeInfo:  corev1.NodeSystemInfo{MachineID: node.MachineID},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: node.InternalIP.String()}},
		}}, metav1.CreateOptions{})
		must(t, err)
	}
	left := func() string {
		nodes, err := client.Nodes(ctx)
		must(t, err)
		var names []string
		for name, node := range nodes {
			names = append(names, fmt.Sprint(name, " cordoned:", node.Unschedulable))
		}
		slices.Sort(names)
		return strings.Join(names, ", ")
	}

	s := running(t, file(v134, planes("c1: {}"), workers("lost: {}, taken: {}, leaves: {}, left: {}, held: {}")))
	s.lose("lost")
	s.lose("taken")
	for _, name := range []string{"leaves", "left", "held"} {
		// A machine that kubeadm has not been on needs no reset, and so no SSH.
		s.views[name].status = kubeadm.Status{}
	}
	delete(s.api.nodes["lost"].Annotations, claimMark)
	p, err := s.compare(file(v134, planes("c1: {}"), workers("lost: {}, taken: {}")), Request{})
	must(t, err)
	p.client = api
	for _, node := range []kube.Node{s.api.nodes["lost"], joinedByHand("taken"), s.api.nodes["leaves"], joinedByHand("left"), s.api.nodes["held"]} {
		register(node)
	}
	_, err = client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "own"}}, metav1.CreateOptions{})
	must(t, err)
	_, err = client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: corev1.PodSpec{
		NodeName: "held", ServiceAccountName: "own", Containers: []corev1.Container{{Name: "app", Image: "app.invalid/app"}},
	}}, metav1.CreateOptions{})
	must(t, err)

	// The mark outlasts the recorded address, which entering the new machine overwrites.
	must(t, p.byAddress["node-mark/lost"].Up(ctx, nil))
	must(t, p.amend("lost", func(r *nodeRecord) { r.Address = netip.MustParseAddr("10.77.9.9") }))
	must(t, p.clearWay(ctx, nil, api, p.member("lost")))
	testenv.WantError(t, p.clearWay(ctx, nil, api, p.member("taken")), notOurs, "kubectl delete node taken")
	must(t, errors.Join(p.leave(ctx, nil, p.member("leaves")), p.leave(ctx, nil, p.member("left"))))
	testenv.WantError(t, p.leave(ctx, nil, p.member("held")), "default/bare", "kubernetes.drain.force")
	if got, want := left(), "held cordoned:false, left cordoned:false, taken cordoned:false"; got != want {
		t.Errorf("the Nodes are %s, want %s", got, want)
	}

	// A Node that is registered between the check and the deletion stays too.
	seen, _, err := client.Node(ctx, "held")
	must(t, errors.Join(err, client.DeleteNode(ctx, seen)))
	register(joinedByHand("held"))
	testenv.WantError(t, client.DeleteNode(ctx, seen), "registered anew")
}
