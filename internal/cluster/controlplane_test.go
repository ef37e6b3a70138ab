package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// swappingNode plays a control plane's scripts, and records what they were for.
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
		"all works":        {tag: minor, calls: "swap swap etcd "},
		"a patch release":  {tag: "3.6.99-0", calls: "swap etcd "},
		"a bad API server": {minor, swappingNode{}, 1, "swap back:kube-apiserver ", "are put back"},
		"etcd never ran":   {minor, swappingNode{neverRan: true}, 2, "swap swap etcd back:etcd back:kube-apiserver ", "are put back"},
		"etcd ran":         {minor, swappingNode{}, 2, "swap swap etcd back:kube-apiserver ", backup},
		"a failed script":  {"3.6.99-0", swappingNode{cutOff: true}, 0, "swap etcd back:etcd back:kube-apiserver ", "connection lost. The old pods"},
	} {
		t.Run(name, func(t *testing.T) {
			before := running(t, ha()).views["c1"].status
			w := empty(t).open(withEtcdTag(v134, c.tag))
			w.Folder = state.Folder(t.TempDir())
			// It has not joined, so nobody has keys to ask its etcd with.
			m := &member{Node: w.File.Nodes[0]}
			m.Role = roleOf(true)
			m.site = &site{node: m.Node}
			m.site.view.machine.ID, m.site.view.status.Began = "1", true
			w.setMembers([]*member{m})
			must(t, os.MkdirAll(w.backupFolder(), 0o700))
			must(t, os.WriteFile(filepath.Join(w.backupFolder(), backup), nil, 0o600))

			waits := 0
			machine := kubeadm.Machine{Settings: w.settings, Node: kubeadm.Node{Name: "c1", ControlPlane: true}, Caller: &c.node}
			err := w.swapPods(t.Context(), m.site, machine, before, func(map[string]time.Time) error {
				if waits++; waits == c.failingWait {
					return errors.New("not ready")
				}
				return nil
			})
			if c.node.calls != c.calls {
				t.Errorf("the node saw %q", c.node.calls)
			}
			if c.says == "" {
				must(t, err)
			} else {
				testenv.WantError(t, err, c.says)
			}
		})
	}
}
