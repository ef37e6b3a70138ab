// Package vpc holds a cluster's network on AWS: a VPC that Strake makes or one that exists, its subnets, gateways and
// security groups, and what Kubernetes leaves in it.
package vpc

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Tier is the kind of a subnet.
type Tier string

// The tiers.
const (
	// Public has a route to an internet gateway.
	Public Tier = "public"
	// Private gets out through a NAT gateway.
	Private Tier = "private"
	// Second lies in a range of its own, and has no route out.
	Second Tier = "second"
)

// Existing names a VPC that is not Strake's.
type Existing struct {
	// ID may be "default". Name is used where it is empty.
	ID, Name string
}

// Zone is an availability zone.
type Zone struct{ Name, ID string }

// Subnet is one that exists or is planned.
type Subnet struct {
	// Address is what to need, and what Network.ID takes.
	Address engine.Address
	// Name is its Name tag.
	Name string
	Zone string
	// Tier is never Second in a VPC that exists.
	Tier Tier
	CIDR netip.Prefix
	IPv6 bool
}

// Network is one cluster's network. Plan, Groups and Destroy work from the latest Observe, and their steps keep ID current.
type Network struct {
	session  *aws.Session
	owner    aws.Owner
	existing *Existing

	seen *observed

	mu  sync.Mutex
	ids map[engine.Address]string
	// block is the VPC's IPv6 range.
	block netip.Prefix
}

// New returns the network of a cluster. existing is nil for a VPC that Strake makes.
func New(session *aws.Session, owner aws.Owner, existing *Existing) *Network {
	return &Network{session: session, owner: owner, existing: existing, seen: &observed{}, ids: map[engine.Address]string{}}
}

// The addresses of what a network has one of.
const (
	Address engine.Address = "vpc/main"
	// NATAddress is what a machine in a private subnet needs to get out. Nothing else here waits for it.
	NATAddress engine.Address = "gateway/nat"

	internetAddress engine.Address = "gateway/internet"
	egressAddress   engine.Address = "gateway/ipv6"
	elasticAddress  engine.Address = "elastic-ip/nat"
)

// SubnetAddress is that of a subnet which Strake makes.
func SubnetAddress(tier Tier, zone string) engine.Address {
	return engine.At("subnet", string(tier), zone)
}

func routesAddress(tier Tier) engine.Address { return engine.At("routes", string(tier)) }

// ID returns the id of the VPC, a subnet or a group, or "" until it exists.
func (n *Network) ID(address engine.Address) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.ids[address]
}

// IDs returns the ids of subnets.
func (n *Network) IDs(subnets []Subnet) []string {
	ids := make([]string, len(subnets))
	for i, subnet := range subnets {
		ids[i] = n.ID(subnet.Address)
	}
	return ids
}

func (n *Network) learn(address engine.Address, id string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ids[address] = id
}

// Zones returns the region's zones, by name.
func (n *Network) Zones() []Zone { return n.seen.zones }

// Observed returns the subnets that exist: all of an existing VPC, or those that Strake made.
func (n *Network) Observed() []Subnet { return n.seen.usable }

// CIDRs returns the IPv4 ranges of the VPC, if it exists.
func (n *Network) CIDRs() []netip.Prefix {
	var ranges []netip.Prefix
	if n.seen.vpc != nil {
		for _, block := range n.seen.vpc.CidrBlockAssociationSet {
			if block.CidrBlockState == nil || block.CidrBlockState.State != types.VpcCidrBlockStateCodeDisassociated {
				ranges = append(ranges, prefix(block.CidrBlock))
			}
		}
	}
	return ranges
}

// Tokens returns those that the network's objects were made with.
func (n *Network) Tokens() []string {
	var tokens []string
	for _, own := range n.seen.own {
		tokens = append(tokens, own.tags[aws.TagToken])
	}
	// The token of a gateway that failed would only bring that one back.
	for _, nat := range n.seen.nats {
		tokens = append(tokens, aws.FromEC2(nat.Tags)[aws.TagToken])
	}
	return tokens
}

// Tagged reports whether any of the network carries the cluster's tags.
func (n *Network) Tagged() bool { return len(n.seen.own) > 0 }

// tags returns those of one of the network's objects.
func (n *Network) tags(address engine.Address, extra map[string]string) aws.Tags {
	name := n.owner.Cluster
	if address != Address {
		name += "/" + address.Name()
	}
	return n.owner.Tags(address, map[string]string{"Name": name}, extra)
}

// part describes one of the network's objects.
type part struct {
	address engine.Address
	needs   []engine.Address
	tags    map[string]string
	// fields are shown for a new object.
	fields []engine.Field
	// create makes the object, bare, and returns its id.
	create func(ctx context.Context, step *engine.Step, tags aws.Tags) (string, error)
	// fixes are what the object still lacks. A new one lacks them all.
	fixes []fix
}

// fix is one change to an object.
type fix struct {
	field engine.Field
	do    func(ctx context.Context, step *engine.Step, id string) error
}

// resource compares a part with what was observed.
func (n *Network) resource(p part) engine.Resource {
	tags := n.tags(p.address, p.tags)
	have, exists := n.seen.own[p.address]
	r := engine.Resource{Address: p.address, Layer: engine.Infrastructure, Needs: p.needs, Identity: have.id}
	r.Fields = slices.Clone(p.fields)
	var retag aws.TagChange
	if exists {
		retag = have.tags.Drift(tags)
		r.Fields = retag.Fields
	}
	for _, fix := range p.fixes {
		r.Fields = append(r.Fields, fix.field)
	}
	switch {
	case !exists:
		r.Action = engine.Create
	case len(r.Fields) > 0:
		r.Action, r.Reason = engine.Update, "it is not as the file says"
	}
	r.Up = aws.Refusable(func(ctx context.Context, step *engine.Step) (err error) {
		id := have.id
		if exists {
			err = n.session.Retag(ctx, retag, id)
		} else if id, err = p.create(ctx, step, tags.WithToken(step)); err == nil {
			n.learn(p.address, id)
		}
		for _, fix := range p.fixes {
			if err == nil {
				err = n.session.Retry(ctx, func(ctx context.Context) error { return fix.do(ctx, step, id) })
			}
		}
		return err
	})
	return r
}

func prefix(text *string) netip.Prefix {
	if text == nil {
		return netip.Prefix{}
	}
	parsed, _ := netip.ParsePrefix(*text)
	return parsed
}
