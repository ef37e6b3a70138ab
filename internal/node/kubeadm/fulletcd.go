package kubeadm

import (
	"context"
	"maps"

	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

// SetEtcdQuota gives this node's etcd the settings' quota, and none of their other changes. It needs no API.
func (m Machine) SetEtcdQuota(ctx context.Context, status Status) error {
	wanted := m.ControlPlane()
	return do(ctx, m, agent.SetEtcdQuota, agent.QuotaRequest{Bytes: wanted.EtcdQuota(), Values: status.ControlPlane.WithQuotaOf(wanted).String()})
}

// WithQuotaOf returns a copy of the values with another's quota for etcd.
func (v Values) WithQuotaOf(other Values) Values {
	v = maps.Clone(v)
	if delete(v, pathQuota); other[pathQuota] != "" {
		v[pathQuota] = other[pathQuota]
	}
	return v
}
