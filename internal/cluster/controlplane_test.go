package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// swappingNode plays a control plane's scripts, and records what they were for.
type swappingNode struct {
	calls, swapped   string
	cutOff, neverRan bool
}

func (n *swappingNode) Run(_ context.Context, c remote.Command) ([]byte, error) {
	switch c.Step {
	case "update the control plane":
		n.calls, n.swapped = n.calls+"swap ", "kube-apiserver.yaml 1.000\n"
		if strings.Contains(c.Script, "etcd_later=false") {
			n.calls, n.swapped = n.calls+"etcd ", n.swapped+"etcd.yaml 2.000\n"
		}
		if n.cutOff {
			return nil, errors.New("connection lost")
		}
	case "put back etcd's pod":
		if n.neverRan {
			n.calls += "back:etcd "
			return []byte("back\n"), nil
		}
	case "put back the control plane's pods":
		for _, pod := range []string{"etcd", "kube-apiserver"} {
			if strings.Contains(c.Script, "/"+pod+".yaml") {
				n.calls += "back:" + pod + " "
			}
		}
	}
	return []byte(n.swapped), nil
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
			machine := scriptedKubeadm{kubeadm.Machine{Settings: w.settings, Node: kubeadm.Node{Name: "c1", ControlPlane: true}, Runner: &c.node}}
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

type scriptedKubeadm struct{ kubeadm.Machine }

func (k scriptedKubeadm) Reset(ctx context.Context) error { return k.Machine.Reset(ctx, "") }
