package selfmanaged

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// Kubeconfig returns an administrator's kubeconfig for the API's load balancer or its own address, or else for a control
// plane that serves now.
func (c *Cluster) Kubeconfig(ctx context.Context, as provider.Identity) ([]byte, error) {
	if as != (provider.Identity{}) {
		return nil, errors.New("--profile and --role are for EKS: this cluster's kubeconfig holds a certificate")
	}
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return nil, err
	}
	session := observe.NewSession(c.env, snapshot)
	errs := []error{model.ErrNoControlPlane}
	for _, m := range session.ControlPlanes() {
		if err := session.AskServer(ctx, m); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.Config.Name, err))
			continue
		}
		return kubeconfigFor(snapshot, m.Observed)
	}
	return nil, errors.Join(errs...)
}

func kubeconfigFor(snapshot *model.Snapshot, v model.State) ([]byte, error) {
	name, port := snapshot.File.Name, strconv.Itoa(kubeadm.APIPort)
	endpoint, certified := net.JoinHostPort(v.Instance.Address, port), net.JoinHostPort(v.Address.String(), port)
	// The file may name an address that no apply has set up yet.
	if shared := snapshot.View().APIAddress(); v.Status.ControlPlane.Certifies(shared) {
		endpoint = net.JoinHostPort(shared.String(), port)
		certified = endpoint
	}
	endpoint = cmp.Or(snapshot.Endpoint, endpoint)
	data, err := kube.Retarget(v.Status.Credentials.Admin, name, "https://"+endpoint)
	if err != nil || endpoint == certified {
		return data, err
	}
	// Neither a public address nor a load balancer is in the certificate, and this name always is.
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, err
	}
	config.Clusters[name].TLSServerName = "kubernetes"
	return clientcmd.Write(*config)
}

// Login connects to a node as its SSH user, and to no other.
func (c *Cluster) Login(ctx context.Context, node string) (*remote.Conn, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return nil, err
	}
	n := snapshot.Node(node)
	if n == nil {
		return nil, fmt.Errorf("there is no node %q; there are %s", node, someNames(snapshot.Nodes))
	}
	for _, m := range n.Machines() {
		switch machine := m.Observed.Instance; machine.Status {
		case provider.Running:
			return c.env.Access.Login(ctx, m.Config, machine)
		case provider.Stopped:
			return nil, fmt.Errorf("%s is stopped", node)
		}
	}
	return nil, fmt.Errorf("%s has no machine yet: run `strake apply`", node)
}

func someNames(nodes []*model.Node) string {
	const most = 10
	var names []string
	for _, n := range nodes[:min(most, len(nodes))] {
		names = append(names, n.Name)
	}
	if len(nodes) > most {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// Inventory returns an Ansible inventory of the nodes that have machines. It contacts none.
func (c *Cluster) Inventory(ctx context.Context, format v1.InventoryFormat) ([]byte, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return nil, err
	}
	return ops.NewRunner(c.env, snapshot).Inventory(format)
}
