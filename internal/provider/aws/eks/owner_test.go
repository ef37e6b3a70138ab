package eks

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/sandbox"
)

func (s *fixture) clusterID() string {
	s.t.Helper()
	return got(s.eks.DescribeCluster(s.t.Context(), &eks.DescribeClusterInput{Name: new("demo")}))(s).Cluster.Tags[aws.TagID]
}

func TestEverythingCarriesTheClustersID(t *testing.T) {
	s := start(t, strings.Replace(ownExample(t), "name: shop", "name: demo", 1))
	s.operators()
	nodes := s.role("workers", `{"Service":"ec2.amazonaws.com"}`, "AmazonEKSWorkerNodePolicy")
	s.edit("managed: false", "managed: false, role: '"+nodes+"', remoteAccess: {publicKey: "+publicKey+"}")
	// A saved plan is made before the cluster has its id.
	s.Strake(0, "plan --out saved.plan"+infra)
	s.Strake(0, "apply --yes saved.plan")
	id := s.clusterID()
	if id == "" {
		t.Fatal("the cluster has no id")
	}
	var kinds []string
	for _, r := range s.Resources() {
		if r.Tags[aws.TagCluster] != "" || r.Kind == "ec2:instance" || r.Kind == "ec2:volume" {
			kinds = append(kinds, r.Kind)
			equal(t, "the id of "+r.Kind+" "+r.Name, r.Tags[aws.TagID], id)
		}
	}
	holds(t, strings.Join(kinds, " "), "eks:cluster", "eks:nodegroup", "eks:fargate-profile", "eks:addon", "eks:access-entry", "eks:pod-identity-association",
		"autoscaling:group", "sqs:queue", "events:rule", "launch-template", "key-pair", "instance-profile", "ec2:instance", "ec2:volume")

	s.edit("rootDisk: 80Gi", "rootDisk: 90Gi")
	lacks(t, s.Strake(0, "plan -o json"+infra).Stdout, id)
}

func TestLeftoverStateChangesNothingOfAnotherCluster(t *testing.T) {
	s := start(t, with(small, "karpenter: {}")+ownPool)
	s.Inject(sandbox.Fault{Kind: sandbox.Error, Mutating: true, Times: -1, Status: 403, Code: "AccessDenied"})
	s.Strake(1, "apply --yes"+infra)
	s.ClearFaults()
	first := s.Dir
	s.Dir = t.TempDir()
	s.edit()
	s.apply(infra)

	s.Dir = first
	for _, args := range []string{"apply --yes" + infra, "destroy --yes"} {
		if calls := s.Strake(1, args).Calls.Mutating(); len(calls) > 0 {
			t.Errorf("%s called %v", args, calls)
		}
	}
}

func TestDestroyPassesByAnEKSClusterThatTookTheName(t *testing.T) {
	s := start(t, with(small, "karpenter: {}"))
	s.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateCluster", Status: 403, Code: "AccessDeniedException"})
	s.Strake(1, "apply --yes"+infra)
	var subnets []string
	for _, subnet := range got(s.ec2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{Filters: aws.Where("default-for-az", "true")}))(s).Subnets {
		subnets = append(subnets, *subnet.SubnetId)
	}
	ours := s.Holdings()
	got(s.eks.CreateCluster(t.Context(), &eks.CreateClusterInput{
		Name: new("demo"), RoleArn: new(s.role("control", `{"Service":"eks.amazonaws.com"}`, "AmazonEKSClusterPolicy")),
		ResourcesVpcConfig: &types.VpcConfigRequest{SubnetIds: subnets},
	}))(s)
	s.karpenterProfile("theirs")
	s.Strake(1, "apply --yes"+infra, "the EKS cluster demo in eu-west-1: it exists")
	holds(t, s.destroy(without(s.Holdings(), ours)...).Stdout, "another of that name")
}

// without takes each of some out of all, once.
func without(all, some []string) []string {
	for _, one := range some {
		if at := slices.Index(all, one); at >= 0 {
			all = slices.Delete(all, at, at+1)
		}
	}
	return all
}

func TestAnAddonThatSomeoneElseInstalledIsNotTakenOver(t *testing.T) {
	s := start(t, small)
	s.apply(infra)
	got(s.eks.CreateAddon(t.Context(), &eks.CreateAddonInput{ClusterName: new("demo"), AddonName: new("metrics-server")}))(s)
	s.planned(infra)
	s.set("addons: {metrics-server: {}}")
	s.Strake(1, "apply --yes"+infra, "an add-on metrics-server that Strake did not make")
}

// takeName lets someone else make an object between a plan and its step. The sandbox carries out an earlier call of the
// run, holds the reply back for that long, and then loses it.
func (s *fixture) takeName(earlier string, take func() error) {
	s.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: earlier, Then: func(sandbox.Call) {
		if err := take(); err != nil {
			s.t.Error(err)
		}
	}})
}

func TestWhatTakesANameAfterThePlanIsLeftAlone(t *testing.T) {
	s := start(t, with(small, "karpenter: {}"))
	ctx, events, rule := t.Context(), eventbridge.NewFromConfig(s.config), "strake_demo_karpenter-spot"
	const pattern = `{"source":["theirs"]}`
	s.takeName("CreateServiceLinkedRole", func() error {
		return aws.Failed(events.PutRule(ctx, &eventbridge.PutRuleInput{Name: &rule, EventPattern: new(pattern)}))
	})
	s.Strake(1, "apply --yes"+infra, "the event rule "+rule+": it exists")
	equal(t, "their rule", *got(events.DescribeRule(ctx, &eventbridge.DescribeRuleInput{Name: &rule}))(s).EventPattern, pattern)
	got(events.DeleteRule(ctx, &eventbridge.DeleteRuleInput{Name: &rule}))(s)
	s.apply(infra)

	s.edit("count: 2}", "count: 2}\n  more: {count: 1}")
	s.set("addons: {metrics-server: {}}")
	s.takeName("CreateLaunchTemplate", func() error {
		return aws.Failed(s.eks.CreateAddon(ctx, &eks.CreateAddonInput{ClusterName: new("demo"), AddonName: new("metrics-server")}))
	})
	s.Strake(1, "apply --yes"+infra, "the add-on metrics-server: it exists")
}

func TestAKeyPairOrProfileOfTheSameNameIsNotUsed(t *testing.T) {
	s := start(t, small)
	s.apply(infra)
	key := "strake_demo_" + digest(publicKey)
	got(s.ec2.ImportKeyPair(t.Context(), &ec2.ImportKeyPairInput{KeyName: &key, PublicKeyMaterial: []byte(publicKey)}))(s)
	s.Write("cluster.yaml", small+"  own: {count: 1, eks: {remoteAccess: {publicKey: "+publicKey+"}}}\n")
	s.Strake(1, "apply --yes"+infra, "the key pair "+key+" exists")

	nodes := s.role("workers", `{"Service":"ec2.amazonaws.com"}`, "AmazonEKSWorkerNodePolicy")
	profile := role.New(&aws.Session{Config: s.config}, aws.Owner{Cluster: "demo"}).Name("given/workers")
	s.plant("iam", "CreateInstanceProfile", "InstanceProfileName", profile)
	s.Write("cluster.yaml", small+"  own: {count: 1, eks: {managed: false, role: '"+nodes+"'}}\n")
	calls := s.Strake(1, "apply --yes"+infra, "the instance profile "+profile+" exists").Calls
	equal(t, "roles put into it", calls.Counts()["iam:AddRoleToInstanceProfile"], 0)
}

func TestDestroySparesWhatAnotherKarpenterOfTheNameMade(t *testing.T) {
	s := start(t, with(small, "karpenter: {}", "vpc: {id: default}")+ownPool)
	theirs := s.plant("ec2", "CreateSecurityGroup", "GroupName", "theirs", "GroupDescription", "theirs")
	s.plant("ec2", "CreateLaunchTemplate", append(karpenterTags("launch-template"), "LaunchTemplateName", "earlier", "LaunchTemplateData.InstanceType", "t3.medium")...)
	s.karpenterProfile("earlier")
	before := s.Holdings()
	s.apply(infra)
	s.karpenterWas()

	// A cluster that is not on EKS can have the name at the same time.
	withOurs, out := s.Holdings(), s.outputs()
	s.plant("ec2", "CreateLaunchTemplate", append(karpenterTags("launch-template"), "LaunchTemplateName", "later", "LaunchTemplateData.SecurityGroupId.1", theirs)...)
	s.plant("ec2", "RunInstances", append(karpenterTags("instance"), "ImageId", out.Pools["own"].Image, "InstanceType", "t3.medium",
		"MinCount", "1", "MaxCount", "1", "SecurityGroupId.1", theirs)...)
	left := without(s.Holdings(), withOurs)
	holds(t, s.destroy(slices.Sorted(slices.Values(append(left, before...)))...).Stderr, "leaving the instance i-", "leaving the instance profile earlier")
}

func TestEKSsGroupInASharedVPCGoesOnlyWithItsOwnCluster(t *testing.T) {
	s := start(t, with(small, "vpc: {id: default}"))
	groups := func() []string {
		var ids []string
		for _, g := range got(s.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: aws.Where("tag:"+eksClusterTag, "demo")}))(s).SecurityGroups {
			ids = append(ids, *g.GroupId)
		}
		return ids
	}
	// An interface holds the group, so that EKS leaves it behind.
	hold := func() (group, holder string) {
		out := s.outputs()
		return out.EKSSecurityGroup, s.plant("ec2", "CreateNetworkInterface", "SubnetId", out.PublicSubnets[0], "SecurityGroupId.1", out.EKSSecurityGroup)
	}
	s.apply(infra)
	earlier, holder := hold()
	got(s.eks.DeleteNodegroup(t.Context(), &eks.DeleteNodegroupInput{ClusterName: new("demo"), NodegroupName: new("main-1")}))(s)
	got(s.eks.DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: new("demo")}))(s)
	s.Strake(0, "destroy --yes", "the security group "+earlier+", which EKS made")
	s.plant("ec2", "DeleteNetworkInterface", "NetworkInterfaceId", holder)

	s.apply(infra)
	_, holder = hold()
	s.killAt("DeleteCluster", "destroy --yes")
	s.plant("ec2", "DeleteNetworkInterface", "NetworkInterfaceId", holder)
	s.Strake(0, "destroy --yes")
	equal(t, "the groups that are left", strings.Join(groups(), " "), earlier)
}
