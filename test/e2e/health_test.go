//go:build cluster && linux

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	strake "github.com/strake-k8s/strake/internal/cluster"
)

// says checks that a command prints each of parts, and fails or not.
func (c cluster) says(command string, fails bool, parts ...string) {
	c.t.Helper()
	output, err := c.Run(c.t.Context(), strings.Fields(command)...)
	if err != nil {
		output = err.Error()
	}
	c.t.Logf("strake %s:\n%s", command, output)
	if fails != (err != nil) {
		c.t.Errorf("strake %s: it fails: %t", command, err != nil)
	}
	for _, part := range parts {
		if !strings.Contains(output, part) {
			c.t.Errorf("strake %s does not say %q", command, part)
		}
	}
}

func TestStatusNamesFaultsAndDefragBringsWritesBack(t *testing.T) {
	const node = "health-control-1"
	c, ctx := fromFile(t, "testdata/health.yaml"), t.Context()
	c.strake("apply", "--yes")
	c.must(c.FetchKubeconfig(ctx))
	c.says("status --wait=2m", false, "health is healthy", "1 of 1 members healthy, led by "+node, "of 24 MiB")

	c.stage("faults")
	c.kubectl("cordon", node)
	c.kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=0")
	c.on(node, "sudo touch /run/reboot-required; sudo dd if=/dev/zero of=/data/filler bs=1M || true")
	c.says("status", false, "cordoned, reboot pending", "health is not healthy", "a disk is full on "+node+" (/data has", "coredns in kube-system runs no pod")
	c.says("status --wait=1s -o json", true, `"healthy": false`, "not healthy after 1s", `"rebootRequired": true`)
	c.kubectl("uncordon", node)
	c.kubectl("-n", "kube-system", "scale", "deployment/coredns", "--replicas=2")
	c.on(node, "sudo rm /run/reboot-required /data/filler")
	c.says("status --wait=2m", false, "health is healthy")

	c.stage("a full etcd")
	// Each value takes the place of the last, so nearly all of it is history.
	var err error
	for i, verb := 0, "create"; err == nil && i < 100; i, verb = i+1, "replace" {
		filler := fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "filler"}, "data": {"text": "%d%s"}}`, i, strings.Repeat("x", 900_000))
		c.must(os.WriteFile(c.Path("filler.json"), []byte(filler), 0o600))
		_, err = c.Kubectl(ctx, verb, "-f", c.Path("filler.json"))
	}
	if err == nil || !strings.Contains(err.Error(), "database space exceeded") {
		t.Fatalf("filling etcd ends with %v", err)
	}
	c.says("status", false, "health is not healthy", "database space exceeded", "strake etcd defrag")
	c.says("verify", true, "database space exceeded")
	c.says("etcd status", false, "NOSPACE", "leader", "24 MiB")
	c.says("etcd defrag --yes", false, "etcd/health")
	var report strake.EtcdReport
	c.must(json.Unmarshal([]byte(c.strake("etcd", "status", "-o", "json")), &report))
	if !report.Healthy || report.Members[0].SizeBytes > 12<<20 {
		t.Errorf("afterwards: %+v", report)
	}
	c.kubectl("create", "configmap", "written")
	c.says("status --wait=3m", false, "health is healthy")
}
