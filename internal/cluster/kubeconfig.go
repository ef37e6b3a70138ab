package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// Kubeconfig returns an administrator's kubeconfig for the API's load balancer, or else for a control plane that
// serves now.
func (c *Cluster) Kubeconfig(ctx context.Context, as provider.Identity) ([]byte, error) {
	if c.managed != nil {
		if err := c.lookManaged(ctx); err != nil {
			return nil, err
		}
		return c.managed.Kubeconfig(ctx, as)
	}
	if as != (provider.Identity{}) {
		return nil, errors.New("--profile and --role are for EKS: this cluster's kubeconfig holds a certificate")
	}
	w, err := c.lookAtKubernetes(ctx)
	if err != nil {
		return nil, err
	}
	errs := []error{errNoControlPlane}
	for _, s := range w.controlPlanes() {
		if err := w.askServer(ctx, s); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.node.Name, err))
			continue
		}
		return w.kubeconfigFor(s.get())
	}
	return nil, errors.Join(errs...)
}

func (w *world) kubeconfigFor(v view) ([]byte, error) {
	name, port := w.File.Name, strconv.Itoa(kubeadm.APIPort)
	endpoint := cmp.Or(w.endpoint, net.JoinHostPort(v.machine.Address, port))
	data, err := kube.Retarget(v.status.Credentials.Admin, name, "https://"+endpoint)
	if err != nil || endpoint == net.JoinHostPort(v.address.String(), port) {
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
