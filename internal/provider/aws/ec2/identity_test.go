package ec2

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	elb "github.com/aws/aws-sdk-go-v2/service/elasticloadbalancingv2"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox"
)

const (
	balancing = "elasticloadbalancing"
	// destructive follows the line of a change that loses data.
	destructive = "\n      ! destructive"
)

// targetGroup returns the ARN of the only one.
func (w fixture) targetGroup() string {
	return *must(w.elb.DescribeTargetGroups(w.t.Context(), &elb.DescribeTargetGroupsInput{})).TargetGroups[0].TargetGroupArn
}

// colleague returns another folder in the same account.
func (w fixture) colleague(file string) fixture {
	inner := *w.Fixture
	inner.Dir, w.Fixture = w.t.TempDir(), &inner
	w.Write("cluster.yaml", file)
	w.Write("key.pub", publicKeyLine)
	return w
}

// ids returns the id that each object with the cluster's name carries, without repeats.
func (w fixture) ids() (ids []string) {
	for _, resource := range w.Resources() {
		if resource.Tags[aws.TagCluster] != "" {
			ids = append(ids, resource.Tags[aws.TagID])
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (w fixture) hasOneID() {
	w.t.Helper()
	if ids := w.ids(); len(ids) != 1 || ids[0] == "" {
		w.t.Fatalf("the objects have the ids %q: %v", ids, w.Resources())
	}
}

func (w fixture) stripIDs() {
	for _, r := range w.Resources() {
		switch {
		case r.Tags[aws.TagID] == "":
		case r.Kind == "iam:role":
			w.plant("iam", "UntagRole", "RoleName", r.Name, "TagKeys.member.1", aws.TagID)
		case r.Kind == "iam:instance-profile":
			w.plant("iam", "UntagInstanceProfile", "InstanceProfileName", r.Name, "TagKeys.member.1", aws.TagID)
		case strings.HasPrefix(r.ID, "arn:"):
			w.plant(balancing, "RemoveTags", "ResourceArns.member.1", r.ID, "TagKeys.member.1", aws.TagID)
		default:
			w.plant("ec2", "DeleteTags", "ResourceId.1", r.ID, "Tag.1.Key", aws.TagID)
		}
	}
}

func TestEveryKindOfObjectGetsTheIDAtCreationOrWhenItIsTakenOver(t *testing.T) {
	w := start(t, everything)
	w.apply()
	w.hasOneID()

	// A stopped machine is recovered without a login.
	w.edit("pools:", "stopped: true\npools:")
	w.apply()
	w.stripIDs()
	equal(t, w.ids(), []string{""})
	w.refuses("strake state recover")
	w.Strake(0, "state recover --yes")
	w.plans("update identity/t")
	for action := range w.apply().Mutating().Counts() {
		if !strings.Contains(action, "Tag") {
			t.Errorf("giving the id took %s", action)
		}
	}
	w.hasOneID()
	w.destroy("ec2:volume t-n-1", "ec2:volume t-n-2")
}

func TestLeftoverStateTouchesNoOtherClusterOfItsName(t *testing.T) {
	w := start(t, everything)
	w.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateVpc", Status: 403, Code: "UnauthorizedOperation"})
	w.edit("publicIPv4: false, ", "", "keyPairFile: key.pub, policies: [AmazonSSMManagedInstanceCore]", "")
	w.Strake(1, "apply --yes"+until)
	w.colleague(everything).apply()
	before := w.Resources()
	w.refuses("no state for it here")
	w.Strake(1, "destroy --yes", "no state for it here")
	equal(t, w.Resources(), before)
}

func TestOneNameInTwoRegionsIsTwoClusters(t *testing.T) {
	const file = head + "pools: {n: {count: 1, ec2: {policies: [AmazonSSMManagedInstanceCore]}}}"
	w := start(t, file)
	w.apply()
	before := w.Holdings()
	other := w.colleague(strings.Replace(file, region, "eu-central-1", 1))
	other.apply()
	other.destroy(before...)
	w.plans()
}

func TestTheNameIsFreeWhileInstancesAreStillBeingTerminated(t *testing.T) {
	const file = head + "    vpc: {id: default}\n    securityGroup: GROUP\npools: {n: {count: 1, disks: {data: {size: 1Gi, keep: false}}}}"
	w := start(t, "")
	network, _ := w.defaultVPC()
	group := w.plant("ec2", "CreateSecurityGroup", "VpcId", network, "GroupName", "given", "GroupDescription", "given")
	w.Write("cluster.yaml", strings.Replace(file, "GROUP", group, 1))
	w.apply()
	w.SetDelayScale(100)
	w.plant("ec2", "TerminateInstances", "InstanceId.1", w.id("ec2:instance", "t-n-1"))
	w.colleague(strings.Replace(file, "GROUP", group, 1)).plans("create machine/t-n-1")
}

func TestAnObjectThatOnlyHasTheNameOfOursIsNotAdopted(t *testing.T) {
	const file = oneZone + "pools: {n: {count: 1, ec2: {policies: [AmazonSSMManagedInstanceCore]}}}\n"
	w := start(t, file+"loadBalancers: {web: {port: 80, pools: [n]}}")
	w.apply()
	profile := profileName(w.instance("t-n-1").IamInstanceProfile.Arn)
	targets := strings.Split(w.targetGroup(), "/")[1]
	w.Write("cluster.yaml", oneZone+"pools: {n: {count: 1}}\n")
	w.apply()

	w.plant("iam", "CreateInstanceProfile", "InstanceProfileName", profile)
	w.plant(balancing, "CreateTargetGroup", "Name", targets, "VpcId", w.id("ec2:vpc", "t"), "Protocol", "TCP", "Port", "80",
		"HealthCheckIntervalSeconds", "10", "HealthCheckTimeoutSeconds", "5", "HealthyThresholdCount", "2", "UnhealthyThresholdCount", "2")
	w.Write("cluster.yaml", file+"loadBalancers: {web: {port: 80, pools: [n]}}")
	result := w.Strake(1, "apply --yes"+until, "the instance profile "+profile+" exists, and is not this cluster's", "targetgroup/"+targets)
	for _, action := range []string{"iam:AddRoleToInstanceProfile", balancing + ":ModifyTargetGroupAttributes", balancing + ":RegisterTargets"} {
		equal(t, result.Calls.Counts()[action], 0)
	}
	w.Strake(0, "destroy --yes")
	equal(t, len(w.Resources()), 2)
}

func TestTheMostTagsThatAFileMayHaveFit(t *testing.T) {
	w := start(t, "")
	elastic := w.plant("ec2", "AllocateAddress", "Domain", "vpc")
	var tags []string
	for i := range mostTags - 1 {
		tags = append(tags, fmt.Sprintf("k%d: v", i))
	}
	w.Write("cluster.yaml", withKubernetes+"pools: {n: {role: control-plane, protect: true, tags: {"+strings.Join(tags, ", ")+"}, "+
		"disks: {data: {size: 1Gi, keep: false}}, nodes: {a: {ec2: {elasticIP: "+elastic+"}}}}}")
	w.apply()
	equal(t, len(w.instance("a").Tags), 50)
}

func TestAKeptVolumeIsNeitherDeletedNorTakenWithoutState(t *testing.T) {
	const file = oneZone + "pools: {n: {count: 1, disks: {data: {size: 1Gi}}}}"
	w := start(t, file)
	w.apply()
	id := *w.disk("t-n-1", "data").VolumeId
	w.destroy("ec2:volume t-n-1")

	other := w.colleague(file)
	other.refuses(id, "state recover")
	other.edit("size: 1Gi", "size: 1Gi, keep: false")
	other.Strake(1, "destroy --yes", id)

	w.apply(id + ", inherited with its data")
	w.hasOneID()
}

func TestOnlyTheFileLiftsKeepAndThePlanNamesTheVolume(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {nodes: {a: {}, b: {}}, disks: {data: {size: 1Gi}}}}")
	w.apply()
	a, b := *w.disk("a", "data").VolumeId, *w.disk("b", "data").VolumeId

	// b leaves the file, so nothing there speaks of its disk, even though EC2 was told by hand to delete it.
	w.plant("ec2", "ModifyInstanceAttribute", "InstanceId", w.id("ec2:instance", "b"),
		"BlockDeviceMapping.1.DeviceName", "/dev/sdf", "BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true")
	w.edit(", b: {}", "")
	w.apply()
	w.edit("size: 1Gi", "size: 1Gi, keep: false")
	w.Strake(0, "plan"+until, a+", the disk data of a, was kept, and the file now lifts that", "detached and billed: "+b)

	w.Strake(1, "destroy", "volume/a/data/"+a+"  (it was kept, and the file now lifts that with keep: false)"+destructive)
	w.destroy("ec2:volume b")
}

func TestADestroyMarksTheVolumesThatTheFileHasBegunToKeep(t *testing.T) {
	for name, unmarked := range map[string]bool{"with an id": false, "from before ids": true} {
		t.Run(name, func(t *testing.T) {
			w := start(t, oneZone+"pools: {n: {nodes: {a: {}, b: {}}, disks: {data: {size: 1Gi, keep: false}}}}")
			w.apply()
			w.edit("pools:", "stopped: true\npools:")
			w.apply()
			if unmarked {
				w.stripIDs()
				w.Strake(0, "state recover --yes")
			}
			attached, detached := *w.disk("a", "data").VolumeId, *w.disk("b", "data").VolumeId
			w.plant("ec2", "DetachVolume", "VolumeId", detached)
			w.edit("keep: false", "keep: true", "stopped: true\n", "")
			w.destroy("ec2:volume a", "ec2:volume b")
			for _, node := range []string{"a", "b"} {
				equal(t, aws.FromEC2(w.disk(node, "data").Tags)[tagKeep], "true")
			}
			w.apply(attached+", inherited with its data", detached+", inherited with its data")
			w.hasOneID()
		})
	}
}

func TestProtectionIsATagThatOlderStateCannotLift(t *testing.T) {
	w := start(t, oneZone+"pools: {n: {nodes: {a: {}, b: {protect: true}}, disks: {data: {size: 1Gi, keep: false}}}}")
	w.apply()
	marks := func() string {
		return aws.FromEC2(w.instance("a").Tags)[tagProtect] + "," + aws.FromEC2(w.instance("b").Tags)[tagProtect]
	}
	equal(t, marks(), ",true")
	older := read(t, w.Dir+"/.strake/t/state.json")
	w.edit("a: {}", "a: {protect: true}", "b: {protect: true}", "b: {protect: false}")
	w.plans("update protection/a", "update protection/b!")
	w.apply()
	equal(t, marks(), "true,")

	w.edit("data:", "other:")
	w.refuses("a is protected")
	w.Write(".strake/t/state.json", older)
	w.edit("other:", "data:", "a: {protect: true}, ", "")
	w.refuses("a is protected")
}
