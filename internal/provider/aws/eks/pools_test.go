package eks

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// launched returns the latest version of a pool's launch template by path, and its user data.
func (s *fixture) launched(pool string) (map[string]string, string) {
	s.t.Helper()
	data := got(s.ec2.DescribeLaunchTemplateVersions(s.t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{
		LaunchTemplateName: new("strake_demo_" + pool), Versions: []string{"$Latest"},
	}))(s).LaunchTemplateVersions[0].LaunchTemplateData
	if data.UserData == nil {
		return flatten(data), ""
	}
	return flatten(data), string(got(base64.StdEncoding.DecodeString(*data.UserData))(s))
}

const publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"

func TestPoolSettingsReachTheLaunchTemplate(t *testing.T) {
	s := start(t, small+`  gpu:
    count: 1
    machine: {type: m6i.large, rootDisk: 50Gi}
    labels: {tier: gpu}
    taints: ["gpu=true:NoSchedule"]
    tags: {team: ml}
    userData: "#!/bin/sh\necho hello\n"
    eks:
      managed: false
      amiType: AL2023_x86_64_NVIDIA
      spotPrice: "0.25"
      public: true
      rootVolume: {iops: 4000, throughput: 200}
      kubeletArgs: [--max-pods=20]
      remoteAccess: {publicKey: `+publicKey+`}
      metadata: {hopLimit: 1}
      groupTags: {shift: night}
      templateTags: {volume: {backup: never}}
  rocket:
    count: 1
    machine: {arch: arm64}
    eks: {amiType: BOTTLEROCKET_ARM_64, ami: "ssm:/aws/service/bottlerocket/aws-k8s-1.33/arm64/latest/image_id"}
`)
	s.Strake(0, "render user-data gpu", "kind: NodeConfig", "--node-labels=tier=gpu", "echo hello")
	s.Strake(1, "render user-data main", "EKS writes")
	s.apply(infra)
	out := s.outputs()
	template, userData := s.launched("gpu")
	for path, want := range map[string]string{
		"BlockDeviceMappings.0.Ebs.VolumeSize": "50", "BlockDeviceMappings.0.Ebs.Iops": "4000", "BlockDeviceMappings.0.Ebs.Throughput": "200",
		"BlockDeviceMappings.0.Ebs.Encrypted": "true", "InstanceMarketOptions.SpotOptions.MaxPrice": "0.25", "InstanceType": "m6i.large",
		"NetworkInterfaces.0.AssociatePublicIpAddress": "true", "MetadataOptions.HttpPutResponseHopLimit": "1",
		"MetadataOptions.HttpTokens": "required", "KeyName": "strake_demo_" + digest(publicKey),
		"TagSpecifications.0.Tags.1.Value": "ml", "TagSpecifications.1.Tags.1.Value": "never",
	} {
		equal(t, path, template[path], want)
	}
	holds(t, userData, out.Endpoint, "--node-labels=tier=gpu", "--register-with-taints=gpu=true:NoSchedule", "--max-pods=20", "echo hello")
	template, userData = s.launched("rocket")
	equal(t, "Bottlerocket's data volume", template["BlockDeviceMappings.0.DeviceName"], "/dev/xvdb")
	holds(t, userData, `api-server = "`+out.Endpoint+`"`)
	equal(t, "the kind of a group with its own image", s.nodegroup("rocket-1").AmiType, "CUSTOM")

	s.edit("      remoteAccess: {publicKey: "+publicKey+"}\n", "")
	inOrder(t, s.apply(infra), "autoscaling:UpdateAutoScalingGroup", "ec2:DeleteKeyPair")
	s.destroy()
}

func TestAManagedGroupChangesInPlaceOrIsReplaced(t *testing.T) {
	s := start(t, small)
	s.edit("count: 2", `count: 2, labels: {a: "1", b: "2"}, taints: ["x=1:PreferNoSchedule", "y:PreferNoSchedule"]`)
	s.apply(infra)
	s.edit(`a: "1", b: "2"`, `b: "3"`, `"x=1:PreferNoSchedule", `, "", "count: 2", "count: 2, maxUnavailable: 2")
	equal(t, "the disruption", s.planned(infra, "update pool/main")["pool/main"].Disruption, "")
	s.apply(infra)

	s.edit("count: 2", "count: 2, machine: {spot: true}, eks: {instanceTypes: [m6i.large, t3.medium]}")
	s.planned(infra, "replace pool/main")
	s.killAt("CreateNodegroup", "apply --yes"+infra)
	s.planned(infra, "delete pool/main/main-1")
	s.apply(infra)
	equal(t, "the capacity", s.nodegroup("main-2").CapacityType, "SPOT")

	s.edit("instanceTypes: [m6i.large, t3.medium]", `instanceTypes: [m6i.large, t3.medium], version: "1.32"`)
	s.planned(infra, "replace pool/main")
	inOrder(t, s.apply(infra), "eks:CreateNodegroup", "eks:DeleteNodegroup")
	s.edit(`"1.33"`, `"1.34"`)
	s.Strake(1, "plan"+infra, "bring the pool to 1.33 first")

	s.edit(`"1.34"`, `"1.33"`, `instanceTypes: [m6i.large, t3.medium], version: "1.32"`, "managed: false")
	inOrder(t, s.apply(infra), "autoscaling:CreateAutoScalingGroup", "eks:DeleteNodegroup", "iam:DeleteRole")
	s.edit("main:", "renamed:")
	inOrder(t, s.apply(infra), "autoscaling:CreateAutoScalingGroup", "autoscaling:DeleteAutoScalingGroup", "ec2:DeleteLaunchTemplate")
	s.destroy()
}

func TestAGivenLaunchTemplateRollsByItsVersion(t *testing.T) {
	s := start(t, small)
	s.plant("ec2", "CreateLaunchTemplate", "LaunchTemplateName", "mine", "LaunchTemplateData.InstanceType", "m6i.large")
	s.plant("ec2", "CreateLaunchTemplateVersion", "LaunchTemplateName", "mine", "LaunchTemplateData.InstanceType", "t3.medium")
	before := s.Holdings()
	s.edit("count: 2", "count: 2, eks: {launchTemplate: {name: mine, version: 1}}")
	s.apply(infra)
	s.edit("version: 1}", "version: 2}")
	holds(t, s.planned(infra, "update pool/main")["pool/main"].Disruption, "replaces its nodes")
	s.apply(infra)
	s.destroy(before...)
}

func TestManagedAddonsByNameAndVersion(t *testing.T) {
	s := start(t, with(small, "addons:", "  vpc-cni: {version: v1.17.1-eksbuild.1}", "  metrics-server: {configuration: {replicas: 1}}"))
	s.apply(infra)
	s.edit("v1.17.1", "v1.19.1", "  metrics-server: {configuration: {replicas: 1}}", "  kube-proxy: {enabled: false}")
	changes := s.planned(infra, "update eks-addon/vpc-cni", "delete eks-addon/metrics-server", "delete eks-addon/kube-proxy")
	holds(t, changes["eks-addon/kube-proxy"].Disruption, "Services stop")
	equal(t, "updates of the CNI, one for each minor version", s.apply(infra).Counts()["eks:UpdateAddon"], 2)
	listed := got(s.eks.ListAddons(t.Context(), &eks.ListAddonsInput{ClusterName: new("demo")}))(s).Addons
	equal(t, "the add-ons", strings.Join(set(listed), " "), "coredns vpc-cni")
}

func TestWhatEKSDoesNotOfferIsRefusedBeforeAnyChange(t *testing.T) {
	s := start(t, small)
	refused := func(file, want string) {
		t.Helper()
		s.Write("cluster.yaml", file)
		if calls := s.Strake(1, "apply --yes"+infra, want).Calls.Mutating(); len(calls) > 0 {
			t.Errorf("%s: called %v", want, calls)
		}
	}
	refused(strings.Replace(small, "1.33", "1.99", 1), "does not offer Kubernetes 1.99")
	refused(with(small, "addons: {metric-server: {}}"), "no add-on metric-server")
	s.set("addons: {kube-proxy: {version: v1.31.1-eksbuild.1}}")
	s.apply(infra)
	refused(strings.Replace(s.file, "1.33", "1.34", 1), "such as v1.34.1-eksbuild.1")
}

func TestOutdatedNodesKeepTheirRoleAndGroups(t *testing.T) {
	s := start(t, small+"  own: {count: 1, firewall: {web: {ports: 80, from: [10.0.0.0/8]}}, eks: {managed: false}}\n")
	s.apply(infra)
	old := s.outputs().Pools["own"].Role
	other := s.role("workers", `{"Service":"ec2.amazonaws.com"}`, "AmazonEKSWorkerNodePolicy")
	s.edit("firewall: {web: {ports: 80, from: [10.0.0.0/8]}}, eks: {", "eks: {role: '"+other+"', ")
	for _, call := range s.apply(infra, "keeps its outdated nodes").Mutating() {
		if strings.Contains(call.Action, ":Delete") {
			t.Errorf("called %s under running nodes", call.Action)
		}
	}
	holds(t, strings.Join(s.outputs().Principals, " "), old, other)
}

func TestAFailingLaunchSaysWhy(t *testing.T) {
	s := start(t, strings.Replace(small, "count: 2", "count: 2, eks: {managed: false}", 1))
	s.cloud.SetQuota(awssim.VCPUs, 2)
	s.interruptAt("1 of 2 instances are in service: ", "apply --yes"+infra)
	s.cloud.SetQuota(awssim.VCPUs, 4)
	s.apply(infra)
}
