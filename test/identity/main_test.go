// Package identity holds every cloud to one rule: a run changes only what belongs to its own cluster.
package identity

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/ec2"
	"github.com/strake-k8s/strake/internal/provider/aws/eks"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/provider/upcloud"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/sandbox/ekssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	apply   = "apply --yes --until infrastructure"
	plan    = "plan --until infrastructure"
	destroy = "destroy --yes"
	lag     = 20 * time.Millisecond
)

var (
	clouds        = []string{"ec2", "upcloud", "eks", "decort"}
	machineClouds = clouds[:2]
)

func definitions() []provider.Definition {
	timing := aws.Timing{Poll: 2 * time.Millisecond, Lag: lag, Patience: time.Minute}
	return []provider.Definition{
		ec2.WithTiming(timing), eks.Timed(timing), upcloud.Quick(lag), decort.DefinitionAt(decort.Pace{Poll: time.Millisecond, Lag: time.Second}),
	}
}

func TestMain(m *testing.M) { sandboxtest.Main(m, definitions()...) }

// account is all the simulated clouds. It points the whole process at them, so its test cannot be parallel.
type account struct {
	*sandboxtest.Fixture

	t       *testing.T
	upcloud *upcloudsim.Sim
	decort  *decortsim.Sim
}

func newAccount(t *testing.T) *account {
	t.Helper()
	return newAccountBehind(t, func(_ *sandbox.Sandbox, simulator sandbox.Simulator) sandbox.Simulator { return simulator })
}

func newAccountBehind(t *testing.T, wrap func(*sandbox.Sandbox, sandbox.Simulator) sandbox.Simulator) *account {
	t.Helper()
	a := &account{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t}
	amazon := awssim.New(a.Sandbox)
	ekssim.New(t.Context(), amazon)
	a.upcloud, a.decort = upcloudsim.New(a.Sandbox), decortsim.New(a.Sandbox)
	for _, simulator := range []sandbox.Simulator{amazon, a.upcloud, a.decort} {
		a.Add(wrap(a.Sandbox, simulator))
	}
	for _, setting := range a.Environ([]string{"HOME=" + filepath.Join(a.Dir, "home"), "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=", "STRAKE_CACHE_DIR="}) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return a
}

// spec is what the tests vary in a cluster file.
type spec struct {
	cloud, name, pool, disk string
	count                   int
	// diskFields and poolFields are more of those mappings, each with a comma before it.
	diskFields, poolFields string
}

func demo(cloud string) spec {
	return spec{cloud: cloud, name: "demo", pool: "dbs", disk: "data", count: 1}
}

func (s spec) String() string {
	const control = "control: {role: control-plane, count: 1}, "
	head := fmt.Sprintf("apiVersion: strake/v1\nkind: Cluster\nname: %s\n", s.name)
	pool := fmt.Sprintf("%s: {count: %d%s", s.pool, s.count, s.poolFields)
	machines := fmt.Sprintf("access: {ssh: [198.51.100.7]}\nkubernetes: {version: 1.34.3}\n"+
		"pools: {%s%s, disks: {%s: {size: 20Gi, mount: /srv/data%s}}}}\n", control, pool, s.disk, s.diskFields)
	return head + map[string]string{
		"ec2":     "provider: {ec2: {region: eu-central-1, zones: [eu-central-1a]}}\n" + machines,
		"upcloud": "provider: {upcloud: {zone: de-fra1}}\n" + machines,
		"eks": "provider: {eks: {region: eu-central-1}}\naccess: {api: [198.51.100.0/24]}\nkubernetes: {version: \"1.34\"}\n" +
			"pools: {" + pool + "}}\n",
		"decort": "provider: {decort: {resourceGroupID: 1, catalogItemID: 1, deletePermanently: true}}\nkubernetes: {cni: flannel}\n" +
			"pools: {" + control + pool + "}}\n",
	}[s.cloud]
}

// user has a folder with a cluster file.
type user struct {
	*account
	spec

	folder string
}

func (a *account) user(folder string, file spec) *user {
	return &user{account: a, spec: file, folder: folder}
}

func (u *user) path(name string) string { return filepath.Join(u.Dir, u.folder, name) }

// args writes the file as it is now, and returns a command's arguments for it.
func (u *user) args(command string) string {
	u.Write(filepath.Join(u.folder, "cluster.yaml"), u.String())
	return command + " -f " + u.path("cluster.yaml")
}

// try runs a command within the test's process, which is much quicker than a process of its own.
func (u *user) try(command string) sandboxtest.Result { return u.inProcess(u.args(command)) }

func (a *account) inProcess(args string) sandboxtest.Result {
	var stdout, stderr bytes.Buffer
	a.ResetCalls()
	// On this day every version is supported, so any warning is about the cluster's identity.
	now := time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	status := cli.Program{Providers: definitions(), Out: &stdout, Err: &stderr, Now: now}.Run(a.t.Context(), strings.Fields(args)...)
	return sandboxtest.Result{Status: status, Stdout: stdout.String(), Stderr: stderr.String(), Calls: a.Calls()}
}

func (a *account) expect(result sandboxtest.Result, status int, want ...string) sandboxtest.Result {
	a.t.Helper()
	output := result.Stdout + result.Stderr
	if result.Status != status {
		a.t.Fatalf("exit status %d, want %d\n%s", result.Status, status, output)
	}
	for _, text := range want {
		if !strings.Contains(output, text) {
			a.t.Fatalf("%q is not in\n%s", text, output)
		}
	}
	return result
}

func (u *user) run(command string, want ...string) sandboxtest.Result {
	u.t.Helper()
	return u.expect(u.try(command), 0, want...)
}

// stops wants each command that could change the cluster to refuse, and to change nothing in the cloud or the state.
func (u *user) stops(want ...string) {
	u.t.Helper()
	before := u.saveState()
	for _, command := range []string{plan, apply, destroy} {
		if calls := u.expect(u.try(command), 1, want...).Calls.Mutating(); len(calls) > 0 {
			u.t.Fatalf("%s made %v", command, calls)
		}
	}
	for name, data := range u.saveState() {
		if !bytes.Equal(before[name], data) {
			u.t.Fatalf("%s has changed", name)
		}
	}
}

// denied runs a command for which the cloud refuses every change.
func (u *user) denied(command string) sandboxtest.Result {
	u.Inject(denial)
	defer u.ClearFaults()
	return u.try(command)
}

var denial = sandbox.Fault{Kind: sandbox.Error, Mutating: true, Times: -1, Status: 403, Code: "UnauthorizedOperation", Message: "denied"}

func (a *account) changes(result sandboxtest.Result) []engine.Change {
	a.t.Helper()
	var parsed engine.Plan
	testenv.Must(a.t, json.Unmarshal([]byte(a.expect(result, 0).Stdout), &parsed))
	return parsed.Changes
}

// stateCopy has the files of each cluster's state, by their paths in .strake.
type stateCopy map[string][]byte

func (u *user) saveState() stateCopy {
	u.t.Helper()
	saved := stateCopy{}
	paths, err := filepath.Glob(u.path(".strake/*/*.json*"))
	testenv.Must(u.t, err)
	for _, path := range paths {
		saved[strings.TrimPrefix(path, u.path(".strake/"))], err = os.ReadFile(path)
		testenv.Must(u.t, err)
	}
	return saved
}

func (u *user) restoreState(saved stateCopy) {
	u.t.Helper()
	testenv.Must(u.t, os.RemoveAll(u.path(".strake")))
	for name, data := range saved {
		u.Write(filepath.Join(u.folder, ".strake", name), string(data))
	}
}

func isKept(r sandbox.Resource) bool {
	return r.Tags["strake:keep"] == "true" || r.Tags["strake-keep"] == "yes"
}

func (a *account) keptVolumes() (ids []string) {
	for _, r := range a.Resources() {
		if isKept(r) {
			ids = append(ids, r.ID)
		}
	}
	slices.Sort(ids)
	return ids
}

func onEach(t *testing.T, clouds []string, test func(*testing.T, *user)) {
	for _, cloud := range clouds {
		t.Run(cloud, func(t *testing.T) { test(t, newAccount(t).user("a", demo(cloud))) })
	}
}
