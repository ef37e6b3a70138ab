package formats_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/importer/importertest"
)

// program returns a cluster with some inputs, to which more resources and sections can be added.
func program(inputs ...string) string {
	return "resources:\n  cluster:\n    type: eks:Cluster\n    properties:\n      " + strings.Join(inputs, "\n      ") + "\n"
}

// member returns a resource of the cluster.
func member(name, kind string, inputs ...string) string {
	return "  " + name + ":\n    type: " + kind + "\n    properties:\n      cluster: ${cluster}\n      " + strings.Join(inputs, "\n      ") + "\n"
}

const (
	noDefaultGroup = "skipDefaultNodeGroup: true"
	ownVPC         = "vpcId: ${net.vpcId}"
	handMade       = "  net: {type: 'aws:ec2:Vpc', properties: {cidrBlock: 10.7.0.0/16}}\n  a: {type: 'aws:ec2:Subnet'}\n"
	awsxVPC        = "  net: {type: 'awsx:ec2:Vpc'}\n"
)

func TestPulumiExpressions(t *testing.T) {
	const variables = "variables: {list: [a, b], map: {k.1: {x: deep}}}\nconfig: {plain: p, typed: {type: string, default: d}, set: {value: v, default: d}, " +
		"none: {type: string}, hidden: {secret: true, default: hunter2}, dbPassword: hunter2}\nname: demo\n"
	for expression, want := range map[string]string{
		`"${plain}-${typed}-${set}-${demo:plain}"`:                       "t: p-d-v-p",
		`'${list[1]}${map["k.1"].x}${pulumi.project}'`:                   "t: bdeepdemo",
		`{fn::join: [+, "${list}"]}`:                                     "t: a+b",
		`{Fn::Select: [1, {fn::split: [",", "x,y"]}]}`:                   `t: "y"`,
		`{fn::fromBase64: {fn::toBase64: text}}`:                         "t: text",
		`{fn::readFile: ./note.txt}`:                                     "t: from a file",
		`{fn::readFile: ../note.txt}`:                                    "is no file in the program's folder",
		`"${none}"`:                                                      "a.yaml:6:9: resources.cluster.properties.tags.t: not imported: none has no value",
		`"x${hidden}"`:                                                   "hidden is a secret",
		`"${dbPassword}"`:                                                "dbPassword is a secret",
		`{fn::secret: hunter2}`:                                          "it is a secret",
		`"${cluster.eksCluster.name}"`:                                   "cluster.eksCluster.name is known only once Pulumi has run",
		`{fn::invoke: {function: "aws:getCallerIdentity", return: arn}}`: "aws:getCallerIdentity needs a call to the cloud",
	} {
		t.Run(want, func(t *testing.T) {
			path := importertest.Write(t, "in/a.yaml", program("tags:", "  t: "+expression)+variables, "in/note.txt", "from a file", "note.txt", "hunter2")
			outcome{want: []string{want, "!hunter2"}}.check(t, "pulumi", path)
		})
	}
}

func TestPulumiStacks(t *testing.T) {
	project := program("desiredCapacity: ${size}", "maxSize: 9", "publicAccessCidrs: ${office}", "nodeUserData: ${boot}") +
		"name: demo\nconfig: {size: {default: 1}, office: {type: array, default: [0.0.0.0/0]}, spare: 1}\n"
	const prod = "config: {aws:region: eu-north-1, demo:size: '7', demo:office: '[\"198.51.100.0/24\"]', demo:boot: {secure: hunter2}, aws:secretKey: hunter2}\n"
	fromStack := outcome{want: []string{"region: eu-north-1", "count: 7", "api: [198.51.100.0/24]", "config.spare: not imported", "aws:secretKey: not imported", "!hunter2"}}
	one := importertest.Write(t, "Pulumi.yaml", project, "Pulumi.prod.yaml", prod)
	fromStack.check(t, "pulumi", one)
	fromStack.check(t, "pulumi", filepath.Dir(one))

	two := importertest.Write(t, "Pulumi.prod.yaml", prod, "Pulumi.yaml", project, "Pulumi.dev.yaml", "")
	fromStack.check(t, "pulumi", two)
	outcome{want: []string{"count: 1", "Pulumi.prod.yaml:1:1: the file: not imported: there are several stacks"}}.check(t, "pulumi", filepath.Dir(two))

	apart := importertest.Write(t, "Pulumi.yaml", "name: demo\nruntime: yaml\nmain: src\nconfig: {size: 1}\n", "src/Main.yaml", program("desiredCapacity: ${size}"))
	outcome{want: []string{"count: 1", "!not imported"}}.check(t, "pulumi", apart)
}

func TestPulumiKeepsItsMeaning(t *testing.T) {
	role := func(name, inputs string) string {
		return "  " + name + ": {type: 'aws:iam:Role', properties: {" + inputs + "}}\n"
	}
	const admin = "managedPolicyArns: ['arn:aws:iam::aws:policy/AdministratorAccess']"
	managed := func(inputs ...string) string { return member("group", "eks:ManagedNodeGroup", inputs...) }
	for name, test := range map[string]outcome{
		"its own defaults are written out": {"resources: {cluster: {type: 'eks:Cluster'}}", []string{
			"vpc: {id: default}", "endpoint: {private: false}", "authentication: config-map", "count: 2", "scale: {min: 1, max: 2}", "managed: false", "!not imported",
		}},
		"an old release has t2.medium":   {"Resources: {cluster: {Type: 'eks:Cluster', Options: {Version: 1.0.2}}}", []string{"type: t2.medium", "!not imported"}},
		"unknown sources admit nobody":   {program("publicAccessCidrs: ${office}"), []string{"api: [192.0.2.1/32]", "!0.0.0.0/0"}},
		"an unknown source is left out":  {program(`publicAccessCidrs: ["${ip}/32", 198.51.100.0/24]`), []string{"api: [198.51.100.0/24]"}},
		"an unknown switch is closed":    {program("endpointPublicAccess: ${open}"), []string{"public: false", "!0.0.0.0/0"}},
		"unknown groups open no SSH":     {program(noDefaultGroup) + managed(`remoteAccess: {ec2SshKey: k, sourceSecurityGroupIds: ["${sg.id}"]}`), []string{"keyName: k", "!firewall"}},
		"no groups open SSH, as before":  {program(noDefaultGroup) + managed("remoteAccess: {ec2SshKey: k}"), []string{"ssh: {ports: 22, from: [0.0.0.0/0]}"}},
		"an unknown VPC is no other":     {program("vpcId: ${vpc}", "subnetIds: ${subnets}"), []string{"vpc-00000000000000000", "Not all of subnetIds", "!id: default"}},
		"an unknown size fits its range": {program("desiredCapacity: ${n}", "minSize: 4", "maxSize: 6"), []string{"count: 4", "Check the size"}},
		"a filtered lookup is not all subnets": {
			program("vpcId: vpc-1", "subnetIds: ${found.ids}") + "variables: {found: {'fn::aws:ec2:getSubnets': {filters: [{name: vpc-id}], tags: {a: b}}}}",
			[]string{"subnetIds: not imported: aws:ec2:getSubnets needs a call"},
		},
		"private subnets of awsx": {program(ownVPC, "subnetIds: ${net.privateSubnetIds}") + awsxVPC, []string{"!vpc:", "!public", "!not imported"}},
		"public subnets of awsx": {
			program(ownVPC, "publicSubnetIds: ${net.publicSubnetIds}") + "  net: {type: 'awsx:ec2:Vpc', properties: {natGateways: {strategy: None}}}\n",
			[]string{"public: true"},
		},
		"a VPC that is made by hand": {program("vpcId: ${net.id}", `subnetIds: ["${a.id}"]`) + handMade + "  out: {type: 'aws:ec2:InternetGateway'}\n", []string{
			"cidr: 10.7.0.0/16", "resources.a: not imported: Strake lays out", "!public",
		}},
		"public subnets that exist": {program("vpcId: vpc-1", "publicSubnetIds: [subnet-a, subnet-b]"), []string{"subnets: [subnet-a, subnet-b]", "publicIP: true"}},
		"what exists is named": {
			program(`serviceRole: "${boss}"`, `clusterSecurityGroup: "${sg}"`) + "  sg: {type: 'aws:ec2:SecurityGroup', get: {id: sg-1}}\n" +
				"  boss: {type: 'aws:iam:Role', get: {id: boss, state: {arn: 'arn:aws:iam::123456789012:role/boss'}}}\n",
			[]string{`clusterRole: "arn:aws:iam::123456789012:role/boss"`, "clusterSecurityGroup: {id: sg-1}", "!not imported"},
		},
		"a role's policy goes to its nodes": {program(noDefaultGroup) + managed("nodeRoleArn: ${r.arn}") + role("r", admin), []string{"nodePolicies: [AdministratorAccess]"}},
		"and to no others":                  {program("minSize: 1") + managed("nodeRole: ${r}") + role("r", admin), []string{"!nodePolicies", "all nodes share"}},
		"and not without its denial": {
			program("instanceRole: ${r}") + role("r", admin) + "  deny: {type: 'aws:iam:RolePolicy', properties: {role: '${r.id}', policy: '${doc.json}'}}\n",
			[]string{"!nodePolicies"},
		},
		"an explicit provider": {
			program("minSize: 1") + "    options: {provider: '${aws}', protect: true}\n" +
				"  aws: {type: 'pulumi:providers:aws', properties: {region: eu-north-1, secretKey: hunter2, defaultTags: {tags: {a: b}}}}\n",
			[]string{"region: eu-north-1", "tags: {a: b}", "deletionProtection: true", "secretKey: not imported", "!hunter2"},
		},
		"a second cluster": {program(noDefaultGroup) + "  other: {type: 'eks:Cluster'}\n  far: {type: 'eks:NodeGroup', properties: {cluster: '${other}'}}\n", []string{
			"resources.other: not imported", "resources.far: not imported", "!pools",
		}},
		"bootstrap.sh's flags": {program(noDefaultGroup) + managed(`bootstrapExtraArgs: --kubelet-extra-args '--v=2 --max-pods 9' --local-disks raid0 --use-max-pods false`), []string{
			"kubeletArgs: [\"--v=2\", \"--max-pods=9\"]", "strategy: RAID0", "nothing for --use-max-pods",
		}},
		"two NodeConfigs keep their flags": {program(noDefaultGroup) + managed("nodeadmExtraOptions:",
			"- {contentType: application/node.eks.aws, content: '{kind: NodeConfig, apiVersion: a, spec: {kubelet: {flags: [--a]}}}'}",
			"- {contentType: application/node.eks.aws, content: '{kind: NodeConfig, apiVersion: a, spec: {kubelet: {flags: [--b]}}}'}"), []string{`flags: ["--a", "--b"]`}},
		"a script with a secret": {program(`nodeUserData: "#!/bin/sh\nexport TOKEN=hunter2"`), []string{"!hunter2", "nodeUserData: not imported"}},
		"an escaped dollar":      {program(`nodeUserData: "#!/bin/sh\necho $${HOME}"`), []string{"echo ${HOME}"}},
		"no CNI": {program("useDefaultVpcCni: true", "bootstrapSelfManagedAddons: false", "kubeProxyAddonOptions: {enabled: false}"), []string{
			"vpc-cni: {enabled: false}", "kube-proxy: {enabled: false}", "!coredns",
		}},
	} {
		t.Run(name, func(t *testing.T) { test.check(t, "pulumi", importertest.Write(t, "a.yaml", test.input)) })
	}
	for input, want := range map[string]string{
		program("vpcId: ${net.id}", `subnetIds: ["${a.id}"]`) + handMade:                                                                     "off the internet",
		program("instanceRole: ${r}") + role("r", `permissionsBoundary: "${b.arn}"`):                                                         "limits a role",
		program(ownVPC, "subnetIds: ${net.isolatedSubnetIds}") + awsxVPC:                                                                     "off the internet",
		program(ownVPC, "subnetIds: ${net.privateSubnetIds}") + "  net: {type: 'awsx:ec2:Vpc', properties: {natGateways: {strategy: None}}}": "off the internet",
		"resources: {cluster: {type: 'eks:Cluster', properties: '${all}'}}":                                                                  "cannot be worked out offline",
	} {
		format("pulumi").Refuses(t, importertest.Write(t, "a.yaml", input), want)
	}
}
