package managed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Status reads the condition of the cluster and of each node.
func (c *Cluster) Status(ctx context.Context) (*model.Status, error) {
	if err := c.observeExisting(ctx); err != nil {
		return nil, err
	}
	platform, err := c.platform.Status(ctx)
	if err != nil {
		return nil, err
	}
	status := model.NewStatus(c.env.Cluster.Name)
	status.Outputs = platform.Outputs
	known := platform.Nodes
	var registered map[string]kube.Node
	client, err := c.askAPI(ctx)
	if err == nil {
		registered, err = client.Nodes(ctx)
	}
	if err != nil {
		status.Healthy, status.Problem = false, c.env.Redactor.Redact("the API does not answer: "+err.Error())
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
		problem = c.env.Redactor.Redact(cmp.Or(node.Problem, problem))
		status.Healthy = status.Healthy && problem == ""
		status.Nodes = append(status.Nodes, model.NodeStatus{
			Name: node.Name, Pool: node.Pool, Role: string(model.RoleOf(node.ControlPlane)), Address: node.Address,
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

// Verify proves pod traffic, Services, DNS, logs and exec with real pods.
func (c *Cluster) Verify(ctx context.Context, step *engine.Step, report func(kube.Check)) error {
	if err := c.observeExisting(ctx); err != nil {
		return err
	}
	client, err := c.askAPI(ctx)
	if err != nil {
		return fmt.Errorf("the API does not answer: %w", err)
	}
	// A managed cluster has no bundle, and its nodes pull the image.
	return client.Verify(ctx, step, bundle.UpstreamBusybox, builtins.Features(c.env.Cluster), report)
}
