package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestWhatAnUpgradeAsksOfAControlPlane(t *testing.T) {
	t.Parallel()
	c, ctx := connect(t, cplane.Start(t)), t.Context()
	addNode(t, c, "c1", corev1.ConditionTrue)
	testenv.Must(t, c.NoteCRISocket(ctx, "c1", "unix:///socket"))
	if got := must(c.Nodes(ctx))(t)["c1"].Annotations["kubeadm.alpha.kubernetes.io/cri-socket"]; got != "unix:///socket" {
		t.Errorf("the annotation is %q", got)
	}

	pods := c.CoreV1().Pods(metav1.NamespaceSystem)
	report := func(component string, ready corev1.ConditionStatus) {
		pod := must(pods.Get(ctx, component+"-c1", metav1.GetOptions{}))(t)
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}
		must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(t)
	}
	for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		testenv.Must(t, create(ctx, pods.Create, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: component + "-c1", Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"}},
			Spec:       corev1.PodSpec{NodeName: "c1", Containers: []corev1.Container{{Name: component, Image: component}}},
		}))
		report(component, corev1.ConditionTrue)
	}
	testenv.Must(t, c.WaitControlPlanePods(ctx, nil, "c1", long))

	// A pod that keeps crashing is Running too.
	report("kube-scheduler", corev1.ConditionFalse)
	testenv.WantError(t, c.WaitControlPlanePods(ctx, nil, "c1", brief), "kube-scheduler-c1")
}
