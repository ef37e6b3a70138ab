// Package cplane runs a real Kubernetes control plane for tests, as plain processes on loopback. It has no kubelet
// and no scheduler.
package cplane

import (
	"context"
	"crypto/tls"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/strake-k8s/strake/internal/sandbox/loopback"
	"github.com/strake-k8s/strake/internal/testenv"
)

// Plane is a running control plane. It ends with the test that started it.
type Plane struct {
	// Config and Client are an administrator's, without throttling.
	Config *rest.Config
	Client kubernetes.Interface
	// APIServer can be stopped and started again.
	APIServer *Process

	ca     *CA
	server string
}

// Option changes what Start runs.
type Option func(*settings)

type settings struct{ controllers, etcdFlags []string }

// WithControllers also runs kube-controller-manager: with its default controllers, or with the list given, in the
// form of its --controllers flag.
func WithControllers(list ...string) Option {
	if len(list) == 0 {
		list = []string{"*"}
	}
	return func(s *settings) { s.controllers = list }
}

// WithEtcdQuota lets etcd's database have only so many bytes.
func WithEtcdQuota(bytes int) Option {
	return func(s *settings) { s.etcdFlags = []string{"--quota-backend-bytes", strconv.Itoa(bytes)} }
}

// Start runs etcd and kube-apiserver, with RBAC, the Node authorizer and bootstrap tokens, and waits until they serve.
func Start(t testing.TB, options ...Option) *Plane {
	t.Helper()
	var s settings
	for _, option := range options {
		option(&s)
	}
	dir, ca := t.TempDir(), NewCA(t)
	server, err := loopback.NewAPIServer(t.Context(), dir, ca.CA, "--service-cluster-ip-range=10.96.0.0/16",
		"--enable-bootstrap-token-auth", "--enable-admission-plugins=NodeRestriction",
		// Pods must not wait for a controller that may not run.
		"--disable-admission-plugins=ServiceAccount")
	testenv.Must(t, err)
	Run(t, "etcd", append(server.EtcdFlags, s.etcdFlags...)...)
	p := &Plane{APIServer: Run(t, "kube-apiserver", server.Flags...), ca: ca, server: server.URL}

	p.Config = p.ConfigFor(t, "admin", "system:masters")
	p.Client, err = kubernetes.NewForConfig(p.Config)
	testenv.Must(t, err)
	p.Await(t)

	if s.controllers != nil {
		kubeconfig := filepath.Join(dir, "controllers.conf")
		testenv.Must(t, os.WriteFile(kubeconfig, p.Kubeconfig(t, "controllers", "system:masters"), 0o600))
		Run(t, "kube-controller-manager", "--controllers", strings.Join(s.controllers, ","), "--kubeconfig", kubeconfig,
			"--root-ca-file", server.CAFile, "--service-account-private-key-file", server.KeyFile,
			"--leader-elect=false", "--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000")
	}
	return p
}

// Await waits until the API server is ready and has its own namespaces.
func (p *Plane) Await(t testing.TB) {
	t.Helper()
	p.APIServer.Await(t, func(ctx context.Context) error {
		if err := p.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); err != nil {
			return err
		}
		for _, name := range []string{"default", "kube-system", "kube-public", "kube-node-lease"} {
			if _, err := p.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
}

// CA returns the cluster's, as a control plane has it on its disk.
func (p *Plane) CA() tls.Certificate { return p.ca.Pair() }

// Kubeconfig returns a kubeconfig, with the names that kubeadm gives, for a user in some groups.
func (p *Plane) Kubeconfig(t testing.TB, user string, groups ...string) []byte {
	t.Helper()
	cert, key := p.ca.Issue(t, user, groups...)
	current := user + "@kubernetes"
	data, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"kubernetes": {Server: p.server, CertificateAuthorityData: p.ca.PEM}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {ClientCertificateData: cert, ClientKeyData: key}},
		Contexts:       map[string]*clientcmdapi.Context{current: {Cluster: "kubernetes", AuthInfo: user}},
		CurrentContext: current,
	})
	testenv.Must(t, err)
	return data
}

// ConfigFor returns a client configuration for a user in some groups.
func (p *Plane) ConfigFor(t testing.TB, user string, groups ...string) *rest.Config {
	t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig(p.Kubeconfig(t, user, groups...))
	testenv.Must(t, err)
	config.QPS = -1
	return config
}
