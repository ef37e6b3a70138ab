//go:build cluster && linux

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
)

// One cluster goes through every change, since each new one is a risk to the host.
func TestDay2(t *testing.T) {
	c := fromFile(t, "testdata/day2.yaml")
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	c.kubectl("create", "configmap", "marker")
	identity := func() string {
		c.must(c.Reconnect(t.Context()))
		return c.kubectl("get", "configmap/marker", "namespace/kube-system", "-o", "jsonpath={..uid}")
	}
	first := identity()
	for _, change := range []struct {
		name string
		run  func(cluster)
	}{
		{"remove the middle worker", removeMiddleWorker},
		{"someone else's Node", keepForeignNode},
		{"add-ons", changeAddons},
		{"grow to three control planes", growControlPlanes},
		{"reconfigure", reconfigure},
		{"lose the first control plane", loseFirstControlPlane},
		{"restore", restoreOntoNewControlPlanes},
		{"shrink to one control plane", shrinkControlPlanes},
		{"another etcd", changeEtcd},
		{"lose the state", loseState},
		{"expired certificates", renewExpiredCertificates},
		{"stop and start", stopAndStart},
	} {
		c.stage(change.name)
		change.run(c)
		if identity() != first {
			t.Fatalf("after %q it is another cluster", change.name)
		}
	}
	c.works("a", "c")
}

var pinned = `apiVersion: apps/v1
kind: Deployment
metadata: {name: held}
spec:
  selector: {matchLabels: {app: held}}
  template:
    metadata: {labels: {app: held}}
    spec:
      terminationGracePeriodSeconds: 3
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [b]}]}}
      containers: [{name: sleep, image: "` + lab.Busybox + `", command: [sleep, "9999"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-one}
spec: {minAvailable: 1, selector: {matchLabels: {app: held}}}
`

// removeMiddleWorker also covers a disruption budget that blocks the drain, and a kill during one.
func removeMiddleWorker(c cluster) {
	others := func() (all string) {
		for _, node := range []string{"a", "c"} {
			all += c.on(node, "systemctl show -p InvocationID kubelet containerd strake-api-proxy; stat -c %y /var/lib/strake/parts/*")
			all += c.kubectl("get", "node", node, "-o", "jsonpath={.metadata.uid}{.spec}")
		}
		return all
	}
	c.must(c.Deploy(c.t.Context(), pinned))
	c.kubectl("rollout", "status", "deployment/held", "--timeout=2m")
	before := others()

	c.must(errors.Join(c.Edit("b: {}, ", ""), c.Edit("timeout: 1m", "timeout: 3s")))
	if drift := c.drift(); drift != "machine/b node/b" {
		c.t.Fatalf("the plan changes %s", drift)
	}
	c.refuses("apply --yes", "keep-one", "held-")
	if cordoned := c.kubectl("get", "node", "b", "-o", "jsonpath={.spec.unschedulable}"); cordoned != "" {
		c.t.Error("a failed drain left its cordon")
	}
	c.kubectl("delete", "pdb", "keep-one")
	c.must(c.Edit("timeout: 3s", "timeout: 1m"))
	c.killApplyAt("still terminating", 0)
	c.applies()
	if after := others(); after != before {
		c.t.Errorf("the other workers were\n%s\nand are\n%s", before, after)
	}
	c.kubectl("delete", "deployment", "held")
}

func keepForeignNode(c cluster) {
	c.must(os.WriteFile(c.Path("node.yaml"), []byte("{apiVersion: v1, kind: Node, metadata: {name: b}}"), 0o600))
	c.kubectl("create", "-f", c.Path("node.yaml"))
	c.must(c.Edit("c: {}}", "b: {}, c: {}}"))
	c.refuses("apply --yes", "a Node b that Strake did not join")
	c.must(c.Edit("b: {}, ", ""))
	c.kubectl("delete", "node", "b")
}

func changeAddons(c cluster) {
	chart, err := filepath.Abs("testdata/chart")
	c.must(errors.Join(err, os.WriteFile(c.Path("web.yaml"), []byte(lab.Web), 0o600)))
	sleeper := fmt.Sprintf("sleeper: {after: [web], helm: {chart: %q, values: {replicas: 1, image: %q}}}", chart, lab.Busybox)
	c.must(c.Edit("pools:", "addons: {web: {manifests: [web.yaml]}, "+sleeper+"}\npools:"))
	c.applies()
	ready := func(want string) {
		if got := c.kubectl("get", "deployments", "-o", "jsonpath={..readyReplicas}"); got != want {
			c.t.Fatalf("the Deployments have %q pods Ready, want %q", got, want)
		}
	}
	ready("1 2")
	c.kubectl("delete", "deployment", "sleeper")
	c.repairs("addon/sleeper")
	ready("1 2")
	c.must(c.Edit(", "+sleeper, ""))
	c.applies()
	ready("2")
}

// membersMatch checks that etcd's voters are the control planes, by name and address.
func (c cluster) membersMatch(count int) {
	c.t.Helper()
	// The API shows a restarted static pod as Ready only after a while.
	c.strake("status", "--wait=3m")
	status, err := c.Status(c.t.Context())
	c.must(err)
	var want []string
	for _, node := range status.Nodes {
		if node.Role == "control-plane" {
			want = append(want, fmt.Sprintf("%s [https://%s:2380] false", node.Name, node.Address))
		}
	}
	got, err := c.EtcdMembers(c.t.Context(), strings.Fields(want[0])[0])
	c.must(err)
	if !slices.Equal(got, want) || len(got) != count || !status.Healthy {
		c.t.Fatalf("etcd has %v, and the %d control planes are %v: %+v", got, count, want, status)
	}
}

// growControlPlanes starts with a learner in etcd that no node accounts for.
func growControlPlanes(c cluster) {
	c.membersMatch(1)
	_, err := c.AskEtcd(c.t.Context(), "day-control-1", "cluster/member/add", `{"peerURLs": ["https://127.0.0.99:2380"], "isLearner": true}`)
	c.must(err)
	c.must(c.Edit("count: 1", "count: 3"))
	c.repairs("etcd-member/")
	c.membersMatch(3)
}

func reconfigure(c cluster) {
	ctx := c.t.Context()
	c.must(c.Edit("  drain:", `  apiServer: {extraSANs: [api.day.invalid]}
  kubeadm:
    cluster: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}
    kubelet: {maxPods: 77}
  drain:`))
	c.applies()
	status, err := c.Status(ctx)
	c.must(err)
	authority := x509.NewCertPool()
	authority.AppendCertsFromPEM([]byte(c.on("a", "cat /etc/kubernetes/pki/ca.crt")))
	for _, node := range status.Nodes {
		if node.Role != "control-plane" {
			continue
		}
		dialer := tls.Dialer{Config: &tls.Config{RootCAs: authority, ServerName: "api.day.invalid"}}
		conn, err := dialer.DialContext(ctx, "tcp", node.Address+":6443")
		c.must(err)
		conn.Close()
		c.on(node.Name, "pgrep -f '^kube-apiserver.*--event-ttl=2h'")
	}
	c.eventually(func(context.Context) error {
		if pods := c.kubectl("get", "nodes", "-o", "jsonpath={..capacity.pods}"); pods != "77 77 77 77 77" {
			return fmt.Errorf("the nodes take %s pods", pods)
		}
		return nil
	})
}

func loseFirstControlPlane(c cluster) {
	c.must(c.Lose(c.t.Context(), "day-control-1"))
	c.must(c.Reconnect(c.t.Context()))
	c.kubectl("create", "configmap", "without-the-first")
	c.repairs("machine/day-control-1")
	c.membersMatch(3)
}

func restoreOntoNewControlPlanes(c cluster) {
	ctx := c.t.Context()
	token := strings.TrimSpace(c.kubectl("create", "token", "default"))
	c.strake("backup", "-o", "day.backup")
	c.kubectl("create", "configmap", "too-late")
	whole, err := os.ReadFile(c.Path("day.backup"))
	c.must(errors.Join(err, os.WriteFile(c.Path("cut.backup"), whole[:len(whole)/2], 0o600)))
	c.refuses("restore cut.backup --yes", "cut.backup")
	c.kubectl("get", "configmap", "too-late")

	c.must(c.Lose(ctx, "day-control-1", "day-control-2", "day-control-3"))
	c.refuses("apply --yes", "strake restore")
	c.strake("restore", "day.backup", "--yes")
	c.membersMatch(3)
	c.strake("verify")
	c.must(c.FetchKubeconfig(ctx))
	_, err = c.Kubectl(ctx, "get", "configmap", "too-late")
	testenv.WantError(c.t, err, "NotFound")
	c.on("a", "kubectl --kubeconfig /dev/null --server https://127.0.0.1:6444 --certificate-authority /etc/kubernetes/pki/ca.crt --token '"+token+"' get --raw /api")
	c.kubectl("rollout", "restart", "deployment/web")
	c.kubectl("rollout", "status", "deployment/web", "--timeout=2m")
	c.applies()
}

func shrinkControlPlanes(c cluster) {
	c.must(c.Edit("count: 3", "count: 1"))
	c.killApplyAt("removing the etcd member", 0)
	c.killApplyAt("delete node/day-control-3: kubeadm reset", 0)
	c.applies()
	c.membersMatch(1)
}

// inOtherShell returns the cluster as someone works on it whose environment names another source of bundles.
func (c cluster) inOtherShell() cluster {
	c.Env = append(slices.Clone(c.Env), "STRAKE_BUNDLE_FROM=packages")
	return c
}

// changeEtcd gives etcd's image another revision, since the bundle has only one version of it.
func changeEtcd(c cluster) {
	c = c.inOtherShell()
	pinned := release.Newest().Etcd
	revised := strings.TrimSuffix(pinned, "0") + "1"
	c.on("day-control-1", "ctr -n k8s.io images tag registry.k8s.io/etcd:"+pinned+" registry.k8s.io/etcd:"+revised)
	c.must(c.Edit("cluster: {apiServer:", "cluster: {etcd: {local: {imageTag: 3.5.15-0}}, apiServer:"))
	c.refuses("plan", "etcd cannot be downgraded")
	missing := strings.TrimSuffix(pinned, "0") + "9"
	c.must(c.Edit("3.5.15-0", missing))
	c.refuses("apply --yes", "etcd:"+missing)
	c.membersMatch(1)
	c.must(c.Edit(missing, revised))
	c.applies()
	if backups, err := filepath.Glob(c.Path(".strake", "day", "backups", "*before-etcd-change*")); err != nil || len(backups) != 2 {
		c.t.Errorf("the backups are %q: %v", backups, err)
	}
	c.on("day-control-1", "grep etcd:"+revised+" /etc/kubernetes/manifests/etcd.yaml")
}

func loseState(c cluster) {
	c = c.inOtherShell()
	c.must(os.RemoveAll(c.Path(".strake")))
	c.refuses("apply --yes", "strake state recover")
	c.strake("state", "recover", "--yes")
	if drift := c.drift(); drift != "" {
		c.t.Fatalf("after recovery, the plan changes %s", drift)
	}
}

func renewExpiredCertificates(c cluster) {
	c.on("day-control-1", `printf 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nkubernetesVersion: v`+release.Newest().Patch+`\n`+
		`encryptionAlgorithm: ECDSA-P256\ncertificateValidityPeriod: 1s\n' >short.yaml; kubeadm certs renew all --config short.yaml`)
	c.must(c.Kill(c.t.Context(), "day-control-1"))
	c.strake("apply", "--yes", "--until", "infrastructure")
	c.eventually(func(ctx context.Context) error {
		if _, err := c.Run(ctx, "plan"); err == nil || !strings.Contains(err.Error(), "strake certs renew") {
			return errors.Join(errors.New("the plan does not name the cause"), err)
		}
		return nil
	})
	c.strake("certs", "renew", "--yes")
	c.applies()
}

func stopAndStart(c cluster) {
	c.must(c.Edit("pools:", "stopped: true\npools:"))
	c.applies()
	c.refuses("ssh a -- true", "is stopped")
	c.must(c.Edit("stopped: true", "stopped: false"))
	c.applies()
	c.strake("verify")
}
