package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/cost"
	"github.com/strake-k8s/strake/internal/release"
)

// poolNodes are those of one group, as far as their price goes.
type poolNodes struct {
	pool string
	// instanceType is the first that the group may launch, and mixed says that it may launch others.
	instanceType        string
	mixed, spot, public bool
	count               int
	// disks are those of each node whose size is known, and kept those of them that outlive it.
	disks, kept []aws.Disk
	// imageDisks says that the image decides on the size of a disk.
	imageDisks bool
}

func (n poolNodes) charges() []aws.Charge {
	if n.count == 0 {
		return nil
	}
	whose := "pool " + n.pool
	if n.mixed {
		whose += ", as its first type"
	}
	charges := []aws.Charge{aws.Instance(n.instanceType, n.spot).Of(whose).Times(n.count)}
	if n.instanceType == "" {
		charges[0] = aws.Unpriced("node of pool "+n.pool, n.count, "the launch template names no type")
	}
	if n.public {
		charges = append(charges, aws.PublicAddress().Times(n.count))
	}
	if n.imageDisks {
		charges = append(charges, aws.Unpriced("system volume of pool "+n.pool, n.count, "the image decides on the size"))
	}
	for _, disk := range n.disks {
		for _, charge := range disk.Charges() {
			charges = append(charges, charge.Times(n.count))
		}
	}
	return charges
}

// takeTemplate fills in what a launch template that exists says. data may be nil.
func (n *poolNodes) takeTemplate(data *ec2types.ResponseLaunchTemplateData) {
	data = cmp.Or(data, &ec2types.ResponseLaunchTemplateData{})
	n.instanceType = cmp.Or(n.instanceType, string(data.InstanceType))
	// A template that has only Bottlerocket's data volume leaves the system's to the image.
	n.imageDisks = !slices.ContainsFunc(data.BlockDeviceMappings, func(m ec2types.LaunchTemplateBlockDeviceMapping) bool {
		return sdk.ToString(m.DeviceName) != "/dev/xvdb"
	})
	n.spot = n.spot || data.InstanceMarketOptions != nil && data.InstanceMarketOptions.MarketType == ec2types.MarketTypeSpot
	for _, nic := range data.NetworkInterfaces {
		n.public = *cmp.Or(nic.AssociatePublicIpAddress, &n.public)
	}
	for _, mapping := range data.BlockDeviceMappings {
		switch e := mapping.Ebs; {
		case e == nil:
		case e.VolumeSize == nil:
			n.imageDisks = true
		default:
			disk := aws.Disk{Type: cmp.Or(e.VolumeType, ec2types.VolumeTypeGp2), GiB: *e.VolumeSize, IOPS: sdk.ToInt32(e.Iops), Throughput: sdk.ToInt32(e.Throughput)}
			if n.disks = append(n.disks, disk); !orTrue(e.DeleteOnTermination) {
				n.kept = append(n.kept, disk)
			}
		}
	}
}

func (p pool) disk() aws.Disk {
	e := p.volume()
	return aws.Disk{Type: e.VolumeType, GiB: *e.VolumeSize, IOPS: sdk.ToInt32(e.Iops), Throughput: sdk.ToInt32(e.Throughput)}
}

// templateOf returns the launch template that a pool's nodes have now, or nil.
func (w *observed) templateOf(pool string) *ec2types.ResponseLaunchTemplateData {
	if t := w.templates[pool]; t != nil {
		return t.data
	}
	return w.givenTemplates[pool]
}

func (c *cloud) presentNodes(g group) poolNodes {
	n := poolNodes{pool: g.pool, count: int(g.size().count)}
	var subnets []string
	if m := g.managed; m != nil {
		n.instanceType, n.mixed, n.spot, subnets = cmp.Or(m.InstanceTypes...), len(m.InstanceTypes) > 1, m.CapacityType == types.CapacityTypesSpot, m.Subnets
	} else {
		subnets = strings.Split(sdk.ToString(g.scaling.VPCZoneIdentifier), ",")
	}
	n.public = slices.ContainsFunc(subnets, c.isPublic)
	n.takeTemplate(c.seen.templateOf(g.pool))
	return n
}

func (p *planner) wantedNodes(pool pool) poolNodes {
	n := poolNodes{
		pool: pool.name, instanceType: cmp.Or(pool.types...), mixed: pool.managed && len(pool.types) > 1, spot: pool.spot, count: int(pool.size.count),
		public: pool.Public || slices.ContainsFunc(p.poolSubnets(pool), p.isPublic),
	}
	if i := slices.IndexFunc(p.seen.groups, func(g group) bool { return g.pool == pool.name }); i >= 0 {
		n.count = int(pool.sizeFor(p.seen.groups[i]).count)
	}
	if pool.LaunchTemplate != nil {
		n.takeTemplate(p.seen.givenTemplates[pool.name])
		return n
	}
	n.public, n.disks, n.imageDisks = *cmp.Or(pool.PublicIP, &n.public), []aws.Disk{pool.disk()}, pool.image.Bottlerocket()
	return n
}

// controlPlaneCharges has extended support too, unless the version is so new that the end of its standard support is not known.
func controlPlaneCharges(version string) []aws.Charge {
	charges, end := []aws.Charge{aws.EKSCluster()}, release.OnEKS.End(version)
	if !end.IsZero() || release.Compare(version, release.Oldest().Minor) < 0 {
		charges = append(charges, aws.EKSExtendedSupport(end).Of("Kubernetes "+version))
	}
	return charges
}

// askFilePrices asks for what the file alone tells, so that the prices are read while the cluster is observed.
func (c *cloud) askFilePrices(ctx context.Context) {
	c.session.Prices.Ask(ctx, append(controlPlaneCharges(c.Kubernetes.Version), aws.PublicAddress())...)
	if c.eks.VPC == nil {
		c.session.Prices.Ask(ctx, aws.NATGateway())
	}
	for _, pool := range c.pools() {
		c.session.Prices.Ask(ctx, poolNodes{instanceType: cmp.Or(pool.types...), spot: pool.spot, count: 1, disks: []aws.Disk{pool.disk()}}.charges()...)
	}
}

// askSeenPrices asks for what exists and the file does not name.
func (c *cloud) askSeenPrices(ctx context.Context) {
	c.session.Prices.Ask(ctx, c.present()...)
	for name, data := range c.seen.givenTemplates {
		pool := c.pool(name)
		n := poolNodes{instanceType: cmp.Or(pool.types...), spot: pool.spot, count: 1}
		n.takeTemplate(data)
		c.session.Prices.Ask(ctx, n.charges()...)
	}
	made, _ := c.net.LeftoverCharges(nil)
	c.session.Prices.Ask(ctx, made...)
}

// present returns the control plane and the pools as they are.
func (c *cloud) present() (charges []aws.Charge) {
	if c.seen.cluster != nil {
		charges = controlPlaneCharges(sdk.ToString(c.seen.cluster.Version))
	}
	for _, g := range c.seen.groups {
		charges = append(charges, c.presentNodes(g).charges()...)
	}
	return charges
}

// bill follows the planning of the resources.
func (p *planner) bill() *cost.Bill {
	now, after := p.net.GatewayCharges(p.resources)
	now = append(p.present(), now...)
	if p.Destroy {
		return p.destroyBill(now)
	}
	after = append(controlPlaneCharges(p.Kubernetes.Version), after...)
	var growth []cost.Line
	for _, pool := range p.pools() {
		n := p.wantedNodes(pool)
		if after = append(after, n.charges()...); pool.scaled && int(pool.size.max) > n.count {
			growth = append(growth, cost.Line{Name: fmt.Sprintf("pool %s growing to %d nodes", pool.name, pool.size.max), Unpriced: "an autoscaler decides"})
		}
	}
	if p.eks.Karpenter != nil {
		growth = append(growth, cost.Line{Name: "Karpenter's nodes", Unpriced: "an autoscaler decides"})
	}
	bill := p.session.Prices.Bill(now, after)
	bill.Add(true, true, growth...)
	if len(p.eks.Fargate) > 0 {
		bill.ByUse("Fargate pods")
	}
	if len(p.eks.Logs) > 0 {
		bill.ByUse("the control plane's logs")
	}
	for _, name := range []string{"traffic", "volumes of claims", "load balancers of Services"} {
		bill.ByUse(name)
	}
	return bill
}

func (p *planner) destroyBill(now []aws.Charge) *cost.Bill {
	var after []aws.Charge
	// What Kubernetes has made under this name may be another cluster's.
	if p.seen.foreign == nil && p.tagged() {
		made, left := p.net.LeftoverCharges(p.resources)
		now, after = append(now, made...), left
	}
	for _, g := range p.seen.groups {
		n := p.presentNodes(g)
		for _, disk := range n.kept {
			for _, charge := range disk.ChargesOf("the kept volumes of pool " + g.pool) {
				after = append(after, charge.Times(n.count))
			}
		}
	}
	bill := p.session.Prices.Bill(now, after)
	if cluster := p.seen.cluster; cluster != nil && len(logsOf(cluster)) > 0 {
		bill.ByUse("the log group /aws/eks/" + p.Name + "/cluster")
	}
	return bill
}
