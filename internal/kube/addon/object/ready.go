package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/wait"
)

// Await waits until objects are ready.
func (w Writer) Await(ctx context.Context, objects []Object) error {
	waiting := slices.Clone(objects)
	return w.Until(ctx, kube.UnlessEtcdFull(w.Core, func(ctx context.Context) error {
		reasons := make([]error, len(waiting))
		err := Each(waiting, func(i int, o Object) error {
			live, err := w.get(ctx, o.Ref())
			if reasons[i] = readiness(o, live); live != nil {
				reasons[i] = w.explain(ctx, live, reasons[i])
			}
			return err
		})
		if err != nil {
			return err
		}
		var rest []Object
		for i, reason := range reasons {
			if reason != nil {
				rest = append(rest, waiting[i])
			}
		}
		waiting = rest
		return errors.Join(reasons...)
	}))
}

func readiness(o Object, live *unstructured.Unstructured) error {
	ref := o.Ref()
	if live == nil {
		if Expires(o.Unstructured) {
			return nil
		}
		return fmt.Errorf("%s does not exist", ref)
	}
	// A claim may bind only when a pod uses it, and then that pod is what waits.
	paused, _, _ := unstructured.NestedBool(live.Object, "spec", "paused")
	suspended, _, _ := unstructured.NestedBool(live.Object, "spec", "suspend")
	job := ref.is("batch", "Job")
	if ref.is("", "PersistentVolumeClaim") || paused && ref.is("apps", "Deployment") || suspended && job {
		return nil
	}
	if ref.is("apiregistration.k8s.io", "APIService") {
		return available(live)
	}
	result, err := status.Compute(live)
	if err != nil {
		// This kind has its own form of status, which has nothing that Strake can wait for.
		return nil //nolint:nilerr // See above.
	}
	completed, _, _ := unstructured.NestedString(live.Object, "status", "completionTime")
	switch {
	case job && result.Status == status.FailedStatus:
		return wait.Final(fmt.Errorf("%s failed: see its pods' logs, and delete it to have it run again", ref))
	case result.Status != status.CurrentStatus, job && completed == "":
		return fmt.Errorf("%s is not ready: %s", ref, result.Message)
	}
	return nil
}

// typed reads the parts of a live object that T has. The server has checked them.
func typed[T any](live *unstructured.Unstructured) *T {
	var object T
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &object)
	return &object
}

type withConditions struct {
	Status struct {
		Conditions []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

func available(service *unstructured.Unstructured) error {
	message := "it has not been checked"
	for _, condition := range typed[withConditions](service).Status.Conditions {
		if message = condition.Message; condition.Type == "Available" && condition.Status == metav1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("%s is not available: %s", RefOf(service), message)
}

type withSelector struct {
	Spec struct {
		Selector *metav1.LabelSelector `json:"selector"`
	} `json:"spec"`
}

// explain adds to the reason why an object is not ready what its pods wait for. A Service is not ready without its
// address, and a DaemonSet does not wait for a dead node.
func (w Writer) explain(ctx context.Context, live *unstructured.Unstructured, reason error) error {
	ref, explainer := RefOf(live), kube.Explainer{Core: w.Core}
	var cause string
	switch {
	case ref.is("", "Service"):
		if why := explainer.Address(ctx, typed[corev1.Service](live)); why != "" {
			return fmt.Errorf("%s has no address: %s", ref, why)
		}
	case reason == nil:
	case ref.is("apps", "DaemonSet") && w.lacksOnlyDeadNodes(ctx, typed[appsv1.DaemonSet](live)):
		return nil
	case ref.is("", "Pod"):
		cause = explainer.Pod(ctx, typed[corev1.Pod](live))
	case ref.stage() == workloads:
		if selector := typed[withSelector](live).Spec.Selector; selector != nil {
			cause = cmp.Or(explainer.Pods(ctx, ref.Namespace, metav1.FormatLabelSelector(selector)), explainer.Warning(ctx, live))
		}
	}
	if cause == "" {
		return reason
	}
	return fmt.Errorf("%w; %s", reason, cause)
}

// lacksOnlyDeadNodes reports whether some of a DaemonSet's pods are on nodes that no longer report, and all others are available.
func (w Writer) lacksOnlyDeadNodes(ctx context.Context, set *appsv1.DaemonSet) bool {
	missing := int(set.Status.DesiredNumberScheduled - set.Status.NumberAvailable)
	if missing == 0 || set.Status.ObservedGeneration != set.Generation {
		return false
	}
	pods, err := w.Core.Pods(set.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector)})
	if err != nil {
		return false
	}
	for _, pod := range pods.Items {
		if podutils.IsPodReady(&pod) {
			continue
		}
		node, err := w.Core.Nodes().Get(ctx, nodeOf(&pod), metav1.GetOptions{})
		if err != nil || !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnreachable }) {
			return false
		}
		missing--
	}
	return missing <= 0
}

// nodeOf returns the node of a DaemonSet's pod, which until it is scheduled stands only in its affinity.
func nodeOf(pod *corev1.Pod) string {
	if a := pod.Spec.Affinity; pod.Spec.NodeName == "" && a != nil && a.NodeAffinity != nil {
		return cmp.Or(kube.NodesOf(a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)...)
	}
	return pod.Spec.NodeName
}
