package ops

import (
	"errors"
	"slices"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// A cloud's machine tells its cgroup version only once it has booted.
func TestCgroupV1OfANewMachineIsCheckedOnceAndLeavesTheSnapshotAlone(t *testing.T) {
	booted := func(kubernetes string, knownToThePlan bool) (notes []string, err error) {
		s := st.Empty(t)
		s.NewMachinesHaveCgroupV1 = knownToThePlan
		env, snapshot := s.MustObserve(st.HAWith(kubernetes))
		env.Note = func(note string) { notes = append(notes, note) }
		r, m := NewRunner(env, snapshot), snapshot.Node("a").Current
		if r.Update(m, func(v *model.State) { v.Status.CgroupV1 = true }); m.Observed.Status.CgroupV1 {
			t.Error("the runner wrote into the snapshot")
		}
		err = errors.Join(r.checkNewCgroup(m, false), r.checkNewCgroup(m, false))
		return notes, err
	}
	if notes, err := booted("version: 1.37.2", false); err != nil || !slices.Equal(notes, []string{model.CgroupWarning("a")}) {
		t.Errorf("got %q, %v", notes, err)
	}
	if notes, err := booted("version: 1.37.2", true); err != nil || notes != nil {
		t.Errorf("after the plan's own warning, got %q, %v", notes, err)
	}
	_, err := booted("version: 1.37.2, kubeadm: {kubelet: {failCgroupV1: true}}", false)
	testenv.WantError(t, err, "would not start on a")
}
