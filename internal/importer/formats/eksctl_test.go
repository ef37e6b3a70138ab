package formats_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/importer/importertest"
)

const clusterConfig = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: a, region: eu-west-1, version: 1.30}\n"

func TestEksctlKeepsItsMeaning(t *testing.T) {
	const (
		ops      = "arn:aws:iam::123456789012:role/ops"
		existing = "vpc: {id: vpc-1, subnets: {private: {eu-west-1a: {id: subnet-a}, eu-west-1b: {id: subnet-b}}, public: {c: {id: subnet-c}}}}\n"
	)
	for name, test := range map[string]outcome{
		"its own defaults are written out": {"nodeGroups: [{name: a}]", []string{
			`version: "1.30"`, "cidr: 192.168.0.0/16", "count: 2", "type: m5.large, rootDisk: 80Gi", "managed: false, public: true",
			"endpoint: {private: false}", "authentication: both", "metrics-server", "!not imported",
		}},
		"shared settings are lifted": {"managedNodeGroups: [&a {name: a, labels: {b: c}}, {<<: *a, name: b}]", []string{"defaults:\n  machine:", "\n  labels: {b: c}"}},
		"a private endpoint admits nobody new": {"vpc: {clusterEndpoints: {publicAccess: false, privateAccess: true}}", []string{
			"public: false", "api: [192.0.2.1/32]", "!0.0.0.0/0",
		}},
		"private sources do not open the API": {"vpc: {publicAccessCIDRs: [10.0.0.0/8]}", []string{"api: [192.0.2.1/32]", "no private range", "!0.0.0.0/0"}},
		"SSH opens one pool, to the VPC": {"nodeGroups: [{name: a, privateNetworking: true, ssh: {publicKeyName: k}}, {name: b}]", []string{
			"      ssh: {ports: 22, from: [192.168.0.0/16]}", "keyName: k", "!\n  ssh:",
		}},
		"SSH from groups opens no range": {"nodeGroups: [{name: a, ssh: {publicKeyName: k, sourceSecurityGroupIds: [sg-1]}}]", []string{"securityGroups: [sg-1]", "!firewall"}},
		"SSH that is off stays off":      {"nodeGroups: [{name: a, ssh: {allow: false, publicKeyName: k}}]", []string{"!keyName", "!firewall"}},
		"one pool's policy goes to no other": {"nodeGroups: [{name: a, iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/AdministratorAccess']}}, {name: b}]", []string{
			"attachPolicyARNs[0]: not imported: all nodes share", "!nodePolicies",
		}},
		"a policy is not given without its denial": {
			"nodeGroups: [{name: a, iam: {attachPolicyARNs: ['arn:aws:iam::aws:policy/AdministratorAccess'], attachPolicy: {Statement: [{Effect: Deny}]}}}]",
			[]string{"!nodePolicies"},
		},
		"a namespace's policy stays there": {
			"accessConfig: {accessEntries: [{principalARN: '" + ops + "', accessPolicies: [{policyARN: a/AmazonEKSEditPolicy, accessScope: {type: namespace, namespaces: [web]}}," +
				" {policyARN: a/AmazonEKSAdminPolicy, accessScope: {type: namespace}}]}]}",
			[]string{"AmazonEKSEditPolicy: {namespaces: [web]}", "!AmazonEKSAdminPolicy"},
		},
		"aws-auth without effect lets nobody in": {"accessConfig: {authenticationMode: API}\niamIdentityMappings: [{arn: '" + ops + "', groups: ['system:masters']}]", []string{"!principals"}},
		"service accounts": {"iam: {withOIDC: true, serviceAccounts: [{metadata: {name: dns}, wellKnownPolicies: {externalDNS: true}}]}", []string{
			"default/dns:", "route53:ChangeResourceRecordSets", "kube-system/aws-node", "irsa: true",
		}},
		"subnets by zone and name": {existing + "nodeGroups: [{name: a, privateNetworking: true, availabilityZones: [eu-west-1b]}, {name: b, subnets: [c]}]", []string{
			"subnets: [subnet-a, subnet-b, subnet-c]", "subnets: [subnet-b]", "subnets: [subnet-c]",
		}},
		"secrets": {
			"addons: [{name: x, configurationValues: '{a: 1, apiKey: hunter2, env: [{name: TOKEN, value: hunter2}], args: [--password, hunter2]}'}]\n" +
				"nodeGroups: [{name: a, preBootstrapCommands: [ls, export DB_PASSWORD=hunter2], tags: {token: hunter2}, labels: {password: hunter2}}]",
			[]string{"a: 1", "preBootstrapCommands: not imported: it may hold a secret", "!hunter2", "!userData"},
		},
		"a launch template takes the place of settings": {"managedNodeGroups: [{name: a, launchTemplate: {id: lt-1, version: 3}, instanceName: b}]", []string{
			"{id: lt-1, version: 3}", "instanceName: not imported",
		}},
		"Bottlerocket on Arm": {"nodeGroups: [{name: a, amiFamily: Bottlerocket, instanceType: m7g.large, maxPodsPerNode: 9, taints: {a: 'b:NoSchedule'}}]", []string{
			"BOTTLEROCKET_ARM_64", "max-pods: 9", "a=b:NoSchedule",
		}},
		"commands for bootstrap.sh":  {"nodeGroups: [{name: a, preBootstrapCommands: [sed -i s/a/b/ /etc/eks/bootstrap.sh]}]", []string{"note: AL2023 has no bootstrap.sh"}},
		"a range that is too small":  {"vpc: {cidr: 10.9.1.0/24}", []string{"cidr: 10.9.0.0/22", "vpc.cidr: not imported"}},
		"IPv6 in a VPC that is made": {"kubernetesNetworkConfig: {ipFamily: IPv6}", []string{"ipFamily: not imported", "!ipv6: true"}},
	} {
		t.Run(name, func(t *testing.T) { test.check(t, "eksctl", importertest.Write(t, "a.yaml", clusterConfig+test.input)) })
	}
	for input, want := range map[string]string{
		"privateCluster: {enabled: true}":                                                  "keeps nodes off the internet",
		"vpc: {nat: {gateway: Disable}}\nnodeGroups: [{name: a, privateNetworking: true}]": "keeps nodes off the internet",
		"nodeGroups: [{name: a, securityGroups: {withShared: false}}]":                     "keeps other nodes out",
		"iam: {serviceRolePermissionsBoundary: b}":                                         "limits a role",
		"outpost: {controlPlaneOutpostARN: a}":                                             "Outpost",
	} {
		format("eksctl").Refuses(t, importertest.Write(t, "a.yaml", clusterConfig+input), want)
	}
}
