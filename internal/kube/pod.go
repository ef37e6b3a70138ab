package kube

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

func podName(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func leaving(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

// serving reports whether a Service sends traffic to the pod.
func serving(pod *corev1.Pod) bool {
	return !leaving(pod) && !finished(pod) && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func unschedulable(pod *corev1.Pod) bool {
	return condition(pod, corev1.PodScheduled).Status == corev1.ConditionFalse
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// whyNotServing says why a pod is not serving.
func whyNotServing(pod *corev1.Pod) string {
	if unschedulable(pod) {
		c := condition(pod, corev1.PodScheduled)
		return explain(c.Reason, c.Message)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return explain(waiting.Reason, waiting.Message)
		}
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return explain(fmt.Sprintf("%s exited with status %d", container.Name, ended.ExitCode), ended.Message)
		}
	}
	if pod.Status.Phase == corev1.PodRunning {
		return "running but not Ready"
	}
	return explain(cmp.Or(pod.Status.Reason, string(pod.Status.Phase)), pod.Status.Message)
}

// explain puts a reason and its message on one line.
func explain(reason, message string) string {
	if message = strings.Join(strings.Fields(message), " "); message == "" {
		return reason
	}
	return reason + " (" + message + ")"
}
