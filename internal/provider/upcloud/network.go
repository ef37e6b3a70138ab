package upcloud

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

func (u *upcloud) networkAddress() engine.Address { return engine.At("network", u.Cluster.Name) }

func (u *upcloud) networkUUID() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.network.UUID
}

// refuseMove objects to a zone or a range other than the cluster has.
func (u *upcloud) refuseMove() error {
	const remedy = "put that back, or destroy the cluster first"
	switch n := u.network; {
	case n.UUID == "":
	case n.Zone != u.settings.Zone:
		return fmt.Errorf("the cluster %s is in %s, and cannot move to %s: %s", u.Cluster.Name, n.Zone, u.settings.Zone, remedy)
	case len(n.Subnets.List) > 0 && n.Subnets.List[0].Address != u.Cluster.Network.CIDR:
		return fmt.Errorf("network.cidr cannot change from %s to %s: %s", n.Subnets.List[0].Address, u.Cluster.Network.CIDR, remedy)
	}
	return nil
}

// overlapped names the zone's private networks that share addresses with the one that is to be made.
func (u *upcloud) overlapped() (names []string) {
	ours, _ := netip.ParsePrefix(u.Cluster.Network.CIDR) // The file has been checked.
	for _, n := range u.neighbours {
		for _, subnet := range n.Subnets.List {
			theirs, err := netip.ParsePrefix(subnet.Address)
			if err == nil && n.Type == client.Private && n.Zone == u.settings.Zone && theirs.Overlaps(ours) {
				names = append(names, fmt.Sprintf("%s (%s)", n.Name, subnet.Address))
			}
		}
	}
	return names
}

func (u *upcloud) networkResource(wanted bool) engine.Resource {
	have, tags := u.network, u.Cluster.Defaults.Tags
	r := engine.Resource{Address: u.networkAddress(), Layer: engine.Infrastructure, Identity: have.UUID}
	switch {
	case have.UUID == "" && wanted:
		r.Diff = engine.Diff{Action: engine.Create, Fields: []engine.Field{
			field("zone", "", u.settings.Zone), field("cidr", "", u.Cluster.Network.CIDR),
		}}
		r.Up = u.createNetwork
	case wanted:
		var c changes
		c.Add("the tags", tagFields("tags", have.Labels, tags)...)
		r.Diff = c.diff(engine.Update)
		r.Up = func(ctx context.Context, step *engine.Step) error {
			return u.retry(ctx, step, func(ctx context.Context) error {
				return u.api.ChangeNetwork(ctx, have.UUID, client.Network{Labels: u.relabel(have.Labels, nil, tags)})
			})
		}
	case have.UUID != "":
		r.Diff = engine.Diff{Action: engine.Delete, Reason: "no node needs it"}
		// A destroy has no step for an unattached volume, so those are labelled here: every destroy deletes the network.
		loose := u.unownedStorages()
		r.Down = func(ctx context.Context, step *engine.Step) error {
			if err := u.markKept(ctx, step, loose); err != nil {
				return err
			}
			return u.deleteNetwork(ctx, step, have.UUID)
		}
	}
	return r
}

func (u *upcloud) createNetwork(ctx context.Context, step *engine.Step) error {
	request := client.Network{
		Name: u.title("network"), Zone: u.settings.Zone, Labels: u.relabel(nil, marks{tokenLabel: step.Token}, u.Cluster.Defaults.Tags),
	}
	request.Subnets.List = []client.Subnet{{Address: u.Cluster.Network.CIDR, Family: client.IPv4, DHCP: client.Yes, DefaultRoute: client.No}}
	made, err := create(ctx, u, step, step.Token, u.api.Networks, func(ctx context.Context) (client.Network, error) {
		return u.api.CreateNetwork(ctx, request)
	})
	u.mu.Lock()
	defer u.mu.Unlock()
	u.network = made
	return err
}

// deleteNetwork waits for attached objects that are being deleted, and names any that are not.
func (u *upcloud) deleteNetwork(ctx context.Context, step *engine.Step, uuid string) error {
	return u.retry(ctx, step, func(ctx context.Context) error {
		if err := u.api.DeleteNetwork(ctx, uuid); client.Code(err) != "NETWORK_NOT_EMPTY" {
			return err
		}
		blockers, err := u.onNetwork(ctx, uuid)
		switch {
		case err != nil:
			return err
		case len(blockers) > 0:
			return fmt.Errorf("the network %s is used by %s, which Strake leaves alone: remove that, and destroy again", uuid, phrase(blockers))
		}
		return pending("UpCloud is still detaching objects from the network " + uuid)
	})
}

func (u *upcloud) onNetwork(ctx context.Context, uuid string) (names []string, err error) {
	network, err := u.api.Network(ctx, uuid)
	if err != nil {
		return nil, err
	}
	for _, s := range network.Servers.List {
		names = append(names, fmt.Sprintf("the server %s (%s)", s.Title, s.UUID))
	}
	balancers, err := u.api.Balancers(ctx)
	for _, b := range balancers {
		switch {
		case b.Deleting() || !slices.ContainsFunc(b.Networks, func(n client.BalancerNetwork) bool { return n.UUID == uuid }):
		case u.madeByController(b):
			return nil, fmt.Errorf("the network %s is used by the load balancer %s, which Kubernetes made and this plan lacks: "+
				"run `strake destroy` again", uuid, b.Name)
		default:
			names = append(names, fmt.Sprintf("the load balancer %s (%s)", b.Name, b.UUID))
		}
	}
	return names, err
}
