package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

// mounting is open for a node that has the folder source at inside. A file could not name a path under /tmp.
func (c *computer) mounting(source string, readOnly bool) *run {
	r := c.open("demo", oneNode)
	r.cluster.Nodes[0].Mounts = map[string]v1.Mount{c.path("inside"): {Source: source, ReadOnly: readOnly}}
	r.observe()
	return r
}

// sh runs a script in the mount namespace of the node a, with the mount's path as $0.
func (r *run) sh(script string) error {
	output, err := exec.CommandContext(r.Context(), "nsenter", "--mount", "--target", strconv.Itoa(r.pid("a")), "sh", "-ec", script, r.path("inside")).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

func (r *run) change() string {
	diff, err := r.Compare(r.node("a"), r.find("a"))
	r.must(err)
	return fmt.Sprintf("%s: %s: %s", diff.Action, diff.Reason, diff.Disruption)
}

func TestMountedFolderOutlivesAllThatIsDoneToItsMachine(t *testing.T) {
	c := newComputer(t)
	source := c.path("source")
	c.must(errors.Join(os.MkdirAll(filepath.Join(source, "deep"), 0o750), os.WriteFile(filepath.Join(source, "deep", "file"), []byte("mine"), 0o640)))
	c.run("chown", "-R", "1234:5678", source)
	listing := func() string { return c.run("find", source, "-printf", `%p %U:%G %m %s %C@\n`) }
	before := listing()
	c.begin("demo", oneNode)

	r := c.mounting(source, true)
	equal(t, "the plan", fmt.Sprint(r.changes(r.cluster.Nodes).Machines["a"].Fields), "[{mounts."+c.path("inside")+"  "+source+", read-only}]")
	r.apply()
	c.must(r.sh(`grep -q mine "$0/deep/file"`))
	c.refused(r.sh(`rm "$0/deep/file"`), "Read-only file system")
	// runc does this for a hostPath volume that is not marked readOnly.
	c.refused(r.sh(`mount --bind "$0" "$0"; mount -o remount,bind,rw "$0" || true; rm "$0/deep/file"`), "Read-only file system")

	r = c.mounting(source, false)
	equal(t, "the change", r.change(), "update: the mounts changed: restarts the machine")
	r.apply()
	c.must(r.sh(`test -w "$0/deep"`))
	points, err := mounts.Below(r.file("a", ""))
	c.must(err)
	equal(t, "the machine's mounts on this computer", fmt.Sprint(points), fmt.Sprint([]string{r.file("a", "rootfs"), r.file("a", "netns")}))

	c.must(r.sh(`umount "$0"`))
	r.observe()
	equal(t, "the change", r.change(), "update: a folder was unmounted, or made anew on this computer: restarts the machine")
	r.apply()

	c.must(r.Stop(t.Context(), nil, r.find("a")))
	r.observe()
	r.apply()
	c.must(r.Delete(t.Context(), nil, r.find("a"), provider.Request{}))
	r.observe()
	r.apply().destroy()

	// A start that fails leaves its mounts to be taken away.
	c.must(os.WriteFile(c.path("bin", "broken"), nil, 0o600))
	r = c.mounting(source, true)
	c.must(r.plan().Up(t.Context(), nil))
	_, err = r.create("a", "token")
	c.refused(err, "did not start")
	r.observe()
	r.destroy()
	equal(t, "the folder", listing(), before)
}

func TestSourceMustBeAFolderButNotForADestroy(t *testing.T) {
	c := newComputer(t)
	c.must(os.Mkdir(c.path("source"), 0o700))
	c.begin("demo", oneNode)
	r := c.mounting(c.path("source"), false).apply()
	c.must(os.Remove(c.path("source")))
	for source, want := range map[string]string{
		c.path("source"): "does not exist", c.path("bin", "runc"): "is not a folder", r.file("a", "var"): "among the machines' own files",
	} {
		r = c.mounting(source, false)
		_, err := r.Plan(provider.Request{Nodes: r.cluster.Nodes})
		c.refused(err, want)
	}
	r.destroy()
}
