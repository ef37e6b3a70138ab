//go:build cluster && linux

// Package e2e makes real clusters on local machines. `make test-cluster` runs it, with no route out.
package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
)

// cluster is one example's cluster. It is destroyed with its test, which fails if anything of it is left.
type cluster struct {
	lab.Lab
	t *testing.T
}

func example(t *testing.T, name string) cluster {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "kubectl")
	if routes, err := lab.Output(exec.CommandContext(t.Context(), "ip", "route", "show", "default")); err != nil || routes != "" {
		t.Fatalf("there is a route out, so run this with `make test-cluster`: %q, %v", routes, err)
	}
	l, err := lab.New("../../bin/strake", t.TempDir(), "../../examples/"+name)
	testenv.Must(t, err)
	before := footprint(t.Context(), t)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if _, err := l.Run(ctx, "destroy", "--yes"); err != nil {
			t.Fatal(err)
		}
		if after := footprint(ctx, t); after != before {
			t.Errorf("before the cluster:\n%s\nafter destroy:\n%s", before, after)
		}
	})
	return cluster{Lab: l, t: t}
}

// footprint lists all that a local cluster adds to its host. Its processes are in its cgroups, which cannot be removed
// before them.
func footprint(ctx context.Context, t *testing.T) string {
	t.Helper()
	listing, err := lab.Output(exec.CommandContext(ctx, "bash", "-c", `ip -brief link; ip netns; nft list ruleset; losetup -l
findmnt -rno TARGET | grep -vx /run/netns; find /sys/fs/cgroup -type d -name 'strake-*'`))
	testenv.Must(t, err)
	return listing
}

func (c cluster) strake(args ...string) string {
	c.t.Helper()
	output, err := c.Run(c.t.Context(), args...)
	testenv.Must(c.t, err)
	return output
}

func (c cluster) kubectl(args ...string) string {
	c.t.Helper()
	output, err := c.Kubectl(c.t.Context(), args...)
	testenv.Must(c.t, err)
	return output
}

// drift returns the addresses that a plan would change.
func (c cluster) drift() string {
	c.t.Helper()
	var plan engine.Plan
	testenv.Must(c.t, json.Unmarshal([]byte(c.strake("plan", "-o", "json")), &plan))
	var addresses []string
	for _, change := range plan.Changes {
		addresses = append(addresses, string(change.Address))
	}
	return strings.Join(addresses, " ")
}

// mends checks that the plan names a resource, and that apply leaves nothing to do.
func (c cluster) mends(address string) {
	c.t.Helper()
	if drift := c.drift(); !strings.Contains(drift, address) {
		c.t.Fatalf("the plan changes %q, and not %s", drift, address)
	}
	c.strake("apply", "--yes")
	if drift := c.drift(); drift != "" {
		c.t.Fatalf("after apply, the plan still changes %s", drift)
	}
}

// works checks, with the stock kubectl, that a pod on one node reaches a pod on another through DNS and a Service.
func (c cluster) works(from, to string) {
	c.t.Helper()
	ctx := c.t.Context()
	status, err := c.Status(ctx)
	testenv.Must(c.t, err)
	var nodes []string
	for _, node := range status.Nodes {
		nodes = append(nodes, node.Name)
	}
	testenv.Must(c.t, errors.Join(c.FetchKubeconfig(ctx), c.AwaitReady(ctx, nodes)))
	for pod, node := range map[string]string{"client": from, "server": to} {
		c.kubectl("run", pod, "--image", "strake.invalid/busybox:1", "--overrides",
			fmt.Sprintf(`{"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 0}}`, node),
			"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	}
	c.kubectl("expose", "pod", "server", "--port", "80", "--target-port", "8080")
	testenv.Must(c.t, wait.Until(ctx, 2*time.Minute, time.Second, func(ctx context.Context) error {
		answer, err := c.Kubectl(ctx, "exec", "client", "--", "timeout", "3", "wget", "-qO-", "server.default.svc.cluster.local")
		if err == nil && answer != "server\n" {
			return fmt.Errorf("the answer is %q", answer)
		}
		return err
	}))
	c.kubectl("delete", "pod/client", "pod/server", "service/server")
}

// kill ends a machine as a power cut would.
func (c cluster) kill(node string) {
	c.t.Helper()
	records, err := filepath.Glob(c.Path("machines", "*", "machines", "*.json"))
	testenv.Must(c.t, err)
	for _, path := range records {
		var record struct{ Node string }
		data, err := os.ReadFile(path)
		testenv.Must(c.t, errors.Join(err, json.Unmarshal(data, &record)))
		if record.Node != node {
			continue
		}
		data, err = os.ReadFile(filepath.Join(strings.TrimSuffix(path, ".json"), "pid"))
		testenv.Must(c.t, err)
		pid, err := strconv.Atoi(strings.TrimSpace(string(data)))
		testenv.Must(c.t, err)
		testenv.Must(c.t, syscall.Kill(pid, syscall.SIGKILL))
		testenv.Must(c.t, wait.Until(c.t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
			if _, err := c.Run(ctx, "ssh", node, "--", "true"); err != nil && strings.Contains(err.Error(), "is stopped") {
				return nil
			}
			return errors.New("it still counts as running")
		}))
		return
	}
	c.t.Fatalf("%s has no machine", node)
}

// killApplyAt starts an apply, and kills it once a line of its progress holds text.
func (c cluster) killApplyAt(text string) {
	c.t.Helper()
	apply := c.Command(c.t.Context(), "apply", "--yes")
	progress, err := apply.StderrPipe()
	testenv.Must(c.t, err)
	testenv.Must(c.t, apply.Start())
	var seen strings.Builder
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if fmt.Fprintln(&seen, lines.Text()); strings.Contains(lines.Text(), text) {
			testenv.Must(c.t, apply.Process.Kill())
			_ = apply.Wait()
			return
		}
	}
	c.t.Fatalf("apply ended with %v before %q:\n%s", apply.Wait(), text, &seen)
}
