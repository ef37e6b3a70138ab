package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

const notOurs = "that Strake did not join, on 192.0.2.9"

func TestANodeThatSomeoneElseJoinedIsRefusedInThePlan(t *testing.T) {
	s := running(t, st.Small())
	s.API.Nodes["d"] = st.JoinedByHand("d")
	s.refuses(strings.Replace(st.Small(), "c: {}", "c: {}, d: {}", 1), request{}, notOurs)

	// Strake has prepared the machine, and someone else has joined it.
	s = running(t, st.Small())
	s.Hosts["b"].Status = kubeadm.Status{}
	delete(s.API.Nodes["b"].Annotations, st.ClaimMark)
	s.refuses(st.Small(), request{}, "a Node b that Strake did not join")

	// Another machine's kubelet takes over the Node of a lost one, marks and all.
	for _, claimed := range []bool{true, false} {
		s = running(t, st.Small())
		s.Lose("a")
		node := st.JoinedByHand("a")
		if node.Annotations = s.API.Nodes["a"].Annotations; !claimed {
			delete(node.Annotations, st.ClaimMark)
		}
		s.API.Nodes["a"] = node
		s.refuses(st.Small(), request{}, notOurs)
	}
}

func TestSomeoneElsesNodeOutlivesTheNodeThatLeftTheFile(t *testing.T) {
	without := strings.Replace(st.Small(), ", c: {}", "", 1)
	s := running(t, st.Small())
	s.Lose("c")
	s.expect(without, "delete node/c")
	s.API.Nodes["c"] = st.JoinedByHand("c")
	s.expect(without)
	s.begin(without, "")
	if _, recorded := records.Nodes.Get(s.Store, "c"); recorded {
		t.Error("the state still has the node")
	}
}

func TestUnmarkedNodesAreKnownByTheirMachinesAndMarked(t *testing.T) {
	s := running(t, st.Small())
	for _, node := range s.API.Nodes {
		delete(node.Annotations, st.ClaimMark)
	}
	s.expect(st.Small(), "update node-mark/a", "update node-mark/b", "update node-mark/c", "update node-mark/c1")
	s.Lose("b")
	s.Reset("c")
	line := timelineOf(t, s, st.Small(), "a")
	line.inOrder(t, "update node-mark/b", "create host/b", "create node/b", "create node/c", "delete node/a")
	line.inOrder(t, "update node-mark/c", "create node/c")
}

func TestOnlyOurEtcdMembersAreRemoved(t *testing.T) {
	s := running(t, st.HA())
	s.API.Etcd.Members = append(s.API.Etcd.Members, etcd.Member{ID: 0xabc, Name: "theirs", PeerAddress: st.JoinedByHand("").InternalIP, Started: true})
	for _, registered := range []bool{false, true} {
		if registered {
			s.API.Nodes["theirs"] = st.JoinedByHand("theirs")
		}
		p := s.plan(st.HA())
		if p.changes("etcd-member/abc") || !strings.Contains(strings.Join(p.Warnings, ""), "etcdctl member remove abc") {
			t.Errorf("the warnings are %q", p.Warnings)
		}
	}

	s = running(t, st.HA())
	s.Lose("c3")
	delete(s.API.Nodes, "c3")
	if got := s.changes(strings.Replace(st.HA(), "c3", "c4", 1)); !slices.Contains(got, "delete etcd-member/3ec") {
		t.Errorf("got %q", got)
	}
}
