package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Explainer says why something waits. What it cannot read it leaves out, since it only adds to another message.
type Explainer struct{ Core corev1client.CoreV1Interface }

// Pods says why the first of some pods that does not serve does not. It is empty if one page of them has no such pod.
func (e Explainer) Pods(ctx context.Context, namespace, selector string) string {
	pods, err := e.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: pageSize})
	if err != nil {
		return ""
	}
	for _, pod := range pods.Items {
		if !serving(&pod) && !leaving(&pod) && pod.Status.Phase != corev1.PodSucceeded {
			return "pod " + pod.Name + ": " + e.Pod(ctx, &pod)
		}
	}
	return ""
}

// Pod says why a pod does not serve.
func (e Explainer) Pod(ctx context.Context, pod *corev1.Pod) string {
	if pod.Spec.NodeName == "" {
		for _, volume := range pod.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil {
				if why := e.claim(ctx, pod.Namespace, source.ClaimName); why != "" {
					return why
				}
			}
		}
	}
	why := whyNotServing(pod)
	// A volume that cannot be mounted, or a network that cannot be set up, shows only in an event.
	if why == "ContainerCreating" || why == "PodInitializing" {
		if warning := e.Warning(ctx, pod); warning != "" {
			return warning
		}
	}
	return why
}

// claim is empty for one that is bound, or that waits for nothing but its pod's place.
func (e Explainer) claim(ctx context.Context, namespace, name string) string {
	claim, err := e.Core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil || claim.Status.Phase == corev1.ClaimBound {
		return ""
	}
	cause := e.Warning(ctx, claim)
	switch {
	case claim.Spec.StorageClassName == nil:
		cause = "it names no StorageClass, and the cluster has no default one, which kubernetes.storage gives"
	case cause == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] != "":
		cause = "it waits for the provisioner " + claim.Annotations["volume.kubernetes.io/storage-provisioner"]
	case cause == "" && *claim.Spec.StorageClassName == "":
		cause = "no PersistentVolume fits it"
	case cause == "":
		return ""
	}
	return fmt.Sprintf("its claim %s is not bound: %s", name, cause)
}

// Address says why a Service of type LoadBalancer has no address. It is empty for any other Service.
func (e Explainer) Address(ctx context.Context, service *corev1.Service) string {
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress)+len(service.Spec.ExternalIPs) > 0 {
		return ""
	}
	return cmp.Or(e.Warning(ctx, service), "no load balancer has given it one; kubernetes.loadBalancer brings one")
}

// Warning returns an object's last event of that type, if it has one.
func (e Explainer) Warning(ctx context.Context, object metav1.Object) string {
	selector := fields.Set{"involvedObject.uid": string(object.GetUID()), "type": corev1.EventTypeWarning}
	events, err := e.Core.Events(object.GetNamespace()).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	when := func(event corev1.Event) time.Time {
		return cmp.Or(event.LastTimestamp.Time, event.CreationTimestamp.Time)
	}
	last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return when(a).Compare(when(b)) })
	return explain(last.Reason, last.Message)
}
