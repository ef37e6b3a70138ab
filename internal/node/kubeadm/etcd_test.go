package kubeadm_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func TestEtcdTagIsTheNewerOfTheManifestAndTheRecord(t *testing.T) {
	const recorded = "@@ controlplane-values\n{\"cluster.etcd.local.imageTag\": \"3.6.5-0\"}\n@@ drifted\n/etc/kubernetes/manifests/etcd.yaml\n"
	for image, want := range map[string]string{
		"registry.k8s.io/etcd:3.6.9-0":                "3.6.9-0",
		`"mirror.invalid:5000/etcd:v3.6.10"`:          "v3.6.10",
		"mirror.invalid:5000/etcd:3.6.9-0@sha256:abc": "3.6.9-0",
		"registry.k8s.io/etcd:3.5.32-0":               "3.6.5-0",
		"mirror.invalid:5000/etcd":                    "3.6.5-0",
	} {
		status := kubeadm.ParseStatus(recorded + "@@ etcd-manifest\n    image: " + image + "\n    imagePullPolicy: IfNotPresent\n")
		if got := status.EtcdTag(); got != want {
			t.Errorf("%s gives %s", image, got)
		}
		if putBack := len(status.Repairable()) > 0; putBack != (want == "3.6.5-0") {
			t.Errorf("%s is put back: %t", image, putBack)
		}
	}
}
