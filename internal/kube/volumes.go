package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// LocalVolume is a PersistentVolume whose data is on one node.
type LocalVolume struct {
	Name, Path string
	// Claim is NAMESPACE/NAME.
	Claim string
}

// LocalVolumes returns those that have or have had a claim, by node.
func (c *Client) LocalVolumes(ctx context.Context) (byNode map[string][]LocalVolume, err error) {
	err = c.call(ctx, "list PersistentVolumes", func(ctx context.Context) error {
		list, err := c.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
		if byNode = map[string][]LocalVolume{}; err != nil {
			return err
		}
		for _, volume := range list.Items {
			spec, local := volume.Spec, LocalVolume{Name: volume.Name}
			if spec.Local != nil {
				local.Path = spec.Local.Path
			} else if spec.HostPath != nil {
				local.Path = spec.HostPath.Path
			}
			if local.Path == "" || spec.ClaimRef == nil || spec.NodeAffinity == nil {
				continue
			}
			local.Claim = spec.ClaimRef.Namespace + "/" + spec.ClaimRef.Name
			for _, node := range NodesOf(spec.NodeAffinity.Required) {
				byNode[node] = append(byNode[node], local)
			}
		}
		return nil
	})
	return byNode, err
}

// NodesOf returns the nodes that a selector names.
func NodesOf(selector *corev1.NodeSelector) (nodes []string) {
	if selector == nil {
		return nil
	}
	for _, term := range selector.NodeSelectorTerms {
		for _, e := range append(term.MatchExpressions, term.MatchFields...) {
			if (e.Key == corev1.LabelHostname || e.Key == metav1.ObjectNameField) && e.Operator == corev1.NodeSelectorOpIn {
				nodes = append(nodes, e.Values...)
			}
		}
	}
	return nodes
}
