// Package connect has the three ways in which Strake reaches a cluster: its machines, its API and its etcd. Each is an
// interface, so that whole applies can run with no machine.
package connect

import (
	"context"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
)

// Machines reaches a cluster's machines. access.Access describes each method.
type Machines interface {
	Connect(ctx context.Context, n config.Node, m provider.Machine) (node.Node, error)
	Await(ctx context.Context, step *engine.Step, n config.Node, m provider.Machine) (node.Node, error)
	Disconnect(m provider.Machine)

	HostKeyRotated(m provider.Machine) bool
	RotateHostKey(ctx context.Context, n config.Node, m provider.Machine) error
	Recover(ctx context.Context, n config.Node, m provider.Machine) (fingerprint string, err error)
	Forget(m provider.Machine) error
}

// SSH returns the machines that a reaches.
func SSH(a *access.Access) Machines { return overSSH{a} }

type overSSH struct{ *access.Access }

func (s overSSH) Connect(ctx context.Context, n config.Node, m provider.Machine) (node.Node, error) {
	conn, err := s.Access.Connect(ctx, n, m)
	if err != nil {
		return nil, err
	}
	return node.OverSSH(conn), nil
}

func (s overSSH) Await(ctx context.Context, step *engine.Step, n config.Node, m provider.Machine) (node.Node, error) {
	conn, err := s.Access.Await(ctx, step, n, m)
	if err != nil {
		return nil, err
	}
	return node.OverSSH(conn), nil
}
