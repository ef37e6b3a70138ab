package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// reportFormatVersion is the version of the JSON forms of Status and CertificateReport.
const reportFormatVersion = 1

// Status is the condition of a cluster.
type Status struct {
	FormatVersion int    `json:"formatVersion"`
	Cluster       string `json:"cluster"`
	// Healthy says that every node is ready, but for skipped ones.
	Healthy bool `json:"healthy"`
	// Problem says why the API could not be asked.
	Problem string       `json:"problem,omitempty"`
	Nodes   []NodeStatus `json:"nodes"`
	// EndOfSupport is the day on which the support of the running version ends, if that is known.
	EndOfSupport string `json:"endOfSupport,omitempty"`
	// Warnings say that this day is near or past. They do not count against Healthy.
	Warnings []string `json:"warnings,omitempty"`
	// Outputs is a cloud's own account of what was made, as a JSON object.
	Outputs json.RawMessage `json:"outputs,omitempty"`
}

func (c *Cluster) newStatus() *Status {
	return &Status{FormatVersion: reportFormatVersion, Cluster: c.File.Name, Healthy: true, Nodes: []NodeStatus{}}
}

func (c *Cluster) notMadeYet() error {
	return fmt.Errorf("the cluster %s has not been made yet: run `strake apply`", c.File.Name)
}

// NodeStatus is the condition of one node.
type NodeStatus struct {
	Name    string `json:"name"`
	Pool    string `json:"pool"`
	Role    string `json:"role"`
	Address string `json:"address"`
	// Ready means Ready in Kubernetes, on a machine that answers. Without Kubernetes it means the latter.
	Ready   bool   `json:"ready"`
	Version string `json:"version"`
	// Problem says why the node is not ready.
	Problem string `json:"problem,omitempty"`
}

// look reads the machines and their hosts, for a command that plans nothing.
func (c *Cluster) look(ctx context.Context) (*world, error) {
	w, err := c.observeMachines(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := w.refuseLostHosts(ctx); err != nil {
		return nil, err
	}
	if !w.known {
		return nil, c.notMadeYet()
	}
	w.asItIs()
	return w, w.observeHosts(ctx, lenient)
}

var (
	errNoKubernetes = errors.New("this cluster has no Kubernetes: kubernetes.install is false")
	errNotInstalled = errors.New("no apply has installed Kubernetes yet")
)

// lookAtKubernetes is look for a command that needs a control plane to answer.
func (c *Cluster) lookAtKubernetes(ctx context.Context) (*world, error) {
	if !c.File.InstallsKubernetes() {
		return nil, errNoKubernetes
	}
	w, err := c.look(ctx)
	if err != nil || len(w.controlPlanes()) > 0 {
		return w, err
	}
	errs := []error{errNoControlPlane}
	if !w.founded {
		errs[0] = errNotInstalled
	}
	for _, s := range w.sites() {
		if away := s.get().away; away != nil && s.node.ControlPlane() {
			errs = append(errs, fmt.Errorf("%s: %w", s.node.Name, away))
		}
	}
	return nil, errors.Join(errs...)
}

// asItIs forgets what the file would change: each node's site becomes the machine that it runs on now.
func (w *world) asItIs() {
	for _, m := range w.members {
		m.keepMachine()
		if m.site != nil && m.site.get().machine.Token == "" {
			m.site.set(func(v *view) { *v = view{} })
		}
	}
}

// Status reads the condition of the cluster and of each node.
func (c *Cluster) Status(ctx context.Context) (*Status, error) {
	if c.managed != nil {
		return c.managedStatus(ctx)
	}
	w, err := c.look(ctx)
	if err != nil {
		return nil, err
	}
	status := c.newStatus()
	status.Outputs = w.outputs
	var nodes map[string]kube.Node
	if c.File.InstallsKubernetes() {
		client, err := w.askAPI(ctx)
		if err == nil {
			nodes, err = client.Nodes(ctx)
		}
		if err != nil && !w.founded {
			status.Healthy, status.Problem = false, errNotInstalled.Error()
		} else if err != nil {
			status.Healthy, status.Problem = false, c.Redactor.Redact("the API does not answer: "+err.Error())
		}
	}
	for _, m := range w.members {
		if sites := m.sites(); len(sites) > 0 {
			node := w.nodeStatus(m, sites[len(sites)-1].get(), nodes)
			status.Nodes, status.Healthy = append(status.Nodes, node), status.Healthy && (node.Ready || m.Skipped())
		}
	}
	return status, nil
}

func (w *world) nodeStatus(m *member, v view, nodes map[string]kube.Node) NodeStatus {
	node, registered := nodes[m.Name]
	status := NodeStatus{Name: m.Name, Pool: m.Pool, Role: string(m.Role), Address: v.machine.Address, Version: node.KubeletVersion}
	if v.address.IsValid() {
		status.Address = v.address.String()
	}
	switch {
	case !v.exists():
		status.Problem = "it has no machine yet"
	case v.away != nil:
		status.Problem = w.Redactor.Redact(v.away.Error())
	case m.Skipped() && !registered:
		status.Problem = "it is skipped, so it is not asked"
	case v.facts == nil && !m.Skipped():
		status.Problem = "it has not been set up"
	case !w.File.InstallsKubernetes():
	case v.status.Joined() && !v.status.KubeletActive:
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

// Verify proves pod traffic, Services, DNS, logs and exec with real pods.
func (c *Cluster) Verify(ctx context.Context, step *engine.Step, report func(kube.Check)) error {
	if c.managed != nil {
		return c.verifyManaged(ctx, step, report)
	}
	w, err := c.lookAtKubernetes(ctx)
	if err != nil {
		return err
	}
	client, err := w.askAPI(ctx)
	if err != nil {
		return fmt.Errorf("the API does not answer: %w", err)
	}
	return w.verify(ctx, step, client, report)
}
