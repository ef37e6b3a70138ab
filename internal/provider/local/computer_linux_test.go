package local

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// computer is somewhere to run clusters: a folder with a stand-in for runc and a small image.
type computer struct {
	*testing.T

	folder string
	// ids are those of all machines that were ever observed.
	ids map[string]bool
}

func newComputer(t *testing.T) *computer {
	testenv.Root(t)
	testenv.Program(t, "ip")
	testenv.Program(t, "nft")
	// The name has what overlayfs' options and the mount table must escape.
	c := &computer{T: t, folder: filepath.Join(resolve(t.TempDir()), "a b,c:d"), ids: map[string]bool{}}
	self, err := os.Executable()
	c.must(err)
	c.must(os.MkdirAll(c.path("bin"), 0o700))
	for _, role := range []string{"runc", "systemd", "strake"} {
		c.must(os.Symlink(self, c.path("bin", role)))
	}
	// PATH cannot hold a colon.
	onPath := filepath.Join(t.TempDir(), "bin")
	c.must(os.Symlink(c.path("bin"), onPath))
	t.Setenv("PATH", onPath+":"+os.Getenv("PATH"))
	t.Setenv(FolderVariable, c.path("clusters"))
	c.makeImage()
	c.run("ip", "link", "set", "lo", "up")
	c.forward(false)
	t.Cleanup(c.checkNothingRemains)
	return c
}

func (c *computer) path(names ...string) string {
	return filepath.Join(c.folder, filepath.Join(names...))
}

func (c *computer) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *computer) refused(err error, want string) {
	c.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		c.Fatalf("got the error %v, want one with %q", err, want)
	}
}

func (c *computer) run(program string, arguments ...string) string {
	c.Helper()
	output, err := exec.CommandContext(context.Background(), program, arguments...).CombinedOutput()
	if err != nil {
		c.Fatalf("%s %q: %v\n%s", program, arguments, err, output)
	}
	return string(output)
}

func (c *computer) read(file string) string {
	c.Helper()
	data, err := os.ReadFile(file)
	c.must(err)
	return string(data)
}

func (c *computer) await(what string, holds func() bool) {
	c.Helper()
	c.must(wait.Until(context.Background(), patience, time.Millisecond, func(context.Context) error {
		if !holds() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	}))
}

// forward sets the sysctl of the tests' own network namespace.
func (c *computer) forward(on bool) {
	c.must(os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte(map[bool]string{true: "1", false: "0"}[on]), 0))
}

// makeImage puts a root into the cache that has just what a first boot uses.
func (c *computer) makeImage() {
	root := filepath.Join(image.Folder(c.path("cache"), "debian-13"), "root-test")
	for _, folder := range []string{"etc/ssh", "etc/sudoers.d", "root", "home", "var/lib"} {
		c.must(os.MkdirAll(filepath.Join(root, folder), 0o755))
	}
	for name, content := range map[string]string{
		"etc/passwd": "root:x:0:0::/root:/bin/sh\nbackup:x:34:34::/:/bin/false\n", "etc/group": "root:x:0:\nusers:x:100:\n",
		"etc/shadow": "root:*:1::::::\n", "etc/login.defs": "", "var/lib/from-image": "kept",
	} {
		c.must(os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
	}
	programs := []string{"/usr/sbin/useradd", "/bin/chown"}
	libraries := regexp.MustCompile(`(?m)(/\S+) \(0x`).FindAllStringSubmatch(c.run("ldd", programs...), -1)
	for _, match := range libraries {
		programs = append(programs, match[1])
	}
	c.run("cp", append([]string{"--parents", "--dereference", "-t", root}, slices.Compact(slices.Sorted(slices.Values(programs)))...)...)
}

func (c *computer) checkNothingRemains() {
	for id := range c.ids {
		if group := cgroup.Find(id); len(group) > 0 {
			c.Errorf("cgroups remain: %v", group)
			c.must(group.Remove(context.Background()))
		}
	}
	points, err := mounts.Below(c.folder)
	c.must(err)
	folders, _ := os.ReadDir(c.path("clusters"))
	processes, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, process := range processes {
		if line, _ := os.ReadFile(process); strings.HasPrefix(string(line), c.folder) {
			c.Errorf("a process remains: %s %q", process, line)
		}
	}
	links, rules := c.run("ip", "-o", "link"), c.run("nft", "list", "ruleset")
	if loops := loop.In(c.folder); len(points)+len(folders)+len(loops) > 0 || strings.Contains(links+rules, "strake") {
		c.Errorf("something remains:\nmounts %v\nfolders %v\nloop devices %v\n%s%s", points, folders, loops, links, rules)
	}
}

// run is one run of Strake: it has read a file and observed.
type run struct {
	*computer
	*local
	provider.Observation
}

const clusterID = "ours"

func (c *computer) open(name, settings string) *run {
	c.Helper()
	return c.openAs(&provider.Owner{ID: clusterID}, name, settings)
}

func (c *computer) openAs(owner *provider.Owner, name, settings string) *run {
	c.Helper()
	file, err := parse(name, settings)
	c.must(err)
	opened, err := Definition().Open(provider.Env{Cluster: file, Owner: owner, CacheDir: c.path("cache")})
	c.must(err)
	r := &run{computer: c, local: opened.(*local)}
	r.resolvers = nil
	r.observe()
	return r
}

// begin is open, for a cluster that is destroyed when the test ends, with what that keeps.
func (c *computer) begin(name, settings string) *run {
	c.Helper()
	c.Cleanup(func() {
		r := c.open(name, settings)
		if r.destroy(); len(r.Volumes) > 0 {
			c.must(os.RemoveAll(filepath.Join(r.local.folder, volumesFolder)))
			c.must(os.Remove(r.local.folder))
		}
	})
	return c.open(name, settings)
}

func (r *run) observe() {
	r.Helper()
	var err error
	r.Observation, err = r.Observe(context.Background(), provider.Request{})
	r.must(err)
	for _, m := range r.Machines {
		r.ids[m.ID] = true
	}
}

func (r *run) node(name string) config.Node {
	r.Helper()
	for _, node := range r.cluster.Nodes {
		if node.Name == name {
			return node
		}
	}
	r.Fatalf("the file has no node %s", name)
	return config.Node{}
}

func (r *run) find(node string) provider.Machine {
	r.Helper()
	for _, m := range r.Machines {
		if m.Node == node {
			return m
		}
	}
	r.Fatalf("%s has no machine among %v", node, r.Machines)
	return provider.Machine{}
}

// file returns the path of something in the folder of a node's machine.
func (r *run) file(node, name string) string {
	r.Helper()
	return filepath.Join(r.machineFolder(r.find(node).ID), name)
}

func (r *run) pid(node string) int {
	r.Helper()
	pid, err := strconv.Atoi(r.read(r.file(node, "pid")))
	r.must(err)
	return pid
}

// changes plans an apply, or with no nodes a destroy.
func (r *run) changes(nodes []config.Node) provider.Changes {
	r.Helper()
	changes, err := r.Plan(provider.Request{Nodes: nodes, Destroy: nodes == nil})
	r.must(err)
	return changes
}

func (r *run) resources(nodes []config.Node) []engine.Resource {
	r.Helper()
	return r.changes(nodes).Resources
}

// plan returns the network, in a plan that deletes no volume.
func (r *run) plan() engine.Resource {
	r.Helper()
	resources := r.resources(r.cluster.Nodes)
	equal(r, "resources", len(resources), 1)
	return resources[0]
}

func boot() provider.Boot {
	return provider.Boot{AuthorizedKey: "ssh-ed25519 AAAA test", HostKey: func(token string) []byte { return []byte("key of " + token) }}
}

func (r *run) create(node, token string) (provider.Machine, error) {
	return r.Create(context.Background(), &engine.Step{Token: token}, r.node(node), boot())
}

// apply does what the engine would, short of replacing and deleting machines, and checks that nothing is then left to do.
func (r *run) apply() *run {
	r.Helper()
	ctx := context.Background()
	resources := r.resources(r.cluster.Nodes)
	if network := resources[0]; network.Action != engine.None {
		r.must(network.Up(ctx, nil))
	}
	have := map[string]provider.Machine{}
	for _, m := range r.Machines {
		have[m.Node] = m
	}
	for _, node := range r.cluster.Nodes {
		m, made := have[node.Name]
		if !made {
			_, err := r.create(node.Name, "token of "+node.Name)
			r.must(err)
			continue
		}
		diff, err := r.Compare(node, m)
		r.must(err)
		if diff.Action == engine.Update || m.Status == provider.Stopped {
			_, err := r.Update(ctx, nil, node, m)
			r.must(err)
		}
	}
	for _, deletion := range resources[1:] {
		r.must(deletion.Down(ctx, nil))
	}
	r.observe()
	equal(r, "the network's drift", r.plan().Reason, "")
	for _, node := range r.cluster.Nodes {
		m := r.find(node.Name)
		diff, err := r.Compare(node, m)
		r.must(err)
		equal(r, "the machine's drift", diff.Reason, "")
		equal(r, "status", m.Status, provider.Running)
		equal(r, "who answers", r.hear(r.Dial(ctx, "tcp", m.Address+":22")), m.ID)
	}
	return r
}

func (r *run) destroy() {
	r.Helper()
	for _, m := range r.Machines {
		r.must(r.Delete(context.Background(), nil, m, provider.Request{}))
	}
	for _, resource := range r.resources(nil) {
		equal(r, "action", resource.Action, engine.Delete)
		r.must(resource.Down(context.Background(), nil))
	}
	r.observe()
	equal(r, "machines left", len(r.Machines), 0)
	equal(r, "what a second destroy does", len(r.resources(nil)), 0)
}

func (c *computer) hear(conn net.Conn, err error) string {
	c.Helper()
	c.must(err)
	defer conn.Close()
	c.must(conn.SetDeadline(time.Now().Add(patience)))
	text, err := io.ReadAll(conn)
	c.must(err)
	return string(text)
}

// dialFrom connects from inside a node's machine.
func (r *run) dialFrom(node, kind, address string) (conn net.Conn, err error) {
	err = mounts.Namespace(r.file(node, "netns")).Do(func() error {
		conn, err = (&net.Dialer{Timeout: patience}).DialContext(context.Background(), kind, address)
		return err
	})
	return conn, err
}
