package kubeadm

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/release"
)

// EtcdTag returns the tag of etcd's image among the values. It is empty where the file leaves it to kubeadm.
func (v Values) EtcdTag() string { return v[pathEtcd+"local.imageTag"] }

// EtcdSnapshotCount returns after how many entries of its log etcd takes a snapshot.
func (v Values) EtcdSnapshotCount() int {
	const kubeadmDefault = 10000
	count, _ := strconv.Atoi(v[pathEtcd+"local.extraArgs.snapshot-count"])
	return cmp.Or(count, kubeadmDefault)
}

// ImageRepository returns kubeadm's imageRepository among the values.
func (v Values) ImageRepository() string { return v["cluster.imageRepository"] }

// EtcdTag returns the tag of the newest etcd that may have written a control plane's data.
func (s Status) EtcdTag() string {
	if s.etcdIsAhead() {
		return s.EtcdManifestTag
	}
	return cmp.Or(s.ControlPlane.EtcdTag(), s.EtcdManifestTag)
}

// etcdIsAhead reports whether etcd is newer than was recorded, as after an upgrade by hand or one that was cut off.
func (s Status) etcdIsAhead() bool {
	return !s.EtcdNeverRan && etcd.Older(s.ControlPlane.EtcdTag(), s.EtcdManifestTag)
}

// Running returns a control plane's settings with the versions that it runs, which are ahead of its record while a change
// is under way.
func (s Status) Running() Values {
	values := Values{}
	maps.Copy(values, s.ControlPlane)
	values[pathVersion] = cmp.Or(s.APIServerVersion, values.Version())
	if s.etcdIsAhead() {
		values[pathEtcd+"local.imageTag"] = s.EtcdManifestTag
	}
	return values
}

// CheckEtcd refuses an etcd that would not start with the flags that kubeadm and the file give it.
func (s *Settings) CheckEtcd() error {
	tag := s.Shared().EtcdTag()
	if s.has(release.NeedsEtcd36) && etcd.Older(tag, "3.6.0") {
		return fmt.Errorf("the file leads to etcd %s, and kubeadm %s passes flags that only etcd 3.6 and later have. "+
			"Take kubernetes.kubeadm.cluster.etcd.local.imageTag out, or raise it", tag, s.Version())
	}
	for _, item := range lookup[[]any](s.cluster, "etcd", "local", "extraArgs") {
		if name := nameOf(item); etcd.LacksFlag(tag, name) {
			return fmt.Errorf("etcd %s no longer has the flag %s. In kubernetes.kubeadm.cluster.etcd.local.extraArgs, "+
				"use the flag or the feature gate that replaced it", tag, name)
		}
	}
	return nil
}
