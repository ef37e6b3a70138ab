package ec2

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

// observed is one reading of all but the network and the roles.
type observed struct {
	account string
	// machines leaves out those that are being terminated.
	machines []*machine
	byID     map[string]*machine
	byNode   map[string][]*machine
	// volumes holds the data disks by node, attached or not.
	volumes map[string][]*volume
	// spare holds the second interfaces that are attached to nothing.
	spare     []types.NetworkInterface
	addresses []types.Address
	keys      map[engine.Address]*types.KeyPairInfo
	balancers map[engine.Address]*balancer
	targets   map[engine.Address]*targetGroup
	// keyNames has those of all the region's key pairs, if the file names one.
	keyNames []string
	// tokens are the client tokens of the instances, volumes and interfaces.
	tokens []string
	// unlisted holds the client tokens in the state. Those in evidence show that an object without an id is the
	// cluster's, and so stay there until it has one.
	unlisted, evidence map[string]bool
	// loose holds the volumes that are no data disk and are attached to nothing, such as a root volume after a rescue.
	loose []*volume
	// rolesDenied is IAM's refusal to list roles. A cluster that has none can be read and destroyed without that right.
	rolesDenied error
	// equips is the answer of shouldEquip, which holds throughout an apply.
	equips bool
}

func sorted[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

func (c *cloud) Observe(ctx context.Context, request provider.Request) (provider.Observation, error) {
	c.askFilePrices(ctx)
	seen := &observed{unlisted: c.unlistedTokens(), evidence: map[string]bool{}}
	group, inner := errgroup.WithContext(ctx)
	group.Go(func() error {
		if err := c.network.Observe(inner); err != nil {
			return err
		}
		return c.readBalancers(inner, seen)
	})
	group.Go(func() error {
		if err := c.readMachines(inner, seen); err != nil {
			return err
		}
		return c.readFlags(inner, seen)
	})
	group.Go(func() error { return c.readKeys(inner, seen) })
	group.Go(func() (err error) { seen.account, _, err = c.session.Caller(inner); return err })
	group.Go(func() error {
		err := c.roles.Observe(inner)
		if aws.Denied(err) {
			seen.rolesDenied, err = err, nil
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return provider.Observation{}, err
	}
	if seen.rolesDenied != nil && c.showsRoles(seen) {
		return provider.Observation{}, seen.rolesDenied
	}
	for _, group := range seen.targets {
		for _, id := range group.members {
			if m := seen.byID[id]; m != nil {
				m.targets = append(m.targets, *group.TargetGroupArn)
			}
		}
	}
	seen.equips = c.shouldEquip(seen)
	c.seen, c.batches = seen, sync.OnceValue(c.formBatches)
	c.askSeenPrices(ctx)
	if err := errors.Join(c.choose(ctx), c.forgetTokens(seen)); err != nil {
		return provider.Observation{}, err
	}
	if request.Destroy {
		if err := c.network.ObserveVolumes(ctx); err != nil {
			return provider.Observation{}, err
		}
		made, _ := c.network.LeftoverCharges(nil)
		c.session.Prices.Ask(ctx, made...)
	}
	observation := c.observation()
	outputs, err := c.outputs()
	observation.Endpoint, observation.Outputs = c.endpoint(), outputs
	return observation, err
}

func (c *cloud) observation() provider.Observation {
	seen := c.seen
	o := provider.Observation{
		Tokens: slices.Concat(c.network.Tokens(), c.roles.Tokens(), seen.tokens),
		Place:  c.session.Place(seen.account),
	}
	for _, m := range seen.machines {
		o.Machines = append(o.Machines, m.describe(c.settings.Region))
	}
	for _, node := range sorted(seen.volumes) {
		for _, v := range seen.volumes[node] {
			described := provider.Volume{ID: v.id(), Node: node, Disk: v.disk, Keep: v.marked()}
			if seen.byID[v.holder] != nil {
				described.Machine = v.holder
			}
			o.Volumes = append(o.Volumes, described)
		}
	}
	for _, key := range seen.keys {
		o.Tokens = append(o.Tokens, aws.FromEC2(key.Tags)[aws.TagToken])
	}
	for _, b := range seen.balancers {
		o.Tokens = append(o.Tokens, b.Tags[aws.TagToken])
	}
	for _, group := range seen.targets {
		o.Tokens = append(o.Tokens, group.Tags[aws.TagToken])
	}
	return o
}

var errPartial = errors.New("a launch is listed only in part")

// readMachines looks again while a launch that was cut off shows only some of its instances or volumes.
func (c *cloud) readMachines(ctx context.Context, seen *observed) error {
	err := wait.Until(ctx, c.session.Lag+c.session.Poll, c.session.Poll, func(context.Context) error {
		// A large listing may take longer than the lag.
		err := c.listMachines(ctx, seen)
		if err != nil && !errors.Is(err, errPartial) {
			return wait.Final(err)
		}
		return err
	})
	if err != nil && !errors.Is(err, errPartial) {
		return err
	}
	if !slices.ContainsFunc(c.file.Nodes, func(n config.Node) bool { return n.EC2.ElasticIP != "" }) &&
		!slices.ContainsFunc(seen.machines, func(m *machine) bool { return m.tags[tagElastic] != "" }) {
		return nil
	}
	out, err := c.session.EC2.DescribeAddresses(ctx, &ec2.DescribeAddressesInput{})
	if err != nil {
		return err
	}
	seen.addresses = out.Addresses
	for _, address := range out.Addresses {
		if m := seen.byID[sdk.ToString(address.InstanceId)]; m != nil {
			m.elastic = &address
		}
	}
	return nil
}

func (c *cloud) listMachines(ctx context.Context, seen *observed) error {
	var instances []types.Instance
	var volumes []types.Volume
	var interfaces []types.NetworkInterface
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { instances, err = c.session.Instances(ctx, c.owner.Filter()); return err })
	group.Go(func() (err error) { volumes, err = c.session.Volumes(ctx, c.owner.Filter()); return err })
	group.Go(func() (err error) {
		interfaces, err = c.session.Interfaces(ctx, aws.Where("tag:"+tagSecond, c.file.Name))
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	seen.machines, seen.spare, seen.tokens, seen.loose = nil, nil, nil, nil
	seen.byID, seen.byNode, seen.volumes = map[string]*machine{}, map[string][]*machine{}, map[string][]*volume{}
	// What is deleted with a terminating instance is ignored, as that instance is.
	dying := map[string]bool{}
	for _, instance := range instances {
		if m := (machine{Instance: instance}); m.dying() {
			dying[m.id()] = true
		}
	}
	byID := indexVolumes(volumes)
	maps.DeleteFunc(byID, func(_ string, v *volume) bool {
		return v.deleteOnTermination && dying[v.holder] || !c.claimVolume(seen, v)
	})
	err := c.addMachines(seen, instances, byID)
	seen.addVolumes(byID)
	for _, nic := range interfaces {
		var holder string
		if nic.Attachment != nil {
			holder = sdk.ToString(nic.Attachment.InstanceId)
		}
		if dying[holder] && is(nic.Attachment.DeleteOnTermination) || !c.claimInterface(seen, nic) {
			continue
		}
		seen.tokens = append(seen.tokens, aws.FromEC2(nic.TagSet)[aws.TagToken])
		if holder == "" {
			seen.spare = append(seen.spare, nic)
		} else if m := seen.byID[holder]; m != nil {
			m.second = &nic
		}
	}
	return err
}

func (o *observed) addVolumes(byID map[string]*volume) {
	for _, id := range sorted(byID) {
		v := byID[id]
		o.tokens = append(o.tokens, v.tags[aws.TagToken])
		if v.node != "" && v.disk != "" && (o.byID[v.holder] != nil || !v.deleteOnTermination) {
			o.volumes[v.node] = append(o.volumes[v.node], v)
		} else if v.State == types.VolumeStateAvailable && v.holder == "" {
			o.loose = append(o.loose, v)
		}
	}
}

func (c *cloud) addMachines(o *observed, instances []types.Instance, volumes map[string]*volume) (err error) {
	rosters, listed := map[string][]string{}, map[string]int{}
	var unnamed []*machine
	for _, instance := range instances {
		m := newMachine(instance, rosters)
		// A terminating instance still shows that its token has been used.
		if m == nil || m.dying() && !c.owner.Owned(m.tags) || !m.dying() && !c.claimMachine(o, m) {
			continue
		}
		if listed[m.tags[tagLaunch]]++; listed[m.tags[tagLaunch]] == 1 {
			o.tokens = append(o.tokens, m.tags[tagLaunch])
		}
		if m.dying() {
			continue
		}
		o.machines, o.byID[m.id()], o.byNode[m.node] = append(o.machines, m), m, append(o.byNode[m.node], m)
		if complete := m.attach(volumes); !m.named() {
			if unnamed = append(unnamed, m); !complete {
				err = errPartial
			}
		}
	}
	for _, m := range unnamed {
		if listed[m.tags[tagLaunch]] < len(rosters[m.tags[tagRoster]]) {
			err = errPartial
		}
	}
	return err
}

func (c *cloud) readKeys(ctx context.Context, seen *observed) error {
	var filters []types.Filter
	if !slices.ContainsFunc(c.file.Nodes, func(n config.Node) bool { return n.EC2.KeyPair != "" }) {
		filters = c.owner.Filter()
	}
	keys, err := c.session.KeyPairs(ctx, filters)
	if err != nil {
		return err
	}
	seen.keys = map[engine.Address]*types.KeyPairInfo{}
	for _, key := range keys {
		seen.keyNames = append(seen.keyNames, sdk.ToString(key.KeyName))
		if tags := aws.FromEC2(key.Tags); c.owner.Claim(c.session.EC2Object("key pair", sdk.ToString(key.KeyPairId), tags)) {
			seen.keys[tags.Address()] = &key
		}
	}
	return nil
}
