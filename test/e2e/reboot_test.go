//go:build cluster && linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/test/lab"
)

// mentions reports, without ending the test, each of parts that a text lacks.
func (c cluster) mentions(text string, parts ...string) {
	c.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestRebootsAndPersonalLogins(t *testing.T) {
	const plane, worker = "demo-control-1", "demo-workers-1"
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(path, []byte(`apiVersion: strake/v1
kind: Cluster
name: demo
provider: {local: {egress: false}}
kubernetes: {version: 1.37.2, storage: false, metrics: false, loadBalancer: false}
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 1, services: {patch: {script: "echo first >>/var/runs; reboot", disruptive: true}}}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	c := fromFile(t, path)
	c.stage("a script that reboots a new node")
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	c.logsInPersonally(plane)
	// A reboot empties /run.
	rebooted := func(node string) bool { return c.on(node, "test -e /run/reboot-required || echo gone") == "gone" }
	cordoned := func() string {
		return c.kubectl("get", "nodes", "-o", "jsonpath={.items[?(@.spec.unschedulable)].metadata.name}")
	}

	c.stage("a script that reboots a node in service")
	c.on(worker, "touch /run/reboot-required")
	c.must(c.Edit("echo first", "echo second"))
	c.mentions(c.strake("plan"), "service/"+worker+"/patch", "drains the node")
	c.applies()
	if runs := c.on(worker, "cat /var/runs"); runs != "first\nsecond" || !rebooted(worker) || cordoned() != "" {
		t.Errorf("the scripts ran as %q; rebooted: %t; cordoned: %q", runs, rebooted(worker), cordoned())
	}

	c.stage("reboot")
	reboot := func() string {
		output, err := c.Command(t.Context(), "reboot", "--all", "--if-required", "--yes").CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return string(output)
	}
	c.mentions(reboot(), "No node needs a reboot")
	c.on(plane, "touch /run/reboot-required")
	c.on(worker, "touch /run/reboot-required")
	c.kubectl("cordon", plane)
	c.mentions(reboot(), "reboots the machine, after a drain")
	if !rebooted(plane) || !rebooted(worker) || cordoned() != plane {
		t.Errorf("rebooted: %t and %t; cordoned: %q, want only the user's", rebooted(plane), rebooted(worker), cordoned())
	}
	c.kubectl("uncordon", plane)
	if drift := c.drift(); drift != "" {
		t.Errorf("after the reboots, the plan changes %s", drift)
	}
	c.works(plane, worker)
}

func (c cluster) logsInPersonally(plane string) {
	c.t.Helper()
	c.refuses("kubeconfig --user ann --group system:masters", "system:masters is refused")
	as := func(kubeconfig string, args ...string) (string, error) {
		path := filepath.Join(c.t.TempDir(), "kubeconfig")
		c.must(os.WriteFile(path, []byte(kubeconfig), 0o600))
		return lab.Output(exec.CommandContext(c.t.Context(), "kubectl", append([]string{"--kubeconfig", path, "--cache-dir", path + ".cache"}, args...)...))
	}
	server := "https://" + c.kubectl("get", "node", plane, "-o", `jsonpath={.status.addresses[?(@.type=="InternalIP")].address}`) + ":6443"
	ann := c.strake("kubeconfig", "--user", "ann", "--group", "dev", "--ttl", "1h", "--server", server)
	if _, err := as(ann, "get", "pods"); err == nil || !strings.Contains(err.Error(), `User "ann" cannot list`) {
		c.t.Errorf("with no binding, got %v", err)
	}
	c.kubectl("create", "rolebinding", "dev", "--clusterrole", "edit", "--group", "dev")
	for _, kubeconfig := range []string{c.strake("kubeconfig", "--server", server), ann} {
		if _, err := as(kubeconfig, "get", "pods"); err != nil || !strings.Contains(kubeconfig, server) || strings.Contains(kubeconfig, "insecure") {
			c.t.Errorf("a kubeconfig for %s has another server, verifies none, or fails: %v", server, err)
		}
	}
}
