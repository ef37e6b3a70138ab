package decort

import (
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/decort/api"
	"github.com/strake-k8s/strake/internal/wait"
)

// drainWorkers does what the platform does not before it removes a worker.
func (m *managed) drainWorkers(ctx context.Context, step *engine.Step, workers []api.Node) error {
	kubeconfig, err := m.Kubeconfig(ctx, provider.Identity{})
	if err != nil {
		return err
	}
	client, err := kube.Connect(kubeconfig, nil)
	if err != nil {
		return err
	}
	defer client.Close()
	options := kube.DrainOptions{Timeout: m.file.Kubernetes.Drain.Timeout.Value(), Force: m.file.Kubernetes.Drain.Force}
	// Each try gets its full time, so that a short drain timeout cannot make a slow API look silent.
	ping := func(context.Context) error { return client.Ping(ctx) }
	switch err := wait.Until(ctx, min(options.Timeout, m.pace.Lag), m.pace.Poll, ping); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && options.Force:
		step.Notef("removing workers without a drain, as kubernetes.drain.force allows, since the API does not answer: %v", err)
		return nil
	case err != nil:
		return fmt.Errorf("the workers stay, since they are drained through the cluster's API, which does not answer: %w. "+
			"Run Strake where it reaches the API. To remove them without a drain, set kubernetes.drain.force, "+
			"or apply with `--until infrastructure`", err)
	}
	registered, err := client.Nodes(ctx)
	if err != nil {
		return err
	}
	leaving := machines(api.Group{Nodes: workers}).Nodes
	if err := m.addInterfaces(ctx, leaving); err != nil {
		return err
	}
	var names []string
	for name, node := range registered {
		if slices.ContainsFunc(leaving, func(n NodeReport) bool { return n.Name == name || n.address() == node.InternalIP.String() }) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	_, err = client.DrainAll(ctx, step, names, options)
	return err
}
