package kube

import (
	"maps"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestNoPodIsEvictedBeforeTheControllersHaveSeenTheCordon(t *testing.T) {
	t.Parallel()
	s := newFixture(t, workloadPlane(t), "shop", 2)
	s.deploy("web", 1)
	before := s.serving("web")
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: "kube-controller-manager"}}
	testenv.Must(t, create(t.Context(), s.CoordinationV1().Leases(metav1.NamespaceSystem).Create, lease))

	var told notes
	drained := background(func() error { return s.drain(told.step(), 0, DrainOptions{Timeout: long}) })
	told.await(t, "has not seen the cordon")
	if now := s.serving("web"); !maps.Equal(before, now) {
		t.Errorf("the pods went from %v to %v", before, now)
	}
	edit(t, s.Client, "shop-0", func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	})
	testenv.Must(t, <-drained)
	s.await("web", 1)
	s.wantAllOn("web", 1)
}

func TestDrainAllEmptiesItsNodesOrLiftsEveryCordon(t *testing.T) {
	t.Parallel()
	s := newFixture(t, workloadPlane(t), "shop", 3)
	s.deploy("web", 1)
	s.protect("web", "held")
	leaving := s.nodes[:2]
	cordoned := func() (n int) {
		for _, name := range leaving {
			if must(s.CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{}))(t).Spec.Unschedulable {
				n++
			}
		}
		return n
	}
	_, err := s.DrainAll(t.Context(), nil, leaving, DrainOptions{Timeout: time.Second})
	if err == nil || cordoned() != 0 {
		t.Fatalf("held by a budget: got %v, with %d nodes cordoned", err, cordoned())
	}

	testenv.Must(t, s.PolicyV1().PodDisruptionBudgets(s.namespace).Delete(t.Context(), "held", metav1.DeleteOptions{}))
	must(s.DrainAll(t.Context(), nil, leaving, DrainOptions{Timeout: long}))(t)
	s.await("web", 1)
	if s.wantAllOn("web", 2); cordoned() != 2 {
		t.Errorf("%d nodes are cordoned", cordoned())
	}
}
