package model_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func TestEachNodeHasThePhaseThatItsMachineShows(t *testing.T) {
	text := func(more string) string {
		return st.File(st.V134, st.Planes("joined: {}"), st.Workers("absent: {}, booted: {}, blank: {}, joining: {}, unreachable: {}"+more))
	}
	s := st.Running(t, text(", removed: {}"))
	s.Lose("absent")
	delete(s.Hosts, "booted")
	s.Hosts["blank"].Status = kubeadm.Status{}
	s.Reset("joining")
	s.CutOff("unreachable", model.ErrStopped)

	_, snapshot := s.MustObserve(text(""))
	for name, want := range map[string]model.Phase{
		"absent": model.Absent, "booted": model.Booted, "blank": model.Blank, "joining": model.Joining, "joined": model.Joined,
		"unreachable": model.Unreachable, "removed": model.Removed,
	} {
		if got := snapshot.Node(name).Phase(); got != want {
			t.Errorf("%s is in phase %d, want %d", name, got, want)
		}
	}
}
