package decort_test

import (
	"encoding/base64"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

var environments = map[string]string{
	"shared/base.yaml": `apiVersion: strake/v1
kind: Cluster
provider:
  decort: {resourceGroupID: 1, catalogItemID: 1, deletePermanently: true}
kubernetes: {cni: calico}
pools:
  control: {role: control-plane, count: 1}
  workers: {count: 1}
addons:
  db:
    helm: {chart: ./db, valuesFiles: [db.yaml], values: {password: {$env: DB_PASSWORD}}}
`,
	"staging.yaml": "include: [shared/base.yaml]\nname: staging\n",
	"production.yaml": `include: [shared/base.yaml]
name: production
pools: {workers: {count: 3}}
addons:
  db: {helm: {values: {size: large}}}
  quota: {manifests: [quota]}
`,
	"shared/db.yaml":       "size: small\n",
	"shared/db/Chart.yaml": "{apiVersion: v2, name: db, version: 1.0.0}",
	"shared/db/templates/secret.yaml": `{{ if hasSuffix "!" .Values.password }}{{ fail (print "cannot use " .Values.password) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: db}
data: {password: {{ .Values.password | b64enc }}, size: {{ .Values.size | b64enc }} }
`,
	"quota/kustomization.yaml": "configMapGenerator: [{name: quota, literals: [pods=50], options: {disableNameSuffixHash: true}}]",
}

func TestStagingAndProductionComeFromOneBaseAndKeepTheirSecrets(t *testing.T) {
	t.Parallel()
	const planted = "planted-password"
	w := startWith(t, sandbox.Options{Clusters: sandboxtest.APIServers(t)}, "")
	for name, content := range environments {
		w.Write(name, content)
	}
	var output strings.Builder
	run := func(password string, status int, args string, want ...string) string {
		t.Helper()
		if w.Env = nil; password != "" {
			w.Env = []string{"DB_PASSWORD=" + planted + password}
		}
		result := w.Strake(status, args, want...)
		output.WriteString(result.Stdout + result.Stderr)
		return result.Stdout + result.Stderr
	}
	holds := func(name, password, size string) *kube.Client {
		t.Helper()
		w.Env = nil
		client, err := kube.Connect([]byte(w.Strake(0, "kubeconfig -f "+name+".yaml").Stdout), nil)
		testenv.Must(t, err)
		t.Cleanup(func() { client.Close() })
		secret, err := client.CoreV1().Secrets("default").Get(t.Context(), "db", metav1.GetOptions{})
		testenv.Must(t, err)
		same(t, fmt.Sprintf("%s %s", secret.Data["password"], secret.Data["size"]), planted+password+" "+size)
		return client
	}
	// A pipeline's next job has another folder, and so another home.
	checkOut := func() {
		next := filepath.Join(t.TempDir(), "job")
		testenv.Must(t, os.Rename(w.Dir, next))
		w.Dir = next
	}

	run("", 0, "validate -f staging.yaml -f production.yaml")
	run("-s", 0, "render config -f production.yaml", "count: 3", "chart: shared/db", "password: {$env: DB_PASSWORD}")
	run("", 1, "plan -f staging.yaml", "shared/base.yaml:11:68: the variable DB_PASSWORD is not set")
	run("-s", 0, "apply --yes -f staging.yaml --trace trace.json")
	holds("staging", "-s", "small")
	if text := run("-p", 0, "plan -f production.yaml --out first.plan"); strings.Contains(text, "no file here describes") {
		t.Errorf("staging's file is overlooked:\n%s", text)
	}
	checkOut()
	run("-p", 0, "apply --yes first.plan")
	quota, err := holds("production", "-p", "large").CoreV1().ConfigMaps("default").Get(t.Context(), "quota", metav1.GetOptions{})
	testenv.Must(t, err)
	same(t, quota.Data["pods"], "50")
	run("", 0, "status -f production.yaml", "production")
	run("-p", 0, "plan -f production.yaml --detailed-exitcode")

	run("-p!", 1, "plan -f production.yaml", "cannot use [redacted]")
	run("-p2", 0, "plan -f production.yaml -o json --out second.plan", "password", "(new value)")
	checkOut()
	run("-p3", 1, "apply --yes second.plan", "stale", "a secret that it names")
	w.Write("shared/db/README", "new")
	run("-p2", 1, "apply --yes second.plan", "stale", "addon/db")
	testenv.Must(t, os.Remove(filepath.Join(w.Dir, "shared/db/README")))
	run("-p2", 0, "apply --yes second.plan")
	holds("production", "-p2", "large")
	run("", 0, "destroy --yes -f staging.yaml")

	testenv.Must(t, filepath.WalkDir(w.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		output.Write(data)
		return err
	}))
	for _, leak := range []string{planted, base64.StdEncoding.EncodeToString([]byte(planted))[:20]} {
		if i := strings.Index(output.String(), leak); i >= 0 {
			t.Errorf("the password is in the output or in a file, after %s", output.String()[max(0, i-300):i])
		}
	}
}
