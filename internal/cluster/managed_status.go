package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// lookManaged reads the platform, for a command that plans nothing.
func (c *Cluster) lookManaged(ctx context.Context) error {
	if err := c.observeManaged(ctx, engine.Infrastructure); err != nil {
		return err
	}
	if _, known := c.record(); !known {
		return c.notMadeYet()
	}
	return nil
}

func (c *Cluster) managedStatus(ctx context.Context) (*Status, error) {
	if err := c.lookManaged(ctx); err != nil {
		return nil, err
	}
	platform, err := c.managed.Status(ctx)
	if err != nil {
		return nil, err
	}
	status := c.newStatus()
	status.Outputs = platform.Outputs
	known := platform.Nodes
	var registered map[string]kube.Node
	client, err := c.askManagedAPI(ctx)
	if err == nil {
		registered, err = client.Nodes(ctx)
	}
	if err != nil {
		status.Healthy, status.Problem = false, c.Redactor.Redact("the API does not answer: "+err.Error())
	}
	for _, node := range withRegistered(known, registered) {
		object, joined := registered[node.Name]
		problem := object.Problem
		switch {
		case err != nil:
			problem = "unknown without the API"
		case !joined:
			problem = "it has not joined"
		}
		problem = c.Redactor.Redact(cmp.Or(node.Problem, problem))
		status.Healthy = status.Healthy && problem == ""
		status.Nodes = append(status.Nodes, NodeStatus{
			Name: node.Name, Pool: node.Pool, Role: string(roleOf(node.ControlPlane)), Address: node.Address,
			Ready: problem == "", Version: object.KubeletVersion, Problem: problem,
		})
	}
	return status, nil
}

// withRegistered adds the nodes that only Kubernetes knows of, such as an autoscaler's, and sorts them all.
func withRegistered(known []provider.ManagedNode, registered map[string]kube.Node) []provider.ManagedNode {
	all, others := slices.Clone(known), maps.Clone(registered)
	for _, node := range known {
		delete(others, node.Name)
	}
	for name, object := range others {
		node := provider.ManagedNode{Name: name}
		_, node.ControlPlane = object.Labels["node-role.kubernetes.io/control-plane"]
		if object.InternalIP.IsValid() {
			node.Address = object.InternalIP.String()
		}
		all = append(all, node)
	}
	slices.SortFunc(all, func(a, b provider.ManagedNode) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func (c *Cluster) verifyManaged(ctx context.Context, step *engine.Step, report func(kube.Check)) error {
	if err := c.lookManaged(ctx); err != nil {
		return err
	}
	client, err := c.askManagedAPI(ctx)
	if err != nil {
		return fmt.Errorf("the API does not answer: %w", err)
	}
	// A managed cluster has no bundle, and its nodes pull the image.
	return client.Verify(ctx, step, bundle.UpstreamBusybox, report)
}
