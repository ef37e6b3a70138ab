package eks

import (
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// These tests, and some in serving_test.go, cover failures that users of other tools for EKS report.

func TestDestroyRemovesALeakedInterface(t *testing.T) {
	s := start(t, small+"  own: {count: 1, eks: {managed: false}}\n")
	s.apply(infra)
	s.sim.LeakInterfaces()
	out := s.outputs()
	foreign := s.plant("ec2", "CreateNetworkInterface", "SubnetId", out.PrivateSubnets[0], "Description", "a database")
	calls := s.Strake(1, "destroy --yes", foreign, "a database").Calls
	equal(t, "leaked interfaces deleted", calls.Counts()["ec2:DeleteNetworkInterface"] >= 3, true)
	s.plant("ec2", "DeleteNetworkInterface", "NetworkInterfaceId", foreign)
	s.destroy()
}

func TestANewAMIReplacesNoNodeUntilAsked(t *testing.T) {
	s := start(t, small+"  own: {count: 1, eks: {managed: false}}\n")
	s.apply(infra)
	old := s.outputs().Pools
	s.cloud.Publish(region)
	s.planned(infra)

	s.edit("pools:", "defaults: {machine: {rootDisk: 30Gi}}\npools:")
	s.apply(infra)
	for name, pool := range s.outputs().Pools {
		equal(t, "after another change, the image of "+name, pool.Image, old[name].Image)
	}

	const replace = " --replace main --replace own"
	changes := s.planned(infra+replace, "replace pool/main", "update launch-template/own", "update pool/own")
	equal(t, "the change that is shown", changes["launch-template/own"].Fields[0].From, old["own"].Image)
	s.apply(infra + replace)
	for name, pool := range s.outputs().Pools {
		equal(t, "a new image on request for "+name, pool.Image != old[name].Image, true)
	}
}

func TestCNISettingsGoToTheManagedAddon(t *testing.T) {
	s := start(t, with(small, "vpcCNI: {warmENITarget: 0, warmIPTarget: 5, warmPrefixTarget: 2, prefixDelegation: true, podENI: true,",
		"  disableTCPEarlyDemux: true, customNetwork: true, eniConfigLabel: zone, externalSNAT: false, nodePortSupport: false,",
		"  mtu: 1500, vethPrefix: pod, logLevel: WARN, logFile: stdout}"))
	s.apply(infra)
	cni := got(s.eks.DescribeAddon(t.Context(), &eks.DescribeAddonInput{ClusterName: new("demo"), AddonName: new(vpcCNI)}))(s).Addon
	equal(t, "the managed add-on's configuration", *cni.ConfigurationValues, `{"env":{"AWS_VPC_CNI_NODE_PORT_SUPPORT":"false",`+
		`"AWS_VPC_ENI_MTU":"1500","AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG":"true","AWS_VPC_K8S_CNI_EXTERNALSNAT":"false",`+
		`"AWS_VPC_K8S_CNI_LOGLEVEL":"WARN","AWS_VPC_K8S_CNI_LOG_FILE":"stdout","AWS_VPC_K8S_CNI_VETHPREFIX":"pod",`+
		`"ENABLE_POD_ENI":"true","ENABLE_PREFIX_DELEGATION":"true","ENI_CONFIG_LABEL_DEF":"zone","WARM_ENI_TARGET":"0",`+
		`"WARM_IP_TARGET":"5","WARM_PREFIX_TARGET":"2"},"init":{"env":{"DISABLE_TCP_EARLY_DEMUX":"true"}}}`)
	s.edit("mtu: 1500, ", "")
	s.planned(infra, "update eks-addon/vpc-cni")
	s.apply(infra)
}

func TestCreateAndDestroyWorkWithoutTheAPI(t *testing.T) {
	// This cluster's endpoint leads nowhere.
	s := start(t, with(small, "endpoint: {public: false}"))
	s.apply("")
	s.set("storageClasses: {gp3: {}}", "karpenter: {}")
	s.apply(infra)
	s.destroy()

	s.apply(infra)
	got(s.eks.DeleteNodegroup(t.Context(), &eks.DeleteNodegroupInput{ClusterName: new("demo"), NodegroupName: new("main-1")}))(s)
	got(s.eks.DeleteCluster(t.Context(), &eks.DeleteClusterInput{Name: new("demo")}))(s)
	s.destroy()
}

func TestTheMinimumCanBeRaisedAboveTheCount(t *testing.T) {
	s := start(t, strings.Replace(small, "  main: {count: 2}\n",
		"  main: {count: 4, scale: {min: 1, max: 6}}\n  own: {count: 4, scale: {min: 1, max: 6}, eks: {managed: false}}\n", 1))
	s.apply(infra)
	counts := func(when string, want int32) {
		t.Helper()
		for name, pool := range s.outputs().Pools {
			equal(t, when+", the count of "+name, pool.Count, want)
		}
	}
	got(s.eks.UpdateNodegroupConfig(t.Context(), &eks.UpdateNodegroupConfigInput{
		ClusterName: new("demo"), NodegroupName: new("main-1"), ScalingConfig: &types.NodegroupScalingConfig{DesiredSize: new(int32(1))},
	}))(s)
	got(s.scaling.UpdateAutoScalingGroup(t.Context(), &autoscaling.UpdateAutoScalingGroupInput{
		AutoScalingGroupName: new("strake_demo_own-1"), DesiredCapacity: new(int32(1)),
	}))(s)
	s.planned(infra)

	s.edit("min: 1", "min: 3", "min: 1", "min: 3")
	equal(t, "calls", s.apply(infra).Counts()["eks:UpdateNodegroupConfig"], 1)
	counts("with a higher minimum", 3)
	s.edit("count: 4", "count: 5", "count: 4", "count: 5")
	s.apply(infra)
	counts("after an edit", 5)
}

func TestCoreDNSDoesNotBlockAClusterWithoutNodes(t *testing.T) {
	s := start(t, small)
	s.killAt("CreateNodegroup", "apply --yes"+infra)
	listed := got(s.eks.ListAddons(t.Context(), &eks.ListAddonsInput{ClusterName: new("demo")}))(s).Addons
	equal(t, "the add-ons before the first node", strings.Join(set(listed), " "), "kube-proxy vpc-cni")
	s.apply(infra)
	holds(t, s.outputs().Addons[coreDNS], " ACTIVE")

	// With no node to wait for, it is not waited for.
	s.destroy()
	s.edit("count: 2", "count: 0")
	s.apply(infra, "eks-addon/coredns")
}

func TestAnExistingAccessEntryIsAdopted(t *testing.T) {
	s := start(t, small)
	creator := *got(sts.NewFromConfig(s.config).GetCallerIdentity(t.Context(), &sts.GetCallerIdentityInput{}))(s).Arn
	colleague := s.role("colleague", anyone, "AdministratorAccess")
	entry := func(arn string) *accessEntry {
		t.Helper()
		return got(principal{cloud: &cloud{file: fileNamed("demo"), api: s.eks}, arn: arn}.describe(t.Context()))(s)
	}
	line := "  " + creator + ": {groups: [auditors], policies: {AmazonEKSViewPolicy: {namespaces: [web]}}}"
	s.set("principals:", line, "  "+colleague+": {groups: [system:masters, ops], username: pat}")
	s.apply(infra)
	equal(t, "the creator's policies", strings.Join(sortedKeys(entry(creator).Policies), " "), adminPolicy+" AmazonEKSViewPolicy")
	equal(t, "the creator's groups", strings.Join(entry(creator).Groups, " "), "auditors")
	equal(t, "the colleague's policies", strings.Join(sortedKeys(entry(colleague).Policies), " "), adminPolicy)

	// Another person plans.
	session := got(sts.NewFromConfig(s.config).AssumeRole(t.Context(), &sts.AssumeRoleInput{RoleArn: &colleague, RoleSessionName: new("pat")}))(s).Credentials
	s.Env = []string{"AWS_ACCESS_KEY_ID=" + *session.AccessKeyId, "AWS_SECRET_ACCESS_KEY=" + *session.SecretAccessKey, "AWS_SESSION_TOKEN=" + *session.SessionToken}
	s.planned(infra)

	s.edit(line, "", "[system:masters, ops], username: pat", "[ops]")
	s.planned(infra, "update principal/"+creator, "replace principal/"+colleague)
	s.apply(infra)
	equal(t, "what the creator keeps", strings.Join(slices.Concat(sortedKeys(entry(creator).Policies), entry(creator).Groups), " "), adminPolicy)
	equal(t, "the policies that the colleague keeps", len(entry(colleague).Policies), 0)
}

func TestOnlyOneGroupGetsTheDiscoveryTag(t *testing.T) {
	s := start(t, with(small, "karpenter: {}")+"  own: {count: 1, eks: {managed: false}, firewall: {web: {ports: 80, from: [10.0.0.0/8]}}}\n")
	s.apply(infra)
	carriers := map[string][]string{}
	for _, g := range got(s.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{}))(s).SecurityGroups {
		for key := range aws.FromEC2(g.Tags) {
			carriers[key] = append(carriers[key], *g.GroupId)
		}
	}
	out := s.outputs()
	equal(t, "the groups with the discovery tag", strings.Join(carriers[discoveryTag], " "), out.NodeSecurityGroup)
	equal(t, "the groups with the cluster's tag", strings.Join(carriers["kubernetes.io/cluster/demo"], " "), out.EKSSecurityGroup)
	for name, pool := range out.Pools {
		equal(t, name+" has that group", slices.Contains(pool.SecurityGroups, out.EKSSecurityGroup), true)
	}
	s.edit("pools:", "defaults: {tags: {karpenter.sh/discovery: demo}}\npools:")
	s.Strake(1, "validate", "several security groups")
}

func TestAZoneThatEKSDoesNotSupportIsAvoided(t *testing.T) {
	s := start(t, strings.Replace(small, region, "us-east-1", 1))
	client := ec2.NewFromConfig(s.config, func(o *ec2.Options) { o.Region = "us-east-1" })
	var unsupported string
	for _, zone := range got(client.DescribeAvailabilityZones(t.Context(), &ec2.DescribeAvailabilityZonesInput{}))(s).AvailabilityZones {
		if *zone.ZoneId == "use1-az3" {
			unsupported = *zone.ZoneName
		}
	}
	for _, network := range []string{"", "vpc: {id: default}"} {
		s.Write("cluster.yaml", with(s.file, network))
		s.apply(infra)
		out := s.outputs()
		for _, subnet := range got(client.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{SubnetIds: append(out.PublicSubnets, out.PrivateSubnets...)}))(s).Subnets {
			equal(t, "a subnet is in "+unsupported, *subnet.AvailabilityZone == unsupported, false)
		}
		s.destroy()
	}
	s.set("zones: [us-east-1a, us-east-1b, " + unsupported + "]")
	s.Strake(1, "plan", "does not support the zone "+unsupported)
}

func fileNamed(name string) file {
	f := file{Cluster: &config.Cluster{}}
	f.Name = name
	return f
}
