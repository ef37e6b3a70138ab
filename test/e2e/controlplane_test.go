//go:build cluster && linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAControlPlaneAuditsRereadsItsFilesAndOutgrowsAFullEtcd(t *testing.T) {
	const node = "full-control-1"
	ctx := t.Context()
	c := fromFile(t, "testdata/full.yaml")
	c.applies()
	c.must(c.FetchKubeconfig(ctx))

	c.stage("the defaults")
	c.kubectl("create", "secret", "generic", "noted", "--from-literal=value="+planted)
	if c.snapshotHas(planted) {
		t.Error("a new cluster stores a Secret in the clear")
	}
	log := c.on(node, "sudo grep -F noted /var/log/kubernetes/audit/audit.log")
	if !strings.Contains(log, `"verb":"create"`) || !strings.Contains(log, "kubernetes-admin") || strings.Contains(log, "requestObject") {
		t.Errorf("the audit log has:\n%s", log)
	}

	c.stage("a mounted file and the audit policy change")
	c.must(c.Edit("first-token", "second-token"))
	c.repairs("controlplane/" + node)
	if who := c.on(node, "kubectl --kubeconfig /dev/null -s https://127.0.0.1:6443 --insecure-skip-tls-verify --token second-token auth whoami"); !strings.Contains(who, "ada") {
		t.Errorf("the new token is that of %s", who)
	}
	c.must(os.WriteFile(c.Path("audit.yaml"), []byte("{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Request, resources: [{resources: [configmaps]}]}]}"), 0o600))
	c.must(c.Edit("  kubeadm:", "  apiServer: {audit: {policy: audit.yaml}}\n  kubeadm:"))
	c.repairs("controlplane/" + node)
	c.kubectl("create", "configmap", "noted", "--from-literal=value=logged-in-full")
	c.on(node, "sudo grep -qF logged-in-full /var/log/kubernetes/audit/audit.log")

	maps := c.client().CoreV1().ConfigMaps("default")
	fill := func(write func(*corev1.ConfigMap) error) {
		for i := 0; ; i++ {
			err := write(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("filler-", i)}, Data: map[string]string{"a": fmt.Sprint(i, strings.Repeat("x", 500_000))}})
			if err != nil {
				testenv.WantError(t, err, "database space exceeded")
				break
			}
		}
		if said := c.strake("status", "-o", "json"); !strings.Contains(said, `"healthy": false`) || !strings.Contains(said, "etcd is full") {
			t.Errorf("with a full etcd, the status is %s", said)
		}
	}

	c.stage("etcd fills with old revisions")
	c.kubectl("create", "configmap", "filler")
	fill(func(filler *corev1.ConfigMap) error {
		filler.Name = "filler"
		_, err := maps.Update(ctx, filler, metav1.UpdateOptions{})
		return err
	})
	c.refuses("verify", "etcd is full")
	c.strake("etcd", "defrag", "--yes")
	c.kubectl("create", "configmap", "after-the-defragmentation")

	c.stage("etcd fills with data")
	fill(func(filler *corev1.ConfigMap) error {
		_, err := maps.Create(ctx, filler, metav1.CreateOptions{})
		return err
	})
	c.must(c.Edit("25165824", "268435456"))
	c.repairs("etcd/full")
	c.kubectl("create", "configmap", "after-the-higher-quota")
	c.strake("status", "--wait=3m")

	c.stage("encryption is turned off")
	c.must(c.Edit("  kubeadm:", "  secretsEncryption: false\n  kubeadm:"))
	c.repairs("encryption/full")
	if value := c.kubectl("get", "secret", "noted", "-o", "go-template={{.data.value | base64decode}}"); value != planted || !c.snapshotHas(planted) {
		t.Errorf("the Secret has %q, or is not stored in the clear", value)
	}
	c.on(node, "! sudo grep -e encryption-provider -e secretbox /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/pki/encryption.json")
}
