package ec2

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func read(t *testing.T, path string) string {
	t.Helper()
	return string(must(os.ReadFile(path)))
}

func TestTheShopExample(t *testing.T) {
	w := start(t, read(t, testenv.Shared(t, "examples/ec2.yaml")))
	w.SetDelayScale(0.002)
	w.apply("m7a.xlarge", "debian-12-amd64-20260601-2210")
	// A launch is repeated until EC2 knows of its new role, so the calls would not show how many there were.
	launches := map[string]bool{}
	for _, resource := range w.Resources() {
		if resource.Kind == "ec2:instance" {
			launches[resource.Tags[tagLaunch]] = true
		}
	}
	equal(t, len(launches), 5)
	for i, zone := range []string{"a", "b", "c"} {
		plane := w.instance(fmt.Sprint("shop-control-", i+1))
		equal(t, *plane.Placement.AvailabilityZone, region+zone)
		equal(t, plane.MetadataOptions.HttpTokens, types.HttpTokensStateRequired)
	}
	data := w.disk("shop-workers-2", "data")
	equal(t, fmt.Sprint(*data.Size, data.VolumeType, *data.Encrypted), fmt.Sprint(100, types.VolumeTypeGp3, true))
	for _, resource := range w.Resources() {
		if len(resource.Tags) > 0 && resource.Tags["team"] != "shop" {
			t.Errorf("%s %s lacks the file's tag: %v", resource.Kind, resource.Name, resource.Tags)
		}
	}
	w.destroy()
}

func TestTheStarterAndTheExampleApply(t *testing.T) {
	w := start(t, starter)
	w.apply()
	w.Strake(0, "render user-data", "#cloud-config", "name: strake")
	w.destroy()
	w.Write("cluster.yaml", read(t, "../../../../examples/ec2.yaml"))
	w.apply()
	w.destroy("ec2:volume demo-apps-1", "ec2:volume demo-apps-2")
}

func TestAHundredMachinesTakeFewCalls(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 100, machine: {type: t3.medium}, disks: {data: {size: 50Gi, keep: false}}}}")
	calls := w.apply()
	planning := w.Strake(0, "plan"+until).Calls
	if len(calls) > 200 || calls.Counts()["ec2:RunInstances"] != 1 || len(planning) > 30 {
		t.Errorf("apply made %v, and plan %v", calls.Counts(), planning.Counts())
	}
	equal(t, len(w.find("ec2:instance", "t-n-")), 100)

	w.edit("count: 100", "count: 99")
	w.plans("delete machine/t-n-100")
	w.edit("count: 99", "count: 100", "pools:", "stopped: true\npools:")
	if stops := w.apply().Counts()["ec2:StopInstances"]; stops == 0 || stops == 100 {
		t.Errorf("%d calls stopped the machines", stops)
	}
	w.destroy()
}

func TestStart(t *testing.T) {
	w := newFixture(t, sandboxtest.Start(t, sandbox.Options{}), oneZone+"pools: {n: {count: 1}}")
	w.apply()
	w.edit("pools:", "stopped: true\npools:")
	w.apply()
	w.StartsStopped(Definition(), "t-n-1")
}

func TestANewerImageReplacesNothingUntilAsked(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1}}")
	w.apply()
	first := *w.instance("t-n-1").ImageId
	w.sim.Publish(region)
	w.edit("count: 1", "count: 2")
	w.plans("create machine/t-n-2")
	w.apply()
	equal(t, *w.instance("t-n-2").ImageId, first)

	w.Strake(0, "apply --yes --replace t-n-1"+until)
	newer := *w.instance("t-n-1").ImageId
	if newer == first {
		t.Error("the replacement has the old image")
	}
	w.edit("count: 2", "count: 2, image: "+newer)
	w.plans("update machine/t-n-1", "replace machine/t-n-2")
	w.apply()

	w.sim.Deregister(region, newer)
	w.Strake(0, "plan --detailed-exitcode"+until, "could be replaced")
	w.edit("count: 2", "count: 3")
	w.refuses("has no image " + newer)
	w.destroy()
}

func TestOnlyATrustedOwnersImageIsTaken(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1, image: 'debian-13-amd64-2*'}}")
	w.Strake(0, "plan"+until, "debian-13-amd64-20260601")
	theirs := must(w.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{
		Owners: []string{"666666666666"}, Filters: aws.Where("name", "debian-13-amd64-*"),
	})).Images[0]
	w.edit("'debian-13-amd64-2*'", *theirs.ImageId)
	w.refuses("trusted owner")
	w.edit("count: 1", "count: 1, ec2: {imageOwners: ['666666666666']}")
	w.Strake(0, "plan"+until, *theirs.Name)
	w.edit("count: 1", "count: 1, machine: {type: t4g.small}")
	w.refuses("is for x86_64, and the machine for arm64")
}

func TestTheSmallestFitInTheZoneIsChosen(t *testing.T) {
	w := start(t, "")
	for settings, want := range map[string]string{
		"machine: {cpu: 4, memory: 16Gi}":                                                    "m7a.xlarge",
		"machine: {cpu: 4, memory: 16Gi}, ec2: {zone: eu-west-1c}":                           "m7i.xlarge",
		"machine: {cpu: 3, memory: 5Gi, arch: arm64}":                                        "c7g.xlarge",
		"machine: {cpu: 2, memory: 1Gi}, ec2: {requirements: {interfaces: 3}}":               "t3.small",
		"machine: {cpu: 2}, ec2: {requirements: {generation: previous, ena: [unsupported]}}": "m4.large",
		"machine: {cpu: 3}, ec2: {requirements: {exact: true}}":                              "there is no x86_64 type with 3 cores",
		"machine: {type: m7a.large}, ec2: {zone: eu-west-1c}":                                "there is no type m7a.large",
		"machine: {type: t3.huge}":                                                           "there is no type t3.huge",
	} {
		w.Write("cluster.yaml", oneZone+"pools: {n: {count: 1, "+settings+"}}")
		if got := w.Run(t.Context(), "plan"+until); !strings.Contains(got.Stdout+got.Stderr, want) {
			t.Errorf("%s: no %q in\n%s%s", settings, want, got.Stdout, got.Stderr)
		}
	}
}

func (w fixture) protections(node string) (stop, termination bool) {
	ask := func(attribute types.InstanceAttributeName) *ec2.DescribeInstanceAttributeOutput {
		return must(w.ec2.DescribeInstanceAttribute(w.t.Context(), &ec2.DescribeInstanceAttributeInput{
			InstanceId: w.instance(node).InstanceId, Attribute: attribute,
		}))
	}
	return *ask(types.InstanceAttributeNameDisableApiStop).DisableApiStop.Value, *ask(types.InstanceAttributeNameDisableApiTermination).DisableApiTermination.Value
}

func TestAProtectedMachineIsResizedAndStoppedInPlace(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1, machine: {type: t3.small, rootDisk: 20Gi}, ec2: {stopProtection: true, terminationProtection: true}}}")
	w.SetDelayScale(0.002)
	w.apply()
	id := w.id("ec2:instance", "t-n-1")
	w.edit("type: t3.small, rootDisk: 20Gi", "cpu: 2, memory: 8Gi, rootDisk: 30Gi")
	w.plans("update machine/t-n-1!")
	w.apply()
	resized := w.instance("t-n-1")
	equal(t, fmt.Sprintln(*resized.InstanceId, resized.InstanceType, resized.State.Name), fmt.Sprintln(id, "m7a.large running"))
	equal(t, fmt.Sprint(w.protections("t-n-1")), "true true")

	w.edit("pools:", "stopped: true\npools:")
	w.apply()
	equal(t, w.instance("t-n-1").State.Name, types.InstanceStateNameStopped)
	w.edit("stopped: true", "")
	w.apply()
	equal(t, fmt.Sprint(w.protections("t-n-1")), "true true")

	w.Strake(1, "destroy --yes", "t-n-1 is protected")
	w.edit("terminationProtection: true", "terminationProtection: false")
	w.apply()
	w.plant("ec2", "ModifyInstanceAttribute", "InstanceId", id, "DisableApiTermination.Value", "true")
	// Lifting its own stop protection gives it no claim to the other flag, in that run or the next.
	w.edit("memory: 8Gi", "memory: 16Gi")
	w.apply()
	equal(t, fmt.Sprint(w.protections("t-n-1")), "true true")
	for range 2 {
		w.Strake(1, "destroy --yes", "a protection that Strake did not set")
	}
	w.plant("ec2", "ModifyInstanceAttribute", "InstanceId", id, "DisableApiTermination.Value", "false")
	w.destroy()
}

func TestIdentityChangesInPlace(t *testing.T) {
	w := start(t, oneZone+`defaults: {tags: {team: a, Name: shared}}
pools: {n: {count: 2, userData: "#!/bin/sh\necho mine", ec2: {keyPairFile: key.pub, policies: [AmazonSSMManagedInstanceCore]}}}`)
	w.SetListingLag(lag)
	w.apply()
	w.edit(", Name: shared", "")
	w.apply()
	before := w.instance("t-n-1")
	if !strings.Contains(*before.IamInstanceProfile.Arn, "t-pool-n") || !strings.HasPrefix(*before.KeyName, "strake-t-") {
		t.Errorf("the profile is %s, and the key %s", *before.IamInstanceProfile.Arn, *before.KeyName)
	}
	attribute := must(w.ec2.DescribeInstanceAttribute(t.Context(), &ec2.DescribeInstanceAttributeInput{
		InstanceId: before.InstanceId, Attribute: types.InstanceAttributeNameUserData,
	}))
	if data := string(must(base64.StdEncoding.DecodeString(*attribute.UserData.Value))); !strings.Contains(data, "echo mine") || !strings.Contains(data, "ssh_keys") {
		t.Errorf("the user data is\n%s", data)
	}

	w.plant("ec2", "CreateTags", "ResourceId.1", *before.InstanceId, "Tag.1.Key", "theirs", "Tag.1.Value", "stays")
	w.edit("team: a", "owner: b", "AmazonSSMManagedInstanceCore", "AmazonEC2ContainerRegistryReadOnly", "ec2: {key", "ec2: {metadataHopLimit: 2, sourceDestCheck: false, key")
	w.apply()
	after := w.instance("t-n-1")
	tags := aws.FromEC2(after.Tags)
	equal(t, fmt.Sprintln(*after.InstanceId, tags["team"], tags["owner"], tags["theirs"], *after.MetadataOptions.HttpPutResponseHopLimit, *after.NetworkInterfaces[0].SourceDestCheck),
		fmt.Sprintln(*before.InstanceId, "", "b", "stays", 2, false))

	w.edit(", policies: [AmazonEC2ContainerRegistryReadOnly]", "")
	w.plans("delete role/pool/n", "update machine/t-n-1", "update machine/t-n-2")
	w.apply()
	w.edit("key.pub", "key.pub, policies: [AmazonSSMManagedInstanceCore]")
	w.apply()
	w.edit("echo mine", "echo other")
	w.plans("replace machine/t-n-1", "replace machine/t-n-2")
	w.destroy()
}

func TestAGivenKeyPairAndProfileAreUsedAndKept(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1, image: ubuntu-24.04, ec2: {keyPair: ops, instanceProfile: strake-given}}}")
	w.refuses("eu-west-1 has no key pair ops")
	w.plant("ec2", "ImportKeyPair", "KeyName", "ops", "PublicKeyMaterial", base64.StdEncoding.EncodeToString([]byte(publicKeyLine)))
	w.plant("iam", "CreateRole", "RoleName", "strake-given", "AssumeRolePolicyDocument", role.TrustService("ec2.amazonaws.com")())
	w.plant("iam", "CreateInstanceProfile", "InstanceProfileName", "strake-given")
	w.plant("iam", "AddRoleToInstanceProfile", "InstanceProfileName", "strake-given", "RoleName", "strake-given")
	given := w.Holdings()
	w.apply("ubuntu-noble-24.04")
	node := w.instance("t-n-1")
	equal(t, *node.KeyName+" "+profileName(node.IamInstanceProfile.Arn), "ops strake-given")

	// A slip must not begin a replacement whose launch would fail.
	w.edit("keyPair: ops", "keyPair: opps")
	w.refuses("has no key pair opps")
	// What the plan refuses keeps nobody from the cluster, or from destroying it.
	w.Strake(0, "inventory", "t-n-1")
	w.destroy(given...)
}

func TestAReclaimedSpotInstanceComesBack(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 2, machine: {type: t3.small, spot: true}}}")
	w.apply()
	equal(t, w.instance("t-n-1").InstanceLifecycle, types.InstanceLifecycleTypeSpot)
	w.sim.Reclaim(region, w.id("ec2:instance", "t-n-1"))
	w.plans("create machine/t-n-1")
	w.apply()
	w.edit("t3.small", "t3.large")
	w.plans("replace machine/t-n-1", "replace machine/t-n-2")
}

func TestAKeptDiskOutlivesItsMachineAndTheCluster(t *testing.T) {
	w := start(t, head+"pools: {n: {nodes: {a: {}, b: {disks: {data: {size: 10Gi, type: io2, ec2: {iops: 200, kmsKey: alias/aws/ebs}}}}}}}")
	w.SetDelayScale(0.002)
	w.apply()
	kept := w.disk("b", "data")
	holds := func() {
		t.Helper()
		now := w.disk("b", "data")
		equal(t, *now.VolumeId+" "+*now.Attachments[0].InstanceId, *kept.VolumeId+" "+w.id("ec2:instance", "b"))
	}
	w.Strake(0, "apply --yes --replace b"+until)
	holds()
	w.edit("b: {", "b: {ec2: {zone: eu-west-1c}, ")
	w.refuses("cannot leave its zone")
	w.edit("ec2: {zone: eu-west-1c}, ", "", "a: {}, ", "")

	if result := w.destroy("ec2:volume b"); !strings.Contains(result.Stdout+result.Stderr, *kept.VolumeId) {
		t.Errorf("destroy does not list the volume:\n%s%s", result.Stdout, result.Stderr)
	}
	restored := w.plant("ec2", "CreateVolume", "AvailabilityZone", *kept.AvailabilityZone, "Size", "10")
	for _, tag := range kept.Tags {
		w.plant("ec2", "CreateTags", "ResourceId.1", restored, "Tag.1.Key", *tag.Key, "Tag.1.Value", *tag.Value)
	}
	w.refuses(restored, *kept.VolumeId, "are both tagged as its disk data")
	w.plant("ec2", "DeleteVolume", "VolumeId", restored)
	w.apply()
	holds()
	w.edit("size: 10Gi", "size: 10Gi, keep: false")
	w.destroy()
}

func TestDisksChangeInPlace(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 1, disks: {logs: {size: 10Gi, keep: false, encrypted: false}, old: {size: 5Gi, keep: false}}}}")
	w.SetDelayScale(0.0001)
	w.apply()
	logs := *w.disk("t-n-1", "logs").VolumeId
	w.edit("logs: {size: 10Gi, keep: false, encrypted: false}", "aa: {size: 1Gi, keep: false}, logs: {size: 20Gi, ec2: {iops: 4000, throughput: 200, tags: {Name: logs}}}")
	w.plans("update machine/t-n-1")
	equal(t, w.apply().Counts()["ec2:ModifyVolume"], 1)
	grown := w.disk("t-n-1", "logs")
	equal(t, fmt.Sprintln(*grown.VolumeId, *grown.Size, *grown.Iops, *grown.Throughput, *grown.Attachments[0].DeleteOnTermination), fmt.Sprintln(logs, 20, 4000, 200, false))

	w.edit("20Gi", "15Gi")
	w.refuses("cannot shrink")
	w.edit("15Gi", "20Gi, encrypted: true")
	w.refuses("is not encrypted")
	w.edit(", encrypted: true", "", ", old: {size: 5Gi, keep: false}", "", "iops: 4000", "deviceName: sdp, iops: 4000")
	w.plans("update machine/t-n-1!")
	w.apply()
	equal(t, *w.disk("t-n-1", "logs").Attachments[0].Device, "/dev/sdp")
	equal(t, len(w.find("ec2:volume", "")), 3)

	w.plant("ec2", "DetachVolume", "VolumeId", logs)
	w.SetDelayScale(0)
	w.edit("iops: 4000, throughput: 200, ", "")
	w.apply()
	slowed := w.disk("t-n-1", "logs")
	equal(t, fmt.Sprintln(*slowed.VolumeId, *slowed.Iops, *slowed.Throughput), fmt.Sprintln(logs, 3000, 125))
	w.edit("count: 1", "count: 1, ec2: {rootVolume: {type: standard}}")
	w.plans("replace machine/t-n-1")
	w.destroy("ec2:volume logs")
}

func TestAFailureSaysWhatToDo(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {count: 3, machine: {type: t3.small}}}")
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateVpc", Status: 400, Code: "VpcLimitExceeded"})
	w.Strake(1, "apply --yes"+until, "quota of VPCs in eu-west-1", "Service Quotas")
	testenv.Must(t, w.sim.SetPolicy(strings.Replace(policy(t), "ec2:CreateSubnet", "ec2:Nothing", 1)))
	w.Strake(1, "apply --yes"+until, "allow ec2:CreateSubnet")
	testenv.Must(t, w.sim.SetPolicy(`{"Statement": [{"Effect": "Allow", "Action": ["ec2:*", "elasticloadbalancing:*"], "Resource": "*"}]}`))
	w.sim.SetCapacity("eu-west-1a", "t3.small", 2)
	equal(t, w.Strake(1, "apply --yes"+until, "3 of t3.small in eu-west-1a", "another type or zone").Calls.Counts()["ec2:RunInstances"], 1)
	w.edit("t3.small", "t3.medium")
	w.Inject(sandbox.Fault{Kind: sandbox.Throttle, Action: "CreateTags", Times: 3}, sandbox.Fault{Kind: sandbox.Throttle, Action: "RunInstances"})
	w.apply()

	w.Env = []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="}
	w.Strake(1, "plan", "no usable AWS credentials")
	w.Env = []string{"AWS_SECRET_ACCESS_KEY=mistaken"}
	w.Strake(1, "doctor", "does not accept the credentials")
}

func TestAProfileCanAssumeARole(t *testing.T) {
	w := start(t, oneZone+"    profile: team\n    role: arn:aws:iam::123456789012:role/deploy\npools: {n: {count: 1}}")
	testenv.Must(t, w.sim.SetPolicy())
	w.plant("iam", "CreateRole", "RoleName", "deploy", "AssumeRolePolicyDocument",
		`{"Statement": [{"Effect": "Allow", "Principal": {"AWS": "arn:aws:iam::123456789012:root"}, "Action": "sts:AssumeRole"}]}`)
	w.plant("iam", "PutRolePolicy", "RoleName", "deploy", "PolicyName", "strake", "PolicyDocument", policy(t))
	w.Write("credentials", "[team]\naws_access_key_id = sandbox-access-key\naws_secret_access_key = sandbox-secret-key\n")
	w.Env = []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "AWS_SHARED_CREDENTIALS_FILE=credentials"}
	equal(t, w.apply().Counts()["sts:AssumeRole"], 1)
	if got := w.Run(t.Context(), "doctor"); !strings.Contains(got.Stdout+got.Stderr, "assumed-role/deploy/strake") {
		t.Errorf("doctor says\n%s%s", got.Stdout, got.Stderr)
	}

	w.Write("config", "[profile guarded]\nsource_profile = team\nrole_arn = arn:aws:iam::123456789012:role/deploy\nmfa_serial = token\n")
	w.Env = append(w.Env, "AWS_CONFIG_FILE=config")
	w.edit("profile: team", "profile: guarded")
	w.refuses("needs an MFA code", "export-credentials")
}
