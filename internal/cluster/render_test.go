package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/records"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func options(t *testing.T, store *state.Store, text string) Options {
	return Options{File: st.Parse(t, text), Store: store, Redactor: &secret.Redactor{}, Provider: provider.Definition{
		Open: func(provider.Env) (provider.Provider, error) { return st.Cloud{}, nil },
	}}
}

func offline(t *testing.T, store *state.Store, text string) *Cluster {
	return Offline(options(t, store, text))
}

func TestTheRecordedSourceHoldsWhateverTheEnvironmentSays(t *testing.T) {
	store := st.Running(t, st.WithBundle(st.HA(), "from: packages")).Store
	var digests []string
	for _, value := range []string{"packages", "", "upstream", "nonsense"} {
		t.Setenv(source.Variable, value)
		c, err := Open(options(t, store, st.HA()))
		st.Must(t, err)
		digest, err := digestOf(c.File, "")
		st.Must(t, err)
		digests = append(digests, digest)
		if text, err := offline(t, store, st.HA()).RenderKubeadm(""); err != nil || !strings.Contains(text, "strake.invalid") {
			t.Errorf("with %q: %v\n%s", value, err, text)
		}
	}
	if len(slices.Compact(digests)) != 1 {
		t.Error("the digest depends on the environment")
	}
}

func TestRenderingSaysWhenItGuessesTheSource(t *testing.T) {
	t.Setenv(source.Variable, "upstream")
	store := st.Running(t, st.WithBundle(st.HA(), "from: packages")).Store
	st.Must(t, records.BundleSources.Delete(store, "demo"))
	if text, err := offline(t, store, st.HA()).RenderKubeadm(""); !strings.HasPrefix(text, "# No state at hand tells the bundle's source, so upstream") {
		t.Errorf("render gave %v and\n%s", err, text)
	}
}

func TestASourceFromTheEnvironmentThatCannotBeUsedIsRefused(t *testing.T) {
	t.Setenv(source.Variable, "conda")
	_, err := offline(t, state.Memory(), st.HA()).RenderKubeadm("")
	testenv.WantError(t, err, `STRAKE_BUNDLE_FROM must be upstream or packages, not "conda"`)
	t.Setenv(source.Variable, "packages")
	_, err = offline(t, state.Memory(), st.WithBundle(st.HA(), "transfer: download")).RenderKubeadm("")
	testenv.WantError(t, err, "STRAKE_BUNDLE_FROM says packages")
}
