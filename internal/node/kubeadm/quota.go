package kubeadm

import "strconv"

// defaultEtcdQuota is etcd's own.
const defaultEtcdQuota = 2 << 30

// EtcdQuota returns how many bytes the database of a member with these values may have. It is negative if there is no limit.
func (v Values) EtcdQuota() int64 {
	if quota, err := strconv.ParseInt(v[pathEtcd+"local.extraArgs.quota-backend-bytes"], 0, 64); err == nil && quota != 0 {
		return quota
	}
	return defaultEtcdQuota
}
