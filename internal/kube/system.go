package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
)

// WaitSystemPods waits until every DaemonSet and Deployment in kube-system has rolled out and every pod there is Ready.
func (c *Client) WaitSystemPods(ctx context.Context, step *engine.Step, timeout time.Duration) error {
	return c.untilWritten(ctx, step, "wait for the pods of kube-system", timeout, listInterval, func(ctx context.Context) error {
		daemonSets, err := c.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		deployments, err := c.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		pods, err := c.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}

		// Pods come first: they say why.
		var problems []string
		for _, pod := range pods.Items {
			if !serving(&pod) && !finished(&pod) && !leaving(&pod) {
				problems = append(problems, fmt.Sprintf("pod %s: %s", pod.Name, whyNotServing(&pod)))
			}
		}
		for _, d := range daemonSets.Items {
			s := d.Status
			if d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
				s.UpdatedNumberScheduled = s.DesiredNumberScheduled
			}
			problems = append(problems, rollout("DaemonSet "+d.Name, s.ObservedGeneration >= d.Generation,
				s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, 0))
		}
		for _, d := range deployments.Items {
			s := d.Status
			problems = append(problems, rollout("Deployment "+d.Name, s.ObservedGeneration >= d.Generation,
				*d.Spec.Replicas, s.UpdatedReplicas, s.AvailableReplicas, s.Replicas-s.UpdatedReplicas))
		}
		return missing(slices.DeleteFunc(problems, func(p string) bool { return p == "" }))
	})
}

// rollout says what a rollout still lacks, if anything.
func rollout(name string, observed bool, wanted, updated, available, old int32) string {
	switch {
	case !observed:
		return name + ": the controller manager has not seen its latest change"
	case updated < wanted:
		return fmt.Sprintf("%s: %d of %d pods are up to date", name, updated, wanted)
	case old > 0:
		return name + ": old pods still run"
	case available < wanted:
		return fmt.Sprintf("%s: %d of %d pods are available", name, available, wanted)
	}
	return ""
}
