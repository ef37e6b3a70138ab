package local

import (
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// markAll marks what the last listing found without the id, all at once as the core does, and returns how many.
func (r *run) markAll() int {
	r.Helper()
	unmarked := r.owner.Census().Unmarked
	var all sync.WaitGroup
	for _, object := range unmarked {
		all.Go(func() {
			if err := object.Mark(r.Context()); err != nil {
				r.Error(err)
			}
		})
	}
	all.Wait()
	// The marks have asked the owner too.
	r.owner.Census()
	r.observe()
	census := r.owner.Census()
	equal(r, "objects without the id", len(census.Unmarked)+len(census.Foreign), 0)
	return len(unmarked)
}

// age leaves a cluster as releases without ids made it: its disks are in their machines' folders alone.
func (r *run) age() {
	r.Helper()
	r.must(os.RemoveAll(filepath.Join(r.local.folder, volumesFolder)))
	for _, file := range []string{r.networkFile(), r.machineFile(r.find("a").ID)} {
		r.must(os.WriteFile(file, regexp.MustCompile(`"clusterID": .*`).ReplaceAll([]byte(r.read(file)), nil), 0o600))
	}
}

func TestAnotherClusterOfTheNameIsLeftAlone(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisks(unkept)).apply()
	other := c.openAs(&provider.Owner{ID: "other", TakesUnmarked: true}, "demo", withDisks(unkept))
	equal(t, "foreign objects", len(other.owner.Census().Foreign), 3)
	equal(t, "what it has or would delete", len(other.Machines)+len(other.Volumes)+len(other.Tokens)+len(other.resources(nil)), 0)

	_, err := other.create("a", "token of a")
	for _, err := range []error{err, other.networkDown(t.Context()), other.Delete(t.Context(), nil, r.find("a"), provider.Request{})} {
		c.refused(err, "another cluster named demo")
	}
	pid := r.pid("a")
	r.observe()
	equal(t, "the machine's process", r.apply().pid("a"), pid)
}

func TestOneOfTwoFirstAppliesWins(t *testing.T) {
	c := newComputer(t)
	runs := []*run{c.openAs(&provider.Owner{ID: "one"}, "demo", oneNode), c.openAs(&provider.Owner{ID: "two"}, "demo", oneNode)}
	errs := make([]error, len(runs))
	var all sync.WaitGroup
	for i, r := range runs {
		network := r.plan()
		all.Go(func() { errs[i] = network.Up(t.Context(), &engine.Step{Token: r.owner.ID}) })
	}
	all.Wait()
	winner := 0
	if errs[0] != nil {
		winner = 1
	}
	r := runs[winner]
	r.observe()
	defer r.destroy()
	c.must(errs[winner])
	c.refused(errs[1-winner], "another cluster named demo has just taken the network")
	equal(t, "the network's token", r.Tokens[0], r.owner.ID)
}

func TestClusterWithoutIDsIsMarkedWhileItRuns(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", withDisk).apply().write()
	pid, device := r.pid("a"), r.device("data")
	r.age()
	equal(t, "volumes of a cluster that has its id", len(c.open("demo", withDisk).Volumes), 0)

	r = c.openAs(&provider.Owner{ID: clusterID, TakesUnmarked: true}, "demo", withDisk)
	before := r.Volumes[0]
	diff, err := r.Compare(r.node("a"), r.find("a"))
	c.must(err)
	equal(t, "changes", diff.Action+r.plan().Action, engine.None)
	// A kill has left the volume's record, and not yet its data.
	c.must(r.seen.Load().volumes[0].write())
	equal(t, "marked", r.markAll(), 3)
	equal(t, "the volume", r.Volumes[0], before)
	equal(t, "the machine's process", r.pid("a"), pid)
	equal(t, "the disk's device", r.device("data"), device)
	equal(t, "the replacement has the data", r.replace().written("data"), true)
}

func TestClusterWithoutIDsIsDestroyedUnmarked(t *testing.T) {
	c := newComputer(t)
	c.begin("demo", withDisk).apply().write().age()
	r := c.openAs(&provider.Owner{ID: clusterID, TakesUnmarked: true}, "demo", withDisk)
	r.destroy()
	kept := c.open("demo", withDisk).Volumes
	equal(t, "the data that it kept", c.read(filepath.Join(kept[0].ID, dataFile))[:7], "written")

	// The volume still has the id of the cluster that kept it.
	r = c.openAs(&provider.Owner{ID: "heir", Inherits: []string{clusterID}}, "demo", withDisks(unkept))
	r.destroy()
	equal(t, "volumes", len(r.Volumes), 0)
}

func TestProtectionIsInTheRecord(t *testing.T) {
	c := newComputer(t)
	c.begin("demo", "pools: {p: {nodes: {a: {protect: true}}}}").apply()
	r := c.open("demo", "pools: {p: {nodes: {a: {machine: {cpu: 1}}}}}").apply()
	equal(t, "protected after an update", r.find("a").Protected, true)
	c.must(r.Stop(t.Context(), nil, r.find("a")))
	for _, protected := range []bool{false, true} {
		c.must(r.Protect(t.Context(), r.find("a"), protected))
		r.observe()
		equal(t, "protected", r.find("a").Protected, protected)
		equal(t, "status", r.find("a").Status, provider.Stopped)
	}
}

func TestPlaceFollowsTheFolder(t *testing.T) {
	c := newComputer(t)
	place := c.open("demo", oneNode).Place
	c.must(os.Symlink(c.folder, c.path("link")))
	t.Setenv(FolderVariable, c.path("link", "clusters"))
	equal(t, "the place by another path", c.open("demo", oneNode).Place, place)
	t.Setenv(FolderVariable, c.path("elsewhere"))
	equal(t, "another folder is the same place", c.open("demo", oneNode).Place == place, false)
}
