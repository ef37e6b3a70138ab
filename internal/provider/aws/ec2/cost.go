package ec2

import (
	"cmp"
	"context"
	"slices"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/cost"
)

// askFilePrices asks for what the file alone tells, so that the prices are read while the cluster is observed.
func (c *cloud) askFilePrices(ctx context.Context) {
	c.session.Prices.Ask(ctx, aws.PublicAddress())
	if c.balancesAPI() || len(c.file.LoadBalancers) > 0 {
		c.session.Prices.Ask(ctx, aws.LoadBalancer("network"))
	}
	for _, node := range c.file.Nodes {
		if node.Machine.Type != "" {
			c.session.Prices.Ask(ctx, aws.Instance(node.Machine.Type, is(node.Machine.Spot)))
		}
		if isNot(node.EC2.PublicIPv4) {
			c.session.Prices.Ask(ctx, aws.NATGateway())
		}
		c.session.Prices.Ask(ctx, diskOf(rootDisk(node)).Charges()...)
		for _, disk := range node.Disks {
			c.session.Prices.Ask(ctx, diskOf(disk).Charges()...)
		}
	}
}

// askSeenPrices asks for what exists and the file may no longer name.
func (c *cloud) askSeenPrices(ctx context.Context) {
	c.session.Prices.Ask(ctx, c.present(false)...)
	if c.network.NATZone() != "" {
		c.session.Prices.Ask(ctx, aws.NATGateway())
	}
}

func diskOf(disk v1.Disk) aws.Disk {
	e := ebs(disk)
	return aws.Disk{Type: e.VolumeType, GiB: *e.VolumeSize, IOPS: sdk.ToInt32(e.Iops), Throughput: sdk.ToInt32(e.Throughput)}
}

// newRoot returns the root volume of a node's next machine.
func (w *want) newRoot() aws.Disk {
	root := diskOf(rootDisk(w.Node))
	root.GiB = cmp.Or(root.GiB, max(leastRootGiB, w.image.RootGiB))
	return root
}

// charges returns the instance, its address and its root volume. A stopped one has only the volume and an Elastic IP.
func (m *machine) charges(stopped bool) (charges []aws.Charge) {
	stopped = stopped || m.in(types.InstanceStateNameStopped, types.InstanceStateNameStopping)
	if !stopped {
		charges = append(charges, aws.Instance(string(m.InstanceType), m.spot()).Of("pool "+m.tags[tagPool]))
	}
	if m.elastic != nil || !stopped && (m.public() || m.PublicIpAddress != nil) {
		charges = append(charges, aws.PublicAddress())
	}
	if m.root != nil {
		charges = append(charges, aws.DiskOf(m.root.Volume).Charges()...)
	}
	return charges
}

// volumeCharges names a volume by itself if it serves no node after the plan, since it is then one to look for.
func volumeCharges(v *volume, idle bool) []aws.Charge {
	if !idle {
		return aws.DiskOf(v.Volume).Charges()
	}
	if v.disk == "" {
		return aws.DiskOf(v.Volume).ChargesOf(v.id())
	}
	return aws.DiskOf(v.Volume).ChargesOf(v.id() + ", " + v.disk + " of " + v.node)
}

// present returns all that exists, but for the gateway.
func (c *cloud) present(destroy bool) (charges []aws.Charge) {
	for _, m := range c.seen.machines {
		charges = append(charges, m.charges(false)...)
	}
	for _, node := range sorted(c.seen.volumes) {
		for _, v := range c.seen.volumes[node] {
			charges = append(charges, volumeCharges(v, c.isLeftIdle(v, destroy))...)
		}
	}
	for _, v := range c.seen.loose {
		charges = append(charges, volumeCharges(v, true)...)
	}
	for _, address := range sorted(c.seen.balancers) {
		balancer, addresses := c.seen.balancers[address].Charges()
		charges = append(charges, balancer, addresses)
	}
	return charges
}

// isLeftIdle reports whether a volume stays although no node has it as a disk after the plan.
func (c *cloud) isLeftIdle(v *volume, destroy bool) bool {
	w := c.wants[v.node]
	return c.retention(v).Keep() && (w == nil || !w.Skipped() && (destroy || w.Disks[v.disk].Size == ""))
}

// bill follows the planning of the resources.
func (p *planner) bill() *cost.Bill {
	resources := p.Resources
	if p.Destroy {
		// A destroy that leaves skipped nodes makes nothing for them.
		resources = slices.DeleteFunc(slices.Clone(resources), func(r engine.Resource) bool { return r.Action == engine.Create })
	}
	now, after := p.network.GatewayCharges(resources)
	now, after = append(p.present(p.Destroy), now...), slices.Concat(p.nodeCharges(), p.idleCharges(), p.balancerCharges(), after)
	if p.Destroy {
		made, left := p.network.LeftoverCharges(resources)
		return p.session.Prices.Bill(append(now, made...), append(after, left...))
	}
	bill := p.session.Prices.Bill(now, after)
	bill.ByUse("traffic")
	if p.file.Wants(config.Storage) {
		bill.ByUse("volumes of claims")
	}
	if p.file.Wants(config.LoadBalancer) {
		bill.ByUse("load balancers of Services")
	}
	return bill
}

// nodeCharges returns the nodes that stay, with their disks. One that is skipped or stopped stays as it is.
func (p *planner) nodeCharges() (charges []aws.Charge) {
	for _, node := range p.Nodes {
		w, m := p.wants[node.Name], p.current(node.Name)
		if !node.Skipped() && !p.file.Stopped {
			charges = append(charges, p.wantedCharges(w, m)...)
			continue
		}
		if m != nil {
			charges = append(charges, m.charges(!node.Skipped())...)
		}
		for _, v := range p.seen.volumes[node.Name] {
			if !p.isLeftIdle(v, p.Destroy) {
				charges = append(charges, volumeCharges(v, false)...)
			}
		}
	}
	return charges
}

// wantedCharges returns a running node as the file has it. m is nil if it has no machine.
func (p *planner) wantedCharges(w *want, m *machine) []aws.Charge {
	charges := []aws.Charge{aws.Instance(w.instanceType, is(w.Machine.Spot)).Of("pool " + w.Pool)}
	if w.public || w.EC2.ElasticIP != "" {
		charges = append(charges, aws.PublicAddress())
	}
	root := w.newRoot()
	if m != nil && m.root != nil && w.Machine.RootDisk == "" {
		root.GiB = *m.root.Size
	}
	charges = append(charges, root.Charges()...)
	for _, name := range sorted(w.Disks) {
		charges = append(charges, diskOf(w.Disks[name]).Charges()...)
	}
	return charges
}

// idleCharges returns what stays without a node: volumes, and the user's Elastic IPs of machines that go.
func (p *planner) idleCharges() (charges []aws.Charge) {
	for _, node := range sorted(p.seen.volumes) {
		for _, v := range p.seen.volumes[node] {
			if p.isLeftIdle(v, p.Destroy) {
				charges = append(charges, volumeCharges(v, true)...)
			}
		}
	}
	for _, v := range p.seen.loose {
		charges = append(charges, volumeCharges(v, true)...)
	}
	for _, node := range p.Leaving {
		if m := p.current(node.Name); m != nil && m.elastic != nil {
			charges = append(charges, aws.IdleAddress().Of(sdk.ToString(m.elastic.PublicIp)))
		}
	}
	return charges
}

func (p *planner) balancerCharges() (charges []aws.Charge) {
	for _, f := range p.balancers {
		if charges = append(charges, aws.LoadBalancer("network")); !f.internal {
			charges = append(charges, aws.PublicAddress().Times(len(f.subnets)))
		}
	}
	return charges
}
