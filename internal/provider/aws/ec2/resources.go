package ec2

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// drifted is the reason for an update.
const drifted = "it is not as the file says"

func deletion(address engine.Address, id string, down engine.Act) engine.Resource {
	return engine.Resource{
		Address: address, Layer: engine.Infrastructure, Identity: id, Down: down,
		Diff: engine.Diff{Action: engine.Delete, Reason: "the cluster no longer needs it"},
	}
}

// planner makes one plan.
type planner struct {
	*cloud
	provider.Request
	provider.Changes
	// balancers are those that the cluster has after this plan.
	balancers []forward
}

func (c *cloud) Plan(request provider.Request) (_ provider.Changes, err error) {
	p := &planner{cloud: c, Request: request}
	if err := p.checkEquipped(); err != nil {
		return provider.Changes{}, err
	}
	if p.Resources, err = p.resources(request.Nodes); err != nil {
		return provider.Changes{}, err
	}
	p.Machines = request.EachMachine(func(node config.Node) provider.MachinePlan {
		return provider.MachinePlan{Needs: p.needs(node), Fields: p.newMachineFields(node), Exclusive: exclusive(node)}
	})
	p.Bill = p.bill()
	return p.Changes, nil
}

func (p *planner) resources(nodes []config.Node) ([]engine.Resource, error) {
	wants, err := p.wanted(nodes)
	if err != nil {
		return nil, err
	}
	roles := p.wantedRoles(wants)
	if len(roles) > 0 && p.seen.rolesDenied != nil {
		return nil, fmt.Errorf("nodes with Kubernetes get an IAM role, unless they have an ec2.instanceProfile: %w", p.seen.rolesDenied)
	}
	var machines []engine.Address
	for _, node := range sorted(p.seen.byNode) {
		machines = append(machines, provider.MachineAddress(node))
	}
	network, forwards, err := p.networkResources(wants)
	if err != nil {
		return nil, err
	}
	if p.NothingStays() {
		var leftovers []engine.Resource
		leftovers, p.Kept = p.network.Leftovers(machines)
		network = append(network, leftovers...)
	}
	balancers := p.balancerResources(forwards)
	spares := p.spareResources(wants)
	resources := slices.Concat(network, p.roles.Plan(roles), p.keyResources(wants), spares)

	// Whatever a machine or a balancer may still use goes when those have gone, or have moved off it.
	users := machines
	for _, r := range balancers {
		users = append(users, r.Address)
	}
	for i, r := range resources {
		if r.Action == engine.Delete {
			resources[i].After = slices.Concat(r.After, users)
		}
	}
	return append(resources, balancers...), nil
}

// wanted returns the choices for nodes, or the reason why one cannot be.
func (p *planner) wanted(nodes []config.Node) ([]*want, error) {
	var wants []*want
	stranded := map[string]bool{}
	for _, node := range nodes {
		w, m := p.wants[node.Name], p.current(node.Name)
		switch {
		case node.Skipped() && m == nil:
			continue
		case node.Skipped():
			w = p.asItIs(w, m)
		case w.err != nil:
			return nil, fmt.Errorf("%s: %w", provider.MachineAddress(node.Name), w.err)
		case m == nil:
			if err := p.canLaunch(w); err != nil {
				return nil, fmt.Errorf("%s: %w", provider.MachineAddress(node.Name), err)
			}
		case w.imageErr != nil && !stranded[w.Image]:
			stranded[w.Image] = true
			p.Warnf("no machine with the image %s could be replaced: %v", w.Image, w.imageErr)
		}
		wants = append(wants, w)
	}
	return wants, nil
}

// asItIs returns a skipped node with the subnets and groups that its machine has, so that those stay.
func (c *cloud) asItIs(w *want, m *machine) *want {
	frozen := *w
	frozen.PrivateAddress, frozen.EC2.PrivateNetworkAddress = "", ""
	for _, subnet := range c.network.Observed() {
		if c.network.ID(subnet.Address) == sdk.ToString(m.SubnetId) {
			frozen.subnet = subnet
		}
	}
	return &frozen
}

func (p *planner) networkResources(wants []*want) (resources []engine.Resource, forwards []forward, err error) {
	if p.NothingStays() {
		return p.network.Destroy(), nil, nil
	}
	for _, m := range p.seen.machines {
		if m.VpcId != nil && *m.VpcId != p.network.ID(vpc.Address) {
			return nil, nil, fmt.Errorf("the cluster is in %s, and cannot move: put that back in the file, or destroy it first", *m.VpcId)
		}
	}
	subnets := []vpc.Subnet(nil)
	if p.settings.VPC == nil {
		if resources, subnets, err = p.network.Plan(p.spec(wants)); err == nil {
			err = checkFixedAddresses(wants, subnets)
		}
	} else if subnets, err = p.mainSubnets(); err == nil {
		for _, cidr := range p.network.CIDRs() {
			if other := clash(p.file, cidr); other != "" {
				err = fmt.Errorf("the VPC's range %s overlaps %s: choose another for Kubernetes", cidr, other)
			}
		}
	}
	if err != nil {
		return nil, nil, err
	}
	forwards = p.forwards(wants, subnets)
	if p.settings.VPC != nil {
		err = p.checkGivenGroups(wants, forwards)
	}
	p.warnOfUnreachable(wants)
	p.warnOfNoHotplug(wants)
	p.warnOfMachines(wants)
	p.warnOfProfiles(wants)
	p.warnOfTaggedGroups(wants)
	planned := p.groups(wants, forwards)
	p.balancers = forwards
	p.warnOfExposure(wants, planned)
	groups, warnings := p.network.Groups(planned)
	p.Warnings = append(p.Warnings, warnings...)
	return append(resources, groups...), forwards, err
}

// groupQuota is how many security groups AWS allows an interface by default.
const groupQuota = 5

// warnOfMachines warns of manual changes to machines that Strake does not undo, and of a quota that they may exceed.
func (p *planner) warnOfMachines(wants []*want) {
	warned := false
	for _, w := range wants {
		held := groupQuota
		if m := p.current(w.Name); m != nil {
			held = max(held, len(m.primary().Groups))
			p.warnOfForeignFlags(w, m)
			if !m.public() && !w.public && m.PublicIpAddress != nil {
				p.Warnf("%s has the public address %s, which Strake did not give it: disassociate that in EC2", w.Name, *m.PublicIpAddress)
			}
		}
		if len(w.groups) > held && !warned {
			warned = true
			p.Warnf("%s needs %d security groups, and AWS's default quota is %d. Unless the account's is higher, apply fails there: "+
				"shorten ec2.securityGroups, or raise \"Security groups per network interface\" in Service Quotas", w.Name, len(w.groups), groupQuota)
		}
	}
}

func (p *planner) warnOfUnreachable(wants []*want) {
	var hidden []string
	for _, w := range wants {
		if !w.public && w.SSH.Bastion == nil && !w.Skipped() && p.current(w.Name) == nil {
			hidden = append(hidden, w.Name)
		}
	}
	if len(hidden) > 0 {
		p.Warnf("%s will have no public address and has no ssh.bastion, so this computer needs a route into the VPC", hidden[0])
	}
}

func (p *planner) warnOfNoHotplug(wants []*want) {
	for _, w := range wants {
		if m := p.current(w.Name); m != nil && w.second.Address != "" && m.second == nil && m.launchSetting("hotplug") != "true" {
			p.Warnf("%s was made without the second network, so its cloud-init may leave the new interface down. "+
				"`strake apply --replace NODE` makes a machine that brings it up", w.Name)
			return
		}
	}
}

// spec describes the VPC that Strake makes: a public subnet in each zone, and the others where a node needs them.
func (c *cloud) spec(wants []*want) vpc.Spec {
	spec := vpc.Spec{CIDR: mainRange(c.file)}
	add := func(tier vpc.Tier, zone, fixed string) {
		i := slices.IndexFunc(spec.Subnets, func(s vpc.SubnetSpec) bool { return s.Tier == tier && s.Zone == zone })
		if i < 0 {
			i, spec.Subnets = len(spec.Subnets), append(spec.Subnets, vpc.SubnetSpec{Tier: tier, Zone: zone})
		}
		if address, err := netip.ParseAddr(fixed); err == nil {
			spec.Subnets[i].Holds = append(spec.Subnets[i].Holds, address)
		}
	}
	for _, zone := range c.zones() {
		add(vpc.Public, zone, "")
	}
	for _, w := range wants {
		spec.IPv6 = spec.IPv6 || is(w.EC2.IPv6)
		add(vpc.Public, w.subnet.Zone, "")
		add(w.subnet.Tier, w.subnet.Zone, w.PrivateAddress)
		if zone := c.network.NATZone(); w.subnet.Tier == vpc.Private && zone != "" {
			add(vpc.Public, zone, "")
		}
		if second := c.settings.PrivateNetwork; second != nil {
			spec.Second, _ = netip.ParsePrefix(second.CIDR)
			add(vpc.Second, w.subnet.Zone, w.EC2.PrivateNetworkAddress)
		}
	}
	return spec
}

func checkFixedAddresses(wants []*want, subnets []vpc.Subnet) error {
	for _, w := range wants {
		for _, subnet := range subnets {
			fixed := map[engine.Address]string{w.subnet.Address: w.PrivateAddress, w.second.Address: w.EC2.PrivateNetworkAddress}[subnet.Address]
			if address, err := netip.ParseAddr(fixed); err == nil && !subnet.Usable(address) {
				return fmt.Errorf("%s: %s is %s, and cannot give out %s; AWS keeps its first four addresses and its last. "+
					"Choose another address, or another ec2.zone", provider.MachineAddress(w.Name), subnet.Address, subnet.CIDR, address)
			}
		}
	}
	return nil
}

func (p *planner) needs(node config.Node) []engine.Address {
	w := p.wants[node.Name]
	if w == nil || p.NothingStays() {
		return nil
	}
	needs := []engine.Address{w.subnet.Address, w.second.Address, role.Address(w.role), keyAddress(w.keyPair), vpc.GroupAddress(secondGroup)}
	if !w.public {
		needs = append(needs, vpc.NATAddress)
	}
	for _, group := range w.groups {
		needs = append(needs, vpc.GroupAddress(group))
	}
	return append(needs, p.targetAddresses(w)...)
}

// spareResources deletes the volumes and interfaces that no node will take and no machine takes along.
func (p *planner) spareResources(wants []*want) []engine.Resource {
	staying := map[string]*want{}
	for _, w := range wants {
		staying[w.Name] = w
	}
	resources := p.volumeResources(staying)
	for _, nic := range p.seen.spare {
		if w := staying[holderOf(nic)]; w == nil || !w.Skipped() && !p.suits(w, &nic) {
			r := deletion(engine.At("interface", *nic.NetworkInterfaceId), *nic.NetworkInterfaceId, func(ctx context.Context, _ *engine.Step) error {
				return p.deleteInterface(ctx, nic.NetworkInterfaceId)
			})
			r.Needs = p.network.Addresses()
			resources = append(resources, r)
		}
	}
	return resources
}

// volumeResources also notes the volumes that stay, and those that the file keeps no longer.
func (p *planner) volumeResources(staying map[string]*want) (resources []engine.Resource) {
	var idle []string
	for _, node := range sorted(p.seen.volumes) {
		w := staying[node]
		for _, v := range p.seen.volumes[node] {
			name, attached := fmt.Sprintf("the volume %s, the disk %s of %s", v.id(), v.disk, node), p.seen.byID[v.holder] != nil
			switch {
			case w != nil && w.Skipped():
			case w != nil && w.Disks[v.disk].Size != "":
				if p.retention(v).Lifted() {
					p.Warnf("%s, was kept, and the file now lifts that: it serves the node with its data, and is deleted "+
						"when a later plan replaces or deletes the node's machine", name)
				}
			case p.retention(v).Keep():
				p.Kept = append(p.Kept, name+", which has keep")
				idle = append(idle, fmt.Sprintf("%s (the disk %s of %s)", v.id(), v.disk, node))
				if !attached && !v.marked() {
					resources = append(resources, p.keepMarking(v))
				}
			case !attached || p.retention(v).Lifted():
				resources = append(resources, p.volumeDeletion(v))
			}
		}
	}
	for _, v := range p.seen.loose {
		p.Kept = append(p.Kept, "the volume "+v.id()+", which was detached outside Strake")
		idle = append(idle, v.id())
	}
	if len(idle) > 0 && !p.NothingStays() {
		p.Warnf("these volumes are not disks in the file, and stay in EC2, detached and billed: %s", strings.Join(idle, ", "))
	}
	return resources
}

func (c *cloud) volumeDeletion(v *volume) engine.Resource {
	r := deletion(engine.At("volume", v.node, v.disk, v.id()), v.id(), func(ctx context.Context, _ *engine.Step) error {
		return c.deleteVolume(ctx, v)
	})
	if r.Destructive = true; c.retention(v).Lifted() {
		r.Reason = "it was kept, and the file now lifts that with keep: false"
	}
	return r
}

// keepMarking marks as kept a volume that no machine's step will tag. A destroy runs only deletions, so this is planned as
// the deletion of the tag that says not to keep it.
func (c *cloud) keepMarking(v *volume) engine.Resource {
	r := deletion(engine.At("tag", v.id(), tagKeep+"=false"), v.id(), func(ctx context.Context, _ *engine.Step) error {
		return c.label(ctx, v)
	})
	r.Reason = "the file keeps the volume, which gets " + tagKeep + "=true"
	return r
}

func joined(list []string) string { return strings.Join(slices.Sorted(slices.Values(list)), ", ") }
