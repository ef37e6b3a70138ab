package cli_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
)

// cloud is a fake provider with a token as its network, and machines that must not be contacted.
type cloud struct {
	provider.Provider

	t        *testing.T
	mu       sync.Mutex
	network  string
	machines map[string]provider.Machine
	listings int
}

func newCloud(t *testing.T) (*cloud, project) {
	t.Helper()
	c := &cloud{t: t, machines: map[string]provider.Machine{}}
	return c, newProject(t, provider.Definition{
		Rules:      config.Rules{Name: "local", Honours: []config.Feature{config.FeatureCount}},
		ListingLag: 20 * time.Second,
		Open:       func(provider.Env) (provider.Provider, error) { return c, nil },
		UserData: func(_ provider.Env, node config.Node, boot provider.Boot) ([]byte, error) {
			return fmt.Appendf(nil, "%s %s", node.Name, boot.HostKey("")), nil
		},
	})
}

func (c *cloud) Observe(context.Context, provider.Request) (provider.Observation, error) {
	c.listings++
	return provider.Observation{Machines: slices.Collect(maps.Values(c.machines)), Tokens: []string{c.network}, Outputs: []byte(`{"vpc":"v-1"}`)}, nil
}

func (c *cloud) Plan(request provider.Request) (provider.Changes, error) {
	r := engine.Resource{Address: "network/demo", Layer: engine.Infrastructure}
	r.Up = func(_ context.Context, step *engine.Step) error { c.network = step.Token; return nil }
	r.Down = func(context.Context, *engine.Step) error { c.network = ""; return nil }
	if request.Destroy && c.network != "" {
		r.Action = engine.Delete
	} else if !request.Destroy && c.network == "" {
		r.Action = engine.Create
	}
	return provider.Changes{
		Resources: []engine.Resource{r}, Warnings: []string{"mind the firewall"}, Kept: []string{"a volume"},
		Machines: request.EachMachine(func(config.Node) provider.MachinePlan {
			return provider.MachinePlan{Needs: []engine.Address{"network/demo"}}
		}),
	}, nil
}

func (*cloud) Compare(config.Node, provider.Machine) (engine.Diff, error) { return engine.Diff{}, nil }

func (c *cloud) Create(_ context.Context, step *engine.Step, node config.Node, _ provider.Boot) (provider.Machine, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.machines[node.Name] = provider.Machine{ID: "m-" + node.Name, Node: node.Name, Pool: node.Pool, Token: step.Token, Status: provider.Running}
	return c.machines[node.Name], nil
}

func (c *cloud) Delete(_ context.Context, _ *engine.Step, machine provider.Machine, _ provider.Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.machines, machine.Node)
	return nil
}

func (c *cloud) Dial(context.Context, string, string) (net.Conn, error) {
	c.t.Error("a machine is contacted")
	return nil, errors.ErrUnsupported
}

func machines(count int) string {
	return fmt.Sprintf("kubernetes: {install: false}\npools: {a: {count: %d}}", count)
}

func TestACloudsNotesOutputsAndTokens(t *testing.T) {
	c, p := newCloud(t)
	p.file(machines(2))
	noCredentials := p
	noCredentials.definition.Open = func(provider.Env) (provider.Provider, error) { return nil, errors.New("no credentials") }
	noCredentials.run(0, "render user-data", "demo-a-1 PLACEHOLDER")
	p.run(0, "render user-data demo-a-2", "demo-a-2")
	p.run(1, "render user-data b", `no node "b"`)
	p.run(0, "apply --yes --until infrastructure", "warning: mind the firewall")
	c.listings = 0
	if p.run(0, "plan --until infrastructure --detailed-exitcode"); c.listings != 1 {
		t.Errorf("it took %d listings to see what was listed at once", c.listings)
	}
	p.run(0, "status", "vpc  v-1")
	p.run(0, "status -o json", `"vpc": "v-1"`)
	p.run(1, "kubeconfig --role r", "are for EKS")
	p.run(0, "destroy --yes", "Kept: a volume")
}

// Allocations measure the work, since they do not depend on how busy the computer is.
func TestInfrastructureGrowsWithTheNodeCount(t *testing.T) {
	perNode := func(count int) float64 {
		c, p := newCloud(t)
		p.file(machines(count))
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p.run(0, "apply --yes --until infrastructure")
		made := len(c.machines)
		p.run(0, "apply --until infrastructure", "No changes")
		p.run(0, "destroy --yes")
		runtime.ReadMemStats(&after)
		if made != count || len(c.machines) > 0 {
			t.Fatalf("%d machines were made, and %d are left", made, len(c.machines))
		}
		return float64(after.TotalAlloc-before.TotalAlloc) / float64(count)
	}
	if small, large := perNode(500), perNode(5000); large > 1.5*small {
		t.Errorf("a node takes %.0f bytes among 500, and %.0f among 5,000", small, large)
	}
}

// The files in testdata/format1 are what the first release writes, and every later one must open.
func TestFormat1StateOpens(t *testing.T) {
	c, p := newCloud(t)
	testenv.Must(t, os.CopyFS(p.path(".strake/demo"), os.DirFS("testdata/format1")))
	p.file("kubernetes: {version: 1.34.3}\npools: {control: {role: control-plane, count: 1}}")
	p.run(0, "render kubeadm", "# demo-old-1", "10.77.0.21")
	if text := p.run(0, "state show", `"settled": true`); strings.Contains(text, "not-a-real-seed") || strings.Contains(text, "intent") {
		t.Errorf("the state is shown as\n%s", text)
	}
	c.machines["gone"] = provider.Machine{ID: "m-gone", Node: "gone", Token: "T1"}
	p.run(1, "plan --until infrastructure", "gone is protected")
}

func TestNewerStateIsRefusedUntouched(t *testing.T) {
	_, p := newCloud(t)
	p.file(machines(1))
	newer := map[string]string{".strake/demo/state.json": `{"formatVersion":7,"rows":[]}`, ".strake/demo/journal.jsonl": "[1]\n"}
	for name, content := range newer {
		p.write(name, content)
	}
	for _, command := range []string{"plan", "apply --yes", "destroy --yes", "state recover --yes", "state mv a b", "state show"} {
		p.run(1, command, "format 7", "newer Strake")
	}
	for name, want := range newer {
		if got, _ := os.ReadFile(p.path(name)); string(got) != want {
			t.Errorf("%s became %q", name, got)
		}
	}
}
