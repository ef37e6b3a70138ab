package kubeadm_test

import (
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestEtcdTagIsTheNewerOfTheManifestAndTheRecord(t *testing.T) {
	m, h := machine(t, "kubeadm: {cluster: {etcd: {local: {imageTag: 3.6.5-0}}}}")
	testenv.Must(t, m.Init(t.Context()))
	// With no containerd, nothing proves that the new etcd never ran.
	h.Stub("ctr", "exit 1")
	for image, want := range map[string]string{
		"registry.k8s.io/etcd:3.6.9-0":                "3.6.9-0",
		`"mirror.invalid:5000/etcd:v3.6.10"`:          "v3.6.10",
		"mirror.invalid:5000/etcd:3.6.9-0@sha256:abc": "3.6.9-0",
		"registry.k8s.io/etcd:3.5.32-0":               "3.6.5-0",
		"mirror.invalid:5000/etcd":                    "3.6.5-0",
	} {
		h.Write(etcdManifest, "    image: "+image+"\n    imagePullPolicy: IfNotPresent\n")
		got := status(t, m)
		if got.EtcdTag() != want {
			t.Errorf("%s gives %s", image, got.EtcdTag())
		}
		if putBack := len(got.Repairable()) > 0; putBack != (want == "3.6.5-0") {
			t.Errorf("%s is put back: %t", image, putBack)
		}
	}
}
