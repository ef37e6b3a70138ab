// Package lab drives the strake program and the stock kubectl, for the real-cluster tests and the benchmarks.
package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/wait"
)

// Lab is one cluster file in a folder of its own.
type Lab struct {
	// Strake is the absolute path of the program.
	Strake string
	Dir    string
	// Env is added to Strake's environment.
	Env []string
}

// New copies a cluster file into dir.
func New(strake, dir, file string) (Lab, error) {
	strake, err := filepath.Abs(strake)
	if err != nil {
		return Lab{}, err
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return Lab{}, err
	}
	l := Lab{Strake: strake, Dir: dir}
	return l, os.WriteFile(l.Path("cluster.yaml"), data, 0o600)
}

// With runs work in a new lab with a copy of a cluster file, and destroys whatever it made.
func With(ctx context.Context, strake, file string, work func(Lab) error) error {
	dir, err := os.MkdirTemp("", "strake-lab")
	if err != nil {
		return err
	}
	l, err := New(strake, dir, file)
	if err != nil {
		return err
	}
	err = work(l)
	if _, failed := l.Run(context.WithoutCancel(ctx), "destroy", "--yes"); failed != nil {
		return errors.Join(err, failed)
	}
	return errors.Join(err, os.RemoveAll(dir))
}

// Edit replaces the first old in the lab's file with text.
func (l Lab) Edit(old, text string) error {
	data, err := os.ReadFile(l.Path("cluster.yaml"))
	if err != nil {
		return err
	}
	if !bytes.Contains(data, []byte(old)) {
		return fmt.Errorf("the cluster file has no %q", old)
	}
	return os.WriteFile(l.Path("cluster.yaml"), bytes.Replace(data, []byte(old), []byte(text), 1), 0o600)
}

// TurnOff sets fields of the file's block kubernetes to false.
func (l Lab) TurnOff(fields ...string) error {
	const block = "\nkubernetes:\n"
	return l.Edit(block, block+"  "+strings.Join(fields, ": false\n  ")+": false\n")
}

// Path returns the path of a file in the lab's folder.
func (l Lab) Path(names ...string) string { return filepath.Join(append([]string{l.Dir}, names...)...) }

// Command returns strake, set to keep its machines and keys in the lab's folder.
func (l Lab) Command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, l.Strake, args...)
	command.Dir = l.Dir
	command.Env = append(os.Environ(), "STRAKE_BUNDLE_FROM=", "STRAKE_LOCAL_DIR="+l.Path("machines"), "XDG_CONFIG_HOME="+l.Path("config"))
	command.Env = append(command.Env, l.Env...)
	return command
}

// Run runs strake and returns its stdout.
func (l Lab) Run(ctx context.Context, args ...string) (string, error) {
	return Output(l.Command(ctx, args...))
}

// Output runs a command and returns its stdout. An error holds all that it printed.
func Output(command *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	if err := command.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", strings.Join(command.Args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

// Status returns what `strake status` says.
func (l Lab) Status(ctx context.Context) (status cluster.Status, err error) {
	output, err := l.Run(ctx, "status", "-o", "json")
	if err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(output), &status)
}

// FetchKubeconfig saves the kubeconfig that Kubectl uses.
func (l Lab) FetchKubeconfig(ctx context.Context) error {
	kubeconfig, err := l.Run(ctx, "kubeconfig")
	return errors.Join(err, os.WriteFile(l.Path("kubeconfig"), []byte(kubeconfig), 0o600))
}

// Reconnect is FetchKubeconfig after the loss of a control plane. It waits until the API's address has moved.
func (l Lab) Reconnect(ctx context.Context) error {
	if err := l.FetchKubeconfig(ctx); err != nil {
		return err
	}
	return wait.Until(ctx, time.Minute, 400*time.Millisecond, func(ctx context.Context) error {
		_, err := l.Kubectl(ctx, "get", "--raw", "/readyz", "--request-timeout=2s")
		return err
	})
}

// Kubectl runs the stock kubectl.
func (l Lab) Kubectl(ctx context.Context, args ...string) (string, error) {
	args = append([]string{"--kubeconfig", l.Path("kubeconfig"), "--cache-dir", l.Path("kubectl-cache")}, args...)
	return Output(exec.CommandContext(ctx, "kubectl", args...))
}

// AwaitReady returns once the stock kubectl sees the nodes Ready, and all the system pods that they should have.
func (l Lab) AwaitReady(ctx context.Context, nodes []string) error {
	const columns = `jsonpath={range .items[*]}{.kind} {.metadata.name} {.status.conditions[?(@.type=="Ready")].status} ` +
		`{.spec.nodeName} {.metadata.labels}{"\n"}{end}`
	return wait.Until(ctx, 5*time.Minute, 400*time.Millisecond, func(ctx context.Context) error {
		listing, err := l.Kubectl(ctx, "-n", "kube-system", "get", "nodes,pods", "-o", columns)
		if err != nil {
			return err
		}
		return lacking(listing, nodes)
	})
}

func lacking(listing string, nodes []string) error {
	ready, wanted := 0, 2 // CoreDNS
	for line := range strings.Lines(listing) {
		words := strings.Fields(line)
		node := words[1]
		if words[0] == "Pod" && len(words) > 4 {
			node = words[3]
		}
		switch {
		case words[0] == "Pod" && len(words) > 4 && !slices.Contains(nodes, node):
			// The pods of a deleted node linger for a minute.
		case len(words) < 3 || words[2] != "True":
			return fmt.Errorf("%s is not Ready", words[1])
		case words[0] == "Node" && strings.Contains(line, "node-role.kubernetes.io/control-plane"):
			ready, wanted = ready+1, wanted+len(kube.Components())
		default:
			ready++
		}
	}
	// Each node, and its kube-proxy.
	if wanted += 2 * len(nodes); ready < wanted {
		return fmt.Errorf("%d of %d nodes and pods are Ready:\n%s", ready, wanted, listing)
	}
	return nil
}
