package plan

import (
	"slices"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAMachinesMarkProtectsItWhereTheFileIsSilent(t *testing.T) {
	text := func(fields string) string {
		return st.File(st.V134, st.Planes("cp: {}"), st.Workers("w: {"+fields+"}"))
	}
	s := running(t, text(""))
	s.Machines[1].Protected = true
	s.refuses(text(""), request{Replace: []string{"w"}}, "w is protected, and would be replaced")
	s.refuses(st.File(st.V134, st.Planes("cp: {}")), request{}, "w is protected, and has left the file")
	s.expect(text(""))
	st.Must(t, records.AmendNode(s.Store, "w", func(r *model.NodeRecord) { r.Protect = true }))
	s.expect(text(""), "update protection/w")
	if changes := s.changes(text("protect: false"), "w"); !slices.Contains(changes, "replace machine/w") {
		t.Errorf("the plan is %q", changes)
	}
}

func TestAPartialPlanLiftsNoProtection(t *testing.T) {
	text := st.File(st.V134, st.Planes("cp: {}"), st.Workers("v: {}, w: {}"))
	s := running(t, text)
	s.Machines[2].Protected = true
	st.Must(t, records.AmendNode(s.Store, "w", func(r *model.NodeRecord) { r.Protect = true }))
	s.CutOff("v", model.ErrStopped)
	if changes := s.changes(text); slices.Contains(changes, "update protection/w") {
		t.Errorf("the plan is %q", changes)
	}
}

func TestAProtectedNodesDiskIsNotErased(t *testing.T) {
	text := st.File(st.V134, st.Planes("cp: {}"), st.Workers("w: {protect: true}"))
	_, snapshot := running(t, text).MustObserve(text)
	snapshot.Infrastructure.Resources = []engine.Resource{
		{Address: "disk/w/data", Layer: engine.Hosts, Diff: engine.Diff{Action: engine.Update, Destructive: true}},
	}
	_, err := Build(snapshot, Request{Until: engine.Addons, Addons: noAddons{}})
	testenv.WantError(t, err, "w is protected, and would lose data: update disk/w/data")
}
