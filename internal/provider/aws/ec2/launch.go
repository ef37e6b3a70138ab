package ec2

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

// batch is the nodes that one RunInstances launches. The first of their steps to run does that for all.
type batch struct {
	roster string

	once     sync.Once
	machines map[string]*machine
	err      error
}

// formBatches groups the nodes that have no machine. A replacement is launched alone, when its turn comes.
func (c *cloud) formBatches() map[string]*batch {
	alike := map[string][]string{}
	for name, w := range c.wants {
		if w.Skipped() || w.err != nil || c.current(name) != nil {
			continue
		}
		key, _ := json.Marshal([]any{
			w.Pool, w.subnet.Address, w.instanceType, w.image.ID, w.groups, w.role, w.balancers,
			w.PrivateAddress, w.Machine, w.EC2, w.Tags, w.UserData, w.SSH, w.Disks, c.launchDisks(w), w.Protected(),
		})
		alike[string(key)] = append(alike[string(key)], name)
	}
	batches := map[string]*batch{}
	for _, names := range alike {
		slices.SortFunc(names, naturally)
		for len(names) > 0 {
			roster, count := writeRoster(names)
			b := &batch{roster: roster}
			for _, name := range names[:count] {
				batches[name] = b
			}
			names = names[count:]
		}
	}
	return batches
}

// canLaunch returns the reason, if there is one, why a node cannot get a new machine.
func (c *cloud) canLaunch(w *want) error {
	if size := gib(w.Machine.RootDisk); w.imageErr == nil && size > 0 && size < w.image.RootGiB {
		return fmt.Errorf("machine.rootDisk must be at least %dGi, the size of the image %s", w.image.RootGiB, w.image.Name)
	}
	if name := w.EC2.KeyPair; name != "" && !slices.Contains(c.seen.keyNames, name) {
		return fmt.Errorf("%s has no key pair %s: correct ec2.keyPair, or import one with ec2.keyPairFile", c.settings.Region, name)
	}
	_, err := c.elasticFor(w)
	return errors.Join(w.imageErr, err, c.checkDisks(w, nil))
}

func (c *cloud) Create(ctx context.Context, step *engine.Step, node config.Node, boot provider.Boot) (provider.Machine, error) {
	w, b := c.wants[node.Name], c.batches()[node.Name]
	if err := c.canLaunch(w); err != nil {
		return provider.Machine{}, err
	}
	if b == nil {
		b = &batch{roster: node.Name}
	}
	step.Notef("launching as %s in %s", w.instanceType, w.subnet.Zone)
	b.once.Do(func() {
		b.err = aws.Refusable(func(ctx context.Context, step *engine.Step) error {
			return c.withToken("launch/"+b.roster, step.Token, func(token string) (err error) {
				b.machines, err = c.launch(ctx, w, b.roster, token, boot)
				return err
			})
		})(ctx, step)
	})
	if b.err != nil {
		return provider.Machine{}, b.err
	}
	m := b.machines[node.Name]
	if m.dying() {
		return provider.Machine{}, m.death()
	}
	return c.fit(ctx, step, w, m)
}

// launch returns a batch's machines by node, once none is pending and their volumes are listed.
func (c *cloud) launch(ctx context.Context, w *want, roster, token string, boot provider.Boot) (map[string]*machine, error) {
	data, err := userData(c.file, w.Node, boot.AuthorizedKey, boot.HostKey(token))
	if err != nil {
		return nil, err
	}
	input := c.launchInput(w, roster, token)
	input.UserData = new(base64.StdEncoding.EncodeToString(data))
	err = wait.Until(ctx, c.session.Patience, c.session.Poll, func(ctx context.Context) error {
		_, err := c.session.EC2.RunInstances(ctx, input)
		// A new dependency may not be visible yet, and what the last machine held may not be free yet. EC2's rate limit on
		// instances takes minutes to refill.
		if err == nil || c.early(w, err) || aws.Is(err, "RequestLimitExceeded") || aws.Is(err, "InvalidIPAddress.InUse") && c.current(w.Name) != nil {
			return err
		}
		return wait.Final(fmt.Errorf("launching %d of %s in %s: %w", *input.MaxCount, w.instanceType, w.subnet.Zone, err))
	})
	if err != nil {
		return nil, err
	}
	var machines map[string]*machine
	err = c.session.Await(ctx, func(ctx context.Context) (err error) {
		machines, err = c.readLaunch(ctx, token, int(*input.MaxCount))
		return err
	})
	if err != nil {
		return nil, err
	}
	return machines, c.nameDisks(ctx, w, machines)
}

// early reports whether a launch failed because something that Strake has just made is not visible to EC2 yet.
func (c *cloud) early(w *want, err error) bool {
	return aws.Is(err, "InvalidSubnetID.NotFound", "InvalidGroup.NotFound", "InvalidSecurityGroupID.NotFound") ||
		w.publicKey != nil && aws.Is(err, "InvalidKeyPair.NotFound") || w.role != "" && unknownProfile(err)
}

func unknownProfile(err error) bool {
	// The profile may be unknown, or known before its role is. EC2 spaces the words only in the latter case.
	return aws.Is(err, "InvalidParameterValue") && strings.Contains(strings.ToLower(strings.ReplaceAll(err.Error(), " ", "")), "iaminstanceprofile")
}

func (c *cloud) readLaunch(ctx context.Context, token string, count int) (map[string]*machine, error) {
	filter := aws.Where("tag:"+tagLaunch, token)
	instances, err := c.session.Instances(ctx, filter)
	if err != nil {
		return nil, err
	}
	machines, rosters := map[string]*machine{}, map[string][]string{}
	var dead []*machine
	for _, instance := range instances {
		m := newMachine(instance, rosters)
		if machines[m.node] = m; m.dying() {
			dead = append(dead, m)
		} else if lack := m.notUp(); lack != "" {
			return nil, errors.New(m.id() + " " + lack)
		}
	}
	switch {
	case len(machines) < count:
		return nil, fmt.Errorf("%d of %d instances are listed", len(machines), count)
	case len(dead) == count:
		return nil, wait.Final(fmt.Errorf("%w: %w", errSpent, dead[0].death()))
	}
	volumes, err := c.session.Volumes(ctx, filter)
	if err != nil {
		return nil, err
	}
	byID := indexVolumes(volumes)
	for _, m := range machines {
		if !m.dying() && (!m.attach(byID) || m.root == nil) {
			return nil, errors.New("the volumes of " + m.id() + " are not listed")
		}
	}
	return machines, nil
}

// nameDisks tags the volumes of each disk in one call, so that one more for each node names all that it has.
func (c *cloud) nameDisks(ctx context.Context, w *want, machines map[string]*machine) error {
	for _, disk := range c.launchDisks(w) {
		var ids []string
		change := aws.TagChange{Set: aws.Tags{tagDisk: disk, tagKeep: "false"}}
		for _, m := range machines {
			if v := m.disks[disk]; v != nil {
				ids = append(ids, v.id())
				maps.Copy(v.tags, change.Set)
			}
		}
		if err := c.session.Retag(ctx, change, ids...); err != nil {
			return err
		}
	}
	return nil
}

// launchDisks returns the disks that are created by the launch. The others exist, or need their own tags at creation.
func (c *cloud) launchDisks(w *want) []string {
	return slices.DeleteFunc(sorted(w.Disks), func(name string) bool {
		return is(w.Disks[name].Keep) || w.Disks[name].EC2.KMSKey != "" || c.spareVolume(w, name) != nil
	})
}

// leastRootGiB has room for Kubernetes' images, which the 8 GiB of an official image has not.
const leastRootGiB = 20

func (c *cloud) launchInput(w *want, roster, token string) *ec2.RunInstancesInput {
	count := int32(len(readRoster(roster)))
	parts := c.partTags(w).With(tagLaunch, token)
	tags := c.machineTags(w).With(tagLaunch, token).With(tagRoster, roster).With(tagLaunchSettings, w.launchSettings())
	if w.Protected() {
		tags[tagProtect] = "true"
	}
	for _, shared := range []aws.Tags{parts, tags} {
		delete(shared, aws.TagAddress)
		if _, given := w.Tags["Name"]; !given {
			delete(shared, "Name")
		}
	}
	root := ebs(rootDisk(w.Node))
	if *root.VolumeSize == 0 {
		root.VolumeSize = new(max(leastRootGiB, w.image.RootGiB))
	}
	mappings := []types.BlockDeviceMapping{{DeviceName: &w.image.RootDevice, Ebs: root}}
	devices := devicesOf(w, nil)
	for _, name := range c.launchDisks(w) {
		mappings = append(mappings, types.BlockDeviceMapping{DeviceName: new(devices[name]), Ebs: ebs(w.Disks[name])})
		key := tagDevice + letter(devices[name])
		tags[key], parts[key] = name, name
	}
	input := &ec2.RunInstancesInput{
		ClientToken: &token, MinCount: &count, MaxCount: &count, ImageId: &w.image.ID, InstanceType: types.InstanceType(w.instanceType),
		KeyName: optional(w.keyPair), IamInstanceProfile: c.profileOf(w), BlockDeviceMappings: mappings,
		DisableApiStop: optional(is(w.EC2.StopProtection)), DisableApiTermination: optional(is(w.EC2.TerminationProtection)),
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired, HttpPutResponseHopLimit: new(w.hops()),
		},
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), SubnetId: new(c.network.ID(w.subnet.Address)), Groups: c.groupIDs(w.groups),
			AssociatePublicIpAddress: &w.public, PrivateIpAddress: optional(w.PrivateAddress), DeleteOnTermination: new(true),
		}},
		TagSpecifications: slices.Concat(
			tags.On(types.ResourceTypeInstance), parts.On(types.ResourceTypeVolume), parts.On(types.ResourceTypeNetworkInterface)),
	}
	if is(w.EC2.IPv6) {
		input.NetworkInterfaces[0].Ipv6AddressCount = new(int32(1))
	}
	if is(w.Machine.Spot) {
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot}
	}
	return input
}

// launchSettings returns the value of tagLaunchSettings.
func (w *want) launchSettings() string {
	return fmt.Sprintf("public=%t hotplug=%t userData=%s rootKey=%s", w.public, w.second.Address != "", digest(w.UserData), digest(w.EC2.RootVolume.KMSKey))
}

func digest(text string) string {
	if text == "" {
		return ""
	}
	return aws.Hash(8, text)
}

func (w *want) hops() int32 { return int32(max(1, w.EC2.MetadataHopLimit)) }

func (c *cloud) groupIDs(groups []string) []string {
	ids := make([]string, len(groups))
	for i, group := range groups {
		ids[i] = c.network.GroupID(group)
	}
	return ids
}

// profileOf returns nil for a node that has no instance profile.
func (c *cloud) profileOf(w *want) *types.IamInstanceProfileSpecification {
	switch given := w.EC2.InstanceProfile; {
	case w.role != "":
		return &types.IamInstanceProfileSpecification{Name: new(c.roles.Name(w.role))}
	case strings.HasPrefix(given, "arn:"):
		return &types.IamInstanceProfileSpecification{Arn: &given}
	case given != "":
		return &types.IamInstanceProfileSpecification{Name: &given}
	}
	return nil
}

// profileName returns the end of a profile's ARN, or a name as it is.
func profileName(profile *string) string {
	text := sdk.ToString(profile)
	return text[strings.LastIndex(text, "/")+1:]
}
