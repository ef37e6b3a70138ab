package agent

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"go.yaml.in/yaml/v3"
)

const kubeconfigPath = "/etc/kubernetes/kubelet.conf"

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

// client calls the API as this node's kubelet. It stands in for client-go, which would double strake-node's size.
type client struct {
	server string
	http   http.Client
}

// newClient reads the kubelet's current credentials. The kubelet rotates them, so a client serves for one watch.
func newClient() (*client, error) {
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
	return &client{server: cluster.Server, http: http.Client{Transport: &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}, ServerName: cluster.ServerName},
		TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 30 * time.Second,
		// Without pings, a dead connection looks like a watch with nothing to tell.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}}, nil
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

// get hands the body of a successful response to read.
func (c *client) get(ctx context.Context, path string, query url.Values, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.server+path+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "strake-pod-network")
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		var status struct{ Message string }
		_ = json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&status) // The code may have to do.
		return fmt.Errorf("%s: %s", response.Status, status.Message)
	}
	return read(json.NewDecoder(response.Body))
}
