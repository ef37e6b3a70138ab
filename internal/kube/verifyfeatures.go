package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/wait"
)

// cloudTimeout is for what a cloud has to make: a volume, or a load balancer and its name in DNS.
const cloudTimeout = 6 * time.Minute

// Features are what Verify proves beside the pod network.
type Features struct{ Storage, Policy, LoadBalancer, Metrics bool }

// checkFeatures proves each that is on, all at once. The servers run already.
func (v *verifier) checkFeatures(ctx context.Context, on Features, servers []*corev1.Pod) []Check {
	var checks []*Check
	var checking sync.WaitGroup
	start := func(wanted bool, name string, check func(context.Context) (detail string, err error)) {
		if wanted {
			c := &Check{Name: name}
			checks = append(checks, c)
			checking.Go(func() { c.Detail, c.Err = check(ctx) })
		}
	}
	start(on.Storage, "storage", v.checkStorage)
	start(on.Policy, "NetworkPolicy", v.checkPolicy)
	start(on.LoadBalancer, "LoadBalancer", v.checkLoadBalancer)
	start(on.Metrics, "metrics", func(ctx context.Context) (string, error) { return v.checkMetrics(ctx, servers) })
	checking.Wait()
	results := make([]Check, len(checks))
	for i, c := range checks {
		results[i] = *c
	}
	return results
}

// await creates a pod, and returns it once done holds. One that fails first is an error.
func (v *verifier) await(ctx context.Context, pod *corev1.Pod, timeout time.Duration, done func(*corev1.Pod) bool) (*corev1.Pod, error) {
	api, name := v.api.CoreV1().Pods(v.namespace), pod.Name
	if err := v.api.call(ctx, "create the pod "+name, func(ctx context.Context) error { return create(ctx, api.Create, pod) }); err != nil {
		return nil, err
	}
	err := v.api.until(ctx, v.step, "run the pod "+name, timeout, listInterval, func(ctx context.Context) (err error) {
		if pod, err = api.Get(ctx, name, metav1.GetOptions{}); err != nil || done(pod) {
			return err
		}
		if err = errors.New(Explainer{v.api.CoreV1()}.Pod(ctx, pod)); finished(pod) {
			return wait.Final(err)
		}
		return err
	})
	return pod, err
}

func (v *verifier) complete(ctx context.Context, pod *corev1.Pod, timeout time.Duration) error {
	_, err := v.await(ctx, pod, timeout, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	return err
}

// checkStorage has one pod write to a claim of the default class, and another read that after it.
func (v *verifier) checkStorage(ctx context.Context) (string, error) {
	const detail = "a second pod reads what the first wrote to a claim"
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: verifyName}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	err := v.api.call(ctx, "create a claim", func(ctx context.Context) error {
		return create(ctx, v.api.CoreV1().PersistentVolumeClaims(v.namespace).Create, claim)
	})
	for _, step := range [][2]string{{"writer", "echo " + v.namespace + " >/data/proof"}, {"reader", "grep " + v.namespace + " /data/proof"}} {
		if err != nil {
			break
		}
		// The scheduler places the pod, since that is what has a volume made.
		pod := v.pod(step[0], "", corev1.Container{
			Name: step[0], Command: []string{"sh", "-c", step[1]}, VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}},
		})
		pod.Spec.SecurityContext.FSGroup = pod.Spec.SecurityContext.RunAsGroup
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: onOneOf(v.nodes)}}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}}}
		err = v.complete(ctx, pod, cloudTimeout)
	}
	return detail, err
}

func onOneOf(nodes []string) *corev1.NodeSelector {
	var selector corev1.NodeSelector
	for _, node := range nodes {
		selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		})
	}
	return &selector
}

// checkPolicy guards a server, and wants one client to get through and then another not to.
func (v *verifier) checkPolicy(ctx context.Context) (string, error) {
	const detail = "one pod is let in and another kept out"
	role := func(name string) metav1.LabelSelector {
		return metav1.LabelSelector{MatchLabels: map[string]string{verifyName: name}}
	}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Name: verifyName}, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: role("guarded"),
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{From: []networkingv1.NetworkPolicyPeer{{PodSelector: new(role("allowed"))}}}},
	}}
	err := v.api.call(ctx, "create a NetworkPolicy", func(ctx context.Context) error {
		return create(ctx, v.api.NetworkingV1().NetworkPolicies(v.namespace).Create, policy)
	})
	if err != nil {
		return detail, err
	}
	first, last := v.nodes[0], v.nodes[len(v.nodes)-1]
	server := v.server("guarded", last)
	server.Labels = role("guarded").MatchLabels
	if server, err = v.await(ctx, server, startTimeout, func(pod *corev1.Pod) bool { return serving(pod) && pod.Status.PodIP != "" }); err != nil {
		return detail, err
	}
	page := target(last, server.Status.PodIP, server.Name)
	allowed := v.client("allowed", first, []probe{{container: "allowed", targets: []string{page}}})
	allowed.Labels = role("allowed").MatchLabels
	if err := v.complete(ctx, allowed, startTimeout+probeTimeout); err != nil {
		return detail, err
	}
	// On the server's own node, where packets pass only a bridge.
	return detail, v.complete(ctx, v.pod("denied", last, corev1.Container{Name: "denied", Command: []string{
		"sh", "-c", escape(`if timeout 2 wget -q -O /dev/null "${1#*=}"; then echo "it got through the policy"; exit 1; fi`), "denied", page,
	}}), startTimeout)
}

// checkLoadBalancer has a pod fetch a page through the address that a Service is given.
func (v *verifier) checkLoadBalancer(ctx context.Context) (address string, err error) {
	services, service := v.api.CoreV1().Services(v.namespace), verifyService()
	service.Name, service.Spec.Type = "balanced", corev1.ServiceTypeLoadBalancer
	if err := v.api.call(ctx, "create a Service", func(ctx context.Context) error { return create(ctx, services.Create, service) }); err != nil {
		return "", err
	}
	err = v.api.until(ctx, v.step, "wait for the Service's address", cloudTimeout, listInterval, func(ctx context.Context) error {
		current, err := services.Get(ctx, service.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if why := (Explainer{v.api.CoreV1()}).Address(ctx, current); why != "" {
			return errors.New(why)
		}
		address = cmp.Or(current.Status.LoadBalancer.Ingress[0].IP, current.Status.LoadBalancer.Ingress[0].Hostname)
		return nil
	})
	if err != nil {
		return "", err
	}
	fetch := probe{container: "balanced", targets: []string{target(address, address, v.namespace)}, timeout: cloudTimeout}
	return address, v.complete(ctx, v.client("balanced", v.nodes[0], []probe{fetch}), startTimeout+cloudTimeout)
}

// checkMetrics waits until the metrics API has figures for the node of each server.
func (v *verifier) checkMetrics(ctx context.Context, servers []*corev1.Pod) (string, error) {
	return fmt.Sprintf("of %d nodes", len(servers)), v.api.until(ctx, v.step, "read the nodes' metrics", startTimeout, listInterval, func(ctx context.Context) error {
		for _, pod := range servers {
			if err := v.api.Discovery().RESTClient().Get().AbsPath("/apis/metrics.k8s.io/v1beta1/nodes", pod.Spec.NodeName).Do(ctx).Error(); err != nil {
				return fmt.Errorf("there are none for %s yet: %w", pod.Spec.NodeName, err)
			}
		}
		return nil
	})
}
