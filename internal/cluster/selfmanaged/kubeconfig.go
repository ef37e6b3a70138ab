package selfmanaged

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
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
