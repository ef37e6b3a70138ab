package eks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8stypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/state"
)

const ownPool = "  own: {count: 1, eks: {managed: false}}\n"

func (s *fixture) running() []ec2types.Instance {
	s.t.Helper()
	var all []ec2types.Instance
	for _, r := range got(s.ec2.DescribeInstances(s.t.Context(), &ec2.DescribeInstancesInput{Filters: aws.Where("instance-state-name", "running")}))(s).Reservations {
		all = append(all, r.Instances...)
	}
	return all
}

func (s *fixture) addonValues(name string) string {
	s.t.Helper()
	return *got(s.eks.DescribeAddon(s.t.Context(), &eks.DescribeAddonInput{ClusterName: new("demo"), AddonName: &name}))(s).Addon.ConfigurationValues
}

func lacks(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q is in\n%s", part, text)
	}
}

func TestNewNodesKeepPodsFromTheirRoleAndEncryptEveryDisk(t *testing.T) {
	s := start(t, with(small, "storageClasses: {gp3: {}}")+ownPool+"  rocket: {count: 1, eks: {amiType: BOTTLEROCKET_x86_64}}\n")
	s.apply(infra)
	equal(t, "the nodes", len(s.running()), 4)
	for _, instance := range s.running() {
		equal(t, "the hop limit", *instance.MetadataOptions.HttpPutResponseHopLimit, 1)
		equal(t, "the tokens", instance.MetadataOptions.HttpTokens, "required")
	}
	volumes := got(s.ec2.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{}))(s).Volumes
	equal(t, "the volumes, of which Bottlerocket has two", len(volumes), 5)
	for _, volume := range volumes {
		equal(t, "the encryption of "+*volume.Attachments[0].Device, *volume.Encrypted, true)
	}
	equal(t, "the EBS driver's configuration", s.addonValues(ebsDriver),
		`{"node":{"hostNetwork":true},"sidecars":{"nodeDriverRegistrar":{"healthPort":9829}}}`)

	s.edit("managed: false", "managed: false, metadata: {hopLimit: 2}")
	s.apply(infra)
	s.edit(", metadata: {hopLimit: 2}", "")
	s.apply(infra)
	template, _ := s.launched("own")
	equal(t, "the hop limit once the file is silent again", template["MetadataOptions.HttpPutResponseHopLimit"], "1")
}

func TestAPoolMadeWithTheEarlierHopLimitKeepsIt(t *testing.T) {
	s := start(t, strings.Replace(small, "count: 2", "count: 2, eks: {metadata: {hopLimit: 2}}", 1))
	s.apply(infra)
	s.plant("ec2", "DeleteTags", "ResourceId.1", s.outputs().Pools["main"].LaunchTemplate, "Tag.1.Key", hopLimitTag)
	s.edit(", eks: {metadata: {hopLimit: 2}}", "")
	quiet := s.Strake(0, "plan --detailed-exitcode"+infra)
	lacks(t, quiet.Stdout+quiet.Stderr, "hopLimit")

	hopLimit := func() string {
		template, _ := s.launched("main")
		return template["MetadataOptions.HttpPutResponseHopLimit"]
	}
	s.edit("count: 2", "count: 2, machine: {rootDisk: 30Gi}")
	s.apply(infra, "eks.metadata.hopLimit to 1")
	equal(t, "the hop limit after another change", hopLimit(), "2")
	s.edit("count: 2", "count: 2, eks: {metadata: {hopLimit: 1}}")
	s.apply(infra)
	s.edit(", eks: {metadata: {hopLimit: 1}}", "")
	s.planned(infra)
	equal(t, "the hop limit once it was lowered", hopLimit(), "1")
}

func TestThePlanSaysWhatAGivenTemplateLeavesOpen(t *testing.T) {
	s := start(t, strings.Replace(small, "count: 2", "count: 2, eks: {launchTemplate: {name: mine, version: 1}}", 1))
	s.plant("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "mine", "LaunchTemplateData.InstanceType", "m6i.large")
	s.plant("ec2", "CreateLaunchTemplateVersion", "LaunchTemplateName", "mine",
		"LaunchTemplateData.MetadataOptions.HttpTokens", "required", "LaunchTemplateData.MetadataOptions.HttpPutResponseHopLimit", "1",
		"LaunchTemplateData.BlockDeviceMapping.1.DeviceName", "/dev/xvda", "LaunchTemplateData.BlockDeviceMapping.1.Ebs.Encrypted", "true")
	s.Strake(0, "plan"+infra, "may take the nodes' IAM role", "are not encrypted")
	s.edit("version: 1}", "version: 2}")
	plan := s.Strake(0, "plan"+infra)
	lacks(t, plan.Stdout+plan.Stderr, "its launch template")
}

func TestOnlyNewClassesGetEncryptionAndTheID(t *testing.T) {
	const class = "{amiSelectorTerms: [{alias: al2023@latest}], blockDeviceMappings: [{deviceName: /dev/xvda, ebs: {volumeSize: 50Gi}}]}"
	s := startServing(t, with(small, "storageClasses: {old: {}, plain: {encrypted: false}}", "karpenter: {nodeClasses: {old: "+class+"}}"))
	s.withChart()
	// A saved plan is made before the cluster has its id.
	s.Strake(0, "plan --out saved.plan")
	s.Strake(0, "apply --yes saved.plan")
	ctx := t.Context()
	client, config := s.kube("")
	storage, nodes := client.StorageV1().StorageClasses(), got(dynamic.NewForConfig(config))(s).Resource(nodeClasses)

	// Both become what an earlier release made.
	old := got(storage.Get(ctx, "old", metav1.GetOptions{}))(s)
	equal(t, "a new storage class's encryption", old.Parameters["encrypted"], "true")
	if err := storage.Delete(ctx, "old", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	delete(old.Parameters, "encrypted")
	old.ResourceVersion, old.UID = "", ""
	got(storage.Create(ctx, old, metav1.CreateOptions{}))(s)
	got(nodes.Patch(ctx, "old", k8stypes.JSONPatchType, []byte(`[{"op":"remove","path":"/spec/blockDeviceMappings/0/ebs/encrypted"},
		{"op":"remove","path":"/spec/tags"}]`), metav1.PatchOptions{}))(s)

	s.edit("storageClasses: {", "storageClasses: {new: {}, ", "nodeClasses: {", "nodeClasses: {new: "+class+", ")
	s.apply("")
	for name, want := range map[string]string{"old": "", "new": "true", "plain": "false"} {
		equal(t, "the encryption of the storage class "+name, got(storage.Get(ctx, name, metav1.GetOptions{}))(s).Parameters["encrypted"], want)
	}
	for name, encrypted := range map[string]bool{"old": false, "new": true} {
		spec := got(nodes.Get(ctx, name, metav1.GetOptions{}))(s).Object
		mappings, _, _ := unstructured.NestedSlice(spec, "spec", "blockDeviceMappings")
		equal(t, "the encryption of the node class "+name, strings.Contains(fmt.Sprint(mappings), "encrypted:true"), encrypted)
		id, _, _ := unstructured.NestedString(spec, "spec", "tags", aws.TagID)
		equal(t, "whether the node class "+name+" has the cluster's id", id == s.clusterID(), encrypted)
		metadata, _, _ := unstructured.NestedMap(spec, "spec", "metadataOptions")
		holds(t, fmt.Sprint(metadata), "httpPutResponseHopLimit:1 ", "httpTokens:required")
	}

	s.edit("nodeClasses: {", "nodeClasses: {third: "+class+", ")
	equal(t, "whether a new class is destructive", s.planned("", "update addon/"+nodesAddon)["addon/"+nodesAddon].Destructive, false)
	s.edit("third: "+class+", ", "", "50Gi", "60Gi")
	equal(t, "whether an edited class is destructive", s.planned("", "update addon/"+nodesAddon)["addon/"+nodesAddon].Destructive, true)
}

func TestWhateverEndsNodesIsDestructive(t *testing.T) {
	s := start(t, small+"  own: {count: 2, eks: {managed: false}}\n  idle: {count: 0}\n")
	s.apply(infra)
	for _, c := range []struct {
		from, to    string
		changes     []string
		destructive engine.Address
	}{
		{"main: {count: 2", "main: {count: 3", []string{"update pool/main"}, ""},
		{"main: {count: 2", "main: {count: 1", []string{"update pool/main"}, "pool/main"},
		{"own: {count: 2", "own: {count: 1", []string{"update pool/own"}, "pool/own"},
		{"main: {", "main: {machine: {spot: true}, ", []string{"replace pool/main"}, "pool/main"},
		{"main: {", "main: {machine: {rootDisk: 30Gi}, ", []string{"update launch-template/main", "update pool/main"}, "pool/main"},
		{"own: {", "own: {machine: {rootDisk: 30Gi}, ", []string{"update launch-template/own", "update pool/own", "update nodes/own"}, "nodes/own"},
		{"  idle: {count: 0}\n", "", []string{"delete launch-template/idle", "delete pool/idle"}, ""},
		{"main:", "web:", []string{"create launch-template/web", "create pool/web", "delete launch-template/main", "delete pool/main"}, "pool/main"},
		{"own:", "web:", []string{"create launch-template/web", "create pool/web", "delete launch-template/own", "delete pool/own"}, "pool/own"},
	} {
		s.Write("cluster.yaml", strings.Replace(s.file, c.from, c.to, 1))
		for address, change := range s.planned("", c.changes...) {
			equal(t, fmt.Sprintf("with %q, whether %s is destructive", c.to, address), change.Destructive, address == c.destructive)
		}
	}
	s.Strake(0, "plan", "EKS cannot rename a pool: web gets new nodes, and those of own are deleted", "put the old name back")
}

func TestNoNodeEndsWhileTheAPICannotDrainIt(t *testing.T) {
	// This cluster's endpoint leads nowhere.
	s := start(t, small+"  own: {count: 2, eks: {managed: false}}\n")
	s.apply(infra)
	for _, edit := range [][2]string{
		{"main: {count: 2", "main: {count: 1"}, {"own: {count: 2", "own: {count: 1"},
		{"  main: {count: 2}\n", ""}, {"  own: {count: 2, eks: {managed: false}}\n", ""}, {"own: {", "own: {labels: {a: b}, "},
	} {
		s.Write("cluster.yaml", strings.Replace(s.file, edit[0], edit[1], 1))
		s.Strake(1, "apply --yes", "nodes are drained through the API, which does not answer")
		equal(t, "the nodes after an edit of "+edit[0], len(s.running()), 4)
	}
}

func TestAManagedGroupIsDrainedAsItShrinks(t *testing.T) {
	s := startServing(t, strings.Replace(small, "count: 2", "count: 3", 1))
	s.apply("")
	client, _ := s.kube("")
	s.Strake(0, "status")
	s.guard(client)
	s.edit("count: 3", "count: 1")
	s.interruptAt("default/web", "apply --yes")
	equal(t, "the nodes under a budget", len(s.running()), 3)

	if err := client.PolicyV1().PodDisruptionBudgets("default").Delete(t.Context(), "web", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	s.apply("")
	equal(t, "the nodes", len(s.running()), 1)
	equal(t, "pods that were not evicted", len(got(client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}))(s).Items), 1)
}

func TestThePlanWarnsOfDefaultQuotas(t *testing.T) {
	s := start(t, small)
	plan := func(pools int, more string) string {
		file := small + more
		for i := range pools - 1 {
			file += fmt.Sprintf("  p%d: {count: 1}\n", i)
		}
		s.Write("cluster.yaml", file)
		result := s.Strake(0, "plan"+infra)
		return result.Stdout + result.Stderr
	}
	lacks(t, plan(30, ""), "quota")
	holds(t, plan(31, ""), "31 managed node groups in the cluster, and AWS's default quota is 30")
	holds(t, plan(500, "  big: {count: 1, scale: {min: 1, max: 451}, eks: {extraSecurityGroups: [sg-1, sg-2, sg-3, sg-4]}}\n"),
		"501 Auto Scaling groups", "451 nodes in the managed node group of pool big", "6 security groups on each node of pool big")

	var sources []string
	for i := range 61 {
		sources = append(sources, fmt.Sprintf("10.9.%d.1", i))
	}
	holds(t, plan(1, "  web: {count: 1, firewall: {web: {ports: 80, from: ["+strings.Join(sources, ", ")+"]}}}\n"), "needs 61 rules")
}

func TestThePlanFindsWhatWasOpenedByHand(t *testing.T) {
	s := start(t, strings.Replace(small, "count: 2", "count: 1", 1)+ownPool)
	s.apply(infra)
	var repairs []string
	for _, instance := range s.running() {
		s.plant("ec2", "ModifyInstanceMetadataOptions", "InstanceId", *instance.InstanceId, "HttpPutResponseHopLimit", "3", "HttpTokens", "optional")
		repairs = append(repairs, "update instance/"+strings.TrimPrefix(aws.FromEC2(instance.Tags)["Name"], "demo-")+"/"+*instance.InstanceId)
	}
	s.planned(infra, repairs...)
	equal(t, "repairs", s.apply(infra).Counts()["ec2:ModifyInstanceMetadataOptions"], 2)

	out := s.outputs()
	open := func(port, description string) {
		s.plant("ec2", "AuthorizeSecurityGroupIngress", "GroupId", out.EKSSecurityGroup, "IpPermissions.1.IpProtocol", "tcp", "IpPermissions.1.FromPort", port,
			"IpPermissions.1.ToPort", port, "IpPermissions.1.IpRanges.1.CidrIp", "0.0.0.0/0", "IpPermissions.1.IpRanges.1.Description", description)
	}
	open("22", "by hand")
	open("31000", "kubernetes.io/rule/nlb/client=web")
	extra := s.plant("ec2", "CreateSecurityGroup", "GroupName", "extra", "GroupDescription", "extra", "VpcId", out.VPC)
	s.plant("ec2", "ModifyInstanceAttribute", "InstanceId", *s.running()[0].InstanceId, "GroupId.1", out.EKSSecurityGroup, "GroupId.2", extra)
	s.Strake(0, "plan"+infra, "opens what the file does not: tcp 22-22 from 0.0.0.0/0. ", "security groups that the file does not give it: "+extra)
}

func TestOnlyACreateThatCertainlyMadeNothingIsForgotten(t *testing.T) {
	denial := func(action string) sandbox.Fault {
		return sandbox.Fault{Kind: sandbox.Error, Action: action, Times: -1, Status: 403, Code: "AccessDeniedException"}
	}
	for name, c := range map[string]struct {
		faults  []sandbox.Fault
		awaited string
	}{
		"the cluster is denied":    {[]sandbox.Fault{denial("CreateCluster")}, ""},
		"a pool is denied":         {[]sandbox.Fault{denial("CreateNodegroup")}, ""},
		"denied after the create":  {[]sandbox.Fault{denial("ModifyVpcAttribute")}, "vpc/main"},
		"denied after a lost call": {[]sandbox.Fault{{Kind: sandbox.Lose, Action: "CreateCluster"}, denial("CreateCluster")}, "cluster/demo"},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, small)
			s.Inject(c.faults...)
			s.Strake(1, "apply --yes"+infra, "A permission is missing")
			store := got(state.Read(state.Beside(s.Dir+"/cluster.yaml", "demo")))(s)
			awaited := slices.DeleteFunc(engine.Intents.Keys(store), func(address string) bool {
				intent, _ := engine.Intents.Get(store, address)
				return !intent.Ended.IsZero()
			})
			equal(t, "the creates that a plan waits for", strings.Join(awaited, " "), c.awaited)
		})
	}
}
