package kube

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The kinds of SystemWorkload.
const (
	KindDaemonSet   = "DaemonSet"
	KindDeployment  = "Deployment"
	KindStatefulSet = "StatefulSet"
	KindStaticPod   = "static pod"
)

// SystemWorkload is a workload in kube-system, or a control plane's static pod.
type SystemWorkload struct {
	Kind, Name string
	// Node is set for a static pod.
	Node              string
	Wanted, Available int32
	// Why says what keeps a pod from serving, if one has been found that does not.
	Why string

	selector *metav1.LabelSelector
}

// Is reports whether two have the same kind and name.
func (w SystemWorkload) Is(other SystemWorkload) bool {
	return w.Kind == other.Kind && w.Name == other.Name
}

// SystemWorkloads reads a workload's pods only if it lacks some, so a large cluster costs no more than a small one.
func (c *Client) SystemWorkloads(ctx context.Context) ([]SystemWorkload, error) {
	lists := []func(context.Context) ([]SystemWorkload, error){c.staticPods, c.daemonSets, c.deployments, c.statefulSets}
	found := make([][]SystemWorkload, len(lists))
	var group errgroup.Group
	for i, list := range lists {
		group.Go(func() error {
			return c.call(ctx, "list the workloads of kube-system", func(ctx context.Context) (err error) {
				found[i], err = list(ctx)
				return err
			})
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	all := slices.Concat(found...)
	for i, w := range all {
		if w.Available < w.Wanted && w.selector != nil {
			group.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, pingTimeout)
				defer cancel()
				all[i].Why = Explainer{c.CoreV1()}.Pods(ctx, metav1.NamespaceSystem, metav1.FormatLabelSelector(w.selector))
				return nil
			})
		}
	}
	return all, group.Wait()
}

func (c *Client) staticPods(ctx context.Context) (found []SystemWorkload, _ error) {
	list, err := c.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "tier=control-plane"})
	if err != nil {
		return nil, err
	}
	for _, pod := range list.Items {
		if !metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) {
			continue
		}
		w := SystemWorkload{Kind: KindStaticPod, Name: pod.Name, Node: pod.Spec.NodeName, Wanted: 1, Available: 1}
		if !serving(&pod) {
			w.Available, w.Why = 0, whyNotServing(&pod)
		}
		found = append(found, w)
	}
	return found, nil
}

func (c *Client) daemonSets(ctx context.Context) (found []SystemWorkload, _ error) {
	list, err := c.AppsV1().DaemonSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range list.Items {
		found = append(found, SystemWorkload{
			Kind: KindDaemonSet, Name: d.Name, Wanted: d.Status.DesiredNumberScheduled, Available: d.Status.NumberAvailable, selector: d.Spec.Selector,
		})
	}
	return found, nil
}

func (c *Client) deployments(ctx context.Context) (found []SystemWorkload, _ error) {
	list, err := c.AppsV1().Deployments(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, d := range list.Items {
		found = append(found, SystemWorkload{
			Kind: KindDeployment, Name: d.Name, Wanted: *d.Spec.Replicas, Available: d.Status.AvailableReplicas, selector: d.Spec.Selector,
		})
	}
	return found, nil
}

func (c *Client) statefulSets(ctx context.Context) (found []SystemWorkload, _ error) {
	list, err := c.AppsV1().StatefulSets(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, s := range list.Items {
		found = append(found, SystemWorkload{
			Kind: KindStatefulSet, Name: s.Name, Wanted: *s.Spec.Replicas, Available: s.Status.AvailableReplicas, selector: s.Spec.Selector,
		})
	}
	return found, nil
}
