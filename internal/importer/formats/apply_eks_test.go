package formats_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/strake-k8s/strake/internal/importer/importertest"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/ekssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

// harbour applies one of the two files that describe much the same cluster, and checks what they share. It returns
// what the simulated account holds: each group, each launch template, and the rest under "".
func harbour(t *testing.T, name, path string) map[string]string {
	w := imported(t, name, path)
	cloud := awssim.New(w.Sandbox)
	ekssim.New(t.Context(), cloud)
	w.Add(cloud)
	w.Strake(0, applyInfrastructure)
	w.Strake(0, "plan --detailed-exitcode --until infrastructure")

	ctx, config, show, cluster := t.Context(), awsConfig(w), shower(t), aws.String("harbour")
	control, compute := eks.NewFromConfig(config), ec2.NewFromConfig(config)
	held := map[string]string{"": show(control.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: cluster})) +
		show(compute.DescribeVpcs(ctx, nil)) + show(control.ListFargateProfiles(ctx, &eks.ListFargateProfilesInput{ClusterName: cluster})) +
		show(control.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: cluster, AddonName: aws.String("coredns")})) +
		show(control.DescribeAccessEntry(ctx, &eks.DescribeAccessEntryInput{ClusterName: cluster, PrincipalArn: aws.String("arn:aws:iam::123456789012:root")}))}
	// placed says in which zones some subnets are, and whether they are public.
	placed := func(ids []string) (text string) {
		subnets, err := compute.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: ids})
		testenv.Must(t, err)
		for _, subnet := range subnets.Subnets {
			text += fmt.Sprintf("\n%s of %d, public %t", *subnet.AvailabilityZone, len(ids), *subnet.MapPublicIpOnLaunch)
		}
		return text
	}
	template := func(id *string) string {
		versions, err := compute.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: id})
		text := show(versions, err)
		script, err := base64.StdEncoding.DecodeString(aws.ToString(versions.LaunchTemplateVersions[0].LaunchTemplateData.UserData))
		testenv.Must(t, err)
		return text + string(script)
	}
	groups, err := control.ListNodegroups(ctx, &eks.ListNodegroupsInput{ClusterName: cluster})
	testenv.Must(t, err)
	for _, name := range groups.Nodegroups {
		reply, err := control.DescribeNodegroup(ctx, &eks.DescribeNodegroupInput{ClusterName: cluster, NodegroupName: &name})
		text, group := show(reply, err), reply.Nodegroup
		role := (*group.NodeRole)[strings.LastIndex(*group.NodeRole, "/")+1:]
		held[strings.Split(name, "-")[0]] = text + placed(group.Subnets) + template(group.LaunchTemplate.Id) +
			show(iam.NewFromConfig(config).ListAttachedRolePolicies(ctx, &iam.ListAttachedRolePoliciesInput{RoleName: &role}))
	}
	scaled, err := autoscaling.NewFromConfig(config).DescribeAutoScalingGroups(ctx, nil)
	testenv.Must(t, err)
	for _, group := range scaled.AutoScalingGroups {
		if !strings.HasPrefix(*group.AutoScalingGroupName, "eks-") {
			held["self-managed"] += show(group, nil) + placed(strings.Split(*group.VPCZoneIdentifier, ",")) + template(group.LaunchTemplate.LaunchTemplateId)
		}
	}

	importertest.Contains(t, held[""], `"Version":"1.33"`, `"team":"docks"`, `"CidrBlock":"10.40.0.0/16"`, `"PublicAccessCidrs":["198.51.100.0/24"]`,
		`"EndpointPrivateAccess":true`, `"ServiceIpv4Cidr":"172.21.0.0/16"`, `{"Enabled":true,"Types":["audit"]}`, `"API_AND_CONFIG_MAP"`,
		`"KubernetesGroups":["pilots"]`, `replicaCount\":3`)
	importertest.Contains(t, held["cranes"], `"InstanceTypes":["m5.large"]`, `"DesiredSize":2,"MaxSize":4,"MinSize":1`, `"CapacityType":"ON_DEMAND"`,
		`"work":"lifting"`, `"Effect":"PREFER_NO_SCHEDULE","Key":"heavy","Value":"load"`, `"VolumeSize":50`, "AmazonSSMManagedInstanceCore",
		"eu-west-1a of 2, public false", "eu-west-1b of 2, public false")
	importertest.Contains(t, held["self-managed"], `"DesiredCapacity":3`, `"MaxSize":3`, `"MinSize":3`, `"InstanceType":"t3.large"`, `"VolumeSize":80`,
		"touch /run/tug", "eu-west-1a of 2, public true", "eu-west-1b of 2, public true")
	if open := openPorts(t, compute); open != "map[]" {
		t.Errorf("the groups admit %s", open)
	}
	return held
}

func TestEKSHoldsWhatTheClusterConfigSays(t *testing.T) {
	held := harbour(t, "eksctl", "testdata/eksctl.yaml")
	importertest.Contains(t, held[""], `"FargateProfileNames":["ferries`)
	importertest.Contains(t, held["barges"], `"CapacityType":"SPOT"`, `"DesiredSize":1,"MaxSize":4,"MinSize":1`, `"work":"lifting"`)
	importertest.Contains(t, held["self-managed"], "maxPods: 40", `"HttpPutResponseHopLimit":1`)
}

func TestEKSHoldsWhatTheProgramSays(t *testing.T) {
	held := harbour(t, "pulumi", "testdata/Pulumi.yaml")
	importertest.Contains(t, held["cranes"], `"HttpPutResponseHopLimit":1`)
	importertest.Contains(t, held["self-managed"], "--max-pods=40")
	if len(held) != 3 {
		t.Errorf("there are %d groups, want 2", len(held)-1)
	}
}
