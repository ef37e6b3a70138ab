package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
)

func withDisks(disks string) string { return "pools: {p: {nodes: {a: {disks: {" + disks + "}}}}}" }

const unkept = "data: {size: 4Mi, keep: false}"

// write puts a word on the disk data of the node a, through its device.
func (r *run) write() *run {
	r.Helper()
	r.must(os.WriteFile("/dev/"+r.device("data"), []byte("written"), 0))
	return r
}

func (r *run) written(disk string) bool {
	r.Helper()
	return strings.HasPrefix(r.read("/dev/"+r.device(disk)), "written")
}

// replace replaces the machine of the node a, the old one first.
func (r *run) replace() *run {
	r.Helper()
	r.must(r.Delete(r.Context(), nil, r.find("a"), provider.Request{}))
	r.observe()
	return r.apply()
}

func (r *run) wantDeletion(resource engine.Resource, id, reason string) {
	r.Helper()
	if resource.Address != "volume/a/data" || resource.Action != engine.Delete || !resource.Destructive ||
		resource.Fields[0].From != id || !strings.Contains(resource.Reason, reason) {
		r.Fatalf("got %s %+v, want the deletion of %s since %s", resource.Address, resource.Diff, id, reason)
	}
}

func TestRenamedDiskIsKeptAndComesBack(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply().write()
	volume := r.Volumes[0]
	equal(t, "the volume", volume, provider.Volume{ID: volume.ID, Node: "a", Disk: "data", Keep: true, Machine: r.find("a").ID})

	r = c.open("demo", withDisks("other: {size: 4Mi}"))
	r.plan()
	if warnings := fmt.Sprint(r.changes(r.cluster.Nodes).Warnings); !strings.Contains(warnings, volume.ID+" of a is kept") {
		t.Errorf("the warnings are %s", warnings)
	}
	r.apply()
	equal(t, "the new disk has the data", r.written("other"), false)
	equal(t, "the kept volume", r.Volumes[0], provider.Volume{ID: volume.ID, Node: "a", Disk: "data", Keep: true})

	smaller := c.open("demo", withDisks("data: {size: 2Mi}"))
	_, err := smaller.Plan(provider.Request{Nodes: smaller.cluster.Nodes})
	c.refused(err, "the disk data of a cannot shrink from 4Mi to 2Mi")
	equal(t, "the data is back", c.open("demo", withDisk).apply().written("data"), true)
}

func TestDiskThatComesBackWhileInUseKeepsItsDevice(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply()
	device := "/dev/" + r.device("data")
	user, err := os.Open(device)
	c.must(err)
	defer user.Close()
	c.open("demo", withDisks("")).apply()
	c.open("demo", withDisk).apply()
	c.must(user.Close())
	equal(t, "loop devices", len(loop.In(r.local.folder)), 1)
	equal(t, "its size", len(c.read(device)), 4*mebibyte)

	c.open("demo", withDisks("")).apply()
	c.await("the device to go", func() bool { return len(loop.In(r.local.folder)) == 0 })
}

func TestKeptVolumeOutlivesItsMachineAndCluster(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply().write()
	id := r.Volumes[0].ID
	equal(t, "the replacement has the data", r.replace().written("data"), true)

	r.destroy()
	if kept := fmt.Sprint(r.changes(nil).Kept); !strings.Contains(kept, id+" of a, which has keep") || !strings.Contains(kept, "rm -r") {
		t.Errorf("destroy kept %s", kept)
	}
	other := c.openAs(&provider.Owner{ID: "other"}, "demo", withDisks(unkept))
	equal(t, "what another cluster would delete or take", len(other.resources(nil))+len(other.Volumes), 0)
	equal(t, "the other cluster is told", other.owner.Census().Foreign[0].Kept, true)

	heir := c.openAs(&provider.Owner{ID: "heir", Inherits: []string{clusterID}}, "demo", withDisk)
	rival := c.openAs(&provider.Owner{ID: "rival", Inherits: []string{clusterID}}, "demo", withDisk)
	heir.markAll()
	c.refused(rival.owner.Census().Unmarked[0].Mark(t.Context()), "has just taken the volume")
	equal(t, "the next cluster has the data", heir.apply().written("data"), true)

	// The file lifts the mark, in the same edit as the destroy.
	heir = c.openAs(&provider.Owner{ID: "heir"}, "demo", withDisks(unkept))
	heir.wantDeletion(heir.resources(nil)[1], id, "it was kept, and the file now lifts that")
	heir.destroy()
}

func TestVolumeWithoutKeepIsDeleted(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisks(unkept)).apply().write()
	equal(t, "the replacement has the data", r.replace().written("data"), false)
	equal(t, "volumes", len(r.Volumes), 1)

	c.open("demo", withDisks("")+"\nstopped: true").plan()
	r = c.open("demo", withDisks(""))
	deletion := r.resources(r.cluster.Nodes)[1]
	r.wantDeletion(deletion, r.Volumes[0].ID, "it has left the file")
	c.refused(deletion.Down(t.Context(), nil), "still attached")

	// Another run gives it the mark before this plan is applied.
	c.open("demo", withDisk).apply()
	c.open("demo", withDisks("")).apply()
	c.refused(deletion.Down(t.Context(), nil), "has changed since the plan")

	c.open("demo", withDisks(unkept)).apply()
	equal(t, "volumes", len(c.open("demo", withDisks("")).apply().Volumes), 0)
}

func TestKeepChangesInTheEditThatReplaces(t *testing.T) {
	c := newComputer(t)
	c.begin("demo", withDisks(unkept)).apply().write()
	equal(t, "the data, with keep turned on", c.open("demo", withDisk).replace().written("data"), true)

	// No plan has named the volume as lost, so it passes on once more.
	r := c.open("demo", withDisks(unkept))
	equal(t, "the data, with keep turned off", r.replace().written("data"), true)
	equal(t, "the mark", r.Volumes[0].Keep, false)
}

func TestMissingDiskFiles(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisks(unkept)).apply().write()
	c.must(r.Stop(t.Context(), nil, r.find("a")))
	c.must(os.Remove(r.file("a", "disks/data")))
	started, err := r.Start(t.Context(), nil, r.find("a"))
	c.must(err)
	equal(t, "disks of a machine that starts as it is", len(started.Disks), 0)
	r.observe()
	equal(t, "the data is back", r.apply().written("data"), true)

	c.must(r.Stop(t.Context(), nil, r.find("a")))
	c.must(os.Remove(r.file("a", "disks/data")))
	c.must(os.Remove(filepath.Join(r.Volumes[0].ID, dataFile)))
	r.observe()
	equal(t, "volumes", len(r.Volumes), 0)
	equal(t, "volumes", len(r.apply().Volumes), 1)
}
