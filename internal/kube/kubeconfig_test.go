package kube

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	adminConf = `{"apiVersion": "v1", "kind": "Config", "current-context": "kubernetes-admin@kubernetes",
"clusters": [{"name": "kubernetes", "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority-data": "Y2E="}}],
"users": [{"name": "kubernetes-admin", "user": {"token": "ours"}}],
"contexts": [{"name": "kubernetes-admin@kubernetes", "context": {"cluster": "kubernetes", "user": "kubernetes-admin"}}]}`
	usersConf = `{"apiVersion": "v1", "kind": "Config", "current-context": "work",
"clusters": [{"name": "work", "cluster": {"server": "https://work.invalid", "certificate-authority": "relative/ca.crt"}}],
"users": [{"name": "work", "user": {"token": "theirs"}}],
"contexts": [{"name": "work", "context": {"cluster": "work", "user": "work"}}]}`
)

func demo(t *testing.T, server string) []byte {
	return must(Retarget([]byte(adminConf), "demo", server))(t)
}

func TestMergeMakesAPrivateFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "config")
	t.Setenv("KUBECONFIG", path)
	if got := must(Merge(demo(t, "https://one.invalid")))(t); got != path {
		t.Errorf("wrote %s", got)
	}
	config := must(clientcmd.BuildConfigFromFlags("", path))(t)
	if config.Host != "https://one.invalid" || config.BearerToken != "ours" || string(config.CAData) != "ca" {
		t.Errorf("the current context gives %+v", config)
	}
	if mode := must(os.Stat(path))(t).Mode(); mode != 0o600 {
		t.Errorf("mode %s", mode)
	}
}

func TestMergeKeepsAllElse(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config")
	testenv.Must(t, os.WriteFile(path, []byte(usersConf), 0o600))
	t.Setenv("KUBECONFIG", path)
	must(Merge(demo(t, "https://one.invalid")))(t)
	got := must(clientcmd.LoadFromFile(path))(t)
	if got.CurrentContext != "work" || got.Clusters["work"].CertificateAuthority != "relative/ca.crt" || got.AuthInfos["work"].Token != "theirs" ||
		got.Contexts["demo"].AuthInfo != "demo" || got.AuthInfos["demo"].Token != "ours" {
		t.Errorf("got\n%s", must(os.ReadFile(path))(t))
	}
}

func TestMergeReplacesAnEntryWhereItIs(t *testing.T) {
	first, second := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	old := must(clientcmd.Load(demo(t, "https://one.invalid")))(t)
	old.Contexts["demo"].Namespace = "chosen"
	testenv.Must(t, clientcmd.WriteToFile(*old, second))
	testenv.Must(t, os.WriteFile(first, []byte(usersConf), 0o600))
	t.Setenv("KUBECONFIG", first+":"+second)
	path := must(Merge(demo(t, "https://two.invalid")))(t)
	got := must(clientcmd.LoadFromFile(second))(t)
	if path != second || got.Clusters["demo"].Server != "https://two.invalid" || got.Contexts["demo"].Namespace != "chosen" {
		t.Errorf("wrote %s; the second file is\n%s", path, must(os.ReadFile(second))(t))
	}
	if string(must(os.ReadFile(first))(t)) != usersConf {
		t.Error("the first file changed")
	}
}

func TestBrokenKubeconfigsAreRefused(t *testing.T) {
	for _, broken := range []string{"", "[not: yaml", strings.Replace(adminConf, `"user": "kubernetes-admin"`, `"user": ""`, 1)} {
		_, err := Retarget([]byte(broken), "demo", "https://one.invalid")
		testenv.WantError(t, err, "the cluster's kubeconfig")
	}
	path := filepath.Join(t.TempDir(), "config")
	testenv.Must(t, os.WriteFile(path, []byte("[not: yaml"), 0o600))
	t.Setenv("KUBECONFIG", path)
	_, err := Merge(demo(t, "https://one.invalid"))
	testenv.WantError(t, err, path)
	if string(must(os.ReadFile(path))(t)) != "[not: yaml" {
		t.Error("an unreadable kubeconfig was overwritten")
	}
}
