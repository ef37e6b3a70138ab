// Package sandboxtest runs the CLI against simulators in a test.
package sandboxtest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

const beStrake = "BE_STRAKE"

// Main is the body of a TestMain. It lets the test binary stand in for a strake with these providers, in which a test
// can shorten ListingLag and the intervals of polls.
func Main(m *testing.M, providers ...provider.Definition) {
	if os.Getenv(beStrake) != "" {
		// With a fixed day, no test changes when a version's support ends.
		os.Exit(cli.Program{Providers: providers, Now: time.Date(2027, time.January, 2, 0, 0, 0, 0, time.UTC)}.Main())
	}
	os.Exit(m.Run())
}

// Fixture is a sandbox, and a folder in which a user runs strake.
type Fixture struct {
	*sandbox.Sandbox

	Dir string
	// Env is added to the environment of each run, after the sandbox's own variables.
	Env []string

	t *testing.T
}

// Start returns a fixture with no simulator in it yet. It ends with the test.
func Start(t *testing.T, options sandbox.Options) *Fixture {
	t.Helper()
	s, err := sandbox.Start(t.Context(), options)
	testenv.Must(t, err)
	t.Cleanup(func() { s.Close() })
	return &Fixture{Sandbox: s, Dir: t.TempDir(), t: t}
}

// Write puts a file in the folder. The cluster's is cluster.yaml.
func (w *Fixture) Write(name, content string) {
	w.t.Helper()
	path := filepath.Join(w.Dir, name)
	testenv.Must(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testenv.Must(w.t, os.WriteFile(path, []byte(content), 0o600))
}

// Result is how a run ended. Status is -1 for one that was killed.
type Result struct {
	Status         int
	Stdout, Stderr string
	// Calls are those that the sandbox got meanwhile.
	Calls sandbox.Calls
}

// Command returns a run of strake that has not started. args are split at spaces.
func (w *Fixture) Command(ctx context.Context, args string) *exec.Cmd {
	self, err := os.Executable()
	testenv.Must(w.t, err)
	command := exec.CommandContext(ctx, self, strings.Fields(args)...)
	command.Dir = w.Dir
	command.Env = append(w.Environ(os.Environ()), beStrake+"=1", "HOME="+filepath.Join(w.Dir, "home"),
		"XDG_CONFIG_HOME=", "XDG_CACHE_HOME=", "STRAKE_CACHE_DIR=", "STRAKE_BUNDLE_FROM=",
		// Most of a short run's time would go into collecting what its packages allocate as they start.
		"GOGC=400")
	command.Env = append(command.Env, w.Env...)
	return command
}

// Run runs strake to its end, whatever that is. It is killed when ctx ends.
func (w *Fixture) Run(ctx context.Context, args string) Result {
	w.t.Helper()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	command, before := w.Command(ctx, args), len(w.Calls())
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		w.t.Fatal(err)
	}
	calls := w.Calls()
	return Result{command.ProcessState.ExitCode(), stdout.String(), stderr.String(), calls[min(before, len(calls)):]}
}

// Strake runs strake, and ends the test unless it exits with status and prints each of want.
func (w *Fixture) Strake(status int, args string, want ...string) Result {
	w.t.Helper()
	result := w.Run(w.t.Context(), args)
	output := result.Stdout + result.Stderr
	if result.Status != status {
		w.t.Fatalf("strake %s: exit status %d, want %d\n%s", args, result.Status, status, output)
	}
	for _, text := range want {
		if !strings.Contains(output, text) {
			w.t.Fatalf("strake %s: %q is not in\n%s", args, text, output)
		}
	}
	return result
}

// Holdings returns the kind and name of each live object, sorted.
func (w *Fixture) Holdings() []string {
	var names []string
	for _, resource := range w.Resources() {
		names = append(names, strings.TrimSpace(resource.Kind+" "+resource.Name))
	}
	return names
}
