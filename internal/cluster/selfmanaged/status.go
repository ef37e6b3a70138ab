package selfmanaged

import (
	"context"
	"errors"
	"fmt"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// Status reads the condition of the cluster and of each node.
func (c *Cluster) Status(ctx context.Context) (*model.Status, error) {
	snapshot, err := observe.Hosts(ctx, c.env)
	if err != nil {
		return nil, err
	}
	status := model.NewStatus(c.env.File.Name)
	status.Outputs = snapshot.Outputs
	var registered map[string]kube.Node
	if c.env.File.InstallsKubernetes() {
		client, err := observe.NewSession(c.env, snapshot).AskAPI(ctx)
		if err == nil {
			registered, err = client.Nodes(ctx)
		}
		if err != nil && !snapshot.Bootstrapped {
			status.Healthy, status.Problem = false, model.ErrNotInstalled.Error()
		} else if err != nil {
			status.Healthy, status.Problem = false, c.options.Provider.Redactor.Redact("the API does not answer: "+err.Error())
		}
	}
	for _, n := range snapshot.Nodes {
		if machines := n.Machines(); len(machines) > 0 {
			node := c.nodeStatus(n, machines[len(machines)-1].Observed, registered)
			status.Nodes, status.Healthy = append(status.Nodes, node), status.Healthy && (node.Ready || n.Skipped())
		}
	}
	return status, nil
}

func (c *Cluster) nodeStatus(n *model.Node, v model.State, nodes map[string]kube.Node) model.NodeStatus {
	node, registered := nodes[n.Name]
	status := model.NodeStatus{Name: n.Name, Pool: n.Pool, Role: string(n.Role), Address: v.Instance.Address, Version: node.KubeletVersion}
	if v.Address.IsValid() {
		status.Address = v.Address.String()
	}
	switch {
	case !v.Exists():
		status.Problem = "it has no machine yet"
	case v.Unreachable != nil:
		status.Problem = c.options.Provider.Redactor.Redact(v.Unreachable.Error())
	case n.Skipped() && !registered:
		status.Problem = "it is skipped, so it is not asked"
	case v.Facts == nil && !n.Skipped():
		status.Problem = "it has not been set up"
	case !c.env.File.InstallsKubernetes():
	case v.Status.Joined() && !v.Status.KubeletActive:
		status.Problem = "the kubelet is not running"
	case nodes == nil:
		status.Problem = "unknown without the API"
	case !registered:
		status.Problem = "it has not joined"
	case !node.Ready:
		status.Problem = node.Problem
	}
	status.Ready = status.Problem == ""
	return status
}

// KubernetesVersion returns nothing: no platform chooses one.
func (*Cluster) KubernetesVersion() string { return "" }

// Verify proves pod traffic, Services, DNS, logs and exec through each control plane's own API server.
func (c *Cluster) Verify(ctx context.Context, step *engine.Step, report func(kube.Check)) error {
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return err
	}
	session := observe.NewSession(c.env, snapshot)
	client, err := session.AskAPI(ctx)
	if err != nil {
		return fmt.Errorf("the API does not answer: %w", err)
	}
	var errs []error
	for _, n := range snapshot.Nodes {
		if n.Active() && n.ControlPlane() && n.Phase() == model.Unreachable {
			errs = append(errs, fmt.Errorf("the API server on %s was not checked, since its machine does not answer: %w", n.Name, n.Current.Observed.Unreachable))
		}
	}
	return session.WithServers(session.ControlPlanes(), func(servers []kube.Server) error {
		return errors.Join(append(errs, client.Verify(ctx, step, snapshot.Profile.Busybox, builtins.Features(snapshot.File), report, servers...))...)
	})
}

// Certificates reads the certificates from the nodes' files.
func (c *Cluster) Certificates(ctx context.Context) (*model.CertificateReport, error) {
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return nil, err
	}
	view := snapshot.View()
	report := &model.CertificateReport{FormatVersion: model.ReportFormatVersion, Cluster: c.env.File.Name, Certificates: view.Certificates()}
	for _, m := range view.Machines() {
		if m.Observed.Unreachable != nil {
			report.Silent = append(report.Silent, m.Config.Name)
		}
	}
	return report, nil
}
