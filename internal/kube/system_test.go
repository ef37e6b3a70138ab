package kube

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/testenv"
)

func saysWhatSystemPodsLack(t *testing.T, s *fixture) {
	ctx := t.Context()
	s.broken.Store(true)
	s.deploy("coredns", 2)
	// No controller runs for DaemonSets, so the test writes this one's status.
	sets := s.AppsV1().DaemonSets("kube-system")
	set := must(sets.Create(ctx, &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy"},
		Spec:       appsv1.DaemonSetSpec{Selector: selector("proxy"), Template: template("proxy")},
	}, metav1.CreateOptions{}))(t)
	status := func(updated, available int32) {
		set.Status = appsv1.DaemonSetStatus{ObservedGeneration: 1, DesiredNumberScheduled: 2, UpdatedNumberScheduled: updated, NumberAvailable: available}
		set = must(sets.UpdateStatus(ctx, set, metav1.UpdateOptions{}))(t)
	}

	var told notes
	done := background(func() error { return s.WaitSystemPods(ctx, told.step(), long) })
	told.await(t, "ImagePullBackOff")
	told.await(t, "Deployment coredns: 0 of 2 pods are available")
	testenv.WantError(t, s.WaitSystemPods(ctx, nil, brief), "pod coredns-", "ImagePullBackOff", "DaemonSet kube-proxy: the controller manager has not seen")
	s.broken.Store(false)
	status(1, 2)
	told.await(t, "waiting: DaemonSet kube-proxy: 1 of 2 pods are up to date\n")
	status(2, 1)
	told.await(t, "waiting: DaemonSet kube-proxy: 1 of 2 pods are available\n")
	status(2, 2)
	testenv.Must(t, <-done)
}
