package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/engine"
)

func TestCgroupV1IsDecidedForEachNode(t *testing.T) {
	s := running(t, st.HA())
	s.Hosts["c2"].Status.CgroupV1, s.Hosts["b"].Status.CgroupV1 = true, true
	s.expect(st.HA())
	if got := s.plan(st.HA()).warningsWith("cgroup"); got != nil {
		t.Errorf("an empty plan warns: %q", got)
	}

	next := st.HAWith("version: 1.35.4")
	if got := s.plan(next).warningsWith("cgroup"); len(got) != 1 || !strings.Contains(got[0], "in use on b, c2, so") {
		t.Errorf("the upgrade warns: %q", got)
	}
	p := s.plan(next)
	for node, want := range map[string]bool{"c1": false, "c2": true, "a": false, "b": true} {
		if fields := p.byAddress[model.NodeAddress(node)].Fields; slices.Contains(fields, engine.Field{Path: "kubeletExtraArgs.fail-cgroupv1", To: "false"}) != want {
			t.Errorf("%s gets %v", node, fields)
		}
	}
	s.refuses(st.HAWith("version: 1.35.4, kubeadm: {kubelet: {failCgroupV1: true}}"), request{}, "would not start on b, c2")
	s.refuses(st.HAWith("version: 1.35.4, kubeadm: {join: {nodeRegistration: {kubeletExtraArgs: [{name: fail-cgroupv1, value: 'true'}]}}}"),
		request{}, "fail-cgroupv1 in kubernetes.kubeadm.join")

	done := running(t, next)
	done.Hosts["b"].Status.CgroupV1 = true
	// A node that has been booted into cgroup v1 is repaired.
	done.expect(next, "update node/b")
	done.Hosts["b"].Status.Kubelet["kubeletExtraArgs.fail-cgroupv1"] = "false"
	done.expect(next)
	if got := done.plan(next).warningsWith("cgroup"); got != nil {
		t.Errorf("an empty plan warns: %q", got)
	}
}

func TestCgroupV1OfMachinesThatDoNotExistYet(t *testing.T) {
	s := empty(t)
	s.NewMachinesHaveCgroupV1 = true
	plain, forbidding := st.HAWith("version: 1.37.2"), st.HAWith("version: 1.37.2, kubeadm: {kubelet: {failCgroupV1: true}}")
	if p := s.plan(plain); !slices.Contains(p.Warnings, model.CgroupWarning("a", "b", "c1", "c2", "c3")) {
		t.Errorf("the plan warns: %q", p.Warnings)
	}
	s.refuses(forbidding, request{}, "kubernetes.kubeadm.kubelet.failCgroupV1 is true")
}
