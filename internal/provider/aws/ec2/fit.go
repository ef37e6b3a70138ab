package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// fix is one change to a machine that exists. Compare shows them; Update and Create do them.
type fix struct {
	fields []engine.Field
	// offline marks one that is done while the machine is stopped.
	offline     bool
	destructive bool
	do          func(context.Context) error
}

func online(f engine.Field, do func(context.Context) error) fix {
	return fix{fields: []engine.Field{f}, do: do}
}

func offline(f engine.Field, do func(context.Context) error) fix {
	return fix{fields: []engine.Field{f}, offline: true, do: do}
}

func runFixes(ctx context.Context, fixes []fix) error {
	for _, f := range fixes {
		if err := f.do(ctx); err != nil {
			return err
		}
	}
	return nil
}

func isOffline(f fix) bool { return f.offline }

// fixes returns all but those of tags.
func (c *cloud) fixes(w *want, m *machine) []fix {
	return slices.Concat(c.instanceFixes(w, m), c.profileFixes(w, m), c.volumeFixes(w, m), c.interfaceFixes(w, m), c.targetFixes(w, m))
}

func (c *cloud) Compare(node config.Node, described provider.Machine) (engine.Diff, error) {
	w, m := c.wants[node.Name], c.seen.byID[described.ID]
	if w.err != nil {
		return engine.Diff{}, w.err
	}
	fixes := c.fixes(w, m)
	diff := c.replacement(w, m)
	if diff.Action == engine.None && m.spot() && slices.ContainsFunc(fixes, isOffline) {
		diff = engine.Diff{Action: engine.Replace, Reason: "a Spot instance cannot be stopped for the change", Fields: fixes[slices.IndexFunc(fixes, isOffline)].fields}
	}
	if diff.Action == engine.Replace {
		return diff, c.canLaunch(w)
	}
	for _, f := range append(fixes, c.tagFixes(w, m, "")...) {
		diff.Action, diff.Reason, diff.Destructive = engine.Update, drifted, diff.Destructive || f.destructive
		for _, changed := range f.fields {
			if !slices.Contains(diff.Fields, changed) {
				diff.Fields = append(diff.Fields, changed)
			}
		}
		if f.offline {
			diff.Disruption = "stops the machine and starts it again"
		}
	}
	if !m.named() {
		diff.Reason = "an earlier apply began to make it"
	}
	return diff, errors.Join(aws.Failed(c.elasticFor(w)), c.checkDisks(w, m))
}

// replacement compares what an instance cannot change.
func (c *cloud) replacement(w *want, m *machine) (diff engine.Diff) {
	differs := func(what, path, from, to string) {
		if from != to {
			diff.Action, diff.Reason = engine.Replace, cmp.Or(diff.Reason, what+" changed")
			diff.Fields = append(diff.Fields, field(path, from, to))
		}
	}
	if w.image.ID != sdk.ToString(m.ImageId) {
		differs("the image", "image", m.tags[tagImage], provider.WantedImage(w.Node, m.tags[tagImage]))
	}
	differs("the architecture", "machine.arch", string(m.Architecture), string(w.arch))
	differs("the zone", "zone", m.zone(), w.subnet.Zone)
	differs("the public address", "ec2.publicIPv4", m.launchSetting("public"), strconv.FormatBool(w.public))
	if sdk.ToString(m.SubnetId) != c.network.ID(w.subnet.Address) {
		differs("the subnet", "subnet", sdk.ToString(m.SubnetId), w.subnet.Address.Name())
	}
	if w.PrivateAddress != "" {
		differs("the address", "privateAddress", sdk.ToString(m.PrivateIpAddress), w.PrivateAddress)
	}
	differs("the market", "machine.spot", strconv.FormatBool(m.spot()), strconv.FormatBool(is(w.Machine.Spot)))
	differs("the key pair", "ec2.keyPair", sdk.ToString(m.KeyName), w.keyPair)
	differs("the user data", "userData", m.launchSetting("userData"), digest(w.UserData))
	differs("the root volume's key", "ec2.rootVolume.kmsKey", m.launchSetting("rootKey"), digest(w.EC2.RootVolume.KMSKey))
	if m.root != nil && is(w.EC2.RootVolume.Encrypted) {
		differs("the root volume's encryption", "ec2.rootVolume.encrypted", strconv.FormatBool(is(m.root.Encrypted)), "true")
	}
	if size := gib(w.Machine.RootDisk); m.root != nil && size > 0 && size < *m.root.Size {
		differs("the root disk, which cannot shrink,", "machine.rootDisk", fmt.Sprint(*m.root.Size, "Gi"), fmt.Sprint(size, "Gi"))
	}
	if root := rootDisk(w.Node); m.root != nil && c.frozen(root, m.root) {
		for _, f := range c.resizeFixes("ec2.rootVolume", root, m.root)[0].fields {
			differs("the root volume, which as the type standard cannot be modified,", f.Path, f.From, f.To)
		}
	}
	return diff
}

func (c *cloud) Update(ctx context.Context, step *engine.Step, node config.Node, described provider.Machine) (provider.Machine, error) {
	w, m := c.wants[node.Name], c.seen.byID[described.ID]
	if w.err != nil {
		return provider.Machine{}, w.err
	}
	if m.root == nil && !m.named() {
		if err := c.findVolumes(ctx, step, m); err != nil {
			return provider.Machine{}, err
		}
	}
	if fixes := slices.DeleteFunc(c.fixes(w, m), func(f fix) bool { return !f.offline }); len(fixes) > 0 {
		if err := c.stop(ctx, step, m); err != nil {
			return provider.Machine{}, err
		}
		if err := runFixes(ctx, fixes); err != nil {
			return provider.Machine{}, err
		}
	}
	if err := c.start(ctx, step, m); err != nil {
		return provider.Machine{}, err
	}
	return c.fit(ctx, step, w, m)
}

// findVolumes reads the volumes of a machine that was so new when observed that it showed none.
func (c *cloud) findVolumes(ctx context.Context, step *engine.Step, m *machine) error {
	if err := c.start(ctx, step, m); err != nil {
		return err
	}
	err := c.session.Await(ctx, func(ctx context.Context) error {
		volumes, err := c.session.Volumes(ctx, append(c.owner.Filter(), aws.Where("attachment.instance-id", m.id())...))
		byID := indexVolumes(volumes)
		maps.DeleteFunc(byID, func(_ string, v *volume) bool { return !c.owner.Owned(v.tags) })
		if err == nil && (!m.attach(byID) || m.root == nil) {
			err = errors.New("the volumes of " + m.id() + " are not listed")
		}
		return err
	})
	// If it was launched before clusters had ids, its volumes were not listed in time to get the id.
	for _, v := range m.volumes() {
		if err == nil && !c.owner.Owns(v.tags) {
			err = c.mark(ctx, []string{v.id()})
		}
	}
	return err
}

// fit applies the changes that a running machine needs. Its tags come last, since they record that the rest is done.
func (c *cloud) fit(ctx context.Context, step *engine.Step, w *want, m *machine) (provider.Machine, error) {
	if err := runFixes(ctx, slices.DeleteFunc(c.fixes(w, m), isOffline)); err != nil {
		return provider.Machine{}, err
	}
	if err := runFixes(ctx, c.tagFixes(w, m, step.Token)); err != nil {
		return provider.Machine{}, err
	}
	return m.describe(c.settings.Region), nil
}

func (c *cloud) instanceFixes(w *want, m *machine) (fixes []fix) {
	if m.in(types.InstanceStateNamePending) {
		// Update waits for it in any case.
		fixes = append(fixes, online(field("status", "pending", "running"), func(context.Context) error { return nil }))
	}
	if string(m.InstanceType) != w.instanceType {
		fixes = append(fixes, offline(field("machine.type", string(m.InstanceType), w.instanceType), func(ctx context.Context) error {
			return c.modify(ctx, m, &ec2.ModifyInstanceAttributeInput{InstanceType: &types.AttributeValue{Value: &w.instanceType}})
		}))
	}
	fixes = slices.Concat(fixes, c.protectionFixes(w, m), c.metadataFixes(w, m), c.partTerminationFixes(m))
	if have, check := !isNot(m.primary().SourceDestCheck), !isNot(w.EC2.SourceDestCheck); have != check {
		fixes = append(fixes, online(field("ec2.sourceDestCheck", strconv.FormatBool(have), strconv.FormatBool(check)), func(ctx context.Context) error {
			return c.modifyInterface(ctx, &ec2.ModifyNetworkInterfaceAttributeInput{
				NetworkInterfaceId: m.primary().NetworkInterfaceId, SourceDestCheck: &types.AttributeBooleanValue{Value: &check},
			})
		}))
	}
	return fixes
}

func (c *cloud) metadataFixes(w *want, m *machine) []fix {
	if m.MetadataOptions == nil {
		return nil
	}
	show := func(endpoint types.InstanceMetadataEndpointState, tokens types.HttpTokensState, hops *int32) string {
		return fmt.Sprintf("%s, tokens %s, hop limit %d", endpoint, tokens, sdk.ToInt32(hops))
	}
	input := &ec2.ModifyInstanceMetadataOptionsInput{
		InstanceId: m.InstanceId, HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired,
		HttpPutResponseHopLimit: new(w.hops()),
	}
	have := show(m.MetadataOptions.HttpEndpoint, m.MetadataOptions.HttpTokens, m.MetadataOptions.HttpPutResponseHopLimit)
	if wanted := show(input.HttpEndpoint, input.HttpTokens, input.HttpPutResponseHopLimit); have != wanted {
		return []fix{online(field("metadata", have, wanted), func(ctx context.Context) error {
			return aws.Failed(c.session.EC2.ModifyInstanceMetadataOptions(ctx, input))
		})}
	}
	return nil
}

// partTerminationFixes restore delete-on-termination on the root volume and the first interface.
func (c *cloud) partTerminationFixes(m *machine) (fixes []fix) {
	if m.root != nil && !m.root.deleteOnTermination {
		fixes = append(fixes, online(field("ec2.rootVolume.deleteOnTermination", "false", "true"), func(ctx context.Context) error {
			return c.tieVolume(ctx, m, m.root, true)
		}))
	}
	if nic := m.primary(); nic.Attachment != nil && isNot(nic.Attachment.DeleteOnTermination) {
		fixes = append(fixes, c.tieInterface("interface", nic.NetworkInterfaceId, nic.Attachment.AttachmentId))
	}
	return fixes
}

func (c *cloud) profileFixes(w *want, m *machine) []fix {
	client, profile := c.session.EC2, c.profileOf(w)
	var have, wanted string
	if m.IamInstanceProfile != nil {
		have = profileName(m.IamInstanceProfile.Arn)
	}
	if profile != nil {
		wanted = profileName(cmp.Or(profile.Name, profile.Arn))
	}
	if have == wanted {
		return nil
	}
	change := func(ctx context.Context) error {
		out, err := client.DescribeIamInstanceProfileAssociations(ctx, &ec2.DescribeIamInstanceProfileAssociationsInput{Filters: aws.Where("instance-id", m.id())})
		if err != nil {
			return err
		}
		for _, a := range out.IamInstanceProfileAssociations {
			switch {
			case a.State == types.IamInstanceProfileAssociationStateDisassociated, a.State == types.IamInstanceProfileAssociationStateDisassociating:
			case profile == nil:
				return aws.Gone(aws.Failed(client.DisassociateIamInstanceProfile(ctx, &ec2.DisassociateIamInstanceProfileInput{AssociationId: a.AssociationId})))
			case profileName(a.IamInstanceProfile.Arn) == wanted:
				return nil
			default:
				return aws.Failed(client.ReplaceIamInstanceProfileAssociation(ctx, &ec2.ReplaceIamInstanceProfileAssociationInput{
					AssociationId: a.AssociationId, IamInstanceProfile: profile,
				}))
			}
		}
		if profile == nil {
			return nil
		}
		return aws.Failed(client.AssociateIamInstanceProfile(ctx, &ec2.AssociateIamInstanceProfileInput{InstanceId: m.InstanceId, IamInstanceProfile: profile}))
	}
	codes := []string{"IncorrectState"}
	if w.role != "" {
		// A profile that Strake has just made takes a while to reach EC2.
		codes = append(codes, "InvalidParameterValue")
	}
	return []fix{online(field("instanceProfile", have, wanted), func(ctx context.Context) error { return c.session.Retry(ctx, change, codes...) })}
}

// partTags returns the tags of a node's instance or of something that is attached to it, with extra.
func (c *cloud) partTags(w *want, extra ...map[string]string) aws.Tags {
	// Those under defaults are among the node's.
	owner := c.owner
	owner.Common = map[string]string{"Name": w.Name}
	return owner.Tags(provider.MachineAddress(w.Name), append([]map[string]string{w.Tags}, extra...)...)
}

func (c *cloud) machineTags(w *want) aws.Tags {
	tags := aws.Tags{
		tagPool: w.Pool, tagRole: string(w.Role), tagImage: w.Image, tagType: w.shape.pin(w.instanceType), tagProtection: w.protection(),
	}
	if key := aws.KubernetesTag(c.file.Name); c.seen.equips {
		tags[key] = cmp.Or(w.Tags[key], owned)
	}
	return c.partTags(w, tags)
}

// tagFixes makes one call for all of a machine's objects that need the same. The instance's comes last. token is that
// of the step which makes the machine, or "".
func (c *cloud) tagFixes(w *want, m *machine, token string) (fixes []fix) {
	ids := map[string][]string{}
	add := func(id string, have, wanted aws.Tags) {
		if token != "" && have[tagLaunch] == m.tags[tagLaunch] {
			wanted[aws.TagToken] = token
		}
		drift := have.Drift(wanted)
		if have[tagElastic] != "" && wanted[tagElastic] == "" && id == m.id() {
			drift.Remove = append(drift.Remove, tagElastic)
		}
		key := fmt.Sprint(drift.Set, drift.Remove)
		if ids[key] = append(ids[key], id); drift.Empty() || len(ids[key]) > 1 {
			return
		}
		fixes = append(fixes, fix{fields: drift.Fields, do: func(ctx context.Context) error {
			maps.Copy(have, drift.Set)
			return c.session.Retag(ctx, drift, ids[key]...)
		}})
	}
	tags := c.machineTags(w)
	if tags[tagImage] = provider.WantedImage(w.Node, m.tags[tagImage]); tags[tagImage] == "" {
		delete(tags, tagImage)
	}
	if w.EC2.ElasticIP != "" {
		tags[tagElastic] = w.EC2.ElasticIP
	}
	add(m.id(), m.tags, tags)
	for _, v := range m.volumes() {
		if _, stays := w.Disks[v.disk]; stays || v == m.root {
			add(v.id(), v.tags, c.volumeTags(w, v.disk))
		}
	}
	if m.second != nil {
		add(*m.second.NetworkInterfaceId, aws.FromEC2(m.second.TagSet), c.secondTags(w))
	}
	slices.Reverse(fixes)
	return fixes
}
