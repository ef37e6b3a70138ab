package managed

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Status checks the health of the nodes and of kube-system. The platform keeps the rest to itself.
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
	var workloads []kube.SystemWorkload
	client, err := c.askAPI(ctx)
	if err == nil {
		registered, workloads, err = connect.ReadHealth(ctx, connect.Kubernetes(client))
	}
	if err != nil {
		status.LacksAPI("the API does not answer: " + err.Error())
	}
	for _, node := range withRegistered(known, registered) {
		object, joined := registered[node.Name]
		problem := object.Problem
		switch {
		case err != nil:
			problem = model.UnknownWithoutAPI
		case !joined:
			problem = "it has not joined"
		}
		problem = cmp.Or(node.Problem, problem)
		status.Nodes = append(status.Nodes, model.NodeStatus{
			Name: node.Name, Pool: node.Pool, Role: string(model.RoleOf(node.ControlPlane)), Address: node.Address,
			Ready: problem == "", Version: object.KubeletVersion, Problem: problem,
		})
	}
	status.CheckNodes(registered, func(string) bool { return false })
	status.CheckSystem(workloads, nil, registered)
	// A platform may serve names in a way of its own, so CoreDNS need not exist.
	if slices.ContainsFunc(workloads, func(w kube.SystemWorkload) bool { return w.Is(model.CoreDNS()) && w.Wanted == 0 }) {
		status.Problemf("the Deployment coredns in kube-system runs no pod. Run `kubectl -n kube-system scale deployment coredns --replicas 2`")
	}
	status.Redact(c.env.Redactor.Redact)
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
