package kube

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
)

// WaitControlPlanePods waits until a node's four static pods are Ready. kubeadm takes one that crashes for running.
func (c *Client) WaitControlPlanePods(ctx context.Context, step *engine.Step, node string, timeout time.Duration) error {
	return c.until(ctx, step, "wait for the control plane on "+node, timeout, listInterval, func(ctx context.Context) error {
		for _, component := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
			pod, err := c.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, component+"-"+node, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if !serving(pod) {
				return fmt.Errorf("pod %s: %s", pod.Name, trouble(pod))
			}
		}
		return nil
	})
}

// NoteCRISocket gives a Node the annotation without which kubeadm will not upgrade it. kubeadm sets it as the node
// joins, so a Node that its kubelet has registered again lacks it.
func (c *Client) NoteCRISocket(ctx context.Context, name, socket string) error {
	return c.call(ctx, "annotate "+name, func(ctx context.Context) error {
		return c.editNode(ctx, name, func(node *corev1.Node) {
			metav1.SetMetaDataAnnotation(&node.ObjectMeta, "kubeadm.alpha.kubernetes.io/cri-socket", socket)
		})
	})
}
