package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
)

// project is a folder with a cluster file, whose provider local is a fake.
type project struct {
	t          *testing.T
	dir        string
	definition provider.Definition
	// now is at first a day on which every version in the table is supported.
	now time.Time
}

func newProject(t *testing.T, definition provider.Definition) project {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("STRAKE_CACHE_DIR", t.TempDir())
	return project{t, t.TempDir(), definition, time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)}
}

func (p project) path(name string) string { return filepath.Join(p.dir, name) }

func (p project) write(name, content string) {
	p.t.Helper()
	testenv.Must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o700))
	testenv.Must(p.t, os.WriteFile(p.path(name), []byte(content), 0o600))
}

func (p project) file(body string) {
	p.t.Helper()
	p.write("cluster.yaml", "apiVersion: strake/v1\nkind: Cluster\nname: demo\nprovider: {local: {}}\n"+body)
}

type output struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(data)
}

// run runs a command, checks its exit status and that its output has each of parts, and returns the output.
func (p project) run(status int, command string, parts ...string) string {
	p.t.Helper()
	var out output
	program := cli.Program{Providers: []provider.Definition{p.definition}, Out: &out, Err: &out, Now: p.now}
	got := program.Run(p.t.Context(), append([]string{"-f", p.path("cluster.yaml")}, strings.Fields(command)...)...)
	text := out.text.String()
	if got != status {
		p.t.Fatalf("%s: exit status %d, want %d\n%s", command, got, status, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.t.Fatalf("%s does not say %q:\n%s", command, part, text)
		}
	}
	return text
}
