package ops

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
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// oneAPI gives the same client of the API for every target.
type oneAPI struct {
	connect.Clients
	api connect.API
}

func (c oneAPI) API(connect.Target) (connect.API, error) { return c.api, nil }

// The plan sees only our Nodes, and the API then has others under their names.
func TestStepsTouchOnlyOurNodes(t *testing.T) {
	ctx, plane := t.Context(), cplane.Start(t)
	client, err := kube.ConnectTo(plane.Config)
	st.Must(t, err)
	defer client.Close()
	api := connect.Kubernetes(client)
	register := func(node kube.Node) {
		_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Status: corev1.NodeStatus{
			NodeInfo:  corev1.NodeSystemInfo{MachineID: node.MachineID},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: node.InternalIP.String()}},
		}}, metav1.CreateOptions{})
		st.Must(t, err)
	}
	left := func() string {
		nodes, err := client.Nodes(ctx)
		st.Must(t, err)
		var names []string
		for name, node := range nodes {
			names = append(names, fmt.Sprint(name, " cordoned:", node.Unschedulable))
		}
		slices.Sort(names)
		return strings.Join(names, ", ")
	}

	s := st.Running(t, st.File(st.V134, st.Planes("c1: {}"), st.Workers("lost: {}, taken: {}, leaves: {}, left: {}, held: {}")))
	s.Lose("lost")
	s.Lose("taken")
	for _, name := range []string{"leaves", "left", "held"} {
		// A machine that kubeadm has not been on needs no reset, and so no SSH.
		s.Hosts[name].Status = kubeadm.Status{}
	}
	delete(s.API.Nodes["lost"].Annotations, st.ClaimMark)
	env, snapshot := s.MustObserve(st.File(st.V134, st.Planes("c1: {}"), st.Workers("lost: {}, taken: {}")))
	env.Clients = oneAPI{api: api}
	r := NewRunner(env, snapshot)
	for _, node := range []kube.Node{s.API.Nodes["lost"], st.JoinedByHand("taken"), s.API.Nodes["leaves"], st.JoinedByHand("left"), s.API.Nodes["held"]} {
		register(node)
	}
	_, err = client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "own"}}, metav1.CreateOptions{})
	st.Must(t, err)
	_, err = client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: corev1.PodSpec{
		NodeName: "held", ServiceAccountName: "own", Containers: []corev1.Container{{Name: "app", Image: "app.invalid/app"}},
	}}, metav1.CreateOptions{})
	st.Must(t, err)

	// The mark outlasts the recorded address, which preparing the new machine overwrites.
	st.Must(t, r.Run(ctx, nil, model.ClaimNode{Node: s.API.Nodes["lost"]}))
	st.Must(t, records.AmendNode(s.Store, "lost", func(record *model.NodeRecord) { record.Address = netip.MustParseAddr("10.77.9.9") }))
	st.Must(t, r.clearForJoin(ctx, nil, api, r.Node("lost")))
	testenv.WantError(t, r.clearForJoin(ctx, nil, api, r.Node("taken")), "that Strake did not join, on 192.0.2.9", "kubectl delete node taken")
	st.Must(t, errors.Join(r.leave(ctx, nil, r.Node("leaves")), r.leave(ctx, nil, r.Node("left"))))
	testenv.WantError(t, r.leave(ctx, nil, r.Node("held")), "default/bare", "kubernetes.drain.force")
	if got, want := left(), "held cordoned:false, left cordoned:false, taken cordoned:false"; got != want {
		t.Errorf("the Nodes are %s, want %s", got, want)
	}

	// A Node that is registered between the check and the deletion stays too.
	seen, _, err := client.Node(ctx, "held")
	st.Must(t, errors.Join(err, client.DeleteNode(ctx, seen)))
	register(st.JoinedByHand("held"))
	testenv.WantError(t, client.DeleteNode(ctx, seen), "registered anew")
}
