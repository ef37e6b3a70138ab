package kubeadm

import (
	"slices"
	"strconv"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/release"
)

// failCgroupV1Flag sets the kubelet's failCgroupV1. kubeadm keeps one kubelet configuration for all nodes, but flags
// for each, and those also outlast a `kubeadm upgrade` by hand.
const failCgroupV1Flag = "fail-cgroupv1"

// has reports whether the file's version of Kubernetes has a change.
func (s *Settings) has(change release.Change) bool {
	row, err := release.For(s.Version())
	return err == nil && row.Has(change)
}

// OverridesCgroupCheck reports whether a node's kubelet would not start without failCgroupV1: false.
func (s *Settings) OverridesCgroupCheck(node Node) bool {
	return node.CgroupV1 && s.has(release.FailsOnCgroupV1)
}

// ForbidsCgroupV1 returns the setting by which the file keeps a kubelet from starting on cgroup v1, or "" if it has none.
func (s *Settings) ForbidsCgroupV1(first bool) string {
	section, document := "join", s.file.Kubernetes.Kubeadm.Join
	if first {
		section, document = "init", s.file.Kubernetes.Kubeadm.Init
	}
	// As in the kubelet, the last flag wins, and any flag wins over the configuration.
	for _, item := range slices.Backward(lookup[[]any](document, "nodeRegistration", "kubeletExtraArgs")) {
		if mapping, _ := item.(object); nameOf(item) == failCgroupV1Flag {
			if fails, _ := strconv.ParseBool(lookup[string](mapping, "value")); fails {
				return failCgroupV1Flag + " in kubernetes.kubeadm." + section + ".nodeRegistration.kubeletExtraArgs"
			}
			return ""
		}
	}
	if lookup[bool](s.kubelet, "failCgroupV1") {
		return "kubernetes.kubeadm.kubelet.failCgroupV1"
	}
	return ""
}

// withCgroup lets kubeadm and the kubelet accept the node of an init or join document, if it has cgroup v1.
func (s *Settings) withCgroup(node Node, document v1.Object) v1.Object {
	if !s.OverridesCgroupCheck(node) {
		return document
	}
	return merge(document, object{"nodeRegistration": object{
		"kubeletExtraArgs":      []any{arg(failCgroupV1Flag, "false")},
		"ignorePreflightErrors": []any{"SystemVerification"},
	}})
}
