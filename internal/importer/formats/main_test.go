package formats_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/importer/formats"
	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/provider/all"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/eks"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestMain(m *testing.M) {
	providers := all.Providers()
	for i, definition := range providers {
		if definition.Name == "eks" {
			providers[i] = eks.Timed(aws.Timing{Poll: 20 * time.Millisecond, Lag: 300 * time.Millisecond, Patience: time.Minute})
		}
	}
	sandboxtest.Main(m, providers...)
}

func format(name string) (i importertest.Importer) {
	for _, one := range formats.All() {
		if one.Name == name {
			i.Format = one
		}
	}
	for _, definition := range all.Providers() {
		i.Rules = append(i.Rules, definition.Rules)
	}
	return i
}

// unknown is the reason given for a field that a format does not recognize.
const unknown = "knows no such"

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, part := range unwanted {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// outcome is what an import must print and report. A text that begins with ! must be in neither.
type outcome struct {
	input string
	want  []string
}

func (o outcome) check(t *testing.T, name, path string) {
	t.Helper()
	out := format(name).Import(t, path)
	shown := string(out.File) + out.Report
	lacks(t, shown, unknown)
	for _, want := range o.want {
		if text, negated := strings.CutPrefix(want, "!"); negated {
			lacks(t, shown, text)
		} else {
			importertest.Contains(t, shown, want)
		}
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(data)
}

// imported returns a sandbox whose cluster file is the result of importing a path.
func imported(t *testing.T, name, path string) *sandboxtest.Fixture {
	t.Helper()
	t.Parallel()
	w := sandboxtest.Start(t, sandbox.Options{})
	path, err := filepath.Abs(path)
	testenv.Must(t, err)
	w.Write("cluster.yaml", w.Strake(0, "import "+name+" "+path).Stdout)
	return w
}
