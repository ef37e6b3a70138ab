package upcloud

import (
	"strings"
	"testing"
)

const dataDisk = "demo-control-1-data"

func TestNewDisksAreEncryptedUnlessTheFileSaysNo(t *testing.T) {
	const rootSetting = ", rootDisk: {encrypted: false}"
	a := start(t, base, single, "zone: fi-hel1", "zone: fi-hel1"+rootSetting, "size: 1Gi", "size: 1Gi, encrypted: false")
	encrypted := func(title, want string) { t.Helper(); a.shows("storage", title, `"encrypted":"`+want+`"`) }
	a.applies()
	encrypted("demo-control-1-root", "no")
	encrypted(dataDisk, "no")

	a.edit(rootSetting, "", ", encrypted: false", "")
	a.plans()
	a.edit("count: 1", "count: 3")
	a.applies()
	encrypted("demo-control-2-root", "yes")
	encrypted("demo-control-2-data", "yes")

	a.edit("zone: fi-hel1", "zone: fi-hel1, rootDisk: {encrypted: true}")
	if change := a.plans("replace machine/demo-control-1")[0]; !change.Destructive {
		t.Errorf("the plan says %+v", change)
	}
	a.applies("the root disk's encryption changed")
	encrypted("demo-control-1-root", "yes")
	encrypted(dataDisk, "no")
}

func TestLiftingKeepAtADestroyNamesTheVolume(t *testing.T) {
	for _, name := range []string{"attached", "detached"} {
		t.Run(name, func(t *testing.T) {
			a := start(t, base, single)
			a.applies()
			data := a.object("storage", dataDisk).ID
			if name == "detached" {
				a.Strake(0, "destroy --yes", data, "which has keep")
			}
			a.edit("size: 1Gi", "size: 1Gi, keep: false")
			a.Strake(0, "destroy --yes", "volume/demo-control-1/data/"+data, "it was kept, and the file now lifts that")
			a.holds()
		})
	}
}

func TestAKeptVolumeOutlivesAReplacementThatLiftsKeep(t *testing.T) {
	a := start(t, base, single)
	a.applies()
	data := a.object("storage", dataDisk).ID
	a.edit("size: 1Gi", "size: 1Gi, keep: false")
	a.Strake(0, "apply --yes --replace demo-control-1"+until, data+" (data of demo-control-1) was kept")
	a.plans()
	a.shows("server", "demo-control-1", data)
}

func TestKeptVolumesAreNotAnotherFoldersToDeleteOrTake(t *testing.T) {
	a := start(t, base, single)
	a.applies()
	a.Strake(0, "destroy --yes")
	data := a.object("storage", dataDisk).ID

	other := a.colleague()
	other.Strake(1, "apply --yes"+until, data, "state recover")
	other.edit("size: 1Gi", "size: 1Gi, keep: false")
	other.Strake(1, "destroy --yes", data)
	a.holds("upcloud:storage " + dataDisk)

	a.applies(data + ", inherited with its data")
	a.shows("server", "demo-control-1", data)
	if volume, server := a.object("storage", dataDisk), a.object("server", "demo-control-1"); volume.Tags[idLabel] != server.Tags[idLabel] {
		t.Errorf("the volume has %v, and its server %v", volume.Tags, server.Tags)
	}
}

func TestALostVolumeIsNamed(t *testing.T) {
	a := start(t, base, single)
	a.applies()
	a.byHand("POST", a.path("server", "demo-control-1")+"/storage/detach", `{"storage_device": {"address": "virtio:1"}}`)
	a.byHand("DELETE", a.path("storage", dataDisk), "")
	a.applies("has lost the volume of its disk data")
}

func TestAProtectedNodeKeepsItsDisks(t *testing.T) {
	a := start(t, base, single, "size: 1Gi", "size: 1Gi, keep: false", "count: 1", "count: 1, protect: true")
	a.applies()
	data := a.object("storage", dataDisk).ID
	a.edit("data:", "renamed:")
	a.Strake(1, "apply --yes"+until, "demo-control-1 is protected, and would lose data")

	a.edit("renamed:", "data:")
	a.deleteServer("demo-control-1")
	counts := a.applies("the root disk of demo-control-1) is on no server").Calls.Counts()
	if server := a.shows("server", "demo-control-1"); !strings.Contains(server, data) || counts["upcloud:DeleteStorage"] > 0 {
		t.Errorf("after %v the new server is %s", counts, server)
	}
}

func TestKeepHoldsInTheEditThatTurnsItOn(t *testing.T) {
	const disk = "demo-web-2-data"
	for _, c := range []struct {
		name, command string
		serverLost    bool
	}{
		{"destroy", "destroy --yes", false},
		{"destroy with the server lost", "destroy --yes", true},
		{"replace", "apply --yes --replace demo-web-2" + until, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			a := start(t, base, single, ", disks: {data: {size: 1Gi}}}", "}\n  web: {count: 2, disks: {data: {size: 1Gi, keep: false}}}")
			a.applies()
			id := a.object("storage", disk).ID
			if c.serverLost {
				a.deleteServer("demo-web-2")
			}
			a.edit("keep: false", "keep: true")
			a.Strake(0, c.command)
			if volume := a.object("storage", disk); volume.ID != id || volume.Tags[keepLabel] != "yes" {
				t.Errorf("%s is now %+v", id, volume)
			}
			a.applies()
			a.shows("server", "demo-web-2", id)
		})
	}
}
