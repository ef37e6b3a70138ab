package eks

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/testenv"
)

func parse(file string) error {
	_, err := config.Parse("cluster.yaml", []byte(file), []config.Rules{Definition().Rules})
	return err
}

func TestTheStarterIsValidWithItsCommentsToo(t *testing.T) {
	testenv.Must(t, parse(starter))
	lines := strings.Split(starter, "\n")
	for i, line := range lines {
		if text, ok := strings.CutPrefix(line, "    # "); ok && !strings.HasSuffix(text, ".") {
			lines[i] = "    " + text
		}
	}
	testenv.Must(t, parse(strings.Join(lines, "\n")))
}

func TestMistakesAreFoundOfflineAtTheirLine(t *testing.T) {
	const ops = "arn:aws:iam::123456789012:role/ops"
	for line, want := range map[string]string{
		"clusterRole: ops": "not the ARN of a role",
		"secretsKey: arn:aws:kms:us-east-1:123456789012:key/1": "must be in eu-west-1",
		"proxy: proxy:3128":                                                  "not a URL",
		"endpoint: {public: false, private: false}":                          "nothing could reach the API",
		"zones: [eu-west-1a]":                                                "at least two zones",
		"zones: [eu-west-1a, us-east-1a]":                                    "not a zone of eu-west-1",
		"clusterTags: {'strake:cluster': other}":                             "Strake's own",
		"nodeSecurityGroup: {id: sg-12345678, tags: {a: b}}":                 "does not change a group",
		"nodeSecurityGroup: {rules: {web: {from: [10.0.0.0/8]}}}":            "not a port",
		"principals: {ops: {}}":                                              "not the ARN of an IAM role or user",
		"principals: {'" + ops + "': {username: 'system:ops'}}":              "node: true",
		"principals: {'" + ops + "': {node: true, groups: [a]}}":             "takes no username",
		"serviceAccounts: {uploader: {policies: [ReadOnlyAccess]}}":          "not NAMESPACE/NAME",
		"serviceAccounts: {web/uploader: {}}":                                "needs role, policies or policy",
		"vpcCNI: {mtu: 100}":                                                 "from 576 to 9001",
		"vpcCNI: {ipv6: true}":                                               "IPv6 subnets",
		"vpcCNI: {configureRPFilter: false}":                                 "no longer has this setting",
		"addons: {coredns: {enabled: false, version: v1.1.1}}":               "takes no settings",
		"fargate: {jobs: {selectors: []}}":                                   "one to five selectors",
		"storageClasses: {gp2: {}}":                                          "of its own",
		"storageClasses: {a: {default: true}, b: {default: true}}":           "already the default",
		"storageClasses: {a: {type: st1, iopsPerGB: 3}}":                     "for gp3, io1 and io2",
		"karpenter: {nodeClasses: {a: {amiSelectorTerms: [{alias: nope}]}}}": "alias",
	} {
		t.Run(line, func(t *testing.T) { testenv.WantError(t, parse(with(small, line)), "cluster.yaml:6:", want) })
	}
	for settings, want := range map[string]string{
		"role: control-plane":                                          "runs the control plane itself",
		"labels: {node-role.kubernetes.io/web: x}":                     "cannot give itself a label",
		"labels: {web: ''}":                                            "needs a value",
		"machine: {type: m7g.large, arch: x86_64}":                     "m7g.large is arm64",
		"eks: {instanceTypes: [m7g.large, m6i.large]}":                 "m6i.large is x86_64",
		"eks: {version: '1.34'}":                                       "from 1.30 to 1.33",
		"eks: {release: 1.32.0-20250101}":                              "not a release of Kubernetes 1.33",
		"eks: {spotPrice: '0.1'}":                                      "not for a managed group",
		"eks: {managed: false, release: 1.33.0-20250101}":              "only for a managed group",
		"eks: {userDataOverride: x}":                                   "needs eks.ami",
		"eks: {amiType: BOTTLEROCKET_x86_64, kubeletArgs: [--v=2]}":    "only takes settings",
		"eks: {kubeletArgs: ['--v 2']}":                                "one flag",
		"eks: {rootVolume: {type: io2}}":                               "needs iops",
		"eks: {subnets: [subnet-12345678]}":                            "needs a VPC that exists",
		"eks: {remoteAccess: {publicKey: nope}}":                       ".pub file",
		"eks: {launchTemplate: {name: a, version: 1}, publicIP: true}": "belongs in the launch template",
		"labels: {a: b}, eks: {managed: false, userDataOverride: x}":   "would have no effect",
		"userData: '#!" + strings.Repeat("x", 17000) + "'":             "EC2 allows 16384",
	} {
		t.Run(want, func(t *testing.T) {
			testenv.WantError(t, parse(strings.Replace(small, "count: 2", "count: 2, "+settings, 1)), "cluster.yaml:10:", want)
		})
	}
	for _, c := range [][3]string{
		{`"1.33"`, "1.33.2", "chooses the patch release"},
		{`"1.33"`, `"1.33", cni: cilium`, "vpc-cni add-on"},
		{`"1.33"`, `"1.33", serviceCIDR: 10.0.0.0/20`, "overlaps the VPC"},
		{"198.51.100.0/24", "10.0.0.0/8", "no public address"},
		{"198.51.100.0/24", "'2001:db8::/32'", "no IPv6 source"},
	} {
		testenv.WantError(t, parse(strings.Replace(small, c[0], c[1], 1)), c[2])
	}
	tainted := strings.Replace(with(small, "karpenter: {}"), "count: 2", "count: 2, taints: ['a:NoSchedule']", 1)
	testenv.WantError(t, parse(tainted), "cannot run on its own nodes")
}
