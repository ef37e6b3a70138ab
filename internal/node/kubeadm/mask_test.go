package kubeadm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

func TestChangesShowOnlyHarmlessValues(t *testing.T) {
	for _, test := range []struct {
		flag, value string
		shown       bool
	}{
		{"oidc-client-secret", "hunter2", false},
		{"oidc-client-secret", "123456", false},
		{"anything", "swordfish", false},
		{"anything", "918273645546", false},
		{"etcd-servers", "https://me:hunter2@etcd.invalid", false},
		{"oidc-issuer-url", "https://id.invalid/?t=hunter2", false},
		{"audit-webhook-mode", "q8Zr2LmX0vTb7KpW4sYd", false},
		{"v", "4", true},
		{"request-timeout", "1m30s", true},
		{"emulated-version", "1.33", true},
		{"enable-bootstrap-token-auth", "false", true},
		{"service-node-port-range", "30000-32767", true},
		{"audit-log-path", "/var/log/audit.log", true},
		{"authorization-mode", "Node,RBAC", true},
		{"feature-gates", "A=true,B=false", true},
		{"oidc-issuer-url", "https://id.invalid/realms/a", true},
	} {
		path := "cluster.apiServer.extraArgs." + test.flag
		want := engine.Field{Path: path, To: "(hidden)"}
		if test.shown {
			want.To = test.value
		}
		if got := (kubeadm.Values{}).Changes(kubeadm.Values{path: test.value}); len(got) != 1 || got[0] != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestAChangedSecretShowsAsAChange(t *testing.T) {
	values := func(word string) kubeadm.Values {
		return settings(t, strings.ReplaceAll(`kubeadm: {kubelet: {staticPodURLHeader: {A: [WORD]}, other: [{a: WORD}]}, cluster: {apiServer: {`+
			`extraArgs: [{name: a, value: WORD}, {name: b, value: 7, more: WORD}], extraEnvs: [{name: MODE, value: WORD}]}}}`, "WORD", word)).Shared()
	}
	before := values("hunter1")
	changes := before.Changes(values("hunter2"))
	for _, change := range changes {
		if change.From != "(hidden)" || change.To != "(hidden, changed)" {
			t.Errorf("got %+v", change)
		}
	}
	if len(changes) != 5 || before["cluster.apiServer.extraArgs.a"] != "hunter1" {
		t.Errorf("got %+v from %v", changes, before)
	}
	if got := fmt.Sprint(kubeadm.Values{}.Changes(kubeadm.Values{"kubeletExtraArgs.a=hunter2": `{"name":"a=hunter2"}`})); strings.Contains(got, "hunter2") {
		t.Errorf("got %s", got)
	}
}
