package ec2

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// The tags of an instance, beside those of everything. They are part of what a later release has to read.
const (
	// tagLaunch is the client token of its launch, and tagRoster names the nodes of that launch.
	tagLaunch = aws.TagPrefix + "launch"
	tagRoster = aws.TagPrefix + "nodes"
	tagPool   = aws.TagPrefix + "pool"
	tagRole   = aws.TagPrefix + "role"
	// tagImage is the image as the file names it, and tagType the chosen type with a hash of what was asked for.
	// While the file asks the same, the choice stands.
	tagImage = aws.TagPrefix + "image"
	tagType  = aws.TagPrefix + "type"
	// tagLaunchSettings holds, as KEY=VALUE words, the settings that cannot change and that no listing shows.
	tagLaunchSettings = aws.TagPrefix + "born"
	// tagProtect is the mark of `protect`.
	tagProtect = aws.TagPrefix + "protect"
	// tagProtection says which of EC2's protections Strake has set, and so may lift.
	tagProtection = aws.TagPrefix + "protection"
	tagElastic    = aws.TagPrefix + "elastic-ip"
	// tagDevice, followed by a device's letter, names the disk that the launch put there.
	tagDevice = aws.TagPrefix + "device-"
)

// The tags of a volume and of a second interface. Both have their machine's address.
const (
	tagDisk   = aws.TagPrefix + "disk"
	tagKeep   = aws.TagPrefix + "keep"
	tagKMSKey = aws.TagPrefix + "kms-key"
	tagSecond = aws.TagPrefix + "second-interface"
)

// machine is an instance with what is attached to it. Only its own node's steps touch it.
type machine struct {
	types.Instance
	node string
	tags aws.Tags
	root *volume
	// disks holds the data disks by name.
	disks map[string]*volume
	// second is nil where it has no interface of ours in the second network.
	second *types.NetworkInterface
	// targets holds the ARNs of the target groups that it is in.
	targets []string
	// elastic is the address of the user's that it has, or nil.
	elastic *types.Address
	// noStop and noTermination are EC2's protections. Each is nil unless the file speaks of it.
	noStop, noTermination *bool
}

// newMachine returns nil for an instance whose tags name no node, such as a copy that someone made by hand.
func newMachine(instance types.Instance, rosters map[string][]string) *machine {
	m := &machine{Instance: instance, tags: aws.FromEC2(instance.Tags), disks: map[string]*volume{}}
	m.Tags = nil // A large plan has no room for them twice.
	roster := m.tags[tagRoster]
	if _, read := rosters[roster]; !read {
		rosters[roster] = readRoster(roster)
	}
	if address := m.tags.Address(); address.Kind() == "machine" {
		m.node = address.Name()
	} else if index := int(sdk.ToInt32(instance.AmiLaunchIndex)); index < len(rosters[roster]) {
		m.node = rosters[roster][index]
	}
	if m.node == "" {
		return nil
	}
	return m
}

func (m *machine) id() string { return *m.InstanceId }

func (m *machine) zone() string { return sdk.ToString(m.Placement.AvailabilityZone) }

func (m *machine) in(states ...types.InstanceStateName) bool {
	return slices.Contains(states, m.State.Name)
}

func (m *machine) dying() bool {
	return m.in(types.InstanceStateNameShuttingDown, types.InstanceStateNameTerminated)
}

// named reports whether it has its node's own tags, which are the last step of its creation.
func (m *machine) named() bool { return m.tags.Address().Kind() == "machine" }

func (m *machine) spot() bool { return m.InstanceLifecycle == types.InstanceLifecycleTypeSpot }

func (m *machine) primary() types.InstanceNetworkInterface {
	for _, nic := range m.NetworkInterfaces {
		if nic.Attachment != nil && sdk.ToInt32(nic.Attachment.DeviceIndex) == 0 {
			return nic
		}
	}
	return types.InstanceNetworkInterface{}
}

// launchSetting returns one of the settings in tagLaunchSettings.
func (m *machine) launchSetting(key string) string {
	for word := range strings.FieldsSeq(m.tags[tagLaunchSettings]) {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return ""
}

func (m *machine) public() bool { return m.launchSetting("public") == "true" }

// unaddressed reports whether it runs without its public address, as after a start by hand with two interfaces.
func (m *machine) unaddressed() bool {
	return m.in(types.InstanceStateNameRunning) && m.public() && m.PublicIpAddress == nil
}

// volumes returns the root volume, if it is known, and the data disks.
func (m *machine) volumes() []*volume {
	var all []*volume
	if m.root != nil {
		all = append(all, m.root)
	}
	for _, name := range sorted(m.disks) {
		all = append(all, m.disks[name])
	}
	return all
}

// attach records the instance's volumes, and reports whether all those from its launch are among them.
func (m *machine) attach(volumes map[string]*volume) (complete bool) {
	complete = true
	for _, mapping := range m.BlockDeviceMappings {
		if mapping.Ebs == nil {
			continue
		}
		device := sdk.ToString(mapping.DeviceName)
		v, isRoot := volumes[sdk.ToString(mapping.Ebs.VolumeId)], device == sdk.ToString(m.RootDeviceName)
		if v == nil {
			complete = complete && !isRoot && m.tags[tagDevice+letter(device)] == ""
			continue
		}
		v.holder, v.device, v.deleteOnTermination = m.id(), device, sdk.ToBool(mapping.Ebs.DeleteOnTermination)
		switch v.disk = cmp.Or(v.disk, v.tags[tagDevice+letter(device)]); {
		case isRoot:
			m.root, v.node, v.disk = v, m.node, ""
		// Another node's volume that was attached here by hand stays that node's.
		case v.disk != "" && cmp.Or(v.node, m.node) == m.node:
			m.disks[v.disk], v.node = v, m.node
		}
	}
	return complete
}

func (m *machine) describe(region string) provider.Machine {
	described := provider.Machine{
		ID: m.id(), Node: m.node, Pool: m.tags[tagPool], ControlPlane: m.tags[tagRole] == string(v1.RoleControlPlane),
		Token: cmp.Or(m.tags[aws.TagToken], m.tags[tagLaunch]), BootToken: m.tags[tagLaunch], Status: provider.Running,
		Image: m.tags[tagImage], Address: sdk.ToString(m.PrivateIpAddress), Disks: map[string]string{}, Protected: m.tags[tagProtect] == "true",
	}
	described.Placement = provider.Placement{ProviderID: "aws:///" + m.zone() + "/" + m.id(), Region: region, Zone: m.zone(), Type: string(m.InstanceType)}
	described.PrivateAddress, _ = netip.ParseAddr(described.Address)
	if m.public() && !m.unaddressed() {
		described.Address = sdk.ToString(m.PublicIpAddress)
	}
	if m.in(types.InstanceStateNameStopped, types.InstanceStateNameStopping) {
		described.Status = provider.Stopped
	}
	for name, v := range m.disks {
		described.Disks[name] = "/dev/disk/by-id/nvme-Amazon_Elastic_Block_Store_" + strings.Replace(v.id(), "-", "", 1)
		if onXen(string(m.InstanceType)) {
			described.Disks[name] = "/dev/xvd" + letter(v.device)
		}
	}
	return described
}

// onXen reports whether a type is from before Nitro, where a disk has no serial and its name is as it was attached.
// That list is closed, and an instance's own hypervisor field says xen for all.
func onXen(instanceType string) bool {
	family, size, _ := strings.Cut(instanceType, ".")
	return size != "metal" && slices.Contains(strings.Fields("t1 t2 m1 m2 m3 m4 c1 c3 c4 r3 r4 i2 i3 d2 h1 x1 x1e f1 g2 g3 g3s p2 p3"), family)
}

// letter returns what tells a device from the others: f for /dev/sdf and for xvdf.
func letter(device string) string {
	return strings.TrimPrefix(strings.TrimPrefix(strings.TrimPrefix(device, "/dev/"), "sd"), "xvd")
}
