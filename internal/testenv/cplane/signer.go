package cplane

import (
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/util/keyutil"

	"github.com/strake-k8s/strake/internal/testenv"
)

// RunSigner runs a kube-controller-manager that only signs approved certificate requests, with the plane's CA.
func (p *Plane) RunSigner(t testing.TB) {
	t.Helper()
	dir := t.TempDir()
	file := func(name string, content []byte) string {
		testenv.Must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	key, err := keyutil.MarshalPrivateKeyToPEM(p.ca.Pair().PrivateKey)
	testenv.Must(t, err)
	Run(t, "kube-controller-manager", "--controllers=csrsigning", "--leader-elect=false", "--secure-port=0",
		"--kubeconfig", file("signer.conf", p.Kubeconfig(t, "signer", "system:masters")),
		"--cluster-signing-cert-file", file("ca.crt", p.ca.PEM), "--cluster-signing-key-file", file("ca.key", key))
}
