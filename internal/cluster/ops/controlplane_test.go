package ops

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// swappingNode stands for strake-node on a control plane, and records the calls that change its pods.
type swappingNode struct {
	calls            string
	swapped          agent.Swapped
	cutOff, neverRan bool
}

func (n *swappingNode) Call(_ context.Context, c rpc.Outgoing) (json.RawMessage, error) {
	switch c.Method {
	case agent.UpdateControlPlane.Name:
		var request agent.ControlPlaneRequest
		if err := json.Unmarshal(c.Request, &request); err != nil {
			return nil, err
		}
		n.calls, n.swapped = n.calls+"swap ", agent.Swapped{"kube-apiserver": time.Unix(1, 0)}
		if !request.Swap.EtcdLater {
			n.calls, n.swapped["etcd"] = n.calls+"etcd ", time.Unix(2, 0)
		}
		if n.cutOff {
			return nil, errors.New("connection lost")
		}
	case agent.RollBackEtcd.Name:
		if n.neverRan {
			n.calls += "back:etcd "
		}
		return json.Marshal(n.neverRan)
	case agent.RollBack.Name:
		for _, pod := range []string{"etcd", "kube-apiserver"} {
			if strings.Contains(string(c.Request), "/"+pod+".yaml") {
				n.calls += "back:" + pod + " "
			}
		}
	}
	return json.Marshal(n.swapped)
}

func TestALoneEtcdIsSwappedLastAndGoesBackOnlyIfItNeverRan(t *testing.T) {
	const backup, minor = "20270101T000000Z-before-etcd-change.backup", "3.7.3-0"
	for name, c := range map[string]struct {
		tag         string
		node        swappingNode
		failingWait int
		calls, says string
	}{
		"all works":         {tag: minor, calls: "swap swap etcd "},
		"a patch release":   {tag: "3.6.99-0", calls: "swap etcd "},
		"a bad API server":  {minor, swappingNode{}, 1, "swap back:kube-apiserver ", "are put back"},
		"etcd never ran":    {minor, swappingNode{neverRan: true}, 2, "swap swap etcd back:etcd back:kube-apiserver ", "are put back"},
		"etcd ran":          {minor, swappingNode{}, 2, "swap swap etcd back:kube-apiserver ", backup},
		"a lost connection": {"3.6.99-0", swappingNode{cutOff: true}, 0, "swap etcd back:etcd back:kube-apiserver ", "connection lost. The old pods"},
	} {
		t.Run(name, func(t *testing.T) {
			before := st.Running(t, st.HA()).Hosts["c1"].Status
			env, snapshot := st.Empty(t).MustObserve(st.WithEtcdTag(st.V134, c.tag))
			env.Folder = state.Folder(t.TempDir())
			r, m := NewRunner(env, snapshot), snapshot.Node("c1").Current
			// It has not joined, so nobody has keys to ask its etcd with.
			r.Update(m, func(v *model.State) { v.Instance.ID, v.Status.Began = "1", true })
			st.Must(t, os.MkdirAll(records.BackupFolder(env.Folder), 0o700))
			st.Must(t, os.WriteFile(filepath.Join(records.BackupFolder(env.Folder), backup), nil, 0o600))

			waits := 0
			machine := kubeadm.Machine{Settings: r.Settings, Node: kubeadm.Node{Name: "c1", ControlPlane: true}, Caller: &c.node}
			err := r.swapPods(t.Context(), m, machine, before, func(map[string]time.Time) error {
				if waits++; waits == c.failingWait {
					return errors.New("not ready")
				}
				return nil
			})
			if c.node.calls != c.calls {
				t.Errorf("the node saw %q", c.node.calls)
			}
			if c.says == "" {
				st.Must(t, err)
			} else {
				testenv.WantError(t, err, c.says)
			}
		})
	}
}
