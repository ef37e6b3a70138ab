package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/wait"
)

// deviceLetters are those that AWS recommends for data volumes, and the rest of the alphabet.
const deviceLetters = "fghijklmnopqrstuvwxyz"

// volume is one of the cluster's. Only its own node's steps touch it.
type volume struct {
	types.Volume
	tags aws.Tags
	// disk is "" for a root volume.
	node, disk string
	// holder is the id of the instance that it is attached to, as device. deleteOnTermination is EC2's flag.
	holder, device      string
	deleteOnTermination bool
}

func (v *volume) id() string { return *v.VolumeId }

func indexVolumes(listed []types.Volume) map[string]*volume {
	byID := make(map[string]*volume, len(listed))
	for _, one := range listed {
		if one.State == types.VolumeStateDeleting || one.State == types.VolumeStateDeleted {
			continue
		}
		v := &volume{Volume: one, tags: aws.FromEC2(one.Tags)}
		v.Tags = nil // A large plan has no room for them twice.
		v.node, v.disk, byID[v.id()] = v.tags.Address().Name(), v.tags[tagDisk], v
		for _, a := range one.Attachments {
			v.holder, v.device, v.deleteOnTermination = sdk.ToString(a.InstanceId), sdk.ToString(a.Device), sdk.ToBool(a.DeleteOnTermination)
		}
	}
	return byID
}

// marked reports whether it is tagged keep.
func (v *volume) marked() bool { return v.tags[tagKeep] == "true" }

func (c *cloud) retention(v *volume) provider.Retention {
	var node config.Node
	if w := c.wants[v.node]; w != nil {
		node = w.Node
	}
	return provider.RetentionOf(node, v.disk, v.marked())
}

// passesOn reports whether a volume goes to its node's next machine.
func (c *cloud) passesOn(v *volume) bool {
	return c.seen.byID[v.holder] == nil || c.retention(v).OutlivesMachine()
}

// spareVolume returns the volume that waits for a node's disk, or that its old machine will leave, or nil.
func (c *cloud) spareVolume(w *want, disk string) *volume {
	var found *volume
	for _, v := range c.seen.volumes[w.Name] {
		if v.disk == disk && c.passesOn(v) && (found == nil || c.seen.byID[v.holder] != nil) {
			found = v
		}
	}
	return found
}

// rootDisk describes a node's root volume as a disk. Its size may be empty.
func rootDisk(node config.Node) v1.Disk {
	root := node.EC2.RootVolume
	return v1.Disk{
		Size: node.Machine.RootDisk, Type: root.Type, Encrypted: root.Encrypted,
		EC2: v1.EC2Disk{IOPS: root.IOPS, Throughput: root.Throughput, KMSKey: root.KMSKey},
	}
}

// ebs describes a new volume. The default of encryption is applied only here, so that it holds for no volume that exists.
func ebs(disk v1.Disk) *types.EbsBlockDevice {
	// Left unsaid, these would come from the image, or stay as they were after they have left the file.
	if volumeType(disk.Type) == types.VolumeTypeGp3 {
		disk.EC2.IOPS, disk.EC2.Throughput = cmp.Or(disk.EC2.IOPS, 3000), cmp.Or(disk.EC2.Throughput, 125)
	}
	return &types.EbsBlockDevice{
		VolumeSize: new(gib(disk.Size)), VolumeType: volumeType(disk.Type), Iops: optional(int32(disk.EC2.IOPS)),
		Throughput: optional(int32(disk.EC2.Throughput)), Encrypted: optional(!isNot(disk.Encrypted)),
		KmsKeyId: optional(disk.EC2.KMSKey), DeleteOnTermination: new(true),
	}
}

func (c *cloud) volumeTags(w *want, name string) aws.Tags {
	if name == "" {
		return c.partTags(w)
	}
	return c.partTags(w, w.Disks[name].EC2.Tags, aws.Tags{tagDisk: name, tagKeep: strconv.FormatBool(is(w.Disks[name].Keep))})
}

// devicesOf gives each disk its device: the one that it asks for, the one that it has, or the first free one.
// m is nil for a new machine.
func devicesOf(w *want, m *machine) map[string]string {
	devices, taken := map[string]string{}, map[string]bool{}
	for name, disk := range w.Disks {
		if given := disk.EC2.DeviceName; given != "" {
			devices[name], taken[letter(given)] = "/dev/"+strings.TrimPrefix(given, "/dev/"), true
		}
	}
	if m != nil {
		for name, v := range m.disks {
			if devices[name] == "" && !taken[letter(v.device)] {
				devices[name] = v.device
			}
		}
		for _, mapping := range m.BlockDeviceMappings {
			taken[letter(sdk.ToString(mapping.DeviceName))] = true
		}
	}
	for _, name := range sorted(w.Disks) {
		if free := strings.IndexFunc(deviceLetters, func(r rune) bool { return !taken[string(r)] }); devices[name] == "" && free >= 0 {
			devices[name], taken[deviceLetters[free:free+1]] = "/dev/sd"+deviceLetters[free:free+1], true
		}
	}
	return devices
}

// checkDisks refuses what no volume can do. m is nil for a new machine.
func (c *cloud) checkDisks(w *want, m *machine) error {
	for _, name := range sorted(w.Disks) {
		disk, v := w.Disks[name], c.spareVolume(w, name)
		if m != nil {
			v = cmp.Or(m.disks[name], v)
		}
		const advice = "put that back, or give the disk another name, which makes a new and empty one"
		switch other := c.duplicateOf(v); {
		case v == nil:
		case other != nil:
			return fmt.Errorf("%s and %s are both tagged as its disk %s: take the tag %s off the one that it is not to get", v.id(), other.id(), name, tagDisk)
		case gib(disk.Size) < *v.Size:
			return fmt.Errorf("its disk %s has %dGi, and a volume cannot shrink: %s", name, *v.Size, advice)
		case c.frozen(disk, v):
			return fmt.Errorf("its disk %s would change, and EC2 changes no volume of the type standard, nor any to it: %s", name, advice)
		case is(disk.Encrypted) && !is(v.Encrypted):
			return fmt.Errorf("its disk %s is not encrypted, and a volume cannot become so: %s", name, advice)
		case v.tags[tagKMSKey] != disk.EC2.KMSKey:
			return fmt.Errorf("its disk %s has the KMS key %q, and a volume cannot change that: %s", name, v.tags[tagKMSKey], advice)
		}
	}
	return nil
}

// duplicateOf returns another volume that waits for the same disk as v does, as one restored from a backup with its tags may.
func (c *cloud) duplicateOf(v *volume) *volume {
	if v == nil || c.seen.byID[v.holder] != nil {
		return nil
	}
	for _, other := range c.seen.volumes[v.node] {
		if other != v && other.disk == v.disk && c.retention(v).Keep() {
			return other
		}
	}
	return nil
}

// frozen reports whether a volume needs a change that EC2 refuses: any change from or to the type standard.
func (c *cloud) frozen(disk v1.Disk, v *volume) bool {
	return (v.VolumeType == types.VolumeTypeStandard || disk.Type == "standard") && len(c.resizeFixes("", disk, v)) > 0
}

func (c *cloud) volumeFixes(w *want, m *machine) (fixes []fix) {
	if m.root != nil {
		fixes = c.resizeFixes("ec2.rootVolume", rootDisk(w.Node), m.root)
	}
	devices := devicesOf(w, m)
	for _, name := range sorted(m.disks) {
		// A mounted volume cannot be detached.
		switch _, stays := w.Disks[name]; {
		case !stays:
			v := m.disks[name]
			f := offline(field("disks."+name, v.id(), ""), func(ctx context.Context) error { return c.removeVolume(ctx, m, v) })
			f.destructive = !c.retention(v).Keep()
			fixes = append(fixes, f)
		case letter(devices[name]) != letter(m.disks[name].device):
			fixes = append(fixes, offline(field("disks."+name+".ec2.deviceName", m.disks[name].device, devices[name]), func(ctx context.Context) error {
				return c.detachVolume(ctx, m, m.disks[name])
			}))
		}
	}
	for _, name := range sorted(w.Disks) {
		if v := m.disks[name]; v != nil {
			fixes = append(fixes, c.resizeFixes("disks."+name, w.Disks[name], v)...)
			continue
		}
		added := fix{do: func(ctx context.Context) error { return c.addVolume(ctx, w, m, name, devices[name]) }}
		// The plan names a kept volume that a node inherits, on every provider alike.
		if spare := c.spareVolume(w, name); spare == nil {
			added.fields = []engine.Field{field("disks."+name, "", fmt.Sprint(gib(w.Disks[name].Size), "Gi"))}
		} else if !c.retention(spare).Keep() {
			added.fields = []engine.Field{field("disks."+name, "", spare.id())}
		}
		fixes = append(fixes, added)
	}
	return append(fixes, c.terminationFixes(m)...)
}

// resizeFixes merges all changes to a volume into one call, since EC2 allows only a few a day.
func (c *cloud) resizeFixes(path string, disk v1.Disk, v *volume) []fix {
	var f fix
	wanted := ebs(disk)
	input := &ec2.ModifyVolumeInput{VolumeId: v.VolumeId, VolumeType: wanted.VolumeType, Iops: wanted.Iops, Throughput: wanted.Throughput}
	if *wanted.VolumeSize > *v.Size {
		// cloud-init grows the root file system as the machine boots. Strake grows the others.
		input.Size, f.offline = wanted.VolumeSize, v.disk == ""
		f.fields = append(f.fields, field(path+".size", fmt.Sprint(*v.Size, "Gi"), fmt.Sprint(*input.Size, "Gi")))
	}
	if v.VolumeType != wanted.VolumeType {
		f.fields = append(f.fields, field(path+".type", string(v.VolumeType), string(wanted.VolumeType)))
	}
	if have := sdk.ToInt32(v.Iops); wanted.Iops != nil && have != 0 && have != *wanted.Iops {
		f.fields = append(f.fields, field(path+".iops", fmt.Sprint(have), fmt.Sprint(*wanted.Iops)))
	}
	if have := sdk.ToInt32(v.Throughput); wanted.Throughput != nil && have != 0 && have != *wanted.Throughput {
		f.fields = append(f.fields, field(path+".throughput", fmt.Sprint(have), fmt.Sprint(*wanted.Throughput)))
	}
	if len(f.fields) == 0 {
		return nil
	}
	f.do = func(ctx context.Context) error { return c.modifyVolume(ctx, v, input) }
	return []fix{f}
}

func (c *cloud) modifyVolume(ctx context.Context, v *volume, input *ec2.ModifyVolumeInput) error {
	// A refusal may be about this very change, which a run that was cut off has begun.
	_, refusal := c.session.EC2.ModifyVolume(ctx, input)
	if refusal != nil && !aws.Is(refusal, "IncorrectModificationState", "VolumeModificationRateExceeded") {
		return refusal
	}
	return c.session.Await(ctx, func(ctx context.Context) error {
		out, err := c.session.EC2.DescribeVolumesModifications(ctx, &ec2.DescribeVolumesModificationsInput{VolumeIds: []string{v.id()}})
		if err != nil || len(out.VolumesModifications) == 0 {
			return cmp.Or(err, errors.New("the change to "+v.id()+" is not listed"))
		}
		last := slices.MaxFunc(out.VolumesModifications, func(a, b types.VolumeModification) int {
			return sdk.ToTime(a.StartTime).Compare(sdk.ToTime(b.StartTime))
		})
		same := func(asked, target *int32) bool { return asked == nil || *asked == sdk.ToInt32(target) }
		ours := last.TargetVolumeType == input.VolumeType && same(input.Size, last.TargetSize) && same(input.Iops, last.TargetIops) &&
			same(input.Throughput, last.TargetThroughput)
		switch {
		case !ours && refusal == nil:
			return errors.New("the change to " + v.id() + " is not listed")
		case !ours:
			return fmt.Errorf("%w. A volume takes four changes a day, each after the last has ended: apply again later", refusal)
		case last.ModificationState == types.VolumeModificationStateFailed:
			return wait.Final(fmt.Errorf("EC2 could not change %s: %s", v.id(), sdk.ToString(last.StatusMessage)))
		case last.ModificationState == types.VolumeModificationStateModifying:
			return errors.New(v.id() + " is being changed")
		}
		v.Size, v.VolumeType = cmp.Or(input.Size, v.Size), input.VolumeType
		v.Iops, v.Throughput = cmp.Or(input.Iops, v.Iops), cmp.Or(input.Throughput, v.Throughput)
		return nil
	})
}

// terminationFixes set delete-on-termination on each data volume, unless it is kept.
func (c *cloud) terminationFixes(m *machine) (fixes []fix) {
	for _, name := range sorted(m.disks) {
		fixes = append(fixes, c.keepFixes(m, m.disks[name])...)
	}
	return fixes
}

func (c *cloud) keepFixes(m *machine, v *volume) []fix {
	keep := c.retention(v).Keep()
	if v.deleteOnTermination != keep {
		return nil
	}
	return []fix{online(field("disks."+v.disk+".keep", strconv.FormatBool(!keep), strconv.FormatBool(keep)), func(ctx context.Context) error {
		if err := c.label(ctx, v); err != nil {
			return err
		}
		return c.tieVolume(ctx, m, v, !keep)
	})}
}

// tieVolume sets a volume's delete-on-termination flag.
func (c *cloud) tieVolume(ctx context.Context, m *machine, v *volume, deleteOnTermination bool) error {
	v.deleteOnTermination = deleteOnTermination
	return c.modify(ctx, m, &ec2.ModifyInstanceAttributeInput{BlockDeviceMappings: []types.InstanceBlockDeviceMappingSpecification{{
		DeviceName: &v.device, Ebs: &types.EbsInstanceBlockDeviceSpecification{VolumeId: v.VolumeId, DeleteOnTermination: &deleteOnTermination},
	}}})
}

// label gives a volume the tags by which it is known once it is attached to nothing.
func (c *cloud) label(ctx context.Context, v *volume) error {
	change := aws.TagChange{Set: aws.Tags{aws.TagAddress: string(engine.At("machine", v.node)), tagDisk: v.disk, tagKeep: strconv.FormatBool(c.retention(v).Keep())}}
	maps.DeleteFunc(change.Set, func(key, value string) bool { return v.tags[key] == value })
	maps.Copy(v.tags, change.Set)
	return c.session.Retag(ctx, change, v.id())
}

// awaitVolume reads a volume until it is attached to holder, or with "" to nothing.
func (c *cloud) awaitVolume(ctx context.Context, v *volume, holder string) error {
	began := time.Now()
	return c.session.Await(ctx, func(ctx context.Context) error {
		listed, err := c.session.Volumes(ctx, aws.Where("volume-id", v.id()))
		if err != nil || len(listed) == 0 {
			return cmp.Or(err, c.unlisted(v.id(), began))
		}
		v.Volume = listed[0]
		attached := slices.ContainsFunc(v.Attachments, func(a types.VolumeAttachment) bool {
			return sdk.ToString(a.InstanceId) == holder && a.State == types.VolumeAttachmentStateAttached
		})
		switch {
		case attached, holder == "" && v.State == types.VolumeStateAvailable:
			return nil
		case v.State == types.VolumeStateDeleting, v.State == types.VolumeStateDeleted, v.State == types.VolumeStateError:
			return wait.Final(fmt.Errorf("%s is in the state %s: %w", v.id(), v.State, errSpent))
		}
		return fmt.Errorf("%s is %s", v.id(), v.State)
	})
}

func (c *cloud) createVolume(ctx context.Context, w *want, m *machine, name string) (v *volume, err error) {
	wanted, tags := ebs(w.Disks[name]), c.volumeTags(w, name)
	if wanted.KmsKeyId != nil {
		tags[tagKMSKey] = *wanted.KmsKeyId
	}
	err = c.withToken("volume/"+w.Name+"/"+name, "", func(token string) error {
		v = &volume{tags: tags.With(aws.TagToken, token), node: w.Name, disk: name}
		out, err := c.session.EC2.CreateVolume(ctx, &ec2.CreateVolumeInput{
			ClientToken: &token, AvailabilityZone: new(m.zone()), Size: wanted.VolumeSize, VolumeType: wanted.VolumeType, Iops: wanted.Iops,
			Throughput: wanted.Throughput, Encrypted: wanted.Encrypted, KmsKeyId: wanted.KmsKeyId, TagSpecifications: v.tags.On(types.ResourceTypeVolume),
		})
		if err != nil {
			return err
		}
		v.VolumeId = out.VolumeId
		return c.awaitVolume(ctx, v, "")
	})
	if errors.Is(err, errSpent) && wanted.KmsKeyId != nil {
		err = fmt.Errorf("%w. Check that the KMS key %s is enabled, and that you may use it", err, *wanted.KmsKeyId)
	}
	return v, err
}

func (c *cloud) addVolume(ctx context.Context, w *want, m *machine, name, device string) (err error) {
	v := c.spareVolume(w, name)
	if v == nil {
		v, err = c.createVolume(ctx, w, m, name)
	} else if holder := c.seen.byID[v.holder]; holder != nil && !holder.dying() && holder != m {
		err = fmt.Errorf("its disk %s, %s, is attached to %s: detach it, and apply again", name, v.id(), v.holder)
	} else {
		err = c.awaitVolume(ctx, v, "")
	}
	if err != nil {
		return err
	}
	err = c.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Failed(c.session.EC2.AttachVolume(ctx, &ec2.AttachVolumeInput{InstanceId: m.InstanceId, VolumeId: v.VolumeId, Device: &device}))
	})
	// It was free just now, so one that is in use means that this call was repeated.
	if err = aws.Ignore(err, "VolumeInUse"); err == nil {
		err = c.awaitVolume(ctx, v, m.id())
	}
	if err != nil {
		return err
	}
	m.disks[name], v.holder, v.device, v.deleteOnTermination = v, m.id(), device, false
	return runFixes(ctx, append(c.resizeFixes(name, w.Disks[name], v), c.terminationFixes(m)...))
}

func (c *cloud) detachVolume(ctx context.Context, m *machine, v *volume) error {
	if err := c.label(ctx, v); err != nil {
		return err
	}
	_, err := c.session.EC2.DetachVolume(ctx, &ec2.DetachVolumeInput{InstanceId: m.InstanceId, VolumeId: v.VolumeId})
	if err = aws.Ignore(err, "IncorrectState", "InvalidAttachment.NotFound"); err != nil {
		return err
	}
	v.holder = ""
	delete(m.disks, v.disk)
	return c.awaitVolume(ctx, v, "")
}

func (c *cloud) removeVolume(ctx context.Context, m *machine, v *volume) error {
	if err := c.detachVolume(ctx, m, v); err != nil || c.retention(v).Keep() {
		return err
	}
	return c.deleteVolume(ctx, v)
}

func (c *cloud) deleteVolume(ctx context.Context, v *volume) error {
	return c.session.Retry(ctx, func(ctx context.Context) error {
		return aws.Gone(aws.Failed(c.session.EC2.DeleteVolume(ctx, &ec2.DeleteVolumeInput{VolumeId: v.VolumeId})))
	}, "VolumeInUse")
}
