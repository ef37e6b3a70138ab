package sandboxtest

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// StartsStopped checks a provider's Start on a node whose machine is stopped. No command calls Start without a real cluster.
// It sets the environment, so the test cannot be parallel.
func (w *Fixture) StartsStopped(definition provider.Definition, node string) {
	t := w.t
	t.Helper()
	for _, setting := range w.Environ([]string{"HOME=" + w.Dir}) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	file, err := config.Load(filepath.Join(w.Dir, "cluster.yaml"), []config.Rules{definition.Rules})
	testenv.Must(t, err)
	store, err := state.Read(state.Beside(file.Path, file.Name))
	testenv.Must(t, err)
	record, _ := state.Table[struct{ ID string }]("cluster").Get(store, file.Name)
	owner := &provider.Owner{ID: record.ID}
	// The machine's node has left the file.
	file.Nodes = nil
	observe := func(want provider.Status) (provider.Provider, provider.Machine) {
		opened, err := definition.Open(provider.Env{Cluster: file, State: store, Owner: owner, CacheDir: w.Dir, Redactor: &secret.Redactor{}})
		testenv.Must(t, err)
		seen, err := opened.Observe(t.Context(), provider.Request{})
		testenv.Must(t, err)
		i := slices.IndexFunc(seen.Machines, func(m provider.Machine) bool { return m.Node == node && m.Status == want })
		if i < 0 {
			t.Fatalf("%s is not %s: %+v", node, want, seen.Machines)
		}
		return opened, seen.Machines[i]
	}
	opened, stopped := observe(provider.Stopped)
	started, err := opened.Start(t.Context(), nil, stopped)
	testenv.Must(t, err)
	if _, listed := observe(provider.Running); started.Status != provider.Running || started.Address != listed.Address {
		t.Errorf("Start gave %+v, and a listing %+v", started, listed)
	}
}
