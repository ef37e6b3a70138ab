package upcloud

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

func (u *upcloud) balancerAddress(name string) engine.Address {
	return engine.At("load-balancer", u.title(name))
}

func (u *upcloud) balancerResources(services map[string]service) []engine.Resource {
	var resources []engine.Resource
	names := slices.AppendSeq(slices.Collect(maps.Keys(u.balancers)), maps.Keys(services))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		have, exists := u.balancers[name]
		want, wanted := services[name]
		r := engine.Resource{
			Address: u.balancerAddress(name), Layer: engine.Infrastructure,
			Needs: []engine.Address{u.networkAddress()}, Identity: have.UUID,
			Up:   func(ctx context.Context, step *engine.Step) error { return u.createBalancer(ctx, step, name) },
			Down: func(ctx context.Context, step *engine.Step) error { return u.deleteBalancer(ctx, step, name, have) },
		}
		switch {
		case !wanted:
			r.Diff = engine.Diff{Action: engine.Delete, Reason: "nothing needs it", Disruption: "its address is lost"}
		case !exists:
			r.Diff = engine.Diff{Action: engine.Create, Fields: []engine.Field{field("plan", "", u.settings.LoadBalancerPlan)}}
			if name == apiService {
				r.Reason = "there are several control planes"
			}
			for _, route := range want {
				r.Fields = append(r.Fields, field("frontends."+route.name, "", showNewFrontend(route.frontend())))
			}
		case have.Deleting():
			r.Diff = engine.Diff{Action: engine.Replace, Reason: "it is being deleted"}
		default:
			r.Diff = u.compareBalancer(have, want)
			r.Up = func(ctx context.Context, step *engine.Step) error { return u.updateBalancer(ctx, step, name, have) }
		}
		resources = append(resources, r)
	}
	return resources
}

func (u *upcloud) ownFields(have client.Balancer) []engine.Field {
	fields := engine.Differing(field("plan", have.Plan, u.settings.LoadBalancerPlan), field("status", have.Status, client.Started))
	return append(fields, tagFields("tags", have.Labels, u.Cluster.Defaults.Tags)...)
}

func (u *upcloud) compareBalancer(have client.Balancer, want service) engine.Diff {
	var c changes
	c.Add("its settings", u.ownFields(have)...)
	var disruptions []string
	for _, e := range u.edits(have, want) {
		c.Add("what it forwards", e.Field)
		if e.disruption != "" && !slices.Contains(disruptions, e.disruption) {
			disruptions = append(disruptions, e.disruption)
		}
	}
	c.Disruption = phrase(disruptions)
	if len(c.Fields) == 0 && !have.Running() {
		return engine.Diff{Action: engine.Update, Reason: "it has not finished starting"}
	}
	return c.diff(engine.Update)
}

func (u *upcloud) balancer(name string) (client.Balancer, bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	b, ok := u.balancers[name]
	return b, ok && !b.Deleting()
}

func (u *upcloud) setBalancer(name string, b client.Balancer) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.balancers[name] = b
}

func (u *upcloud) createBalancer(ctx context.Context, step *engine.Step, name string) error {
	request := client.Balancer{
		Name: fmt.Sprintf("%.60s-%s", u.Cluster.Name, name), Plan: u.settings.LoadBalancerPlan, Zone: u.settings.Zone, Status: client.Started,
		Labels: u.relabel(nil, marks{tokenLabel: step.Token, nameLabel: name}, u.Cluster.Defaults.Tags),
		Networks: []client.BalancerNetwork{
			{Name: client.Public, Type: client.Public, Family: client.IPv4},
			{Name: client.Private, Type: client.Private, Family: client.IPv4, UUID: u.networkUUID()},
		},
		Resolvers: []struct{}{},
	}
	for _, r := range u.services[name] {
		request.Frontends, request.Backends = append(request.Frontends, r.frontend()), append(request.Backends, u.backend(r))
	}
	made, err := create(ctx, u, step, step.Token, u.api.Balancers, func(ctx context.Context) (client.Balancer, error) {
		return u.api.CreateBalancer(ctx, request)
	})
	if err != nil {
		return err
	}
	u.setBalancer(name, made)
	return u.updateBalancer(ctx, step, name, made)
}

func (u *upcloud) updateBalancer(ctx context.Context, step *engine.Step, name string, have client.Balancer) error {
	if len(u.ownFields(have)) > 0 {
		change := client.Balancer{Plan: u.settings.LoadBalancerPlan, Status: client.Started, Labels: u.relabel(have.Labels, nil, u.Cluster.Defaults.Tags)}
		if err := u.retry(ctx, step, func(ctx context.Context) error { return u.api.ChangeBalancer(ctx, have.UUID, change) }); err != nil {
			return err
		}
	}
	if err := u.edit(ctx, step, have.UUID, func(now client.Balancer) []edit { return u.edits(now, u.services[name]) }); err != nil {
		return err
	}
	waiting, done := step.Waiting(ctx)
	defer done()
	return u.retry(waiting, step, func(ctx context.Context) error {
		now, err := u.api.Balancer(ctx, have.UUID)
		if err != nil {
			return err
		}
		if u.setBalancer(name, now); !now.Running() {
			return pending("the load balancer takes minutes to start, and is at " + now.State)
		}
		return nil
	})
}

// edit reads a load balancer before each round of calls, so none whose reply was lost is sent twice.
func (u *upcloud) edit(ctx context.Context, step *engine.Step, uuid string, needs func(client.Balancer) []edit) error {
	u.balancing.Lock()
	defer u.balancing.Unlock()
	return u.retry(ctx, step, func(ctx context.Context) error {
		now, err := u.api.Balancer(ctx, uuid)
		if err != nil {
			return err
		}
		for _, e := range needs(now) {
			if err := e.do(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// rebalance has the load balancers that lead to a node follow its servers.
func (u *upcloud) rebalance(ctx context.Context, step *engine.Step, node string) error {
	for name, service := range u.services {
		routes := slices.DeleteFunc(slices.Clone(service), func(r route) bool { return !r.nodes[node] })
		b, exists := u.balancer(name)
		if !exists || len(routes) == 0 {
			continue
		}
		err := u.edit(ctx, step, b.UUID, func(now client.Balancer) (edits []edit) {
			for _, r := range routes {
				edits = append(edits, u.memberEdits(now, r)...)
			}
			return edits
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *upcloud) deleteBalancer(ctx context.Context, step *engine.Step, name string, have client.Balancer) error {
	u.mu.Lock()
	delete(u.balancers, name)
	u.mu.Unlock()
	return u.removeBalancer(ctx, step, have.UUID)
}

// removeBalancer returns once it is gone, since until then it holds the network and its name.
func (u *upcloud) removeBalancer(ctx context.Context, step *engine.Step, uuid string) error {
	asked := false
	return u.retry(ctx, step, func(ctx context.Context) error {
		now, err := u.api.Balancer(ctx, uuid)
		switch {
		case client.NotFound(err):
			return nil
		case err != nil:
			return err
		case !asked && !now.Deleting():
			if err := u.api.DeleteBalancer(ctx, uuid); err != nil {
				return err
			}
			asked = true
		}
		return pending("UpCloud is deleting the load balancer")
	})
}

func hostOf(b client.Balancer) string {
	for _, n := range b.Networks {
		if n.Type == client.Public {
			return n.DNSName
		}
	}
	return ""
}

func (u *upcloud) endpoint() string {
	if b, ok := u.balancer(apiService); ok && b.Running() {
		return net.JoinHostPort(hostOf(b), strconv.Itoa(config.APIPort))
	}
	return ""
}
