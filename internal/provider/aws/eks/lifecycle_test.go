package eks

import (
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/iam"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

// examples runs a test with this project's example, and with the public one where that is at hand.
func examples(t *testing.T, test func(*testing.T, string)) {
	t.Parallel()
	t.Run("own", func(t *testing.T) { test(t, ownExample(t)) })
	t.Run("shared", func(t *testing.T) { test(t, sharedExample(t)) })
}

// operators makes the roles that the examples name as principals, and returns what the account then holds.
func (s *fixture) operators() []string {
	s.role("operators", anyone)
	s.role("developers", anyone)
	return s.Holdings()
}

func TestCreateUpgradeDestroy(t *testing.T) {
	examples(t, func(t *testing.T, file string) {
		s := start(t, file)
		before := s.operators()
		s.sim.SetPageSize(2)
		version := regexp.MustCompile(`version: "(1\.\d+)"`).FindStringSubmatch(file)[1]
		earlier := "1." + strconv.Itoa(minor(version)-1)
		s.edit(strconv.Quote(version), strconv.Quote(earlier))
		s.apply(infra)
		old := s.outputs()

		s.edit(strconv.Quote(earlier), strconv.Quote(version))
		inOrder(t, s.apply(infra, "keeps its outdated nodes"), "eks:UpdateClusterVersion", "eks:UpdateAddon", "eks:UpdateNodegroupVersion")
		now := s.outputs()
		equal(t, "the version", now.Version, version)
		equal(t, "kube-proxy", now.Addons[kubeProxy], "v"+version+".1-eksbuild.1 ACTIVE")
		for name, pool := range now.Pools {
			if pool.Image == old.Pools[name].Image {
				t.Errorf("pool %s still has the image %s", name, pool.Image)
			}
		}
		holds(t, s.destroy(before...).Stdout, "log group")
	})
}

func TestInterruptedAtEveryCall(t *testing.T) {
	t.Parallel()
	sandboxtest.Interrupt(t, sandboxtest.Interruptions{Flags: infra, Lag: lag / 2, Stride: 40, Setup: func(t *testing.T, w *sandboxtest.Fixture) {
		simulate(t, w, ownExample(t)).operators()
	}})
}

func TestAnUpgradeThatIsKilledGoesOn(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"UpdateClusterVersion", "UpdateAddon", "CreateLaunchTemplateVersion", "UpdateNodegroupVersion"} {
		t.Run(action, func(t *testing.T) {
			s := start(t, small+"  own: {count: 1, eks: {managed: false}}\n")
			s.apply(infra)
			s.edit("1.33", "1.34")
			s.SetDelayScale(0.001)
			s.killAt(action, "apply --yes"+infra)
			calls := s.apply(infra).Counts()
			equal(t, "upgrades of the control plane after the kill", calls["eks:UpdateClusterVersion"], 0)
			equal(t, "the group's version", *s.nodegroup("main-1").Version, "1.34")
			equal(t, "kube-proxy", s.outputs().Addons[kubeProxy], "v1.34.1-eksbuild.1 ACTIVE")
		})
	}
}

// killAt kills a run once the cloud has carried out an action.
func (s *fixture) killAt(action, args string) {
	s.t.Helper()
	command := s.Command(s.t.Context(), args)
	started := make(chan struct{})
	s.Inject(sandbox.Fault{Kind: sandbox.Lose, Action: action, Then: func(sandbox.Call) {
		<-started
		_ = command.Process.Kill()
	}})
	testenv.Must(s.t, command.Start())
	close(started)
	if err := command.Wait(); command.ProcessState.ExitCode() != -1 {
		s.t.Fatalf("strake %s was not killed at %s: %v", args, action, err)
	}
	s.ClearFaults()
}

func TestWhatCannotChangeIsRefused(t *testing.T) {
	key := "secretsKey: arn:aws:kms:eu-west-1:123456789012:key/1"
	s := start(t, with(small, key))
	s.apply(infra)
	for _, c := range []struct{ from, to, want string }{
		{"1.33", "1.32", "cannot go back"},
		{"1.33", "1.35", "apply 1.34 first"},
		{`"1.33"`, `"1.33", serviceCIDR: 172.30.0.0/16`, "kubernetes.serviceCIDR cannot change"},
		{"key/1", "key/2", "secretsKey cannot change"},
		{key, "", "secretsKey cannot change"},
		{key, key + "\n    clusterRole: arn:aws:iam::123456789012:role/other", "role cannot change"},
		{key, key + "\n    authentication: both", "authentication cannot change"},
		{key, key + "\n    zones: [eu-west-1a, eu-west-1b]", "zones cannot change"},
		{"pools:", "network: {cidr: 10.9.0.0/16}\npools:", "network.cidr cannot change"},
		{key, key + "\n    vpc: {id: default}", "cannot move"},
	} {
		s.Write("cluster.yaml", strings.Replace(s.file, c.from, c.to, 1))
		if calls := s.Strake(1, "apply --yes"+infra, c.want).Calls.Mutating(); len(calls) > 0 {
			t.Errorf("%s: called %v", c.want, calls)
		}
	}
}

func TestClusterSettingsChangeOneAtATime(t *testing.T) {
	s := start(t, with(small, "authentication: config-map"))
	s.apply(infra)
	s.Write("cluster.yaml", strings.Replace(s.file, "authentication: config-map", "principals: {'arn:aws:iam::123456789012:user/pat': {}}", 1))
	s.Strake(1, "plan"+infra, "authentication: both first")
	s.edit("authentication: config-map", "logs: [audit]", "198.51.100.0/24", "203.0.113.1-203.0.113.2, 10.8.0.0/16")
	s.set("secretsKey: arn:aws:kms:eu-west-1:123456789012:alias/secrets", "deletionProtection: true", "clusterTags: {team: web}")
	s.SetDelayScale(0.0005)
	s.sim.Patch(region, "demo", time.Second)
	s.apply(infra, "aws-auth stops counting")
	k := got(s.eks.DescribeCluster(t.Context(), &eks.DescribeClusterInput{Name: new("demo")}))(s).Cluster
	equal(t, "the sources", strings.Join(k.ResourcesVpcConfig.PublicAccessCidrs, " "), "203.0.113.1/32 203.0.113.2/32")
	equal(t, "the mode", k.AccessConfig.AuthenticationMode, "API")
	equal(t, "the tag", k.Tags["team"], "web")
	holds(t, secretsKeyOf(k), ":key/")

	if calls := s.Strake(1, "destroy --yes", "deletion protection").Calls.Mutating(); len(calls) > 0 {
		t.Errorf("a refused destroy called %v", calls)
	}
	s.edit("deletionProtection: true", "deletionProtection: false")
	s.sim.FailNextUpdate("InsufficientFreeAddresses", "no room in the subnets")
	s.Strake(1, "apply --yes"+infra, "no room in the subnets", "keeps the key "+secretsKeyOf(k))
	s.apply(infra)
	s.SetDelayScale(0)
	s.destroy()
}

func TestTagsReachEverythingAndLeaveAgain(t *testing.T) {
	s := start(t, ownExample(t)+"defaults: {tags: {team: web}}\n")
	others := s.operators()
	tagged := func(want string) {
		t.Helper()
		for _, r := range s.Resources() {
			if r.Tags["strake:cluster"] != "" && r.Tags["team"] != want && r.Kind != "iam:instance-profile" {
				t.Errorf("%s %s has team=%q, want %q", r.Kind, r.Name, r.Tags["team"], want)
			}
		}
	}
	s.apply(infra)
	tagged("web")
	s.edit("defaults: {tags: {team: web}}\n", "")
	s.apply(infra)
	tagged("")
	s.destroy(others...)
}

func TestLostStateIsRecovered(t *testing.T) {
	s := start(t, ownExample(t))
	others := s.operators()
	s.apply(infra)
	testenv.Must(t, os.RemoveAll(filepath.Join(s.Dir, ".strake")))
	s.Strake(1, "plan"+infra, "state recover")
	s.Strake(0, "state recover --yes")
	s.planned(infra)
	s.destroy(others...)
}

func TestAClusterOfTheSameNameIsLeftAlone(t *testing.T) {
	s := start(t, small)
	s.apply(infra)
	got(s.eks.UntagResource(t.Context(), &eks.UntagResourceInput{ResourceArn: new(s.outputs().ARN), TagKeys: []string{"strake:cluster"}}))(s)
	s.Strake(1, "apply --yes"+infra, "without Strake's tags")
	if calls := s.Strake(1, "destroy --yes", "without Strake's tags").Calls.Mutating(); len(calls) > 0 {
		t.Errorf("called %v", calls)
	}
}

func TestWhatIsGivenIsUsedAndKept(t *testing.T) {
	s := start(t, small+"  own: {count: 1, eks: {managed: false}}\n")
	cluster := s.role("control", `{"Service":"eks.amazonaws.com"}`, "AmazonEKSClusterPolicy")
	nodes := s.role("workers", `{"Service":"ec2.amazonaws.com"}`, "AmazonEKSWorkerNodePolicy", "AmazonEC2ContainerRegistryReadOnly", "AmazonEKS_CNI_Policy")
	creator := s.role("creator", anyone, "AdministratorAccess")
	group := s.plant("ec2", "CreateSecurityGroup", "GroupName", "mine", "GroupDescription", "mine")
	before := s.Holdings()
	s.set("vpc: {id: default}", "clusterRole: "+cluster, "nodeRole: "+nodes, "creationRole: "+creator, "nodeSecurityGroup: {id: "+group+"}")
	equal(t, "roles made", s.apply(infra).Counts()["iam:CreateRole"], 0)
	out := s.outputs()
	if out.ClusterRole != cluster || out.Pools["main"].Role != nodes || !slices.Contains(out.Pools["own"].SecurityGroups, group) ||
		!slices.Contains(out.Principals, creator) || len(out.PublicSubnets) < 2 {
		t.Errorf("the outputs are %+v", out)
	}
	s.Strake(0, "kubeconfig", creator)

	// EKS deletes the entry of a role with its last managed group, and the other pool stands on it.
	s.edit("  main: {count: 2}\n", "")
	s.apply(infra)
	s.destroy(before...)
}

func TestAProxyCarriesEveryCall(t *testing.T) {
	s := start(t, small)
	var carried atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) { carried.Add(1) }})
	defer proxy.Close()
	s.set("proxy: " + proxy.URL)
	s.apply(infra)
	s.Strake(0, "kubeconfig --profile work", "proxy-url: "+proxy.URL, "- work")
	s.Strake(1, "kubeconfig --role admins", "the ARN of a role")
	holds(t, s.Run(t.Context(), "doctor").Stdout, "arn:aws:iam::123456789012:")
	equal(t, "calls through the proxy", int(carried.Load()), len(s.Calls()))
}

func TestRolesForServiceAccounts(t *testing.T) {
	s := start(t, with(small, "serviceAccounts:",
		"  web/uploader: {policy: {Statement: [{Effect: Allow, Action: s3:PutObject, Resource: '*'}]}}",
		"  kube-system/aws-node: {policies: [AmazonEKS_CNI_Policy], irsa: true}"))
	inOrder(t, s.apply(infra), "eks:CreateCluster", "iam:CreateOpenIDConnectProvider", "eks:CreateNodegroup")
	out := s.outputs()
	cni := got(s.eks.DescribeAddon(t.Context(), &eks.DescribeAddonInput{ClusterName: new("demo"), AddonName: new(vpcCNI)}))(s).Addon
	equal(t, "the CNI's role", *cni.ServiceAccountRoleArn, out.ServiceAccounts["kube-system/aws-node"])
	holds(t, s.trust(*cni.ServiceAccountRoleArn), out.OIDCProvider, out.Issuer+":sub", "system:serviceaccount:kube-system:aws-node")
	holds(t, s.trust(out.ServiceAccounts["web/uploader"]), "pods.eks.amazonaws.com", "sts:TagSession")

	s.edit("'*'}]}}", "'*'}]}, irsa: true}")
	s.planned(infra, "update role/account/web/uploader", "delete pod-identity/web/uploader", "delete eks-addon/"+identityAgent)
	s.apply(infra)
	s.destroy()
}

func TestFargateProfilesChangeOneAtATime(t *testing.T) {
	s := start(t, with(strings.Replace(small, "pools:\n  main: {count: 2}\n", "", 1), "fargate:",
		"  system: {selectors: [{namespace: kube-system}]}", "  jobs: {selectors: [{namespace: jobs}]}"))
	s.SetDelayScale(0.0005)
	equal(t, "creations", s.apply(infra).Counts()["eks:CreateFargateProfile"], 2)
	dns := got(s.eks.DescribeAddon(t.Context(), &eks.DescribeAddonInput{ClusterName: new("demo"), AddonName: new(coreDNS)}))(s).Addon
	equal(t, "CoreDNS's configuration", *dns.ConfigurationValues, `{"computeType":"Fargate"}`)
	s.edit("namespace: jobs", "namespace: jobs, labels: {size: small}")
	s.planned(infra, "replace fargate-profile/jobs")
	inOrder(t, s.apply(infra), "eks:CreateFargateProfile", "eks:DeleteFargateProfile")
	holds(t, s.outputs().Fargate["jobs"], "/jobs-2/")

	s.edit("size: small", "size: large")
	s.killAt("CreateFargateProfile", "apply --yes"+infra)
	equal(t, "creations after a kill", s.apply(infra).Counts()["eks:CreateFargateProfile"], 0)
	holds(t, s.outputs().Fargate["jobs"], "/jobs/")
	equal(t, "deletions", s.destroy().Calls.Counts()["eks:DeleteFargateProfile"], 2)
}

func TestTheEBSDriverMayUseTheClassesKeys(t *testing.T) {
	const kms = "arn:aws:kms:eu-west-1:123456789012:"
	s := start(t, with(small, "storageClasses: {a: {kmsKey: '"+kms+"key/1'}, b: {kmsKey: '"+kms+"alias/disks'}}"))
	s.apply(infra)
	name := filepath.Base(s.outputs().ServiceAccounts[ebsAccount])
	policy := got(s.iam.GetRolePolicy(t.Context(), &iam.GetRolePolicyInput{RoleName: &name, PolicyName: new("strake")}))(s)
	holds(t, got(url.PathUnescape(*policy.PolicyDocument))(s), kms+"key/1", `"kms:ResourceAliases":["alias/disks"]`, "kms:CreateGrant")
}

func TestKarpenterStaysWhileItHasNodes(t *testing.T) {
	s := start(t, with(small, "karpenter: {}")+"  own: {count: 1, eks: {managed: false}}\n")
	s.apply(infra)
	s.karpenterWas()
	s.edit("karpenter: {}", "")
	s.Strake(1, "apply --yes"+infra, "apply without --until")
	s.destroy()
}

func TestPlanAndStatusWarnOfExtendedSupport(t *testing.T) {
	const warning = "EKS's standard support for Kubernetes 1.33 ended on 2026-07-29"
	s := start(t, small)
	s.Strake(0, "validate", warning)
	s.apply(infra, warning)
	// The file is ahead of the cluster, whose version is the one that counts.
	s.edit(`"1.33"`, `"1.36"`)
	s.Strake(0, "status -o json", warning, `"endOfSupport": "2026-07-29"`)
}
