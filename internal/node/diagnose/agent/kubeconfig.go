package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const kubeconfigPath = "/root/.kube/config"

// kubeconfig takes the certificate from admin.conf at each use. A copy of that file would go stale at a renewal, and a
// link would have `kubectl config` write into it.
const kubeconfig = `apiVersion: v1
kind: Config
current-context: strake
contexts:
  - name: strake
    context: {cluster: strake, user: strake}
clusters:
  - name: strake
    cluster: {server: "https://127.0.0.1:6444", certificate-authority: /etc/kubernetes/pki/ca.crt}
users:
  - name: strake
    user:
      exec:
        apiVersion: client.authentication.k8s.io/v1
        interactiveMode: Never
        command: /usr/local/bin/kubectl
        args:
          - config
          - view
          - --kubeconfig=/etc/kubernetes/admin.conf
          - --minify
          - --raw
          - >-
            --output=go-template={{with (index .users 0).user}}
            {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {
            "clientCertificateData": {{index . "client-certificate-data" | base64decode | printf "%q"}},
            "clientKeyData": {{index . "client-key-data" | base64decode | printf "%q"}} } }{{end}}
`

func setKubeconfig(context.Context, rpc.None) error {
	if system.Exists(kubeconfigPath) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(kubeconfigPath), 0o700); err != nil {
		return err
	}
	return system.WriteFile(kubeconfigPath, []byte(kubeconfig), 0o600)
}

func checkKubeconfig(context.Context, rpc.None) error {
	if !system.Exists(kubeconfigPath) {
		return errors.New(kubeconfigPath + " is gone")
	}
	return nil
}

// removeKubeconfig leaves a file that root has changed, which may hold other clusters by now.
func removeKubeconfig(context.Context, rpc.None) error {
	if content, _ := os.ReadFile(kubeconfigPath); string(content) != kubeconfig {
		return nil
	}
	err := system.Remove(kubeconfigPath)
	_ = system.Remove(filepath.Dir(kubeconfigPath)) // It stays if it holds more.
	return err
}
