package kube

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Blocker is a PodDisruptionBudget that allows no disruption.
type Blocker struct {
	Namespace, Name string
	// Pods are the pods that it protects, and Nodes are where they run, both sorted.
	Pods, Nodes []string
}

func (b Blocker) String() string {
	return fmt.Sprintf("PodDisruptionBudget %s/%s allows no disruption of %s on %s", b.Namespace, b.Name, some(b.Pods, ", "), some(b.Nodes, ", "))
}

// Budgets returns the budgets that would block a drain now.
func (c *Client) Budgets(ctx context.Context) ([]Blocker, error) {
	var blockers []Blocker
	err := c.call(ctx, "list PodDisruptionBudgets", func(ctx context.Context) error {
		blockers = nil
		budgets, err := c.PolicyV1().PodDisruptionBudgets(metav1.NamespaceAll).List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, budget := range budgets.Items {
			if budget.Status.DisruptionsAllowed > 0 || budget.Spec.Selector == nil {
				continue
			}
			pods, err := c.podsOf(ctx, budget.Namespace, budget.Spec.Selector)
			if err != nil {
				return err
			}
			blocker := Blocker{Namespace: budget.Namespace, Name: budget.Name}
			for _, pod := range pods {
				if holds(&budget, &pod) {
					blocker.Pods, blocker.Nodes = append(blocker.Pods, pod.Name), append(blocker.Nodes, pod.Spec.NodeName)
				}
			}
			if len(blocker.Pods) > 0 {
				slices.Sort(blocker.Nodes)
				blocker.Nodes = slices.Compact(blocker.Nodes)
				blockers = append(blockers, blocker)
			}
		}
		return nil
	})
	return blockers, err
}

// holds reports whether an exhausted budget blocks the eviction of one of its pods.
func holds(budget *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
	if owner := metav1.GetControllerOf(pod); pod.Status.Phase != corev1.PodRunning || leaving(pod) || owner != nil && owner.Kind == "DaemonSet" {
		return false
	}
	if serving(pod) {
		return true
	}
	if policy := budget.Spec.UnhealthyPodEvictionPolicy; policy != nil && *policy == policyv1.AlwaysAllow {
		return false
	}
	return budget.Status.CurrentHealthy < budget.Status.DesiredHealthy || budget.Status.DesiredHealthy == 0
}

// budgetsOf names the budgets that cover a pod.
func (c *Client) budgetsOf(ctx context.Context, pod *corev1.Pod) ([]string, error) {
	budgets, err := c.PolicyV1().PodDisruptionBudgets(pod.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, budget := range budgets.Items {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			names = append(names, budget.Namespace+"/"+budget.Name)
		}
	}
	return names, nil
}

func (c *Client) podsOf(ctx context.Context, namespace string, selector *metav1.LabelSelector) ([]corev1.Pod, error) {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return nil, err
	}
	pods, err := c.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: parsed.String()})
	if err != nil {
		return nil, err
	}
	return pods.Items, nil
}
