//go:build linux

package main

import (
	"context"
	"fmt"
	"net/netip"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/strake-k8s/strake/internal/kube"
)

const (
	// The namespaces belong to ten teams, and each runs ten apps.
	namespaces, teams, apps = 100, 10, 10
	// localPods fill the measured node. Each is of another namespace or app, so each brings rules of its own.
	localPods = 110
	probePort = 9999
)

// cluster is the objects in the API.
type cluster struct {
	*kube.Client
	nodes, pods, policies int
}

func nodeName(i int) string { return fmt.Sprint("node-", i) }

func nodeAddress(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{172, 16, byte(i / 250), byte(1 + i%250)})
}

func namespaceOf(i int) string { return fmt.Sprint("space-", i%namespaces) }

func appOf(i int) map[string]string {
	return map[string]string{"app": fmt.Sprint("app-", i/namespaces%apps)}
}

// place returns a pod's node, and its number there.
func (c cluster) place(pod int) (node, number int) {
	if pod < localPods {
		return 0, pod
	}
	return 1 + (pod-localPods)%(c.nodes-1), (pod - localPods) / (c.nodes - 1)
}

func (c cluster) podAddress(pod int) netip.Addr {
	node, number := c.place(pod)
	return netip.AddrFrom4([4]byte{10, byte(node >> 8), byte(node), byte(2 + number)})
}

func (c cluster) fill(ctx context.Context) error {
	for _, kind := range []struct {
		count  int
		create func(context.Context, int) error
	}{{namespaces, c.createNamespace}, {c.nodes, c.createNode}, {c.pods, c.createPod}, {c.policies - 1, c.createPolicy}} {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(16)
		for i := range kind.count {
			group.Go(func() error { return kind.create(ctx, i) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	_, err := c.NetworkingV1().NetworkPolicies(namespaceOf(0)).Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: "probe"},
		Spec: networkingv1.NetworkPolicySpec{PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}, Egress: []networkingv1.NetworkPolicyEgressRule{{
			To:    []networkingv1.NetworkPolicyPeer{{NamespaceSelector: &metav1.LabelSelector{}, PodSelector: metav1.SetAsLabelSelector(map[string]string{"open": "true"})}},
			Ports: []networkingv1.NetworkPolicyPort{{Protocol: new(corev1.ProtocolUDP), Port: new(intstr.FromInt(probePort))}},
		}}},
	}, metav1.CreateOptions{})
	return err
}

func teamOf(i int) map[string]string { return map[string]string{"team": fmt.Sprint("team-", i%teams)} }

func (c cluster) createNamespace(ctx context.Context, i int) error {
	_, err := c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceOf(i), Labels: teamOf(i)}}, metav1.CreateOptions{})
	return err
}

func (c cluster) createNode(ctx context.Context, i int) error {
	_, err := c.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: nodeName(i)}, Spec: corev1.NodeSpec{PodCIDR: fmt.Sprintf("10.%d.%d.0/24", i>>8, i&255)},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: nodeAddress(i).String()}}},
	}, metav1.CreateOptions{})
	return err
}

func (c cluster) createPod(ctx context.Context, i int) error {
	node, _ := c.place(i)
	labels, pods := appOf(i), c.CoreV1().Pods(namespaceOf(i))
	labels["open"], labels["pod-template-hash"], labels["version"] = "true", fmt.Sprintf("%010x", i/7), "1.2.3"
	pod, err := pods.Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i), Labels: labels},
		Spec: corev1.PodSpec{NodeName: nodeName(node), Containers: []corev1.Container{{
			Name: "app", Image: "registry.invalid/app:1.2.3", Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
		}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	pod.Status.Phase, pod.Status.PodIP = corev1.PodRunning, c.podAddress(i).String()
	_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}

// createPolicy lets one app take calls from an app of another team, and call a third team's named ports and a block.
func (c cluster) createPolicy(ctx context.Context, i int) error {
	http := []networkingv1.NetworkPolicyPort{{Port: new(intstr.FromString("http"))}}
	_, err := c.NetworkingV1().NetworkPolicies(namespaceOf(i)).Create(ctx, &networkingv1.NetworkPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("policy-", i)},
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: appOf(i)},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{Ports: http, From: []networkingv1.NetworkPolicyPeer{
				{NamespaceSelector: metav1.SetAsLabelSelector(teamOf(i + 1)), PodSelector: metav1.SetAsLabelSelector(appOf(i * 13))}, {PodSelector: &metav1.LabelSelector{}},
			}}},
			Egress: []networkingv1.NetworkPolicyEgressRule{
				{Ports: http, To: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: metav1.SetAsLabelSelector(teamOf(i + 2))}}},
				{To: []networkingv1.NetworkPolicyPeer{{IPBlock: &networkingv1.IPBlock{CIDR: "198.51.100.0/24", Except: []string{"198.51.100.64/26"}}}}},
			},
		},
	}, metav1.CreateOptions{})
	return err
}

func (c cluster) setPolicy(ctx context.Context, open bool) error {
	port := map[bool]int{true: probePort, false: 1}[open]
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/egress/0/ports/0/port", "value": %d}]`, port)
	_, err := c.NetworkingV1().NetworkPolicies(namespaceOf(0)).Patch(ctx, "probe", types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

func (c cluster) setLabel(ctx context.Context, open bool) error {
	patch := fmt.Appendf(nil, `{"metadata": {"labels": {"open": "%t"}}}`, open)
	_, err := c.CoreV1().Pods(namespaceOf(c.pods-1)).Patch(ctx, fmt.Sprint("pod-", c.pods-1), types.MergePatchType, patch, metav1.PatchOptions{})
	return err
}
