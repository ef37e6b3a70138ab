package upcloud

import (
	"context"
	"fmt"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// owns asks the cluster's owner about an object. put sets marks on it. It reads the labels anew, since the API
// replaces them all at once and they may have changed while the plan waited for consent.
func (u *upcloud) owns(name string, address engine.Address, labels client.Labels, put func(context.Context, marks) error) bool {
	return u.Owner.Owns(provider.Object{
		Name: name, ClusterID: labels.Get(idLabel), Address: address, Token: labels.Get(tokenLabel), Kept: labels.Get(keepLabel) == client.Yes,
		Mark: func(ctx context.Context) error {
			err := u.retry(ctx, nil, func(ctx context.Context) error { return put(ctx, marks{idLabel: u.Owner.ID}) })
			if client.NotFound(err) {
				return nil
			}
			return err
		},
	})
}

func (u *upcloud) ownsNetwork(n client.Network) bool {
	return u.owns("the network "+n.UUID, u.networkAddress(), n.Labels, func(ctx context.Context, own marks) error {
		now, err := u.api.Network(ctx, n.UUID)
		if err != nil {
			return err
		}
		return u.api.ChangeNetwork(ctx, n.UUID, client.Network{Labels: withMarks(now.Labels, own)})
	})
}

func (u *upcloud) ownsGroup(g client.Group) bool {
	return u.owns("the server group "+g.UUID, groupAddress(g.Labels.Get(nameLabel)), g.Labels.Labels, func(ctx context.Context, own marks) error {
		now, err := u.api.Group(ctx, g.UUID)
		if err != nil {
			return err
		}
		return u.api.ChangeGroup(ctx, g.UUID, client.Group{Labels: client.LabelList{Labels: withMarks(now.Labels.Labels, own)}})
	})
}

func (u *upcloud) ownsBalancer(b client.Balancer) bool {
	return u.owns("the load balancer "+b.UUID, u.balancerAddress(b.Labels.Get(nameLabel)), b.Labels, func(ctx context.Context, own marks) error {
		now, err := u.api.Balancer(ctx, b.UUID)
		if err != nil || now.Deleting() {
			return err
		}
		return u.api.ChangeBalancer(ctx, b.UUID, client.Balancer{Labels: withMarks(now.Labels, own)})
	})
}

// ownsServer ignores a server that has only the cluster's name label, since Strake did not make it.
func (u *upcloud) ownsServer(s client.Server) bool {
	node := s.Labels.Get(nodeLabel)
	if node == "" || s.Labels.Get(tokenLabel) == "" {
		return false
	}
	return u.owns(fmt.Sprintf("the server %s of %s", s.UUID, node), provider.MachineAddress(node), s.Labels.Labels, func(ctx context.Context, own marks) error {
		return u.markServer(ctx, s.UUID, own)
	})
}

// ownsStorage passes over backups and templates, which may have their original's labels.
func (u *upcloud) ownsStorage(s client.Storage) bool {
	if s.Type != "normal" || s.Labels.Get(tokenLabel) == "" {
		return false
	}
	node, name := s.Labels.Get(nodeLabel), s.Labels.Get(nameLabel)
	address := volumeAddress(node, name)
	if name == rootDisk {
		address = provider.MachineAddress(node)
	}
	return u.owns(describeVolume(s), address, s.Labels, func(ctx context.Context, own marks) error {
		return u.markStorage(ctx, s.UUID, own)
	})
}
