package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestEverythingCarriesTheID(t *testing.T) {
	onEach(t, []string{"ec2", "upcloud", "eks"}, func(t *testing.T, a *user) {
		a.run(apply)
		wantOneID(t, a.account)
	})
}

func wantOneID(t *testing.T, a *account) {
	t.Helper()
	ids := map[string]bool{}
	for _, r := range a.Resources() {
		if r.Tags["strake:cluster"]+r.Tags["strake-cluster"] == "" {
			continue
		}
		id := r.Tags["strake:id"] + r.Tags["strake-id"]
		if ids[id] = true; id == "" || len(ids) > 1 {
			t.Errorf("%s %s has the id %q, among %v", r.Kind, r.Name, id, ids)
		}
	}
}

func TestLeftoverStateTouchesNoOtherCluster(t *testing.T) {
	onEach(t, clouds, func(_ *testing.T, a *user) {
		a.expect(a.denied(apply), 1)
		b := a.user("b", a.spec)
		b.run(apply)
		a.stops("another demo", "state recover")
		a.pool = "other"
		a.stops("another demo")
		a.user("c", b.spec).stops("no state for it here")
		b.run(plan + " --detailed-exitcode")
	})
}

func TestTheStateOfAnEarlierClusterIsRefused(t *testing.T) {
	onEach(t, clouds, func(_ *testing.T, a *user) {
		a.run(apply)
		earlier := a.saveState()
		a.run(destroy)
		a.run(apply)
		a.restoreState(earlier)
		a.stops("out of date", "state recover")
	})
}

func TestOlderStateOfTheSameClusterIsRefused(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.run(apply)
		older := a.saveState()
		a.count = 2
		a.run(apply)
		grown := a.saveState()
		a.restoreState(older)
		a.stops("older than the cluster", "demo-dbs-2")

		a.restoreState(grown)
		a.run(apply + " --replace demo-dbs-1")
		replaced := a.saveState()
		a.restoreState(grown)
		a.stops("older than the cluster", "demo-dbs-1")

		grown = replaced
		a.restoreState(grown)
		a.pool = "pgs"
		a.run("state mv dbs pgs")
		a.run(apply)
		a.restoreState(grown)
		a.stops("older than the cluster", "demo-dbs-1")
	})
}

func TestOlderStateDeletesNoNewerEKSPool(t *testing.T) {
	a := newAccount(t).user("a", demo("eks"))
	a.run(apply)
	older := a.saveState()
	a.poolFields = "}, more: {count: 1"
	a.run(apply)
	a.poolFields = ""
	a.restoreState(older)
	a.stops("older than the cluster", "the pool more")
	a.run("state recover --yes")
	a.run(apply, "- pool/more")
}

func TestADeletedNodeNamesItsVolumes(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.count, a.diskFields = 3, ", keep: false"
		a.run(apply)
		a.count = 2
		a.run(apply, "disks.data.volume", "(deleted)")
		a.count, a.diskFields = 1, ""
		a.expect(a.try(apply), 1, "demo-dbs-2 would be deleted with its disk data")
		a.count = 2
		a.run(apply)
		a.count = 1
		a.run(apply, "disks.data.volume", "(kept)")
	})
}

func TestAClusterCannotChangeItsProvider(t *testing.T) {
	onEach(t, clouds, func(_ *testing.T, a *user) {
		a.run(apply)
		home := a.cloud
		for _, a.cloud = range clouds {
			if a.cloud != home {
				a.stops("demo is on "+home, "A cluster cannot move")
			}
		}
	})
}

func TestAManagedClusterIsRecovered(t *testing.T) {
	onEach(t, []string{"eks", "decort"}, func(t *testing.T, a *user) {
		b := a.user("b", a.spec)
		b.expect(b.denied(apply), 1)
		a.run(apply)
		b.expect(b.try("state recover"), 1, "nothing was changed")
		b.run("state recover --yes")
		b.run(plan + " --detailed-exitcode")
		a.run(plan + " --detailed-exitcode")
		if b.run(destroy); len(a.Resources()) > 0 {
			t.Errorf("destroy left %q", a.Holdings())
		}
	})
}

func TestKeptVolumesPassOnlyToTheirOwnStateOrOnRequest(t *testing.T) {
	onEach(t, machineClouds, func(t *testing.T, a *user) {
		a.run(apply)
		kept := a.keptVolumes()
		a.run(destroy, kept[0])
		a.run(destroy, "Nothing of demo exists")
		a.run(apply, kept[0]+", inherited with its data")
		a.run(plan + " --detailed-exitcode")
		wantOneID(t, a.account)
		a.run(destroy)

		b := a.user("b", a.spec)
		b.stops(kept[0], "state recover")
		b.diskFields = ", keep: false"
		b.stops(kept[0])
		b.diskFields = ""
		b.run("state recover --yes", kept[0])
		b.run(apply, kept[0]+", inherited with its data")
		if got := a.keptVolumes(); !slices.Equal(got, kept) {
			t.Fatalf("the kept volumes were %q, and are %q", kept, got)
		}
		a.stops("no state for it here")
		b.run(destroy)
		b.diskFields = ", keep: false"
		if b.run(destroy, kept[0]); len(a.Resources()) > 0 || len(b.saveState()) > 0 {
			t.Errorf("destroy left %q, and the state %q", a.Holdings(), b.saveState())
		}
	})
}

func TestAVolumeThatGetsKeepAsItIsDestroyedIsInherited(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.diskFields = ", keep: false"
		a.run(apply)
		a.diskFields = ""
		a.run(destroy, "Kept: ")
		a.run(apply, "inherited with its data")
	})
}

func TestAReplacementThatLiftsKeepDoesWhatItsPlanSays(t *testing.T) {
	onEach(t, machineClouds, func(t *testing.T, a *user) {
		a.run(apply)
		volume := a.keptVolumes()[0]
		a.diskFields = ", keep: false"
		said := a.run(apply + " --replace demo-dbs-1").Stdout
		exists := slices.ContainsFunc(a.Resources(), func(r sandbox.Resource) bool { return r.ID == volume })
		if !exists || !strings.Contains(said, volume+", inherited with its data") {
			t.Errorf("the volume exists: %v, and the plan said\n%s", exists, said)
		}
		a.run(plan + " --detailed-exitcode")
	})
}

func TestADestroyedClustersStateSparesTheVolumesOfOneThatRunsAgain(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.run(apply)
		b := a.user("b", a.spec)
		b.restoreState(a.saveState())
		a.run(destroy)
		b.disk = "other"
		b.run(apply)
		a.diskFields = ", keep: false"
		a.stops("no state for it here")
	})
}

func TestThePlanSaysThatAVolumeIsLost(t *testing.T) {
	onEach(t, machineClouds, func(t *testing.T, a *user) {
		a.run(apply)
		a.run(destroy)
		volume := a.keptVolumes()[0]
		deletion := request{Method: "DELETE", Path: "/1.3/storage/" + volume}
		if a.cloud == "ec2" {
			deletion = request{
				Method: "POST", Path: "/", Scope: []string{"eu-central-1", "ec2"}, Body: "Action=DeleteVolume&Version=2016-11-15&VolumeId=" + volume,
				Header: map[string]string{"Content-Type": "application/x-www-form-urlencoded"},
			}
		}
		_, err := a.send(t.Context(), deletion, "")
		testenv.Must(t, err)
		a.run(apply, volume+" (lost)", "demo-dbs-1 has lost the volume of its disk data")
		a.run(plan + " --detailed-exitcode")
	})
}

func TestProtectionCoversDisksAndOutlivesOlderState(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.diskFields = ", keep: false"
		a.run(apply)
		older := a.saveState()
		a.poolFields = ", protect: true"
		a.run(apply, "protection/demo-dbs-1")
		a.run(plan + " --detailed-exitcode")

		a.disk = "pgdata"
		a.expect(a.try(apply), 1, "demo-dbs-1 is protected, and would lose data")
		a.disk, a.pool, a.poolFields = "data", "pgs", ""
		a.restoreState(older)
		a.stops("demo-dbs-1 is protected")
		a.pool = "dbs"
		a.run(apply, "It stays protected")
		a.expect(a.try(destroy), 1, "demo-dbs-1 is protected")
		a.poolFields = ", protect: false"
		a.run(apply, "protection/demo-dbs-1")
		a.pool = "pgs"
		a.run(apply)
	})
}

func TestARenameSaysWhatWillHappen(t *testing.T) {
	onEach(t, machineClouds, func(_ *testing.T, a *user) {
		a.run(apply)
		volume := a.keptVolumes()[0]
		a.disk = "pgdata"
		a.run(plan, "a disk cannot be renamed: pgdata starts empty", volume+" of demo-dbs-1 is detached and kept")
		a.disk, a.pool = "data", "pgs"
		a.run(plan, "`strake state mv dbs pgs`", volume)
		a.run("state mv dbs pgs")
		a.run(apply)
		a.run(destroy)
		a.run(apply, "demo-dbs-1", volume+", inherited with its data")
		a.run(destroy)
		a.pool = "third"
		a.run(plan, "`strake state mv pgs third`", volume)
		a.run("state mv pgs third")
		a.run(apply, volume+", inherited with its data")
	})
}

func TestARenamedClusterIsNotForgotten(t *testing.T) {
	onEach(t, clouds, func(_ *testing.T, a *user) {
		a.run(apply)
		a.name = "prod"
		a.run(plan, "warning", "demo")
		a.expect(a.try(destroy), a.try(destroy).Status, "demo")
	})
}

func TestRemovingAPoolIsMarkedDestructive(t *testing.T) {
	onEach(t, clouds, func(t *testing.T, a *user) {
		a.run(apply)
		a.pool = "other"
		changes := a.changes(a.try(plan + " -o json"))
		if !slices.ContainsFunc(changes, func(c engine.Change) bool { return c.Destructive && strings.Contains(string(c.Address), "dbs") }) {
			t.Errorf("nothing of the pool is marked: %+v", changes)
		}
	})
}

func TestEditsToAStoppedClusterWait(t *testing.T) {
	onEach(t, machineClouds, func(t *testing.T, a *user) {
		a.run(apply)
		a.name += "\nstopped: true"
		a.run(apply)
		a.count = 2
		if result := a.run(plan, "wait", "create machine/demo-dbs-2"); strings.Contains(result.Stdout, "is as the file says") {
			t.Errorf("the plan says\n%s", result.Stdout)
		}
	})
}

func TestARefusedCreateLeavesNothingToWaitFor(t *testing.T) {
	onEach(t, clouds, func(t *testing.T, a *user) {
		a.expect(a.denied(apply), 1)
		if state := a.run("state show").Stdout; strings.Contains(state, `"intent"`) {
			t.Errorf("the state is\n%s", state)
		}
	})
}
