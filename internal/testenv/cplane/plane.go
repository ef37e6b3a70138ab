// Package cplane runs a real Kubernetes control plane for tests, as plain processes on loopback. It has no kubelet
// and no scheduler.
package cplane

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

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

type settings struct{ controllers []string }

// WithControllers also runs kube-controller-manager: with its default controllers, or with the list given, in the
// form of its --controllers flag.
func WithControllers(list ...string) Option {
	if len(list) == 0 {
		list = []string{"*"}
	}
	return func(s *settings) { s.controllers = list }
}

// Start runs etcd and kube-apiserver, with RBAC, the Node authorizer and bootstrap tokens, and waits until they serve.
func Start(t testing.TB, options ...Option) *Plane {
	t.Helper()
	var s settings
	for _, option := range options {
		option(&s)
	}
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		path := filepath.Join(dir, name)
		testenv.Must(t, os.WriteFile(path, content, 0o600))
		return path
	}

	store, peer := "http://"+FreeAddress(t), "http://"+FreeAddress(t)
	Run(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)

	address := FreeAddress(t)
	host, port, err := net.SplitHostPort(address)
	testenv.Must(t, err)
	p := &Plane{ca: NewCA(t), server: "https://" + address}
	cert, key := p.ca.Issue(t, "kube-apiserver")
	caFile, keyFile := file("ca.crt", p.ca.PEM), file("server.key", key)
	p.APIServer = Run(t, "kube-apiserver", "--etcd-servers", store,
		"--bind-address", host, "--secure-port", port, "--advertise-address", host, "--endpoint-reconciler-type=none",
		"--tls-cert-file", file("server.crt", cert), "--tls-private-key-file", keyFile, "--client-ca-file", caFile,
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/16",
		"--authorization-mode=Node,RBAC", "--enable-bootstrap-token-auth", "--allow-privileged",
		"--enable-admission-plugins=NodeRestriction",
		// Pods must not wait for a controller that may not run.
		"--disable-admission-plugins=ServiceAccount")

	p.Config = p.ConfigFor(t, "admin", "system:masters")
	p.Client, err = kubernetes.NewForConfig(p.Config)
	testenv.Must(t, err)
	p.Await(t)

	if s.controllers != nil {
		Run(t, "kube-controller-manager", "--controllers", strings.Join(s.controllers, ","),
			"--kubeconfig", file("controllers.conf", p.Kubeconfig(t, "controllers", "system:masters")),
			"--root-ca-file", caFile, "--service-account-private-key-file", keyFile,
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
