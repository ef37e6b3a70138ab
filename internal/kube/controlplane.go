package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/wait"
)

// Components returns the names of a control plane's static pods.
func Components() []string {
	return []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler"}
}

// WaitMirrorPods waits until the API shows a node's static pods.
func (c *Client) WaitMirrorPods(ctx context.Context, node string, timeout time.Duration) error {
	return c.until(ctx, nil, "wait for the static pods of "+node, timeout, wait.Interval, func(ctx context.Context) error {
		for _, component := range Components() {
			if _, err := c.CoreV1().Pods(metav1.NamespaceSystem).Get(ctx, component+"-"+node, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// WaitControlPlanePods waits until a node's four static pods are Ready, and those in swapped come from manifests no older
// than the given time. It asks the kubelet, since mirror pods lag by up to a minute after an API server outage.
func (c *Client) WaitControlPlanePods(ctx context.Context, step *engine.Step, node string, swapped map[string]time.Time, timeout time.Duration) error {
	return c.until(ctx, step, "wait for the control plane on "+node, timeout, listInterval, func(ctx context.Context) error {
		var list corev1.PodList
		body, err := c.CoreV1().RESTClient().Get().Resource("nodes").Name(node).SubResource("proxy", "pods").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &list)
		}
		if err != nil {
			// A kubelet refuses all callers while it cannot reach the API, so no refusal is final.
			return errors.New("ask its kubelet: " + err.Error())
		}
		var problems []string
		for _, component := range Components() {
			i := slices.IndexFunc(list.Items, func(pod corev1.Pod) bool {
				seen, _ := time.Parse(time.RFC3339Nano, pod.Annotations["kubernetes.io/config.seen"])
				return podName(&pod) == metav1.NamespaceSystem+"/"+component+"-"+node && !seen.Before(swapped[component])
			})
			if i < 0 {
				problems = append(problems, "the kubelet has not read the manifest of "+component)
			} else if pod := &list.Items[i]; !serving(pod) {
				problems = append(problems, fmt.Sprintf("pod %s: %s", pod.Name, whyNotServing(pod)))
			}
		}
		return missing(problems)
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
