package clusters

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/loopback"
	"github.com/strake-k8s/strake/internal/wait"
)

// Check returns an error unless the programs for an API server are there.
func Check() error {
	for _, program := range []string{"etcd", "kube-apiserver"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("an API server needs %s on PATH: conda-forge has it, in etcd and kubernetes-server", program)
		}
	}
	return nil
}

// apiServer is etcd and kube-apiserver, from PATH, as plain processes on loopback.
type apiServer struct {
	folder  string
	access  sandbox.Access
	server  loopback.APIServer
	webhook *http.Server
	running []*loopback.Process
}

// become starts or stops the server. It keeps its data and its address in between.
func (s *apiServer) become(ctx context.Context, stopped bool, authenticate authenticator) error {
	if s.folder == "" {
		if err := s.configure(ctx, authenticate); err != nil {
			return errors.Join(err, s.remove())
		}
	}
	if stopped {
		s.stop()
		return nil
	}
	if s.running != nil {
		return nil
	}
	err := s.start(ctx)
	if err != nil {
		s.stop()
	}
	return err
}

// remove stops the server and deletes its data.
func (s *apiServer) remove() error {
	s.stop()
	if s.webhook != nil {
		s.webhook.Close()
	}
	folder := s.folder
	*s = apiServer{}
	return os.RemoveAll(folder)
}

func (s *apiServer) path(name string) string { return filepath.Join(s.folder, name) }

func (s *apiServer) configure(ctx context.Context, authenticate authenticator) (err error) {
	if err := Check(); err != nil {
		return err
	}
	if s.folder, err = os.MkdirTemp("", "strake-sandbox-"); err != nil {
		return err
	}
	ca, err := loopback.NewCA("sandbox")
	if err != nil {
		return err
	}
	webhook, err := s.serveTokens(ctx, authenticate)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.path("webhook"), webhook, 0o600); err != nil {
		return err
	}
	s.server, err = loopback.NewAPIServer(ctx, s.folder, ca, "--service-cluster-ip-range=10.100.0.0/16",
		"--authentication-token-webhook-config-file", s.path("webhook"),
		"--authentication-token-webhook-version=v1", "--authentication-token-webhook-cache-ttl=0s",
		// Both would wait for a controller.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection")
	if err != nil {
		return err
	}
	s.access = sandbox.Access{Server: s.server.URL, CA: ca.PEM}
	s.access.Cert, s.access.Key, err = ca.Issue("admin", "system:masters")
	return err
}

func (s *apiServer) run(ctx context.Context, program string, flags []string) error {
	command := exec.CommandContext(ctx, program, flags...)
	command.SysProcAttr = background()
	p, err := loopback.Start(command, s.path(program+".log"))
	if err == nil {
		s.running = append(s.running, p)
	}
	return err
}

func (s *apiServer) start(ctx context.Context) error {
	pair, err := tls.X509KeyPair(s.access.Cert, s.access.Key)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.access.CA)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}}}
	defer client.CloseIdleConnections()
	if err := s.run(ctx, "etcd", s.server.EtcdFlags); err != nil {
		return err
	}
	if err := s.run(ctx, "kube-apiserver", s.server.Flags); err != nil {
		return err
	}
	return wait.Until(ctx, 5*time.Minute, wait.Interval, func(ctx context.Context) error {
		for _, p := range s.running {
			if err := p.Failure(); err != nil {
				return wait.Final(err)
			}
		}
		for _, path := range []string{"/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default"} {
			if err := get(ctx, client, s.access.Server+path); err != nil {
				return err
			}
		}
		return nil
	})
}

func get(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", url, response.Status)
	}
	return nil
}

func (s *apiServer) stop() {
	for _, p := range s.running {
		p.Kill()
	}
	s.running = nil
}
