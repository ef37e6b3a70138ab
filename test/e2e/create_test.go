//go:build cluster && linux

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/release"
)

// This is the one cluster of `make test`, so its bundle is from packages, which takes no mirror.
func TestOneControlPlane(t *testing.T) {
	c := withoutMirror(t, "testdata/packages.yaml")
	c.strake("apply", "--yes")
	c.works("demo-workers-1", "demo-workers-2")
	c.strake("verify")
	if tokens := c.kubectl("-n", "kube-system", "get", "secrets", "--field-selector", "type=bootstrap.kubernetes.io/token", "-o", "name"); tokens != "" {
		t.Errorf("join tokens are left: %s", tokens)
	}

	logins := func() int {
		return strings.Count(c.strake("ssh", "demo-control-1", "--", "journalctl --sync; journalctl -u ssh"), "Accepted publickey")
	}
	before := logins()
	if drift := c.drift(); drift != "" {
		t.Fatalf("the second plan changes %s", drift)
	}
	// Counting takes one login itself.
	if used := logins() - before - 1; used != 1 {
		t.Errorf("a plan made %d connections to one node", used)
	}

	c.agentsAreSmall("demo-control-1")

	c.kubectl("label", "--overwrite", "node", "demo-workers-1", "tier=other")
	c.repairs("node/demo-workers-1")
	c.strake("ssh", "demo-workers-2", "--", "systemctl stop kubelet")
	c.repairs("node/demo-workers-2")
	c.must(c.Kill(t.Context(), "demo-workers-1"))
	c.repairs("machine/demo-workers-1")
	c.works("demo-workers-1", "demo-workers-2")
}

func TestThreeControlPlanesThroughKills(t *testing.T) {
	c := example(t, "local-ha.yaml")
	for _, moment := range []string{"create machine/", "create cluster/ha: kubeadm init", "create node/ha-control-2: kubeadm join"} {
		c.killApplyAt(moment, 500*time.Millisecond)
	}
	c.repairs("node/ha-control-3")
	c.works("web", "batch")
	c.runs(release.Newest().Patch)
	c.strake("verify")
	if pods := c.kubectl("get", "node", "web", "-o", "jsonpath={.status.capacity.pods}"); pods != "150" {
		t.Errorf("the kubelet takes %s pods", pods)
	}

	c.must(c.Kill(t.Context(), "ha-control-1"))
	c.must(c.Reconnect(t.Context()))
	// By the time the dead node is NotReady, any other that had lost the API would be too.
	c.kubectl("wait", "--for=condition=Ready=Unknown", "node/ha-control-1", "--timeout="+(3*time.Minute).String())
	c.kubectl("wait", "--for=condition=Ready", "--timeout=1s", "node/ha-control-2", "node/ha-control-3", "node/web", "node/batch")
	c.repairs("machine/ha-control-1")
}

// The archive's side of this is TestBareHostsBehindABastion.
func TestNodesDownloadTheirBundle(t *testing.T) {
	c := example(t, "local.yaml")
	c.must(errors.Join(c.Edit("count: 2", "count: 1"), c.Edit("pools:", "bundle: {transfer: download}\npools:")))
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	c.runs(release.Newest().Patch)
	c.strake("verify")
}
