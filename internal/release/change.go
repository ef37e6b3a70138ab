package release

import (
	"slices"
	"strings"
)

// Change is something that one minor version of Kubernetes began to do, and that Strake has to allow for.
type Change string

// The changes that have no parameter.
const (
	// FailsOnCgroupV1 means that the kubelet does not start on cgroup v1 unless failCgroupV1 is false.
	FailsOnCgroupV1 Change = "fails on cgroup v1"
	// DeprecatesIPVS means that kube-proxy's ipvs mode is to be removed.
	DeprecatesIPVS Change = "deprecates ipvs"
	// NotInCondaForge means that conda-forge has no build of the version.
	NotInCondaForge Change = "is not in conda-forge"
	// NeedsEtcd36 means that kubeadm passes flags to etcd that 3.5 lacks, whatever etcd's tag says.
	NeedsEtcd36 Change = "needs etcd 3.6"
)

// RemovedKubeadmGate is the removal of one of kubeadm's feature gates.
func RemovedKubeadmGate(name string) Change {
	return Change("removed the kubeadm feature gate " + name)
}

// RemovedKubeletFlag is the removal of one of the kubelet's flags. The name has no leading dashes.
func RemovedKubeletFlag(name string) Change { return Change("removed the kubelet flag --" + name) }

func removedKubeletFlags(names string) (changes []Change) {
	for name := range strings.FieldsSeq(names) {
		changes = append(changes, RemovedKubeletFlag(name))
	}
	return changes
}

// Since returns the row that brought a change, if that is r or an earlier one.
func (r Release) Since(change Change) (Release, bool) {
	for _, earlier := range table {
		if earlier.Compare(r) <= 0 && slices.Contains(earlier.Changes, change) {
			return earlier, true
		}
	}
	return Release{}, false
}

// Has reports whether r or an earlier version brought a change.
func (r Release) Has(change Change) bool {
	_, found := r.Since(change)
	return found
}
