package eks

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	builtinsOff = `kubernetes: {version: "1.33"}`
	builtinsOn  = `kubernetes: {version: "1.33", storage: true, metrics: true, loadBalancer: {enabled: true}}`
)

func withBuiltins(file string) string { return strings.Replace(file, builtinsOff, builtinsOn, 1) }

func (s *fixture) managedAddons() string {
	s.t.Helper()
	return strings.Join(set(got(s.eks.ListAddons(s.t.Context(), &eks.ListAddonsInput{ClusterName: new("demo")}))(s).Addons), " ")
}

// withBalancerChart gives a chart that takes the real one's values. With STRAKE_LOAD_BALANCER_CHART set to a folder with
// the real one, the test uses that.
func (s *fixture) withBalancerChart() {
	folder := os.Getenv("STRAKE_LOAD_BALANCER_CHART")
	if folder == "" {
		folder = got(filepath.Abs("testdata/load-balancer-chart"))(s)
	}
	s.Env = append(s.Env, "STRAKE_LOAD_BALANCER_CHART="+folder)
}

func TestBuiltinsComeWithTheirRolesAndGoWithoutData(t *testing.T) {
	s := start(t, small)
	s.apply(infra)
	before := s.Holdings()
	s.edit(builtinsOff, builtinsOn)
	s.apply(infra)
	equal(t, "the add-ons", s.managedAddons(), "aws-ebs-csi-driver coredns eks-pod-identity-agent kube-proxy metrics-server vpc-cni")
	roles := s.outputs().ServiceAccounts
	for _, key := range []string{ebsAccount, balancerAccount} {
		holds(t, s.trust(roles[key]), "pods.eks.amazonaws.com")
	}
	associations := got(s.eks.ListPodIdentityAssociations(t.Context(), &eks.ListPodIdentityAssociationsInput{ClusterName: new("demo")}))(s)
	equal(t, "the associations", len(associations.Associations), 2)
	name := new(filepath.Base(roles[balancerAccount]))
	inline := got(s.iam.ListRolePolicies(t.Context(), &iam.ListRolePoliciesInput{RoleName: name}))(s).PolicyNames[0]
	policy := got(s.iam.GetRolePolicy(t.Context(), &iam.GetRolePolicyInput{RoleName: name, PolicyName: &inline}))(s)
	holds(t, got(url.PathUnescape(*policy.PolicyDocument))(s), "elasticloadbalancing:CreateLoadBalancer", `"aws:ResourceTag/elbv2.k8s.aws/cluster":["demo"]`)

	// The controller finds the VPC and the subnets by these tags.
	filters := append(aws.Where("tag:"+aws.TagCluster, "demo"), aws.Where("tag:"+aws.TagAddress, string(vpc.Address))...)
	equal(t, "the VPCs", len(got(s.ec2.DescribeVpcs(t.Context(), &ec2.DescribeVpcsInput{Filters: filters}))(s).Vpcs), 1)
	for _, tag := range []string{"elb", "internal-elb"} {
		subnets := got(s.ec2.DescribeSubnets(t.Context(), &ec2.DescribeSubnetsInput{Filters: aws.Where("tag:kubernetes.io/role/"+tag, "1")}))(s)
		equal(t, "the subnets for "+tag, len(subnets.Subnets), 3)
	}

	s.edit(builtinsOn, builtinsOff)
	s.apply(infra, "No volume is deleted", "The load balancers that it made stay")
	equal(t, "what is left", strings.Join(s.Holdings(), "\n"), strings.Join(before, "\n"))
}

func TestBuiltinsLeaveTheUsersOwnAlone(t *testing.T) {
	s := start(t, small)
	s.apply(infra)
	got(s.eks.CreateAddon(t.Context(), &eks.CreateAddonInput{ClusterName: new("demo"), AddonName: new(metricsServer)}))(s)
	s.set("addons: {aws-ebs-csi-driver: {enabled: false}}")
	s.edit(builtinsOff, builtinsOn+"\naddons: {mine: {helm: {repo: 'https://charts.invalid', chart: aws-load-balancer-controller, version: 1.0.0}}}")
	s.Strake(0, "plan --detailed-exitcode"+infra, "since the add-on mine does its work", "since provider.eks.addons turns that off",
		"the EKS add-on metrics-server, which Strake did not make")
}

func TestTheLoadBalancerControllerNeedsSomewhereToRun(t *testing.T) {
	s := start(t, with(withBuiltins(small), "addons: {vpc-cni: {enabled: false}}"))
	s.edit("count: 2", "count: 2, taints: ['a=b:NoSchedule']")
	s.Strake(1, "plan"+infra, "kubernetes.loadBalancer needs vpc-cni", "kubernetes.loadBalancer has nowhere to run")
}

func TestDestroyRemovesWhatTheLoadBalancerControllerMade(t *testing.T) {
	s := start(t, withBuiltins(small))
	s.apply(infra)
	out := s.outputs()
	tags := []string{"Tags.member.1.Key", balancerTag, "Tags.member.1.Value", "demo"}
	tagged := func(kind, key, value string) []string {
		return []string{"TagSpecification.1.ResourceType", kind, "TagSpecification.1.Tag.1.Key", key, "TagSpecification.1.Tag.1.Value", value}
	}
	s.plant("ec2", "CreateSecurityGroup", append(tagged("security-group", balancerTag, "demo"), "GroupName", "k8s-traffic", "GroupDescription", "backend", "VpcId", out.VPC)...)
	group := *got(s.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: aws.Where("group-name", "k8s-traffic")}))(s).SecurityGroups[0].GroupId
	s.plant("ec2", "AuthorizeSecurityGroupIngress", "GroupId", out.EKSSecurityGroup, "IpPermissions.1.IpProtocol", "tcp", "IpPermissions.1.FromPort", "30080",
		"IpPermissions.1.ToPort", "30080", "IpPermissions.1.Groups.1.GroupId", group, "IpPermissions.1.Groups.1.Description", "elbv2.k8s.aws/targetGroupBinding=shared")
	s.plant("elasticloadbalancing", "CreateLoadBalancer", append(tags, "Name", "k8s-web", "Type", "network", "Subnets.member.1", out.PublicSubnets[0], "SecurityGroups.member.1", group)...)
	s.plant("elasticloadbalancing", "CreateTargetGroup", append(tags, "Name", "k8s-web", "Protocol", "TCP", "Port", "30080", "VpcId", out.VPC)...)
	s.plant("ec2", "CreateVolume", append(tagged("volume", "kubernetes.io/cluster/demo", "owned"), "AvailabilityZone", region+"a", "Size", "1")...)
	s.planned(infra)

	result := s.Strake(0, "destroy --yes", "kubernetes-load-balancer/k8s-web", "kubernetes-target-group/k8s-web", "kubernetes-security-group/"+group, "which Kubernetes made")
	inOrder(t, result.Calls, "eks:DeleteCluster", "elasticloadbalancing:DeleteLoadBalancer", "elasticloadbalancing:DeleteTargetGroup", "ec2:DeleteVpc")
	if left := s.Holdings(); len(left) != 1 || !strings.Contains(left[0], "volume") {
		t.Errorf("a destroy left %q, want only the volume", left)
	}
}

func TestARealAPIServerAcceptsTheBuiltins(t *testing.T) {
	s := startServing(t, withBuiltins(small)+"addons: {greeting: {manifests: [greeting.yaml]}}\n")
	s.Write("greeting.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}}\n")
	s.withBalancerChart()
	s.apply("")
	ctx := t.Context()
	client, _ := s.kube("")
	deployments, classes := client.AppsV1().Deployments("kube-system"), client.StorageV1().StorageClasses()
	controller := got(deployments.Get(ctx, balancerChart, metav1.GetOptions{}))(s)
	equal(t, "the service account", "kube-system/"+controller.Spec.Template.Spec.ServiceAccountName, balancerAccount)
	holds(t, strings.Join(controller.Spec.Template.Spec.Containers[0].Args, " "), "--cluster-name=demo", "--aws-region="+region,
		"--aws-vpc-tags=strake:address="+string(vpc.Address)+",strake:cluster=demo")
	class := got(classes.Get(ctx, builtinClass, metav1.GetOptions{}))(s)
	if class.Parameters["type"] != "gp3" || class.Parameters["encrypted"] != "true" || class.Annotations[defaultMark] != "true" {
		t.Errorf("the class is %+v", class)
	}

	mine := metav1.ObjectMeta{Name: "mine", Annotations: map[string]string{defaultMark: "true"}}
	got(classes.Create(ctx, &storagev1.StorageClass{ObjectMeta: mine, Provisioner: "efs.csi.aws.com"}, metav1.CreateOptions{}))(s)
	s.apply("")
	equal(t, "the built-in class's mark", got(classes.Get(ctx, builtinClass, metav1.GetOptions{}))(s).Annotations[defaultMark], "")

	s.edit(builtinsOn, builtinsOff)
	s.apply("")
	equal(t, "the Deployments", len(got(deployments.List(ctx, metav1.ListOptions{}))(s).Items), 0)
	left := got(classes.List(ctx, metav1.ListOptions{}))(s).Items
	equal(t, "the built-in class is left", slices.ContainsFunc(left, func(c storagev1.StorageClass) bool { return c.Name == builtinClass }), false)

	labels := map[string]string{"k8s-app": metricsServer}
	_, err := deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: metricsServer}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: "metrics.invalid/server"}}},
		},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	s.edit(`version: "1.33"`, `version: "1.33", metrics: true`)
	s.Strake(0, "plan --detailed-exitcode", "since the Deployment kube-system/metrics-server does its work")
}
