package awssim_test

import (
	"encoding/base64"
	"strconv"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

func userData(n int) func(*launch) {
	return func(l *launch) { l.UserData = new(base64.StdEncoding.EncodeToString(make([]byte, n))) }
}

func disk(device string, ebs types.EbsBlockDevice) func(*launch) {
	return func(l *launch) {
		l.BlockDeviceMappings = append(l.BlockDeviceMappings, types.BlockDeviceMapping{DeviceName: &device, Ebs: &ebs})
	}
}

func spot(l *launch) {
	l.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: "spot"}
}

func fixed(address string) func(*launch) {
	return func(l *launch) { l.NetworkInterfaces[0].PrivateIpAddress = &address }
}

func TestLaunchChecks(t *testing.T) {
	w := start(t, sandbox.Options{})
	first := w.run(userData(16384), fixed("10.0.0.10"))
	for want, change := range map[string]func(*launch){
		"MissingParameter: ImageId":                        func(l *launch) { l.ImageId = nil },
		"InvalidAMIID.NotFound":                            func(l *launch) { l.ImageId = new("ami-00000000") },
		"InvalidParameterValue: architecture":              func(l *launch) { l.InstanceType = "t4g.medium" },
		"InvalidParameterValue: 16384":                     userData(16385),
		"InvalidParameterValue: BASE64":                    func(l *launch) { l.UserData = new("#cloud-config") },
		"InvalidKeyPair.NotFound":                          func(l *launch) { l.KeyName = new("none") },
		"InvalidParameterCombination: instance-level":      func(l *launch) { l.SubnetId = &w.subnet },
		"InvalidIPAddress.InUse":                           fixed("10.0.0.10"),
		"InvalidParameterValue: reserved address":          fixed("10.0.0.3"),
		"InvalidParameterValue: 'aws:'":                    func(l *launch) { l.TagSpecifications = tagged("aws:mine", "", "instance") },
		"InvalidParameterValue: taggable":                  func(l *launch) { l.TagSpecifications = tagged("a", "", "vpc") },
		"InvalidBlockDeviceMapping: smaller than snapshot": disk("/dev/xvda", types.EbsBlockDevice{VolumeSize: new(int32(4))}),
		"InvalidParameterCombination: iops must be":        disk("/dev/sdf", types.EbsBlockDevice{VolumeSize: new(int32(9)), VolumeType: "io2"}),
		"InvalidParameterCombination: Spot":                func(l *launch) { spot(l); l.DisableApiStop = new(true) },
		"DryRunOperation":                                  func(l *launch) { l.DryRun = new(true) },
		"InvalidParameterCombination: multiple network": func(l *launch) {
			l.NetworkInterfaces = append(l.NetworkInterfaces, types.InstanceNetworkInterfaceSpecification{DeviceIndex: new(int32(1)), SubnetId: &w.subnet})
		},
	} {
		refused(w, want, w.RunInstances, w.launch(1, change))
	}
	equal(w, w.count(), 1)
	call(w, w.TerminateInstances, ec2.TerminateInstancesInput{InstanceIds: []string{first}})
	w.run(fixed("10.0.0.10"))
}

func TestClientToken(t *testing.T) {
	w := start(t, sandbox.Options{})
	token := func(l *launch) { l.ClientToken = new("once") }
	w.box.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: "RunInstances"})
	if _, err := w.RunInstances(w.ctx, new(w.launch(1, token))); err == nil {
		t.Fatal("the reply was not lost")
	}
	id := w.run(token)
	equal(w, w.count(filter("client-token", "once")), 1)
	refused(w, "IdempotentParameterMismatch", w.RunInstances, w.launch(2, token))
	w.sim.Reclaim(region, id)
	equal(w, call(w, w.RunInstances, w.launch(1, token)).Instances[0].State.Name, "terminated")
	w.sim.Forget(region)
	refused(w, "IdempotentInstanceTerminated", w.RunInstances, w.launch(1, token))
	w.run(func(l *launch) { l.ClientToken = new("twice") })

	w.subnet = w.plant("CreateSubnet", "VpcId", w.vpc, "CidrBlock", "10.0.32.0/24", "AvailabilityZone", region+"b")
	w.run(func(l *launch) { l.ClientToken = new("twice") })
	equal(w, w.count(), 2)
}

func TestFiltersAndPages(t *testing.T) {
	w := start(t, sandbox.Options{})
	call(w, w.RunInstances, w.launch(12, func(l *launch) {
		l.TagSpecifications = tagged("pool", "web<1>", "instance", "volume", "network-interface")
	}))
	other := w.run()
	pool := []types.Filter{filter("tag:pool", "w?b*")}
	var sizes []int
	for pages := ec2.NewDescribeInstancesPaginator(w, &ec2.DescribeInstancesInput{Filters: pool, MaxResults: new(int32(5))}); pages.HasMorePages(); {
		page, err := pages.NextPage(w.ctx)
		testenv.Must(t, err)
		equal(w, *page.Reservations[0].Instances[0].AmiLaunchIndex, int32(5*len(sizes)))
		sizes = append(sizes, len(page.Reservations[0].Instances))
	}
	equal(w, sizes, []int{5, 5, 2})
	equal(w, len(call(w, w.DescribeVolumes, ec2.DescribeVolumesInput{Filters: pool}).Volumes), 12)
	equal(w, len(call(w, w.DescribeNetworkInterfaces, ec2.DescribeNetworkInterfacesInput{Filters: pool}).NetworkInterfaces), 12)
	equal(w, *call(w, w.DescribeTags, ec2.DescribeTagsInput{Filters: []types.Filter{filter("key", "pool")}}).Tags[35].Value, "web<1>")
	equal(w, w.count(filter("tag-key", "pool"), filter("instance-id", other)), 0)

	many := filter("instance-id")
	for i := range 201 {
		many.Values = append(many.Values, strconv.Itoa(i))
	}
	refused(w, "FilterLimitExceeded", w.DescribeInstances, ec2.DescribeInstancesInput{Filters: []types.Filter{many}})
	refused(w, "InvalidParameterValue: colour", w.DescribeInstances, ec2.DescribeInstancesInput{Filters: []types.Filter{filter("colour", "red")}})
	refused(w, "InvalidParameterCombination", w.DescribeInstances, ec2.DescribeInstancesInput{InstanceIds: []string{other}, MaxResults: new(int32(5))})
	refused(w, "InvalidParameterValue", w.DescribeRouteTables, ec2.DescribeRouteTablesInput{MaxResults: new(int32(1000))})
}

func TestNewObjectsLag(t *testing.T) {
	w := start(t, sandbox.Options{})
	id := w.run()
	w.box.SetListingLag(time.Hour)
	equal(w, w.count(), 0)
	refused(w, "InvalidInstanceID.NotFound", w.TerminateInstances, ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	refused(w, "InvalidVpcID.NotFound", w.CreateTags, ec2.CreateTagsInput{Resources: []string{w.vpc}, Tags: []types.Tag{{Key: &id}}})
	w.box.SetListingLag(0)
	equal(w, w.count(), 1)
}

func TestLifeAndProtection(t *testing.T) {
	w := start(t, sandbox.Options{})
	id := w.run(func(l *launch) { l.DisableApiStop, l.DisableApiTermination = new(true), new(true) })
	ids, off := []string{w.run(), id}, &types.AttributeBooleanValue{Value: new(false)}
	before := *w.instance(id).PublicIpAddress
	refused(w, "OperationNotPermitted: disableApiTermination", w.TerminateInstances, ec2.TerminateInstancesInput{InstanceIds: ids})
	refused(w, "InvalidParameterCombination", w.ModifyInstanceAttribute, ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiStop: off, DisableApiTermination: off})
	call(w, w.ModifyInstanceAttribute, ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiTermination: off})
	refused(w, "OperationNotPermitted: disableApiStop", w.TerminateInstances, ec2.TerminateInstancesInput{InstanceIds: ids})
	refused(w, "OperationNotPermitted: disableApiStop", w.StopInstances, ec2.StopInstancesInput{InstanceIds: ids})
	equal(w, *call(w, w.DescribeInstanceAttribute, ec2.DescribeInstanceAttributeInput{InstanceId: &id, Attribute: "disableApiStop"}).DisableApiStop.Value, true)
	equal(w, w.count(filter("instance-state-name", "running")), 2)

	resize := ec2.ModifyInstanceAttributeInput{InstanceId: &id, InstanceType: &types.AttributeValue{Value: new("m5.large")}}
	refused(w, "IncorrectInstanceState", w.ModifyInstanceAttribute, resize)
	call(w, w.ModifyInstanceAttribute, ec2.ModifyInstanceAttributeInput{InstanceId: &id, DisableApiStop: off})
	call(w, w.StopInstances, ec2.StopInstancesInput{InstanceIds: ids})
	call(w, w.ModifyInstanceAttribute, resize)
	call(w, w.StartInstances, ec2.StartInstancesInput{InstanceIds: ids})
	if i := w.instance(id); i.InstanceType != "m5.large" || *i.PublicIpAddress == before {
		t.Errorf("after a resize it is a %s at %s, and it was at %s", i.InstanceType, *i.PublicIpAddress, before)
	}
	refused(w, "UnsupportedOperation", w.StopInstances, ec2.StopInstancesInput{InstanceIds: []string{w.run(spot)}})

	w.slow()
	call(w, w.StopInstances, ec2.StopInstancesInput{InstanceIds: ids})
	refused(w, "IncorrectInstanceState: stopping", w.StartInstances, ec2.StartInstancesInput{InstanceIds: ids})
	fresh := w.instance(w.run())
	equal(w, fresh.State.Name, "pending")
	equal(w, len(fresh.BlockDeviceMappings), 0)
}

func TestQuotaCapacityAndRate(t *testing.T) {
	w := start(t, sandbox.Options{})
	w.sim.SetCapacity(region+"a", "t3.medium", 3)
	refused(w, "InsufficientInstanceCapacity", w.RunInstances, w.launch(4))
	made := call(w, w.RunInstances, w.launch(4, func(l *launch) { l.MinCount = new(int32(1)) })).Instances
	equal(w, len(made), 3)
	w.sim.SetCapacity(region+"a", "t3.medium", -1)
	w.sim.SetQuota(awssim.VCPUs, 7)
	refused(w, "VcpuLimitExceeded", w.RunInstances, w.launch(1))
	w.sim.Reclaim(region, *made[0].InstanceId)
	w.run()
	w.sim.SetQuota(awssim.VPCs, 2)
	refused(w, "VpcLimitExceeded", w.CreateVpc, ec2.CreateVpcInput{CidrBlock: new("10.1.0.0/16")})

	refused(w, "RequestLimitExceeded", w.RunInstances, w.launch(1001, spot))
	w.slow()
	for range 4 {
		w.run(spot)
	}
	refused(w, "RequestLimitExceeded", w.RunInstances, w.launch(1, spot))
}

func TestVolumes(t *testing.T) {
	w := start(t, sandbox.Options{})
	first := w.run(disk("/dev/sdf", types.EbsBlockDevice{VolumeSize: new(int32(50)), VolumeType: "gp3", DeleteOnTermination: new(false)}))
	data, second := w.instance(first).BlockDeviceMappings[1].Ebs.VolumeId, w.run()
	attach := ec2.AttachVolumeInput{VolumeId: data, InstanceId: &second, Device: new("/dev/sdf")}
	refused(w, "VolumeInUse", w.AttachVolume, attach)
	refused(w, "VolumeInUse", w.DeleteVolume, ec2.DeleteVolumeInput{VolumeId: data})
	w.sim.Reclaim(region, first)
	equal(w, len(call(w, w.DescribeVolumes, ec2.DescribeVolumesInput{}).Volumes), 2)
	call(w, w.AttachVolume, attach)
	attach.VolumeId = call(w, w.CreateVolume, ec2.CreateVolumeInput{AvailabilityZone: new(region + "b"), Size: new(int32(1))}).VolumeId
	refused(w, "InvalidVolume.ZoneMismatch", w.AttachVolume, attach)
	attach.VolumeId, attach.Device = new(w.plant("CreateVolume", "AvailabilityZone", region+"a", "Size", "1")), new("/dev/xvdf")
	refused(w, "InvalidParameterValue: already in use", w.AttachVolume, attach)

	refused(w, "InvalidParameterValue: smaller", w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: data, Size: new(int32(49))})
	refused(w, "InvalidParameterValue: Throughput", w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: data, Throughput: new(int32(1000))})
	for i := range int32(4) {
		call(w, w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: data, Size: new(51 + i)})
	}
	refused(w, "VolumeModificationRateExceeded", w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: data, Size: new(int32(60))})
	v := call(w, w.DescribeVolumes, ec2.DescribeVolumesInput{VolumeIds: []string{*data}}).Volumes[0]
	equal(w, []int32{*v.Size, *v.Iops, *v.Throughput}, []int32{54, 3000, 125})
	equal(w, *v.Attachments[0].InstanceId, second)
	w.slow()
	call(w, w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: attach.VolumeId, Size: new(int32(2))})
	refused(w, "IncorrectModificationState", w.ModifyVolume, ec2.ModifyVolumeInput{VolumeId: attach.VolumeId, Size: new(int32(3))})
}

func TestLaunchTemplates(t *testing.T) {
	w := start(t, sandbox.Options{})
	name := new("nodes")
	create := ec2.CreateLaunchTemplateInput{LaunchTemplateName: name, LaunchTemplateData: &types.RequestLaunchTemplateData{
		ImageId: &w.image, InstanceType: "t3.small", MetadataOptions: &types.LaunchTemplateInstanceMetadataOptionsRequest{HttpTokens: "required"},
		NetworkInterfaces: []types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{{DeviceIndex: new(int32(0)), SubnetId: &w.subnet, Groups: []string{w.group}}},
		TagSpecifications: []types.LaunchTemplateTagSpecificationRequest{{ResourceType: "instance", Tags: []types.Tag{{Key: name, Value: name}}}},
	}}
	call(w, w.CreateLaunchTemplate, create)
	refused(w, "InvalidLaunchTemplateName.AlreadyExistsException", w.CreateLaunchTemplate, create)
	call(w, w.CreateLaunchTemplateVersion, ec2.CreateLaunchTemplateVersionInput{
		LaunchTemplateName: name, SourceVersion: new("1"), LaunchTemplateData: &types.RequestLaunchTemplateData{InstanceType: "m5.large"},
	})
	data := call(w, w.DescribeLaunchTemplateVersions, ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateName: name, Versions: []string{"$Latest"}}).LaunchTemplateVersions[0].LaunchTemplateData
	equal(w, []string{string(data.InstanceType), data.NetworkInterfaces[0].Groups[0], *data.TagSpecifications[0].Tags[0].Key}, []string{"m5.large", w.group, *name})

	i := w.instance(w.run(func(l *launch) {
		*l = launch{MinCount: l.MinCount, MaxCount: l.MaxCount, LaunchTemplate: &types.LaunchTemplateSpecification{LaunchTemplateName: name}, TagSpecifications: tagged("own", "", "instance")}
	}))
	equal(w, []string{string(i.InstanceType), string(i.MetadataOptions.HttpTokens), *i.SecurityGroups[0].GroupId}, []string{"t3.small", "required", w.group})
	equal(w, w.count(filter("tag-key", "own"), filter("tag:nodes", "nodes"), filter("tag:aws:ec2launchtemplate:version", "1")), 1)
}

func TestCatalog(t *testing.T) {
	w := start(t, sandbox.Options{})
	newest := func(owners ...string) (last types.Image) {
		for _, image := range call(w, w.DescribeImages, ec2.DescribeImagesInput{Owners: owners, Filters: []types.Filter{filter("name", "debian-12-amd64-*")}}).Images {
			if last.CreationDate == nil || *image.CreationDate > *last.CreationDate {
				last = image
			}
		}
		return last
	}
	equal(w, *newest().OwnerId, awssim.UntrustedOwner)
	equal(w, *newest(awssim.DebianOwner).ImageId, w.image)
	w.sim.Publish(region)
	equal(w, *newest(awssim.DebianOwner).ImageId == w.image, false)

	info := call(w, w.DescribeInstanceTypes, ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{"m7g.xlarge"}}).InstanceTypes[0]
	equal(w, []int64{int64(*info.VCpuInfo.DefaultVCpus), *info.MemoryInfo.SizeInMiB}, []int64{4, 16384})
	equal(w, info.ProcessorInfo.SupportedArchitectures, []types.ArchitectureType{"arm64"})
	equal(w, call(w, w.DescribeInstanceTypes, ec2.DescribeInstanceTypesInput{}).NextToken != nil, true)
	offered := call(w, w.DescribeInstanceTypeOfferings, ec2.DescribeInstanceTypeOfferingsInput{LocationType: "availability-zone", Filters: []types.Filter{filter("instance-type", "m7a.large")}})
	equal(w, len(offered.InstanceTypeOfferings), 2)
	w.subnet = w.plant("CreateSubnet", "VpcId", w.vpc, "CidrBlock", "10.0.32.0/24", "AvailabilityZone", region+"c")
	refused(w, "Unsupported", w.RunInstances, w.launch(1, func(l *launch) { l.InstanceType = "m7a.large" }))
}

func TestSecondInterfaceCostsThePublicAddress(t *testing.T) {
	w := start(t, sandbox.Options{})
	id := w.run()
	w.plant("AttachNetworkInterface", "InstanceId", id, "DeviceIndex", "1", "NetworkInterfaceId", w.plant("CreateNetworkInterface", "SubnetId", w.subnet))
	refused(w, "InvalidInstanceID: multiple interfaces", w.ModifyInstanceAttribute,
		ec2.ModifyInstanceAttributeInput{InstanceId: &id, SourceDestCheck: &types.AttributeBooleanValue{Value: new(false)}})
	equal(w, w.instance(id).PublicIpAddress != nil, true)
	w.plant("StopInstances", "InstanceId.1", id)
	w.plant("StartInstances", "InstanceId.1", id)
	equal(w, w.instance(id).PublicIpAddress, nil)
}

func TestUnusableKeyFailsLate(t *testing.T) {
	w := start(t, sandbox.Options{})
	key := new("alias/data")
	w.sim.BreakKey(region, *key, true)
	id := w.run(disk("/dev/xvda", types.EbsBlockDevice{Encrypted: new(true), KmsKeyId: key}))
	equal(w, *w.instance(id).StateReason.Code, "Client.InvalidKMSKey.InvalidState")
	call(w, w.CreateVolume, ec2.CreateVolumeInput{AvailabilityZone: new(region + "a"), Size: new(int32(1)), Encrypted: new(true), KmsKeyId: key})
	equal(w, len(call(w, w.DescribeVolumes, ec2.DescribeVolumesInput{}).Volumes), 0)
}
