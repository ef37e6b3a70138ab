package hosts

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

const head = `apiVersion: strake/v1
kind: Cluster
name: rack
provider: {hosts: {}}
kubernetes: {version: 1.34.3}
pools:
  control: {role: control-plane, nodes: {cp1: {address: cp1.invalid, privateAddress: 192.0.2.11}}}
`

func parse(t *testing.T, text string) (*config.Cluster, error) {
	t.Helper()
	return config.Parse(filepath.Join(t.TempDir(), "cluster.yaml"), []byte(text), []config.Rules{Definition().Rules})
}

func TestStarterIsValid(t *testing.T) {
	c, err := parse(t, Definition().Starter)
	testenv.Must(t, err)
	if len(c.Nodes) != 2 {
		t.Errorf("it has %d nodes", len(c.Nodes))
	}
}

func TestCheck(t *testing.T) {
	disk := func(device string) string { return "nodes: {a: {address: a.invalid, disks: {d: {" + device + "}}}}" }
	for pool, want := range map[string]string{
		"nodes: {a: {}}":                     "node a needs an address",
		"count: 2":                           "cannot honour count",
		"nodes: {a: {address: cp1.invalid}}": "same address and port as node a",
		"nodes: {a: {address: '2001:db8::1'}, b: {address: '2001:db8:0::1'}}":                       "same address and port",
		"nodes: {a: {address: cp1.invalid, ssh: {port: 2222}}}":                                     "",
		"nodes: {a: {address: cp1.invalid, ssh: {bastion: {address: gate.invalid}}}}":               "",
		"nodes: {a: {address: a.invalid, ssh: {installerUser: setup, hostKeys: accept-new}}}":       "",
		"nodes: {a: {address: a.invalid}, b: {address: b.invalid}}, disks: {d: {device: /dev/vdb}}": "/dev/vdb may be another disk",

		disk("mount: /srv"):                         "needs a device",
		disk("device: sdb"):                         "sdb",
		disk("device: /dev/sdb"):                    "/dev/disk/by-id",
		disk("device: /dev/nvme1n1"):                "may be another disk",
		disk("device: /dev/disk/by-diskseq/3"):      "may be another disk",
		disk("device: /dev/disk/by-id/wwn-0x5000c"): "",
		disk("device: /dev/mapper/vg-data"):         "",
	} {
		_, err := parse(t, head+"  workers: {"+pool+"}\n")
		found, _ := errors.AsType[config.Diagnostics](err)
		if want == "" && err != nil || want != "" && (len(found) != 1 || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: want %q alone, got: %v", pool, want, err)
		}
	}
}

// apply does what the engine would, and returns what it did and the machines that it saw.
func apply(t *testing.T, store *state.Store, text string) (done []string, machines map[string]provider.Machine) {
	t.Helper()
	c, err := parse(t, text)
	testenv.Must(t, err)
	p, err := Definition().Open(provider.Env{Cluster: c, State: store})
	testenv.Must(t, err)
	seen, err := p.Observe(t.Context(), provider.Request{})
	testenv.Must(t, err)
	machines = map[string]provider.Machine{}
	for _, m := range seen.Machines {
		machines[m.ID] = m
		i := slices.IndexFunc(c.Nodes, func(node config.Node) bool { return node.Name == m.Node })
		if i < 0 {
			testenv.Must(t, p.Delete(t.Context(), nil, m, provider.Request{}))
			done = append(done, "delete "+m.Node)
			continue
		}
		diff, err := p.Compare(c.Nodes[i], m)
		testenv.Must(t, err)
		switch diff.Action {
		case engine.Create:
			_, err = p.Create(t.Context(), &engine.Step{Token: "token-" + m.Node}, c.Nodes[i], provider.Boot{})
			testenv.Must(t, err)
			done = append(done, "create "+m.Node)
		case engine.Update:
			_, err = p.Update(t.Context(), nil, c.Nodes[i], m)
			testenv.Must(t, err)
			done = append(done, fmt.Sprint("update ", m.Node, " ", diff.Fields))
		}
		if p.Stop(t.Context(), nil, m) == nil {
			t.Error("an existing host was stopped")
		}
	}
	return done, machines
}

func TestHostsComeChangeAndGo(t *testing.T) {
	store := state.Memory()
	step := func(pools string, want ...string) map[string]provider.Machine {
		t.Helper()
		done, machines := apply(t, store, head+pools)
		if !slices.Equal(done, want) {
			t.Errorf("did %q, want %q", done, want)
		}
		return machines
	}
	const first = "  workers: {nodes: {a: {address: a.invalid}, b: {address: b.invalid, disks: {d: {device: /dev/disk/by-id/x}}}}}"
	if m := step(first, "create a", "create b", "create cp1")["cp1"]; m.Token != "" || !m.ControlPlane || m.PrivateAddress.String() != "192.0.2.11" {
		t.Errorf("before it was taken in: %+v", m)
	}
	want := provider.Machine{ID: "b", Node: "b", Pool: "workers", Token: "token-b", Status: provider.Running,
		Address: "b.invalid", Disks: map[string]string{"d": "/dev/disk/by-id/x"}}
	if m := step(first)["b"]; !reflect.DeepEqual(m, want) {
		t.Errorf("got %+v, want %+v", m, want)
	}

	const second = "  storage: {nodes: {b: {address: new.invalid}}}"
	machines := step(second, "update b [{address b.invalid new.invalid} {pool workers storage}]", "delete a")
	if machines["b"].Address != "new.invalid" || machines["a"].Address != "a.invalid" || machines["a"].Pool != "workers" {
		t.Errorf("got %+v", machines)
	}
	if machines := step(second); len(machines) != 2 || machines["b"].Token != "token-b" {
		t.Errorf("got %+v", machines)
	}

	// A change of role shows as a machine whose role is not its node's.
	if _, machines := apply(t, store, strings.Replace(head, "cp1:", "b:", 1)); machines["b"].ControlPlane {
		t.Errorf("got %+v", machines["b"])
	}
}
