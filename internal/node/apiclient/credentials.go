package apiclient

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	kubeconfigPath = "/etc/kubernetes/kubelet.conf"
	// PKIDir has a control plane's certificates.
	PKIDir = "/etc/kubernetes/pki"
	// OwnServer is a control plane's own API server.
	OwnServer = "https://127.0.0.1:6443"
	// AnyServer is a node's proxy to all of them.
	AnyServer = "https://127.0.0.1:6444"
)

// ErrNotJoined means that kubeadm has not done its work, so there may be no API yet.
var ErrNotJoined = errors.New("the node has not joined a cluster")

func joined() bool {
	return system.Exists(kubeconfigPath) && (!system.Exists("/var/lib/strake/kubeadm/began") || system.Exists("/var/lib/strake/kubeadm/done"))
}

// kubeconfig is as much of one as kubeadm and the kubelet write.
type kubeconfig struct {
	Clusters []struct {
		Cluster struct {
			Server     string `yaml:"server"`
			ServerName string `yaml:"tls-server-name"`
			CAFile     string `yaml:"certificate-authority"`
			CAData     string `yaml:"certificate-authority-data"`
		}
	}
	Users []struct {
		User struct {
			CertificateFile string `yaml:"client-certificate"`
			CertificateData string `yaml:"client-certificate-data"`
			KeyFile         string `yaml:"client-key"`
			KeyData         string `yaml:"client-key-data"`
		}
	}
}

// AsKubelet connects with the kubelet's current credentials.
func AsKubelet() (*Client, error) {
	if !joined() {
		return nil, ErrNotJoined
	}
	text, err := os.ReadFile(kubeconfigPath)
	if err != nil {
		return nil, err
	}
	var config kubeconfig
	if err := yaml.Unmarshal(text, &config); err != nil || len(config.Clusters) == 0 || len(config.Users) == 0 {
		// The parser's message could quote the key.
		return nil, fmt.Errorf("%s is not a kubeconfig with a cluster and a user", kubeconfigPath)
	}
	cluster, user := config.Clusters[0].Cluster, config.Users[0].User
	ca, caErr := dataOrFile(cluster.CAData, cluster.CAFile)
	certificate, certificateErr := dataOrFile(user.CertificateData, user.CertificateFile)
	key, keyErr := dataOrFile(user.KeyData, user.KeyFile)
	if err := errors.Join(caErr, certificateErr, keyErr); err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfigPath, err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kubeconfigPath, err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return newClient(cluster.Server, &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: cluster.ServerName}), nil
}

func dataOrFile(data, path string) ([]byte, error) {
	if data != "" {
		return base64.StdEncoding.DecodeString(data)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(kubeconfigPath), path)
	}
	return os.ReadFile(path)
}

// AsUser connects from a control plane as a user in no group, who has only the rights that Strake binds to that name.
// The user's certificate is signed here for an hour and never stored, so there is none to renew or to lose.
func AsUser(name, server string) Connect {
	return func() (*Client, error) {
		if !joined() {
			return nil, ErrNotJoined
		}
		ca, err := tls.LoadX509KeyPair(PKIDir+"/ca.crt", PKIDir+"/ca.key")
		if err != nil {
			return nil, fmt.Errorf("read the cluster's CA: %w", err)
		}
		return WithCA(ca, name, server)
	}
}

// WithCA is AsUser with a CA that has been read.
func WithCA(ca tls.Certificate, name, server string) (*Client, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	return newClient(server, &tls.Config{
		RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
	}), nil
}
