//go:build cluster && linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

func TestASimulatedDECORTClusterIsARealOne(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	c := simulated(t, "../../examples/decort.yaml")
	c.must(os.WriteFile(c.Path("greeting.yaml"), []byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: hello}}"), 0o600))
	c.must(c.Edit("pools:", "addons:\n  greeting: {manifests: [greeting.yaml]}\npools:"))
	c.must(c.Edit("description:", "deletePermanently: true\n    description:"))
	c.strake("apply", "--yes")
	converged := func() {
		t.Helper()
		if _, err := c.Run(t.Context(), "plan", "--detailed-exitcode"); err != nil {
			t.Error(err)
		}
	}
	converged()
	c.must(c.FetchKubeconfig(t.Context()))
	if text := c.kubectl("get", "configmap", "greeting", "-o", "jsonpath={.data.text}"); text != "hello" {
		t.Errorf("the add-on says %q", text)
	}
	c.strake("verify")
	c.strake("status", "--wait=2m")
	status, err := c.Status(t.Context())
	if c.must(err); !status.Healthy || len(status.Nodes) != 3 {
		t.Fatalf("the status is %+v", status)
	}

	c.must(c.Edit("count: 2", "count: 1"))
	c.strake("apply", "--yes")
	converged()
	if nodes := c.kubectl("get", "nodes", "-l", "tier=web", "-o", "name"); len(strings.Fields(nodes)) != 1 {
		t.Fatalf("the workers are %s", nodes)
	}
	c.strake("destroy", "--yes")
	if left := holdings(t.Context(), t); len(left) > 0 {
		t.Fatalf("left: %v", left)
	}
}
