package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/cluster/model"
)

type (
	// EtcdReport is the condition of etcd.
	EtcdReport = model.EtcdReport
	// EtcdMemberStatus is the condition of one member.
	EtcdMemberStatus = model.EtcdMemberStatus
)

// EtcdStatus asks each member of etcd. It needs neither the API nor a quorum.
func (c *Cluster) EtcdStatus(ctx context.Context) (*EtcdReport, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return backend.EtcdStatus(ctx)
}

// PlanDefragment plans to give etcd's free space back, and to end a full etcd's refusal of writes. It needs no API.
func (c *Cluster) PlanDefragment(ctx context.Context) (*Plan, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return nil, err
	}
	return c.newPlan(backend.PlanDefragment(ctx))
}
