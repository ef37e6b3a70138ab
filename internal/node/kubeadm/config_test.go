package kubeadm_test

import (
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// fileOf returns a file whose kubernetes mapping has extra in it.
func fileOf(t *testing.T, version, extra string) *config.Cluster {
	t.Helper()
	text := fmt.Sprintf(`{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}},
  pools: {control: {role: control-plane, nodes: {c1: {}}}}, kubernetes: {version: %s, %s}}`, version, extra)
	file, err := config.Parse("/cluster.yaml", []byte(text), []config.Rules{{Name: "local"}})
	testenv.Must(t, err)
	return file
}

func settingsOf(t *testing.T, version, extra string, containers bool) *kubeadm.Settings {
	t.Helper()
	file := fileOf(t, version, extra)
	profile, err := bundle.Describe(file)
	testenv.Must(t, err)
	return kubeadm.NewSettings(file, profile, kubeadm.Traits{Containers: containers})
}

func settings(t *testing.T, extra string) *kubeadm.Settings {
	t.Helper()
	return settingsOf(t, "1.34.3", extra, true)
}

func plane() kubeadm.Node {
	return kubeadm.Node{Name: "c1", Address: netip.MustParseAddr("10.77.0.11"), ControlPlane: true}
}

func oidc(t *testing.T) string {
	return fmt.Sprintf(`oidc: {issuerURL: "https://id.invalid", clientID: "it's $(me)", requiredClaims: {a: b, c: d}, caCertificate: %s}`,
		strconv.Quote(string(cplane.NewCA(t).PEM)))
}

func TestPassThroughIsMergedOverOurs(t *testing.T) {
	s := settings(t, `apiServer: {extraSANs: [a.invalid], oidc: {issuerURL: "https://id.invalid", clientID: ours}}, kubeadm: {
    cluster: {apiServer: {certSANs: [b.invalid], extraArgs: [{name: oidc-client-id, value: theirs}, {name: v, value: "2"}]}},
    kubelet: {maxPods: 150, failSwapOn: null, evictionHard: {memory.available: 1Gi}}}`)
	documents := strings.Split(s.InitConfig(plane()), "---\n")

	type arg struct{ Name, Value string }
	var cluster struct {
		APIServer struct {
			CertSANs  []string
			ExtraArgs []arg
		}
	}
	testenv.Must(t, yaml.Unmarshal([]byte(documents[1]), &cluster))
	wantArgs := []arg{{"oidc-issuer-url", "https://id.invalid"}, {"shutdown-watch-termination-grace-period", "1s"}, {"oidc-client-id", "theirs"}, {"v", "2"}}
	if got := cluster.APIServer; !reflect.DeepEqual(got.ExtraArgs, wantArgs) || fmt.Sprint(got.CertSANs) != "[a.invalid b.invalid]" {
		t.Errorf("got %+v", got)
	}

	var kubelet struct {
		MaxPods      int
		FailSwapOn   *bool
		EvictionHard map[string]string
	}
	testenv.Must(t, yaml.Unmarshal([]byte(documents[2]), &kubelet))
	if kubelet.MaxPods != 150 || kubelet.FailSwapOn != nil || len(kubelet.EvictionHard) != 4 {
		t.Errorf("got %+v", kubelet)
	}
}

func TestChangesNameTheSettingAndHideTheEnvironment(t *testing.T) {
	before := kubeadm.ParseValues(settings(t, `kubeadm: {cluster: {scheduler: {extraArgs: [{name: v, value: "1"}]}}}`).ControlPlane().String())
	after := settings(t, `kubeadm: {cluster: {scheduler: {extraArgs: [{name: v, value: "2"}], extraEnvs: [{name: KEY, value: hunter2}]}}}`)
	changes := before.Changes(after.ControlPlane())
	if len(changes) != 2 || changes[0] != (engine.Field{Path: "cluster.scheduler.extraArgs.v", From: "1", To: "2"}) ||
		changes[1].Path != "cluster.scheduler.extraEnvs.KEY" || strings.Contains(changes[1].To, "hunter2") {
		t.Fatalf("got %+v", changes)
	}
}
