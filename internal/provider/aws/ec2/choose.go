package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// want is a node with what was chosen for it.
type want struct {
	config.Node
	shape shape
	// subnet has no range until it exists, and neither has second, which is the zero value without that network.
	subnet, second vpc.Subnet
	public         bool
	instanceType   string
	arch           v1.Arch
	// image is the one for a new machine. imageErr says why there is none.
	image    aws.Image
	imageErr error
	// groups are the names or ids of its security groups.
	groups []string
	// role is the name of the one that Strake makes for it, and keyPair that of its key pair. Either may be "".
	role, keyPair string
	publicKey     []byte
	// balancers are the names of those that forward to it.
	balancers []string
	// err refuses a plan that has the node. A destroy does not need it.
	err error
}

// chooser makes the choices that the file leaves open. It prefers what exists, so that an unchanged file moves nothing.
type chooser struct {
	*cloud
	catalog
	// load counts the nodes of each pool in each zone.
	load map[[2]string]int
	// newest holds each pool's machine that was launched last, whose type and image the pool grows with.
	newest map[string]*machine
	pools  map[string]v1.Settings
	keys   map[string][]byte
}

func (c *cloud) choose(ctx context.Context) error {
	k := chooser{
		cloud: c, load: map[[2]string]int{}, newest: map[string]*machine{}, pools: map[string]v1.Settings{}, keys: map[string][]byte{},
		catalog: catalog{c.session, map[string][]types.InstanceTypeInfo{}, map[shape][]offer{}, map[string]imageAnswer{}},
	}
	for name := range c.file.Pools {
		k.pools[name] = c.file.PoolSettings(name)
	}
	c.wants = map[string]*want{}
	for _, node := range c.file.Nodes {
		c.wants[node.Name] = &want{Node: node, shape: c.shapeOf(node)}
		for _, m := range c.seen.byNode[node.Name] {
			k.load[[2]string{node.Pool, m.zone()}]++
			if other := k.newest[node.Pool]; other == nil || sdk.ToTime(m.LaunchTime).After(sdk.ToTime(other.LaunchTime)) {
				k.newest[node.Pool] = m
			}
		}
	}
	for _, name := range slices.SortedFunc(slices.Values(sorted(c.wants)), naturally) {
		w := c.wants[name]
		if w.err = k.complete(ctx, w); failed(w.err) || failed(w.imageErr) {
			return cmp.Or(w.err, w.imageErr)
		}
	}
	return nil
}

// failed tells a call that went wrong from an answer that does not suit the file.
func failed(err error) bool {
	_, call := errors.AsType[interface {
		error
		Operation() string
	}](err)
	return call
}

// current returns the machine that a node has, or the newer of two.
func (c *cloud) current(node string) *machine {
	if machines := c.seen.byNode[node]; len(machines) > 0 {
		return slices.MaxFunc(machines, func(a, b *machine) int { return sdk.ToTime(a.LaunchTime).Compare(sdk.ToTime(b.LaunchTime)) })
	}
	return nil
}

func (k *chooser) complete(ctx context.Context, w *want) (err error) {
	k.memberships(w)
	if err := k.keyPair(w); err != nil {
		return err
	}
	places, err := k.places(w)
	if err != nil {
		return err
	}
	m := k.current(w.Name)
	if m != nil {
		stays := slices.IndexFunc(places, func(s vpc.Subnet) bool { return k.network.ID(s.Address) == sdk.ToString(m.SubnetId) })
		if stays >= 0 {
			places = places[stays : stays+1]
			if w.shape.pinned(m) == string(m.InstanceType) {
				w.subnet, w.instanceType, w.arch = places[0], string(m.InstanceType), v1.Arch(m.Architecture)
			}
		}
	}
	if w.instanceType == "" {
		if err := k.size(ctx, w, places, cmp.Or(m, k.newest[w.Pool])); err != nil {
			return err
		}
	}
	k.catalog.session.Prices.Ask(ctx, aws.Instance(w.instanceType, is(w.Machine.Spot)))
	w.public = w.subnet.Tier == vpc.Public && !isNot(w.EC2.PublicIPv4)
	w.image, w.imageErr = k.image(ctx, w.Image, w.arch, w.EC2.ImageOwners)
	if sibling := k.newest[w.Pool]; m == nil && sibling != nil && sibling.tags[tagImage] == w.Image && *sibling.ImageId != w.image.ID {
		if pinned, err := k.image(ctx, *sibling.ImageId, w.arch, w.EC2.ImageOwners); err == nil || failed(err) {
			w.image, w.imageErr = pinned, err
		}
	}
	return k.secondSubnet(w)
}

// size chooses the subnet and the type together, since not every zone has every type.
func (k *chooser) size(ctx context.Context, w *want, places []vpc.Subnet, like *machine) error {
	offers, err := k.offered(ctx, w.shape)
	if err != nil {
		return err
	}
	var zones []string
	load := func(s vpc.Subnet) int { return k.load[[2]string{w.Pool, s.Zone}] }
	slices.SortStableFunc(places, func(a, b vpc.Subnet) int { return load(a) - load(b) })
	for _, place := range places {
		zones = append(zones, place.Zone)
		here := slices.DeleteFunc(slices.Clone(offers), func(o offer) bool { return !slices.Contains(o.zones, place.Zone) })
		if len(here) == 0 {
			continue
		}
		best := here[max(0, slices.IndexFunc(here, func(o offer) bool { return like != nil && o.name == w.shape.pinned(like) }))]
		w.subnet, w.instanceType, w.arch = place, best.name, best.arch
		k.load[[2]string{w.Pool, place.Zone}]++
		return nil
	}
	return fmt.Errorf("there is no %s in %s: change machine, or the zone", w.shape, strings.Join(zones, " or "))
}

// zones returns those of a VPC that Strake makes.
func (c *cloud) zones() []string {
	if len(c.settings.Zones) > 0 {
		return c.settings.Zones
	}
	var zones []string
	for _, zone := range c.network.Zones() {
		zones = append(zones, zone.Name)
	}
	return zones[:min(3, len(zones))]
}

// places returns the subnets that a node may be in.
func (k *chooser) places(w *want) (places []vpc.Subnet, err error) {
	if k.settings.VPC != nil {
		places, err = k.givenPlaces(w)
	} else {
		places, err = k.ownPlaces(w)
	}
	if err != nil {
		return nil, err
	}
	for _, v := range k.seen.volumes[w.Name] {
		if _, wanted := w.Disks[v.disk]; !wanted || !k.passesOn(v) {
			continue
		}
		if places = slices.DeleteFunc(places, func(s vpc.Subnet) bool { return s.Zone != *v.AvailabilityZone }); len(places) == 0 {
			return nil, fmt.Errorf("its disk %s is kept as %s in %s, and a volume cannot leave its zone: "+
				"allow the node that zone, or give the disk another name", v.disk, v.id(), *v.AvailabilityZone)
		}
	}
	return places, nil
}

func (k *chooser) ownPlaces(w *want) (places []vpc.Subnet, err error) {
	tier, zones := vpc.Public, k.zones()
	if isNot(w.EC2.PublicIPv4) {
		tier = vpc.Private
	}
	if w.EC2.Zone != "" {
		zones = []string{w.EC2.Zone}
	} else if fixed := cmp.Or(w.PrivateAddress, w.EC2.PrivateNetworkAddress); fixed != "" {
		address, _ := netip.ParseAddr(fixed)
		zones = zones[:min(1, len(zones))]
		for _, subnet := range k.network.Observed() {
			if subnet.CIDR.Contains(address) {
				zones = []string{subnet.Zone}
			}
		}
	}
	for _, zone := range zones {
		if !slices.ContainsFunc(k.network.Zones(), func(z vpc.Zone) bool { return z.Name == zone }) {
			return nil, fmt.Errorf("%s has no zone %s", k.settings.Region, zone)
		}
		places = append(places, vpc.Subnet{Address: vpc.SubnetAddress(tier, zone), Zone: zone, Tier: tier})
	}
	return places, nil
}

// mainSubnets returns those of an existing VPC that the file offers to the nodes and the load balancers.
func (c *cloud) mainSubnets() ([]vpc.Subnet, error) {
	subnets, err := c.network.Select(c.settings.VPC.Subnets)
	if second := c.settings.PrivateNetwork; err == nil && second != nil {
		var others []vpc.Subnet
		others, err = c.network.Select(second.Subnets)
		subnets = slices.DeleteFunc(slices.Clone(subnets), func(s vpc.Subnet) bool { return slices.Contains(others, s) })
	}
	return slices.Clone(subnets), err
}

func (k *chooser) givenPlaces(w *want) ([]vpc.Subnet, error) {
	places, err := k.mainSubnets()
	if w.EC2.Subnet != "" {
		places, err = k.network.Select([]string{w.EC2.Subnet})
	}
	if err != nil {
		return nil, err
	}
	zones, needs := k.settings.Zones, []string{}
	narrow := func(what string, keep func(vpc.Subnet) bool) {
		places, needs = slices.DeleteFunc(places, func(s vpc.Subnet) bool { return !keep(s) }), append(needs, what)
	}
	if w.EC2.Zone != "" {
		zones = []string{w.EC2.Zone}
	}
	if len(zones) > 0 && (w.EC2.Subnet == "" || w.EC2.Zone != "") {
		narrow("is in "+strings.Join(zones, " or "), func(s vpc.Subnet) bool { return slices.Contains(zones, s.Zone) })
	}
	if address, err := netip.ParseAddr(w.PrivateAddress); err == nil {
		narrow("can give out "+w.PrivateAddress, func(s vpc.Subnet) bool { return s.Usable(address) })
	}
	if address, err := netip.ParseAddr(w.EC2.PrivateNetworkAddress); err == nil {
		seconds, _ := k.network.Select(k.settings.PrivateNetwork.Subnets)
		narrow("is in the zone of "+address.String(), func(s vpc.Subnet) bool {
			return slices.ContainsFunc(seconds, func(second vpc.Subnet) bool { return second.Zone == s.Zone && second.Usable(address) })
		})
	}
	if is(w.EC2.IPv6) {
		narrow("has IPv6", func(s vpc.Subnet) bool { return s.IPv6 })
	}
	preferred := vpc.Public
	if isNot(w.EC2.PublicIPv4) {
		preferred = vpc.Private
	}
	if isTier := func(s vpc.Subnet) bool { return s.Tier == preferred }; is(w.EC2.PublicIPv4) || w.EC2.ElasticIP != "" || slices.ContainsFunc(places, isTier) {
		narrow("has a route to an internet gateway", isTier)
	}
	if len(places) == 0 {
		return nil, fmt.Errorf("the file allows it no subnet of %s%s", k.network.ID(vpc.Address),
			strings.TrimSuffix(" that "+strings.Join(needs, " and "), " that "))
	}
	return places, nil
}

func (k *chooser) secondSubnet(w *want) error {
	second, zone := k.settings.PrivateNetwork, w.subnet.Zone
	switch {
	case second == nil:
		return nil
	case k.settings.VPC == nil:
		w.second = vpc.Subnet{Address: vpc.SubnetAddress(vpc.Second, zone), Zone: zone, Tier: vpc.Second}
		return nil
	}
	subnets, err := k.network.Select(second.Subnets)
	if i := slices.IndexFunc(subnets, func(s vpc.Subnet) bool { return s.Zone == zone }); i >= 0 {
		w.second = subnets[i]
		return nil
	}
	return cmp.Or(err, fmt.Errorf("privateNetwork.subnets has none in %s: add one, or leave that zone out", zone))
}

// exclusive reports whether a node has an address that only one machine can hold.
func exclusive(node config.Node) bool {
	return node.EC2.ElasticIP != "" || node.EC2.PrivateNetworkAddress != ""
}
