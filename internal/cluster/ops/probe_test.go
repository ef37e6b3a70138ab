package ops

import (
	"fmt"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/config"
)

func TestOnlyNeededPortsAreProbed(t *testing.T) {
	vxlan := v1.Kubernetes{CNI: v1.CNIVXLAN, VXLAN: v1.VXLAN{Port: 4790}}
	for _, c := range []struct {
		k                          v1.Kubernetes
		fromPlane, toPlane, joined bool
		want                       string
	}{
		{vxlan, true, true, false, "[6443/tcp 2379/tcp 2380/tcp 10250/tcp 4790/udp]"},
		{vxlan, false, true, true, "[6443/tcp 4790/udp]"},
		{vxlan, true, false, false, "[10250/tcp 4790/udp]"},
		{vxlan, false, false, true, "[4790/udp]"},
		{v1.Kubernetes{CNI: v1.CNINone}, false, false, true, "[]"},
		{v1.Kubernetes{CNI: v1.CNICalico}, false, false, false, "[5473/tcp 4789/udp]"},
		{v1.Kubernetes{CNI: v1.CNICalico}, false, false, true, "[5473/tcp]"},
	} {
		if got := fmt.Sprint(neededPorts(c.k, c.fromPlane, c.toPlane, c.joined)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestProbesGrowLinearlyAndAreSpreadOverTheNodes(t *testing.T) {
	const planes, workers = 3, 316
	var nodes []*model.Node
	for i := range planes + workers {
		node := config.Node{Name: fmt.Sprintf("n%03d", i), Role: model.RoleOf(i < planes)}
		m := &model.Machine{Config: node}
		m.Observed.Instance.ID, m.Observed.Status.Done = node.Name, i < planes
		nodes = append(nodes, &model.Node{Node: node, Current: m})
	}
	snapshot := &model.Snapshot{}
	snapshot.SetNodes(nodes)
	r := NewRunner(st.Empty(t).Env(st.HA()), snapshot)

	asked := map[*model.Machine]int{}
	for _, n := range nodes[planes:] {
		for _, peer := range append(r.controlPlanesToProbe(n.Current), r.workerToProbe(n.Current)...) {
			asked[peer]++
		}
	}
	for i, n := range nodes[:len(nodes)-1] {
		want := 1
		if i < planes {
			want = thoroughProbes + (workers-thoroughProbes)/planes
		}
		if asked[n.Current] != want {
			t.Errorf("%s is in %d probes of other nodes, not %d", n.Name, asked[n.Current], want)
		}
	}
}
