// Package tofutest runs the real OpenTofu, with the provider installed as the manual says.
package tofutest

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

// Install runs the manual's commands for a program, and returns the home folder that has the mirror.
func Install(t *testing.T, manual, program string) (home string) {
	t.Helper()
	testenv.Program(t, "tofu")
	text, err := os.ReadFile(manual)
	testenv.Must(t, err)
	_, script, _ := strings.Cut(string(text), "```sh\n")
	script, _, _ = strings.Cut(script, "```")

	home = t.TempDir()
	program, err = filepath.Abs(program)
	testenv.Must(t, err)
	testenv.Must(t, os.Mkdir(filepath.Join(home, "bin"), 0o700))
	testenv.Must(t, os.Symlink(program, filepath.Join(home, "bin/terraform-provider-strake")))
	// Only the shell's ~ moves, so that go finds its own settings.
	command := exec.CommandContext(t.Context(), "bash", "-euc", strings.ReplaceAll(script, "~/", `"$PWD"/`))
	command.Dir = home
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return home
}

// Module is a folder of Terraform files.
type Module struct {
	Dir string
	Env []string

	t       *testing.T
	printed strings.Builder
}

// New returns an initialized module that requires the provider under a name. env is all of OpenTofu's environment.
func New(t *testing.T, home, name string, env []string) *Module {
	t.Helper()
	m := &Module{Dir: t.TempDir(), t: t, Env: append(env, "HOME="+home, "XDG_DATA_HOME=", "TF_CLI_CONFIG_FILE="+os.DevNull, "TF_CLI_ARGS=-no-color")}
	m.Write("versions.tf", "terraform {\n  required_providers {\n    "+name+` = { source = "terraform.local/strake/`+name+"\" }\n  }\n}\n")
	m.Tofu(0, "init")
	return m
}

// Write puts a file in the folder.
func (m *Module) Write(name, content string) {
	m.t.Helper()
	testenv.Must(m.t, os.WriteFile(filepath.Join(m.Dir, name), []byte(content), 0o600))
}

// Tofu returns stdout, and ends the test unless OpenTofu exits with status and prints each of want, however wrapped.
func (m *Module) Tofu(status int, args string, want ...string) string {
	m.t.Helper()
	var stdout, stderr bytes.Buffer
	// A test's clean-up destroys too.
	command := exec.CommandContext(context.WithoutCancel(m.t.Context()), "tofu", strings.Fields(args)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = m.Dir, m.Env, &stdout, &stderr
	if err := command.Run(); command.ProcessState.ExitCode() != status {
		m.t.Fatalf("tofu %s: %v, want the status %d\n%s%s", args, err, status, &stdout, &stderr)
	}
	m.printed.WriteString(stdout.String() + stderr.String())
	flat := strings.Join(strings.Fields(stdout.String()+stderr.String()), " ")
	for _, text := range want {
		if !strings.Contains(flat, text) {
			m.t.Fatalf("tofu %s: %q is not in\n%s%s", args, text, &stdout, &stderr)
		}
	}
	return stdout.String()
}

// NeverPrinted checks that no run so far has printed a secret.
func (m *Module) NeverPrinted(secret string) {
	m.t.Helper()
	if strings.Contains(m.printed.String(), secret) {
		m.t.Fatalf("%q is in\n%s", secret, &m.printed)
	}
}

// Applies checks that an apply prints each of want, and that the plan is empty after it.
func (m *Module) Applies(want ...string) {
	m.t.Helper()
	m.Tofu(0, "apply -auto-approve", want...)
	m.Tofu(0, "plan -detailed-exitcode")
}
