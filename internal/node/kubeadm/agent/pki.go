package agent

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

// PKI holds the files that all control planes share, by their paths below PKIDir. It may lack KeysFile.
type PKI map[string][]byte

func sharedPKI() []string {
	return []string{
		"ca.crt", "ca.key", "sa.key", "sa.pub", "front-proxy-ca.crt", "front-proxy-ca.key", "etcd/ca.crt", "etcd/ca.key",
	}
}

// Check returns an error if a shared file is missing.
func (p PKI) Check() error {
	if i := slices.IndexFunc(sharedPKI(), func(name string) bool { return len(p[name]) == 0 }); i >= 0 {
		return fmt.Errorf("%s is missing from the cluster's keys", sharedPKI()[i])
	}
	return nil
}

// Shared leaves out all other files, such as those that a backup has beside them.
func (p PKI) Shared() PKI {
	shared := PKI{}
	for _, name := range sharedPKI() {
		shared[name] = p[name]
	}
	if keys := p[KeysFile]; len(keys) > 0 {
		shared[KeysFile] = keys
	}
	return shared
}

func readPKI() (_ PKI, err error) {
	pki := PKI{}
	for _, name := range sharedPKI() {
		path := filepath.Join(PKIDir, name)
		if pki[name], err = os.ReadFile(path); err != nil {
			return nil, err
		}
		if len(pki[name]) == 0 {
			return nil, fmt.Errorf("%s is empty", path)
		}
	}
	keys, err := readKeys()
	if len(keys) > 0 {
		pki[KeysFile] = keys
	}
	return pki, err
}

func (p PKI) write() error {
	for _, name := range sharedPKI() {
		if err := system.WriteFile(filepath.Join(PKIDir, name), p[name], pkiMode(name)); err != nil {
			return err
		}
	}
	return writeKeys(p[KeysFile])
}

func pkiMode(name string) os.FileMode {
	if strings.HasSuffix(name, ".key") {
		return 0o600
	}
	return 0o644
}

// embeddedLine matches the line of a kubeconfig that holds the client's certificate or key.
var embeddedLine = regexp.MustCompile(`client-(certificate|key)-data: (.*)`)

// embedded returns the client's "certificate" or "key" from a kubeconfig, in PEM.
func embedded(kubeconfig []byte, kind string) []byte {
	for _, match := range embeddedLine.FindAllSubmatch(kubeconfig, -1) {
		if string(match[1]) == kind {
			decoded, _ := base64.StdEncoding.DecodeString(string(bytes.TrimSpace(match[2])))
			return decoded
		}
	}
	return nil
}

// Reissue is a certificate to make anew, because its names have changed. Renewing it would keep the old ones.
type Reissue struct {
	// Phase is the one of `kubeadm init phase certs` that makes it.
	Phase string
	// Name is its path below PKIDir, without .crt or .key.
	Name string
}

// reissue makes a certificate in ScratchPKIDir, which config names, and then swaps it in.
func (s *session) reissue(ctx context.Context, config string, certificate Reissue) error {
	const path = WorkDir + "/certs.yaml"
	if err := writeWork(path, config); err != nil {
		return err
	}
	files := []string{certificate.Name + ".key", certificate.Name + ".crt"}
	// kubeadm needs the CAs there, and makes only a certificate that is missing.
	for _, name := range []string{"ca.crt", "ca.key", "etcd/ca.crt", "etcd/ca.key"} {
		if err := copyFile(filepath.Join(PKIDir, name), filepath.Join(ScratchPKIDir, name), 0o600); err != nil {
			return err
		}
	}
	if err := s.kubeadm(ctx, "init", "phase", "certs", certificate.Phase, "--config", path); err != nil {
		return err
	}
	for _, name := range files {
		if err := copyFile(filepath.Join(ScratchPKIDir, name), filepath.Join(PKIDir, name), pkiMode(name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) renewAll(ctx context.Context) error {
	return s.kubeadm(ctx, "certs", "renew", "all", "--config", configPath)
}

func (h handlers) renewControlPlane(ctx context.Context, r ConfigRequest) error {
	return h.configured(ctx, r, func(s *session) error {
		if err := s.renewAll(ctx); err != nil {
			return err
		}
		// The kubelet starts the containers again. Moving the manifests away and back, as kubeadm's documentation does,
		// would leave no control plane if the node went down in between. etcd reads its certificates at each handshake.
		for _, pod := range apiPods() {
			// Where containerd does not answer, the caller's wait for the pods reports it.
			ids, _ := ctr.SystemContainers(ctx, pod)
			ctr.Terminate(ctx, ids)
		}
		// A pod that has been crashing on an expired certificate is in a back-off of minutes, which a restart clears.
		return h.restartKubelet(ctx)
	})
}

// IssueRequest asks a control plane for the certificate and key of a node's kubelet.
type IssueRequest struct {
	ConfigRequest
	Node string
}

// KubeletIdentity is a kubelet's client certificate followed by its key, in PEM.
type KubeletIdentity struct{ PEM []byte }

func (h handlers) issueKubeletCertificate(ctx context.Context, r IssueRequest) (identity KubeletIdentity, err error) {
	err = h.configured(ctx, r.ConfigRequest, func(s *session) error {
		cmd := s.command(ctx, "kubeconfig", "user", "--config", configPath, "--org", "system:nodes", "--client-name", "system:node:"+r.Node)
		// The key must stay out of the log.
		var kubeconfig bytes.Buffer
		cmd.Stdout = &kubeconfig
		if err := runLogged(cmd); err != nil {
			return err
		}
		certificate, key := embedded(kubeconfig.Bytes(), "certificate"), embedded(kubeconfig.Bytes(), "key")
		if len(certificate) == 0 || len(key) == 0 {
			return errors.New("`kubeadm kubeconfig user` printed no certificate and key")
		}
		identity.PEM = slices.Concat(certificate, key)
		return nil
	})
	return identity, err
}

func (h handlers) installKubeletCertificate(ctx context.Context, identity KubeletIdentity) error {
	return h.inSession(Setup{}, func(*session) error {
		if err := identity.write(); err != nil {
			return err
		}
		return h.restartKubelet(ctx)
	})
}

// write leaves the files as the kubelet's own rotation would.
func (k KubeletIdentity) write() error {
	const issued = kubeletDir + "/pki/kubelet-client-issued.pem"
	if err := system.WriteFile(issued, k.PEM, 0o600); err != nil {
		return err
	}
	return system.Symlink(issued, kubeletCertificate)
}

// finalizeKubelet points the kubelet's kubeconfig at the certificate that it rotates, and already uses. kubeadm's own
// phase also restarts it, after which the control plane's pods may count as not Ready for ten seconds.
func finalizeKubelet() error {
	if !exists(kubeletCertificate) {
		return nil
	}
	kubeconfig, err := os.ReadFile(kubeletKubeconfig)
	if err != nil {
		return err
	}
	return system.WriteFile(kubeletKubeconfig, embeddedLine.ReplaceAll(kubeconfig, []byte("client-${1}: "+kubeletCertificate)), 0o600)
}
