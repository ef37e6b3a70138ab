package kube

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
)

// Workload is a ReplicaSet or StatefulSet that lost pods to a drain.
type Workload struct {
	Kind, Namespace, Name string
	// Ready is how many of its pods were Ready before.
	Ready int
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// replicas is a count of a workload's pods. It comes from the pods themselves: a controller's status lags behind.
type replicas struct {
	wanted int
	ready  map[string]bool
	// stuck is set if the missing pods are unschedulable and none is starting. Pods that do not exist yet do not count,
	// since the controller manager may be electing a leader.
	stuck bool
	// why says why one of the missing pods is not Ready.
	why string
}

// count returns zero replicas for a controller that is gone or of another kind.
func (c *Client) count(ctx context.Context, w Workload) (replicas, error) {
	var (
		wanted   *int32
		selector *metav1.LabelSelector
		// Why a pod is unschedulable, and why one that is starting is not Ready.
		noRoom, coming string
	)
	switch w.Kind {
	case "ReplicaSet":
		set, err := c.AppsV1().ReplicaSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return replicas{}, ignoreNotFound(err)
		}
		wanted, selector = set.Spec.Replicas, set.Spec.Selector
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure && condition.Status == corev1.ConditionTrue {
				noRoom = explain(condition.Reason, condition.Message)
			}
		}
	case "StatefulSet":
		set, err := c.AppsV1().StatefulSets(w.Namespace).Get(ctx, w.Name, metav1.GetOptions{})
		if err != nil {
			return replicas{}, ignoreNotFound(err)
		}
		wanted, selector = set.Spec.Replicas, set.Spec.Selector
	default:
		return replicas{}, nil
	}
	pods, err := c.podsOf(ctx, w.Namespace, selector)
	if err != nil {
		return replicas{}, err
	}
	r := replicas{wanted: int(*wanted), ready: map[string]bool{}}
	for _, pod := range pods {
		switch {
		case serving(&pod):
			r.ready[pod.Name] = true
		case leaving(&pod) || finished(&pod):
			// A StatefulSet makes the new pod only when the old one has gone.
			if w.Kind == "StatefulSet" {
				coming = pod.Name + " is terminating"
			}
		case unschedulable(&pod):
			noRoom = pod.Name + ": " + whyNotServing(&pod)
		default:
			coming = pod.Name + ": " + whyNotServing(&pod)
		}
	}
	r.stuck, r.why = noRoom != "" && coming == "", cmp.Or(coming, noRoom, "no new pod exists yet")
	return r, nil
}

// stuckTimer tracks how long a workload has been stuck, to decide whether to keep waiting for its pods.
type stuckTimer struct{ since time.Time }

func (t *stuckTimer) keepWaiting(r replicas, patience time.Duration) bool {
	if !r.stuck {
		t.since = time.Time{}
		return true
	}
	if t.since.IsZero() {
		t.since = time.Now()
	}
	return time.Since(t.since) < patience
}

// WaitEvictedReady waits until the workloads that a drain returned have as many Ready pods as before it. Call it
// after Uncordon, since some pods fit nowhere else. Pods for which the cluster has no room are not waited for.
func (c *Client) WaitEvictedReady(ctx context.Context, step *engine.Step, workloads []Workload, timeout time.Duration) error {
	timers, done := make([]stuckTimer, len(workloads)), make([]bool, len(workloads))
	return c.untilWritten(ctx, step, "wait for the evicted pods' replacements", timeout, listInterval, func(ctx context.Context) error {
		var problems []string
		for i, w := range workloads {
			if done[i] {
				continue
			}
			r, err := c.count(ctx, w)
			if err != nil {
				return err
			}
			switch wanted := min(w.Ready, r.wanted); {
			case len(r.ready) >= wanted:
				done[i] = true
			case timers[i].keepWaiting(r, c.patience):
				problems = append(problems, fmt.Sprintf("%s has %d of %d pods Ready (%s)", w, len(r.ready), wanted, r.why))
			default:
				done[i] = true
				step.Notef("not waiting for %s (%s)", w, r.why)
			}
		}
		return missing(problems)
	})
}
