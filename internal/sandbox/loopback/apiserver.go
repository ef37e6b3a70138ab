package loopback

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// APIServer says how to run a kube-apiserver, with RBAC and the Node authorizer, and its etcd.
type APIServer struct {
	URL string
	// KeyFile also signs the tokens of service accounts.
	CAFile, KeyFile string
	EtcdFlags       []string
	Flags           []string
}

// NewAPIServer picks the ports, and writes the keys into folder, where etcd's data goes too. It starts nothing.
func NewAPIServer(ctx context.Context, folder string, ca *CA, flags ...string) (APIServer, error) {
	cert, key, err := ca.Issue("kube-apiserver")
	port := func() int {
		number, failed := FreePort(ctx, "127.0.0.1")
		err = errors.Join(err, failed)
		return number
	}
	file := func(name string, content []byte) string {
		path := filepath.Join(folder, name)
		err = errors.Join(err, os.WriteFile(path, content, 0o600))
		return path
	}
	store, peer, secure := fmt.Sprint("http://127.0.0.1:", port()), fmt.Sprint("http://127.0.0.1:", port()), port()
	s := APIServer{URL: fmt.Sprint("https://127.0.0.1:", secure), CAFile: file("ca.crt", ca.PEM), KeyFile: file("server.key", key)}
	s.EtcdFlags = []string{
		"--data-dir", filepath.Join(folder, "etcd"), "--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}
	s.Flags = append([]string{
		"--etcd-servers", store, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		fmt.Sprint("--secure-port=", secure), "--endpoint-reconciler-type=none",
		"--tls-cert-file", file("server.crt", cert), "--tls-private-key-file", s.KeyFile, "--client-ca-file", s.CAFile,
		"--service-account-key-file", s.KeyFile, "--service-account-signing-key-file", s.KeyFile,
		"--service-account-issuer=https://kubernetes.default.svc", "--authorization-mode=Node,RBAC", "--allow-privileged",
	}, flags...)
	return s, err
}
