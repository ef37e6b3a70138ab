package eks

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/strake-k8s/strake/internal/provider/aws/karpenter/karpentertest"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// These tests have a real API server behind the simulated cluster. No kubelet and no controller runs.

func (s *fixture) withChart() {
	s.Env = append(s.Env, "STRAKE_KARPENTER_CHART="+karpentertest.Chart(s.t))
}

func TestARealAPIServerAcceptsTheExample(t *testing.T) {
	examples(t, func(t *testing.T, file string) {
		s := startServing(t, file+"addons: {greeting: {manifests: [greeting.yaml]}}\n")
		s.Write("greeting.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}}\n")
		s.withChart()
		before := s.operators()
		s.apply("")

		ctx, all := t.Context(), metav1.ListOptions{}
		client, config := s.kube("")
		got(client.CoreV1().ConfigMaps("default").Get(ctx, "greeting", metav1.GetOptions{}))(s)
		classes := got(client.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{LabelSelector: "strake.dev/addon"}))(s).Items
		if len(classes) != 1 || classes[0].Provisioner != "ebs.csi.aws.com" || classes[0].Parameters["encrypted"] != "true" {
			t.Errorf("the storage classes are %v", classes)
		}
		controller := got(client.AppsV1().Deployments("kube-system").Get(ctx, "karpenter", metav1.GetOptions{}))(s)
		queue := corev1.EnvVar{Name: "INTERRUPTION_QUEUE", Value: s.outputs().KarpenterQueue}
		equal(t, "the controller knows its queue", slices.Contains(controller.Spec.Template.Spec.Containers[0].Env, queue), true)
		objects := got(dynamic.NewForConfig(config))(s)
		equal(t, "node pools", len(got(objects.Resource(nodePools).List(ctx, all))(s).Items), 1)
		class := got(objects.Resource(nodeClasses).List(ctx, all))(s).Items[0]
		name, _, _ := unstructured.NestedString(class.Object, "spec", "role")
		holds(t, s.trust(name), "ec2.amazonaws.com")
		s.Strake(0, "render karpenter", "role: "+name)
		s.Strake(0, "status", "system")

		// kubectl gets its tokens from the strake on its PATH.
		s.Write("kubeconfig", s.Strake(0, "kubeconfig").Stdout)
		testenv.Must(t, os.Symlink(got(os.Executable())(s), filepath.Join(s.Dir, "strake")))
		kubectl := exec.CommandContext(ctx, testenv.Program(t, "kubectl"), "--kubeconfig", filepath.Join(s.Dir, "kubeconfig"), "get", "nodes")
		kubectl.Env = s.Command(ctx, "").Env
		kubectl.Env = append(kubectl.Env, "PATH="+s.Dir)
		holds(t, string(got(kubectl.Output())(s)), "Ready")

		arn := regexp.MustCompile(`arn:aws:iam::\d+:role/\w+`).FindString(file)
		client, _ = s.kube(" --role " + arn)
		who := got(client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}))(s)
		holds(t, who.Status.UserInfo.Username, "assumed-role/"+filepath.Base(arn))

		s.destroy(before...)
	})
}

func karpenterTags(kind string) []string {
	return []string{
		"TagSpecification.1.ResourceType", kind, "TagSpecification.1.Tag.1.Key", "kubernetes.io/cluster/demo", "TagSpecification.1.Tag.1.Value", "owned",
		"TagSpecification.1.Tag.2.Key", nodePoolTag, "TagSpecification.1.Tag.2.Value", "general",
	}
}

func (s *fixture) karpenterProfile(name string) {
	s.t.Helper()
	s.plant("iam", "CreateInstanceProfile", "InstanceProfileName", name, "Path", "/karpenter/"+region+"/demo/1/",
		"Tags.member.1.Key", "kubernetes.io/cluster/demo", "Tags.member.1.Value", "owned", "Tags.member.2.Key", nodeClassTag, "Tags.member.2.Value", "general")
}

// karpenterWas plants what Karpenter makes for a node.
func (s *fixture) karpenterWas() {
	s.t.Helper()
	out := s.outputs()
	image := out.Pools["own"].Image
	s.plant("ec2", "CreateLaunchTemplate", append(karpenterTags("launch-template"), "LaunchTemplateName", "karpenter.k8s.aws/1", "LaunchTemplateData.ImageId", image)...)
	s.plant("ec2", "RunInstances", append(karpenterTags("instance"), "ImageId", image, "InstanceType", "t3.medium", "MinCount", "1", "MaxCount", "1",
		"SubnetId", append(out.PrivateSubnets, out.PublicSubnets...)[0], "SecurityGroupId.1", out.NodeSecurityGroup, "SecurityGroupId.2", out.EKSSecurityGroup)...)
	s.karpenterProfile("demo_1")
}

func TestNodeClassesAreRemovedBeforeKarpenter(t *testing.T) {
	const section = "karpenter: {nodeClasses: {general: {amiSelectorTerms: [{alias: al2023@latest}]}}}"
	plain := small + "  own: {count: 1, eks: {managed: false}}\n"
	s := startServing(t, plain)
	s.withChart()
	s.apply("")
	before := s.Holdings()

	// The test plays the controller, which clears a finalizer only while it is installed and has its role.
	whileRemoving := func(remove func()) {
		s.set(section)
		s.apply("")
		s.karpenterWas()
		client, config := s.kube("")
		classes, role := got(dynamic.NewForConfig(config))(s).Resource(nodeClasses), s.outputs().ServiceAccounts[karpenterAccount]
		class := got(classes.Get(t.Context(), "general", metav1.GetOptions{}))(s)
		class.SetFinalizers([]string{"karpenter.k8s.aws/termination"})
		got(classes.Update(t.Context(), class, metav1.UpdateOptions{}))(s)
		cleared := make(chan error, 1)
		go func() {
			cleared <- wait.Until(t.Context(), 5*time.Minute, wait.Interval, func(ctx context.Context) error {
				class, err := classes.Get(ctx, "general", metav1.GetOptions{})
				if err != nil || class.GetDeletionTimestamp() == nil {
					return errors.Join(err, errors.New("the class is not being deleted"))
				}
				_, installed := client.AppsV1().Deployments("kube-system").Get(ctx, "karpenter", metav1.GetOptions{})
				if !slices.ContainsFunc(s.Resources(), func(r sandbox.Resource) bool { return r.Name == filepath.Base(role) }) {
					installed = errors.New("the controller has lost its role")
				}
				class.SetFinalizers(nil)
				if _, err = classes.Update(ctx, class, metav1.UpdateOptions{}); err == nil && installed != nil {
					return wait.Final(installed)
				}
				return err
			})
		}()
		remove()
		testenv.Must(t, <-cleared)
	}
	whileRemoving(func() {
		s.edit(section, "")
		_, config := s.kube("")
		classes := got(dynamic.NewForConfig(config))(s).Resource(nodeClasses)
		foreignClass := got(classes.Get(t.Context(), "general", metav1.GetOptions{}))(s)
		foreignClass.Object["metadata"] = map[string]any{"name": "theirs"}
		got(classes.Create(t.Context(), foreignClass, metav1.CreateOptions{}))(s)
		s.Strake(1, "apply --yes", "delete EC2NodeClass theirs first")
		testenv.Must(t, classes.Delete(t.Context(), "theirs", metav1.DeleteOptions{}))
		s.apply("")
		equal(t, "what is left", strings.Join(s.Holdings(), "\n"), strings.Join(before, "\n"))
	})
	whileRemoving(func() { s.destroy() })
}

func TestRewritingAWSAuthKeepsNodeRoles(t *testing.T) {
	const user = "arn:aws:iam::123456789012:user/pat"
	s := startServing(t, with(small+"  own: {count: 1, eks: {managed: false}}\n", "authentication: config-map", "vpcCNI: {privileged: true}",
		"principals: {'arn:aws:iam::123456789012:role/teams/ops': {groups: [ops]}, '"+user+"': {username: pat}}"))
	s.apply(infra)
	client, _ := s.kube("")
	maps := client.CoreV1().ConfigMaps("kube-system")
	const others = "- {rolearn: 'arn:aws:iam::123456789012:role/theirs', username: theirs, groups: [system:nodes]}\n"
	_ = maps.Delete(t.Context(), "aws-auth", metav1.DeleteOptions{})
	got(maps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "aws-auth"}, Data: map[string]string{
		"mapRoles": others, "mapAccounts": "['210987654321']",
	}}, metav1.CreateOptions{}))(s)
	rows := func() map[string]string { return got(maps.Get(t.Context(), "aws-auth", metav1.GetOptions{}))(s).Data }
	privileged := func() bool {
		cni := got(client.AppsV1().DaemonSets("kube-system").Get(t.Context(), "aws-node", metav1.GetOptions{}))(s)
		context := cni.Spec.Template.Spec.Containers[0].SecurityContext
		return context != nil && context.Privileged != nil && *context.Privileged
	}

	s.apply("")
	holds(t, rows()["mapRoles"], "role/theirs", "role/ops", "role/"+filepath.Base(s.outputs().Pools["own"].Role), "system:node:{{EC2PrivateDNSName}}")
	holds(t, rows()["mapUsers"], user)
	equal(t, "the CNI is privileged", privileged(), true)

	s.edit(", '"+user+"': {username: pat}", "", "vpcCNI: {privileged: true}", "")
	s.planned("", "update aws-auth/kube-system", "update patch/aws-node")
	s.apply("")
	equal(t, "mapUsers", rows()["mapUsers"], "[]\n")
	equal(t, "mapAccounts", rows()["mapAccounts"], "['210987654321']")
	holds(t, rows()["mapRoles"], "role/theirs", "role/ops")
	equal(t, "the CNI is privileged", privileged(), false)

	// Nodes keep their row for as long as they run.
	own := "role/" + filepath.Base(s.outputs().Pools["own"].Role)
	s.edit("  own: {count: 1, eks: {managed: false}}\n", "")
	s.killAt("DeleteAutoScalingGroup", "apply --yes")
	holds(t, rows()["mapRoles"], own)
	s.apply("")
	equal(t, "the row is left", strings.Contains(rows()["mapRoles"], own), false)
}

// instances returns those of the self-managed pool.
func (s *fixture) instances() []string {
	s.t.Helper()
	out := got(s.scaling.DescribeAutoScalingGroups(s.t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{"strake_demo_own-1"}}))(s)
	return set(serving(scalingGroup(&out.AutoScalingGroups[0])))
}

// guard puts a pod on each node, under a budget that allows no eviction.
func (s *fixture) guard(client *kubernetes.Clientset) {
	s.t.Helper()
	ctx, labels := s.t.Context(), map[string]string{"app": "web"}
	for _, node := range got(client.CoreV1().Nodes().List(ctx, metav1.ListOptions{}))(s).Items {
		pod := got(client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "web-", Labels: labels, OwnerReferences: []metav1.OwnerReference{
				{APIVersion: "batch/v1", Kind: "Job", Name: "web", UID: "1", Controller: new(true)},
			}},
			Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: "web", Image: "web.invalid/web"}}},
		}, metav1.CreateOptions{}))(s)
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
		got(client.CoreV1().Pods("default").UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(s)
	}
	budget := got(client.PolicyV1().PodDisruptionBudgets("default").Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MaxUnavailable: new(intstr.FromInt(0)), Selector: &metav1.LabelSelector{MatchLabels: labels}},
	}, metav1.CreateOptions{}))(s)
	budget.Status.ObservedGeneration = budget.Generation
	got(client.PolicyV1().PodDisruptionBudgets("default").UpdateStatus(ctx, budget, metav1.UpdateOptions{}))(s)
}

func TestADisruptionBudgetDoesNotBlockDestroy(t *testing.T) {
	s := startServing(t, strings.Replace(small, "main: {count: 2}", "own: {count: 3, eks: {managed: false}}", 1))
	s.apply("")
	client, _ := s.kube("")
	s.Strake(0, "status")
	s.guard(client)
	old := s.instances()

	// A replacement honours the budget.
	s.edit("count: 3", "count: 3, labels: {tier: web}")
	s.planned("", "update launch-template/own", "update pool/own", "update nodes/own")
	s.interruptAt("default/web", "apply --yes")
	equal(t, "the instances", strings.Join(s.instances(), " "), strings.Join(old, " "))

	testenv.Must(t, client.PolicyV1().PodDisruptionBudgets("default").Delete(t.Context(), "web", metav1.DeleteOptions{}))
	s.killAt("TerminateInstanceInAutoScalingGroup", "apply --yes")
	equal(t, "instances ended after the kill", s.apply("").Counts()["autoscaling:TerminateInstanceInAutoScalingGroup"], 2)
	equal(t, "pods that were not evicted", len(got(client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{}))(s).Items), 0)
	if now := s.instances(); len(set(append(now, old...))) != 6 {
		t.Errorf("the instances were %v, and are %v", old, now)
	}
	s.edit("count: 3", "count: 2")
	equal(t, "instances drained and ended", s.apply("").Counts()["autoscaling:TerminateInstanceInAutoScalingGroup"], 1)

	// A pool of one gets its new node first, and ends with the size that it had.
	s.edit("count: 2", "count: 1")
	s.apply("")
	old = s.instances()
	s.edit("tier: web", "tier: api")
	s.killAt("TerminateInstanceInAutoScalingGroup", "apply --yes")
	if now := s.instances(); len(now) != 1 || now[0] == old[0] {
		t.Errorf("as %v ends, the instances in service are %v", old, now)
	}
	s.apply("")
	equal(t, "the count", s.outputs().Pools["own"].Count, 1)

	s.edit("own:", "renamed:", ", eks: {managed: false}", "")
	s.apply("", "drains and ends the nodes of strake_demo_own-1")

	// EKS would give up on the budget as it deletes a managed group.
	s.guard(client)
	s.edit("renamed:", "main:")
	equal(t, "deletions", s.interruptAt("default/web", "apply --yes").Counts()["eks:DeleteNodegroup"], 0)
	for _, node := range got(client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{}))(s).Items {
		equal(t, node.Name+" is cordoned", node.Spec.Unschedulable, false)
	}

	// A destroy does not honour it.
	s.destroy()
}
