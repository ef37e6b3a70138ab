package stage_test

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
)

func TestARunningNodeGetsCrictlAndKeepsItsOwn(t *testing.T) {
	t.Parallel()
	n, u := newNode(t).withContainerd(), bundletest.NewUpstream(t, version)
	spec := specOf(u.Cluster(version), t.TempDir())
	has := func(want ...string) {
		t.Helper()
		got := n.Sh("crictl; cat /etc/crictl.yaml || true")
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("crictl and its configuration are %q, which lacks %q", got, part)
			}
		}
	}
	without := spec
	without.Profile.Crictl = ""
	n.converge(without, engine.Create, version, "send kubeadm, kubelet, kubectl", someImages)
	if n.Exists("/etc/crictl.yaml") {
		t.Error("a bundle with no crictl configured it")
	}

	if disruption := stage.Item(spec, n.facts()).Disruption; disruption != "" {
		t.Errorf("adding crictl %s", disruption)
	}
	n.converge(spec, engine.Update, "bundle's crictl", "send crictl")
	has("crictl "+spec.Profile.Crictl, "runtime-endpoint: unix:///run/containerd/containerd.sock")

	n.Sh("rm /usr/local/bin/crictl /etc/crictl.yaml; echo 'timeout: 9' >/etc/crictl.yaml")
	n.converge(spec, engine.Update, "the link to crictl")
	has("crictl "+spec.Profile.Crictl, "timeout: 9")

	n.Sh("rm /usr/local/bin/crictl /etc/crictl.yaml; printf '#!/bin/sh\\necho theirs' >/usr/bin/crictl; chmod +x /usr/bin/crictl")
	n.converge(spec, engine.None, "")
	if has("theirs"); n.Exists("/etc/crictl.yaml") {
		t.Error("a host's own crictl was configured")
	}
}
