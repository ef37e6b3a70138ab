package kube

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestHealth(t *testing.T) {
	t.Parallel()
	c := connect(t, cplane.Start(t, cplane.WithEtcdQuota(8<<20)))
	addNode(t, c, "sick", corev1.ConditionFalse)
	t.Run("reads the system's workloads", func(t *testing.T) { readsSystemWorkloads(t, c) })
	t.Run("reads pressure", func(t *testing.T) {
		must(c.CoreV1().Nodes().PatchStatus(t.Context(), "sick", []byte(`{"status": {"conditions": [
			{"type": "DiskPressure", "status": "True"}, {"type": "MemoryPressure", "status": "False"}]}}`)))(t)
		if got := node(t, c, "sick").Pressure; got != "DiskPressure" {
			t.Errorf("the pressure is %q", got)
		}
	})
	t.Run("names a full etcd", func(t *testing.T) { namesAFullEtcd(t, c) })
}

func readsSystemWorkloads(t *testing.T, c *Client) {
	ctx, pods := t.Context(), c.CoreV1().Pods("kube-system")
	testenv.Must(t, create(ctx, c.AppsV1().Deployments("kube-system").Create, &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "coredns"},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2)), Selector: selector("dns"), Template: template("dns")},
	}))
	set := must(c.AppsV1().DaemonSets("kube-system").Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"},
		Spec:       appsv1.DaemonSetSpec{Selector: selector("proxy"), Template: template("proxy")},
	}, metav1.CreateOptions{}))(t)
	set.Status = appsv1.DaemonSetStatus{DesiredNumberScheduled: 3, NumberAvailable: 3}
	must(c.AppsV1().DaemonSets("kube-system").UpdateStatus(ctx, set, metav1.UpdateOptions{}))(t)
	static, mirror := map[string]string{"tier": "control-plane"}, map[string]string{corev1.MirrorPodAnnotationKey: "hash"}
	for _, meta := range []metav1.ObjectMeta{
		{Name: "coredns-1", Labels: map[string]string{"app": "dns"}},
		{Name: "etcd-sick", Labels: static, Annotations: mirror},
		{Name: "not-static", Labels: static},
	} {
		spec := template("").Spec
		spec.NodeName = "sick"
		pod := must(pods.Create(ctx, &corev1.Pod{ObjectMeta: meta, Spec: spec}, metav1.CreateOptions{}))(t)
		pod.Status = waiting("CrashLoopBackOff")
		must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(t)
	}
	var got strings.Builder
	for _, w := range must(c.SystemWorkloads(ctx))(t) {
		fmt.Fprintf(&got, "%s %s on %q %d/%d %q\n", w.Kind, w.Name, w.Node, w.Available, w.Wanted, w.Why)
	}
	if got.String() != `static pod etcd-sick on "sick" 0/1 "CrashLoopBackOff"
DaemonSet kube-proxy on "" 3/3 ""
Deployment coredns on "" 0/2 "pod coredns-1: CrashLoopBackOff"
` {
		t.Errorf("the workloads are:\n%s", &got)
	}
}

func namesAFullEtcd(t *testing.T, c *Client) {
	ctx := t.Context()
	var err error
	for i := 0; err == nil; i++ {
		err = create(ctx, c.CoreV1().ConfigMaps("default").Create, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}, Data: map[string]string{"text": strings.Repeat("x", 500_000)},
		})
	}
	_, drainErr := c.Drain(ctx, nil, "sick", DrainOptions{Timeout: long})
	// Nothing here runs out of time, so each error is one that ended a wait.
	waits := map[string]<-chan error{
		"a wait for Ready":       background(func() error { return c.WaitReady(ctx, "sick", "", long) }),
		"a wait for a heartbeat": background(func() error { return c.WaitAlive(ctx, "sick", time.Time{}, long) }),
		"a wait for pods":        background(func() error { return c.WaitSystemPods(ctx, nil, long) }),
	}
	verifier := &verifier{api: c, namespace: "verify"}
	_, verifyErr := verifier.prepare(ctx)
	errs := map[string]error{"a write": err, "a drain": drainErr, "verify": verifyErr}
	for name, result := range waits {
		errs[name] = <-result
	}
	for name, err := range errs {
		if !errors.Is(err, ErrEtcdFull) || strings.Contains(err.Error(), "gave up") {
			t.Errorf("%s ends with %v", name, err)
		}
	}
	if _, found, err := c.Node(ctx, "sick"); !found {
		t.Errorf("a read fails too: %v", err)
	}
}
