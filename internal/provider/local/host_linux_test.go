package local

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
)

func kubernetesFile(t *testing.T, controlPlanes, workers int) *config.Cluster {
	t.Helper()
	file, err := config.Parse("/cluster.yaml", fmt.Appendf(nil, `{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {egress: false}},
kubernetes: {version: %s}, pools: {c: {role: control-plane, count: %d}, w: {count: %d}}}`, release.Newest().Patch, controlPlanes, workers),
		[]config.Rules{Definition().Rules})
	testenv.Must(t, err)
	return file
}

func TestInotifyIsCheckedAgainstTheMachinesThatAreToStart(t *testing.T) {
	for _, test := range []struct {
		name                         string
		controlPlanes, workers, used int
		cgroupV2                     bool
		running                      map[string]bool
		want                         string
	}{
		{"the demo on a desktop", 1, 2, 30, true, nil, "fits"},
		{"3 + 2 under cgroup v1", 3, 2, 20, false, nil, "fits"},
		{"3 + 2 under cgroup v2", 3, 2, 0, true, nil, "warned"},
		{"one more worker", 1, 2, 100, true, map[string]bool{"demo-c-1": true, "demo-w-1": true}, "fits"},
		{"beside another cluster", 1, 2, 83, true, nil, "warned"},
		{"twenty nodes", 3, 17, 0, false, nil, "refused"},
	} {
		need := estimateInotify(kubernetesFile(t, test.controlPlanes, test.workers), test.running, test.cgroupV2)
		got := "fits"
		if found, certain := need.check(128, test.used); certain {
			got = "refused"
		} else if strings.Contains(found.Remedy, "fs.inotify.max_user_instances=1024") {
			got = "warned"
		}
		equal(t, test.name, got, test.want)
	}
}

func TestRootsInotifyInstancesAreCounted(t *testing.T) {
	testenv.Root(t)
	const opened = 20
	for range opened {
		fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
		testenv.Must(t, err)
		t.Cleanup(func() { _ = unix.Close(fd) })
	}
	if limit, used := readInotify(); used < opened || limit < opened {
		t.Errorf("with %d open, %d of %d are counted", opened, used, limit)
	}
}

func TestThePlanWarnsOfAForwardChainThatDrops(t *testing.T) {
	c := newComputer(t)
	c.forward(true)
	defer c.forward(false)
	warnings := func(settings string, destroy bool) string {
		file, err := parse("demo", settings)
		c.must(err)
		opened, err := open(provider.Env{Cluster: file, Owner: &provider.Owner{}})
		c.must(err)
		_, err = opened.Observe(t.Context(), provider.Request{})
		c.must(err)
		if destroy {
			file.Nodes = nil
		}
		changes, err := opened.Plan(provider.Request{Nodes: file.Nodes, Destroy: destroy})
		c.must(err)
		return strings.Join(changes.Warnings, "\n")
	}
	equal(t, "warnings with no firewall", warnings(oneNode+withEgress, false), "")
	defer c.run("nft", "flush ruleset")
	c.run("iptables-nft", "-P", "FORWARD", "DROP")
	if got := warnings(oneNode+withEgress, false); !strings.Contains(got, "iptables -I FORWARD -i strake-+ -j ACCEPT") {
		t.Errorf("the warnings are %q", got)
	}
	equal(t, "warnings without egress", warnings(oneNode, false), "")
	equal(t, "warnings of a destroy", warnings(oneNode+withEgress, true), "")
}

func TestThePlanShowsThatAModuleIsLoaded(t *testing.T) {
	l := local{cluster: kubernetesFile(t, 1, 0)}
	l.seen.Store(&observed{host: hostView{loadsBridgeModule: true}})
	changes, err := l.Plan(provider.Request{Nodes: l.cluster.Nodes})
	testenv.Must(t, err)
	equal(t, "the last field of a new network", fmt.Sprint(changes.Resources[0].Action, changes.Resources[0].Fields[2]), "create{host.modules.br_netfilter not loaded loaded}")
	equal(t, "a network that is otherwise right", withBridgeModule(engine.Diff{}).Action, engine.Update)
}

func TestThePlanRefusesLessMemoryThanAMachineUses(t *testing.T) {
	var l local
	l.seen.Store(&observed{
		machines: []*machineRecord{{ID: "m", User: "root", Hardware: machine.Hardware{Limits: cgroup.Limits{Memory: 1024 * mebibyte}}}},
		memory:   map[string]int64{"m": 500 * mebibyte},
	})
	for settings, refused := range map[string]bool{"256Mi}}": true, "512Mi}}": false, "256Mi}}\nstopped: true": false} {
		var err error
		l.cluster, err = parse("demo", oneNode+"\ndefaults: {machine: {memory: "+settings)
		testenv.Must(t, err)
		_, err = l.Compare(l.cluster.Nodes[0], provider.Machine{ID: "m"})
		equal(t, "the refusal of "+settings, strings.Contains(fmt.Sprint(err), "it uses 500Mi, and the file says 256Mi"), refused)
	}
}
