package tfprovider_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/decortsim"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/tfprovider"
	"github.com/strake-k8s/strake/internal/tfprovider/tofutest"
)

// TestMain lets the test binary be the provider.
func TestMain(m *testing.M) {
	if os.Getenv("TF_PLUGIN_MAGIC_COOKIE") == "" {
		os.Exit(m.Run())
	}
	quick := decort.DefinitionAt(decort.Pace{Poll: 5 * time.Millisecond, Lag: time.Second})
	if tfprovider.Serve(context.Background(), []provider.Definition{quick}) != nil {
		os.Exit(1)
	}
}

// TestWithOpenTofu runs the other tests as subtests, so that they share one mirror.
func TestWithOpenTofu(t *testing.T) {
	self, err := os.Executable()
	testenv.Must(t, err)
	home := tofutest.Install(t, "../../docs/terraform.md", self)
	for _, test := range []struct {
		name, provider string
		run            func(*testing.T, *fixture)
	}{
		{"TheVendorsSample", "decort", theVendorsSample},
		{"EveryAttributeAndChange", "decort", everyAttributeAndChange},
		{"ImportAndTheVendorsState", "decort", importAndTheVendorsState},
		{"FailedCreates", "decort", failedCreates},
		{"SecretsStayHidden", "decort", secretsStayHidden},
		{"OnlyItsOwnClusterIsTouched", "decort", onlyItsOwnClusterIsTouched},
		{"ValuesKnownAtApply", "decort", valuesKnownAtApply},
		{"TheSourcesSchema", "decort", theSourcesSchema},
		{"AClusterFile", "strake", aClusterFile},
		{"TheManifest", "k8s", theManifest},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			box, err := sandbox.Start(t.Context(), sandbox.Options{})
			testenv.Must(t, err)
			defer box.Close()
			w := &fixture{Sandbox: box, sim: decortsim.New(box), t: t}
			box.Add(w.sim)
			w.Module = tofutest.New(t, home, test.provider, append(box.Environ(os.Environ()), "GOGC=400"))
			test.run(t, w)
		})
	}
}

type fixture struct {
	*sandbox.Sandbox
	*tofutest.Module

	sim  *decortsim.Sim
	main string
	t    *testing.T
}

// edit takes pairs of an old text of main.tf and a new one.
func (w *fixture) edit(pairs ...string) {
	w.t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(w.main, pair[0]) {
			w.t.Fatalf("main.tf has no %q", pair[0])
		}
		w.main = strings.Replace(w.main, pair[0], pair[1], 1)
	}
	w.Write("main.tf", w.main)
}

// wrote checks the writes since it was last called.
func (w *fixture) wrote(want ...string) {
	w.t.Helper()
	var got []string
	for _, call := range w.Calls().Mutating() {
		got = append(got, call.Action[strings.Index(call.Action, "/")+1:])
	}
	w.ResetCalls()
	same(w.t, got, want)
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}
