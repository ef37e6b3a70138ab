package selfmanaged

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

// signingTimeout allows for the election of a controller manager.
const signingTimeout = time.Minute

// Kubeconfig returns a kubeconfig for the server of the request, for the API's load balancer or its own address, or else
// for a control plane that serves now.
func (c *Cluster) Kubeconfig(ctx context.Context, request model.KubeconfigRequest) (model.Kubeconfig, error) {
	if request.As != (provider.Identity{}) {
		return model.Kubeconfig{}, errors.New("--profile and --role are for EKS: this cluster's kubeconfig holds a certificate")
	}
	snapshot, err := observe.Kubernetes(ctx, c.env)
	if err != nil {
		return model.Kubeconfig{}, err
	}
	session := observe.NewSession(c.env, snapshot)
	errs := []error{model.ErrNoControlPlane}
	for _, m := range session.ControlPlanes() {
		if err := session.AskServer(ctx, m); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", m.Config.Name, err))
			continue
		}
		admin, err := kubeconfigFor(snapshot, m.Observed, request.Server)
		if err != nil || request.User == nil {
			return model.Kubeconfig{Data: admin, Context: snapshot.File.Name}, err
		}
		return personal(ctx, session, admin, *request.User)
	}
	return model.Kubeconfig{}, errors.Join(errs...)
}

// personal returns the administrator's kubeconfig with a user's new certificate in the place of the administrator's.
func personal(ctx context.Context, session *observe.Session, admin []byte, user kube.User) (model.Kubeconfig, error) {
	api, err := session.AskAPI(ctx)
	if err != nil {
		return model.Kubeconfig{}, err
	}
	defer api.Close()
	client, err := kube.ConnectTo(api.RESTConfig())
	if err != nil {
		return model.Kubeconfig{}, err
	}
	defer client.Close()
	identity, ends, err := client.IssueUser(ctx, user, signingTimeout)
	if err != nil {
		return model.Kubeconfig{}, err
	}
	// No cluster's name has an @, so a merge replaces nothing of an administrator's.
	name := user.Name + "@" + session.File.Name
	data, err := kube.WithIdentity(admin, name, identity)
	return model.Kubeconfig{Data: data, Context: name, Ends: ends}, err
}

func kubeconfigFor(snapshot *model.Snapshot, v model.State, server string) ([]byte, error) {
	name, port := snapshot.File.Name, strconv.Itoa(kubeadm.APIPort)
	endpoint, certified := net.JoinHostPort(v.Instance.Address, port), net.JoinHostPort(v.Address.String(), port)
	// The file may name an address that no apply has set up yet.
	if shared := snapshot.View().APIAddress(); v.Status.ControlPlane.Certifies(shared) {
		endpoint = net.JoinHostPort(shared.String(), port)
		certified = endpoint
	}
	server = cmp.Or(server, "https://"+cmp.Or(snapshot.Endpoint, endpoint))
	data, err := kube.Retarget(v.Status.Credentials.Admin, name, server)
	if err != nil || server == "https://"+certified {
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
