package tfprovider_test

import (
	"context"
	"os"
	"regexp"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/provider/aws/karpenter"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

const dataSource = "k8s_karpenter_k8s_aws_ec2_node_class_v1_manifest"

// manifests are two that an API server takes, with every attribute between them.
const manifests = `
provider "k8s" { offline = true }
data "TYPE" "full" {
  metadata = { name = "full", labels = { a10 = "true", a2 = "x" }, annotations = { "a.invalid/snake_case" = "1.0" } }
  spec = {
    role                        = "node"
    ami_family                  = "AL2023"
    ami_selector_terms          = [{ id = "ami-1" }, { name = "al*", owner = "self", tags = { Name = "*" } }]
    associate_public_ip_address = false
    block_device_mappings = [{
      device_name = "/dev/xvda"
      root_volume = true
      ebs = {
        delete_on_termination = true, encrypted = true, iops = 3000, throughput = 125, kms_key_id = "key"
        snapshot_id           = "snap-1", volume_size = "20Gi", volume_type = "gp3"
      }
    }]
    context               = ""
    detailed_monitoring   = true
    instance_store_policy = "RAID0"
    kubelet = {
      cluster_dns                     = []
      cpu_cfs_quota                   = true
      eviction_hard                   = { "memory.available" = "5%" }
      eviction_max_pod_grace_period   = 0
      eviction_soft                   = { "nodefs.inodesFree" = "10%" }
      eviction_soft_grace_period      = { "nodefs.inodesFree" = "1m" }
      image_gc_high_threshold_percent = 85
      image_gc_low_threshold_percent  = 80
      kube_reserved                   = { cpu = "1" }
      max_pods                        = 110
      pods_per_core                   = 2
      system_reserved                 = {}
    }
    metadata_options              = { http_endpoint = "enabled", http_protocol_i_pv6 = "disabled", http_put_response_hop_limit = 2, http_tokens = "required" }
    security_group_selector_terms = [{ id = "sg-1" }, { name = "nodes" }, { tags = { a = "b" } }]
    subnet_selector_terms         = [{ id = "subnet-1" }, { tags = { a = "b" } }]
    tags                          = { team_name = "yes" }
    user_data                     = "#!/bin/sh\ntrue\n"
  }
}
data "TYPE" "alias" {
  metadata = { name = "alias" }
  spec = {
    instance_profile              = "node"
    ami_selector_terms            = [{ alias = "al2023@latest" }]
    security_group_selector_terms = [{ id = "sg-1" }]
    subnet_selector_terms         = [{ id = "subnet-1" }]
  }
}
output "full" { value = data.TYPE.full.yaml }
output "alias" { value = data.TYPE.alias.yaml }
`

const fullManifest = `apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  annotations:
    a.invalid/snake_case: "1.0"
  labels:
    a2: x
    a10: "true"
  name: full
spec:
  amiFamily: AL2023
  amiSelectorTerms:
  - id: ami-1
  - name: al*
    owner: self
    tags:
      Name: '*'
  associatePublicIPAddress: false
  blockDeviceMappings:
  - deviceName: /dev/xvda
    ebs:
      deleteOnTermination: true
      encrypted: true
      iops: 3000
      kmsKeyID: key
      snapshotID: snap-1
      throughput: 125
      volumeSize: 20Gi
      volumeType: gp3
    rootVolume: true
  context: ""
  detailedMonitoring: true
  instanceStorePolicy: RAID0
  kubelet:
    clusterDNS: []
    cpuCFSQuota: true
    evictionHard:
      memory.available: 5%
    evictionMaxPodGracePeriod: 0
    evictionSoft:
      nodefs.inodesFree: 10%
    evictionSoftGracePeriod:
      nodefs.inodesFree: 1m
    imageGCHighThresholdPercent: 85
    imageGCLowThresholdPercent: 80
    kubeReserved:
      cpu: "1"
    maxPods: 110
    podsPerCore: 2
    systemReserved: {}
  metadataOptions:
    httpEndpoint: enabled
    httpProtocolIPv6: disabled
    httpPutResponseHopLimit: 2
    httpTokens: required
  role: node
  securityGroupSelectorTerms:
  - id: sg-1
  - name: nodes
  - tags:
      a: b
  subnetSelectorTerms:
  - id: subnet-1
  - tags:
      a: b
  tags:
    team_name: "yes"
  userData: |
    #!/bin/sh
    true
`

const aliasManifest = `apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: alias
spec:
  amiSelectorTerms:
  - alias: al2023@latest
  instanceProfile: node
  securityGroupSelectorTerms:
  - id: sg-1
  subnetSelectorTerms:
  - id: subnet-1
`

func theManifest(t *testing.T, w *fixture) {
	w.main = strings.ReplaceAll(manifests, "TYPE", dataSource)
	w.edit()
	if output := w.Tofu(0, "apply -auto-approve"); strings.Contains(output, "Warning") {
		t.Fatal(output)
	}
	full, alias := w.Tofu(0, "output -raw full"), w.Tofu(0, "output -raw alias")
	same(t, []string{full, alias}, []string{fullManifest, aliasManifest})

	plane := cplane.Start(t)
	post := func(ctx context.Context, path string, body []byte) error {
		return plane.Client.Discovery().RESTClient().Post().AbsPath("/apis/"+path).Param("fieldValidation", "Strict").
			SetHeader("Content-Type", "application/yaml").Body(body).Do(ctx).Error()
	}
	for _, crd := range karpenter.CRDs() {
		body, err := yaml.Marshal(crd)
		testenv.Must(t, err)
		testenv.Must(t, post(t.Context(), "apiextensions.k8s.io/v1/customresourcedefinitions", body))
	}
	const classes = "karpenter.k8s.aws/v1/ec2nodeclasses"
	for _, manifest := range []string{full, alias} {
		plane.APIServer.Await(t, func(ctx context.Context) error { return post(ctx, classes, []byte(manifest)) })
	}

	// What the server refuses still renders.
	w.edit(`instance_profile `, "role = \"node\"\ninstance_profile ", `name = "alias"`, `name = "both"`)
	w.main += `data "` + dataSource + `" "bare" { metadata = { name = "bare", labels = {} } }
output "bare" { value = data.` + dataSource + `.bare.yaml }`
	w.edit()
	w.Tofu(0, "apply -auto-approve", `would refuse the EC2NodeClass "both"`, "instanceProfile")
	testenv.WantError(t, post(t.Context(), classes, []byte(w.Tofu(0, "output -raw alias"))), "instanceProfile")
	same(t, w.Tofu(0, "output -raw bare"), "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata:\n  name: bare\n")

	w.edit(`"gp3"`, `"gp9"`, `name = "full"`, `name = "Full"`)
	w.Tofu(1, "validate", "gp9", `Kubernetes does not take "Full"`)
}

func TestTheManifestsHaveEachFieldOfTheSource(t *testing.T) {
	source, err := os.ReadFile(testenv.Shared(t, "sources/karpenter-ec2nodeclass.txt"))
	testenv.Must(t, err)
	fields := regexp.MustCompile(`tfsdk:"(\w+)" json:"(\w+)`).FindAllStringSubmatch(string(source), -1)
	if len(fields) < 50 {
		t.Fatalf("only %d fields were found", len(fields))
	}
	both := fullManifest + aliasManifest
	for _, field := range fields {
		set := regexp.MustCompile(`\b` + field[1] + ` +=`).MatchString(manifests)
		if rendered := strings.Contains(both, field[2]+":"); !set || !rendered {
			t.Errorf("%s is set: %t; %s is rendered: %t", field[1], set, field[2], rendered)
		}
	}
}
