//go:build cluster && linux

// Package e2e makes real clusters on local machines. `make test-cluster` runs it, with the mirror and no route out.
package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
	"github.com/strake-k8s/strake/test/lab"
)

// cluster is one file's cluster. It is destroyed with its test, which fails if anything of it is left.
type cluster struct {
	lab.Lab
	t *testing.T
}

func example(t *testing.T, name string) cluster {
	t.Helper()
	return fromFile(t, "../../examples/"+name)
}

// needMirror ends a test that has no mirror to get its bundles from.
func needMirror(t *testing.T) {
	t.Helper()
	if os.Getenv("STRAKE_MIRROR") == "" {
		testenv.Skip(t, "it needs test/with-mirror")
	}
}

func fromFile(t *testing.T, path string) cluster {
	t.Helper()
	needMirror(t)
	return withoutMirror(t, path)
}

// withoutMirror is fromFile for a cluster whose bundle is in the cache.
func withoutMirror(t *testing.T, path string) cluster {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "kubectl")
	if routes, err := lab.Output(exec.CommandContext(t.Context(), "ip", "route", "show", "default")); err != nil || routes != "" {
		t.Fatalf("there is a route out, so run this with `make test-cluster`: %q, %v", routes, err)
	}
	l, err := lab.New("../../bin/strake", t.TempDir(), path)
	testenv.Must(t, err)
	before := footprint(t.Context(), t)
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		if _, err := l.Run(ctx, "destroy", "--yes"); err != nil {
			t.Error(err)
			// A test may fail after it has deleted the state, and its machines must not outlive it.
			_, recoverErr := l.Run(ctx, "state", "recover", "--yes")
			_, err = l.Run(ctx, "destroy", "--yes")
			testenv.Must(t, errors.Join(recoverErr, err))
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

// repairs checks that the plan names a resource, and that apply leaves nothing to do.
func (c cluster) repairs(address string) {
	c.t.Helper()
	if drift := c.drift(); !strings.Contains(drift, address) {
		c.t.Fatalf("the plan changes %q, and not %s", drift, address)
	}
	c.applies()
}

// busybox returns the newest such image that a bundle has brought to the first node.
func (c cluster) busybox() string {
	c.t.Helper()
	names := strings.Fields(c.kubectl("get", "nodes", "-o", "jsonpath={.items[0].status.images[*].names[*]}"))
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, "/busybox:") })
	if len(names) == 0 {
		c.t.Fatal("the first node has no busybox")
	}
	return slices.Max(names)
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
		c.kubectl("run", pod, "--image", c.busybox(), "--overrides",
			fmt.Sprintf(`{"spec": {"nodeName": %q, "terminationGracePeriodSeconds": 0}}`, node),
			"--command", "--", "sh", "-c", "hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp")
	}
	c.kubectl("expose", "pod", "server", "--port", "80", "--target-port", "8080")
	c.eventually(func(ctx context.Context) error {
		answer, err := c.Kubectl(ctx, "exec", "client", "--", "timeout", "3", "wget", "-qO-", "server.default.svc")
		if err == nil && answer != "server\n" {
			return fmt.Errorf("the answer is %q", answer)
		}
		return err
	})
	c.kubectl("delete", "pod/client", "pod/server", "service/server")
}

func (c cluster) must(err error) {
	c.t.Helper()
	testenv.Must(c.t, err)
}

// on runs a script on a node.
func (c cluster) on(node, script string) string {
	c.t.Helper()
	return strings.TrimSpace(c.strake("ssh", node, "--", script))
}

// refuses checks that a command fails with each of parts in what it prints.
func (c cluster) refuses(command string, parts ...string) {
	c.t.Helper()
	_, err := c.Run(c.t.Context(), strings.Fields(command)...)
	testenv.WantError(c.t, err, parts...)
}

// applies checks that apply succeeds and leaves nothing to do.
func (c cluster) applies(flags ...string) {
	c.t.Helper()
	c.strake(append([]string{"apply", "--yes"}, flags...)...)
	if drift := c.drift(); drift != "" {
		c.t.Fatalf("after apply, the plan still changes %s", drift)
	}
}

func (c cluster) killApplyAt(text string, after time.Duration) {
	c.t.Helper()
	c.must(c.KillApplyAt(c.t.Context(), text, after))
}

func (c cluster) eventually(check func(context.Context) error) {
	c.t.Helper()
	c.must(wait.Until(c.t.Context(), 2*time.Minute, 500*time.Millisecond, check))
}

// stage logs how far a long test has come.
func (c cluster) stage(name string) {
	c.t.Helper()
	c.t.Logf("%s %s", time.Now().Format(time.TimeOnly), name)
}
