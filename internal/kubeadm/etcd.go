package kubeadm

import (
	"cmp"

	"github.com/strake-k8s/strake/internal/etcd"
)

// EtcdTag returns the tag of etcd's image among the values. It is empty where the file leaves it to kubeadm.
func (v Values) EtcdTag() string { return v[pathEtcd+"local.imageTag"] }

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
func (s Status) etcdIsAhead() bool { return etcd.Older(s.ControlPlane.EtcdTag(), s.EtcdManifestTag) }
