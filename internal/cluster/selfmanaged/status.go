package selfmanaged

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// Status checks the cluster's health, with one command on each machine.
func (c *Cluster) Status(ctx context.Context) (*model.Status, error) {
	snapshot, err := observe.Hosts(ctx, c.env)
	if err != nil {
		return nil, err
	}
	status, view := model.NewStatus(c.env.File.Name), snapshot.View()
	status.Outputs = snapshot.Outputs
	var inside observe.Inside
	if c.env.File.InstallsKubernetes() {
		inside = observe.NewSession(c.env, snapshot).ObserveInside(ctx)
	}
	switch {
	case inside.APIErr != nil && !snapshot.Bootstrapped:
		status.LacksAPI(model.ErrNotInstalled.Error())
	case inside.APIErr != nil:
		status.LacksAPI("the API does not answer: " + inside.APIErr.Error())
	}
	// etcd comes early, since it is the cause of much else.
	if inside.Etcd.Members != nil {
		status.CheckEtcd(view, inside.Etcd)
	} else if len(view.ControlPlanes()) > 0 && inside.EtcdErr != nil {
		status.Problemf("%s. Run `strake apply`", strings.ReplaceAll(inside.EtcdErr.Error(), "\n", "; "))
	}
	for _, n := range snapshot.Nodes {
		if machines := n.Machines(); len(machines) > 0 {
			status.Nodes = append(status.Nodes, c.nodeStatus(n, machines[len(machines)-1].Observed, inside.Nodes))
		}
	}
	status.CheckNodes(inside.Nodes, func(name string) bool { return snapshot.Node(name).Skipped() })
	status.CheckHosts(view)
	if inside.Nodes != nil {
		status.CheckSystem(inside.Workloads, view.RequiredWorkloads(inside.Nodes), inside.Nodes)
	}
	status.Redact(c.options.Provider.Redactor.Redact)
	return status, ctx.Err()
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
		status.Problem = v.Unreachable.Error()
	case n.Skipped() && !registered:
		status.Problem = "it is skipped, so it is not asked"
	case v.Facts == nil && !n.Skipped():
		status.Problem = "it has not been set up"
	case !c.env.File.InstallsKubernetes():
	case v.Status.Joined() && !v.Status.KubeletActive:
		status.Problem = "the kubelet is not running"
	case nodes == nil:
		status.Problem = model.UnknownWithoutAPI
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
