package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// claimMark holds the id of the machine that Strake joined as this node. A bare mark would not do: a kubelet on another
// machine takes over a Node of its name with all of its annotations.
const claimMark = prefix + "machine-id"

// Claimed reports whether Strake has marked the node as its own, for the machine that the node is on now.
func (n Node) Claimed() bool { return n.MachineID != "" && n.Annotations[claimMark] == n.MachineID }

// TakenOver reports whether the node is on another machine than the one that Strake claimed it for.
func (n Node) TakenOver() bool { return n.Annotations[claimMark] != "" && !n.Claimed() }

// HasMetadata reports whether Strake has ever given the node labels, annotations or taints.
func (n Node) HasMetadata() bool { _, has := n.Annotations[ownedMark]; return has }

// Claim marks a node as Strake's, unless it is gone or on another machine than when it was read.
func (c *Client) Claim(ctx context.Context, node Node) error {
	return c.call(ctx, "mark node "+node.Name, func(ctx context.Context) error {
		return ignoreNotFound(c.editNode(ctx, node.Name, func(n *corev1.Node) {
			if n.Status.NodeInfo.MachineID == node.MachineID {
				claim(n)
			}
		}))
	})
}

func claim(n *corev1.Node) {
	if id := n.Status.NodeInfo.MachineID; id != "" {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, claimMark, id)
	}
}
