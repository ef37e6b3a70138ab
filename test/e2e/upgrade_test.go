//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
)

const firstVersion = "1.33.4"

// fromEarlierStrake returns a cluster of 3 + 2 that the last Strake with the distribution's containerd has made, on
// Debian 12, containerd 1.6 and an etcd below the floor for 3.6.
func fromEarlierStrake(t *testing.T) cluster {
	t.Helper()
	c := fromFile(t, "testdata/upgrade.yaml")
	// That Strake knows no STRAKE_MIRROR.
	const mirrors = "bundle: {mirrors: {binaries: 'http://127.0.0.1:5000', images: '127.0.0.1:5000'}}\npools:"
	c.must(c.Edit("pools:", mirrors))
	c.withEarlierStrake().strake("apply", "--yes")
	c.must(errors.Join(c.Edit(mirrors, "pools:"), c.FetchKubeconfig(t.Context())))
	if runtimes := c.runtimes(); strings.Count(runtimes, "containerd://1.6.") != 5 {
		t.Fatalf("the nodes start with %s", runtimes)
	}
	return c
}

func (c cluster) runtimes() string {
	c.t.Helper()
	return c.kubectl("get", "nodes", "-o", "jsonpath={..containerRuntimeVersion}")
}

// served returns the patch release that the mirror has of a minor version.
func (c cluster) served(minor string) string {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), http.MethodGet, os.Getenv("STRAKE_MIRROR")+"/release/stable-"+minor+".txt", nil)
	c.must(err)
	response, err := http.DefaultClient.Do(request)
	c.must(err)
	defer response.Body.Close()
	version, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		c.t.Fatalf("the mirror lacks %s: %s, %v", minor, response.Status, err)
	}
	return strings.TrimPrefix(string(version), "v")
}

// runs checks that every node, every system pod and etcd itself are at what the table has for a version.
func (c cluster) runs(version string) {
	c.t.Helper()
	row, err := release.For(version)
	c.must(err)
	want := "v" + version + " containerd://" + row.Runtime.Containerd + " \n"
	c.eventually(func(ctx context.Context) error {
		nodes, err := c.Kubectl(ctx, "get", "nodes", "-o",
			`jsonpath={range .items[*]}{.status.nodeInfo.kubeletVersion} {.status.nodeInfo.containerRuntimeVersion} {.spec.unschedulable}{"\n"}{end}`)
		if err == nil && strings.ReplaceAll(nodes, want, "") != "" {
			return fmt.Errorf("the nodes have\n%swant %s", nodes, want)
		}
		return err
	})
	c.eventually(func(ctx context.Context) error {
		images, err := c.Kubectl(ctx, "-n", "kube-system", "get", "pods", "-o", "jsonpath={.items[*].spec..image}")
		for _, image := range strings.Fields(images) {
			if _, tag, _ := strings.Cut(image, ":"); tag != "v"+version && tag != row.Etcd && tag != row.CoreDNS {
				return fmt.Errorf("a system pod runs %s", image)
			}
		}
		return err
	})
	for _, node := range strings.Fields(c.kubectl("get", "nodes", "-l", "node-role.kubernetes.io/control-plane", "-o", "jsonpath={.items[*].metadata.name}")) {
		answer, err := c.AskEtcd(c.t.Context(), node, "maintenance/status", "{}")
		var status struct{ Version string }
		c.must(errors.Join(err, json.Unmarshal([]byte(answer), &status)))
		if !strings.HasPrefix(row.Etcd, status.Version+"-") {
			c.t.Errorf("%s runs etcd %s, want %s", node, status.Version, row.Etcd)
		}
	}
}

// keeper leaves a random word in an emptyDir, once, on every worker. A drain does not evict it.
var keeper = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: keeper}
spec:
  selector: {matchLabels: {app: keeper}}
  template:
    metadata: {labels: {app: keeper}}
    spec:
      terminationGracePeriodSeconds: 1
      volumes: [{name: data, emptyDir: {}}]
      containers:
        - name: keeper
          image: ` + lab.Busybox + `
          command: [sh, -c, "[ -e /data/word ] || cat /proc/sys/kernel/random/uuid >/data/word; exec sleep 9999"]
          volumeMounts: [{name: data, mountPath: /data}]
`

// keepsData gives the workers a pod's data and an image that no registry has, and returns the check that they still do.
func (c cluster) keepsData() func() {
	c.t.Helper()
	c.must(c.Deploy(c.t.Context(), keeper))
	words := func() (all string) {
		c.kubectl("rollout", "status", "daemonset/keeper", "--timeout=3m")
		for _, pod := range strings.Fields(c.kubectl("get", "pods", "-l", "app=keeper", "-o", "name")) {
			c.eventually(func(ctx context.Context) error {
				word, err := c.Kubectl(ctx, "exec", pod, "--", "cat", "/data/word")
				all += word
				return err
			})
		}
		return all
	}
	const own = "own.invalid/image:1"
	before := words()
	c.on("up-workers-1", "ctr -n k8s.io images tag "+lab.Busybox+" "+own)
	return func() {
		c.t.Helper()
		if after := words(); after != before || strings.Count(before, "\n") != 2 {
			c.t.Errorf("the pods' data was\n%sand is\n%s", before, after)
		}
		c.kubectl("run", "own", "--image", own, "--image-pull-policy", "Never", "--restart", "Never",
			"--overrides", `{"spec": {"nodeName": "up-workers-1"}}`, "--command", "--", "true")
		c.kubectl("wait", "--for=jsonpath={.status.phase}=Succeeded", "pod/own", "--timeout=2m")
	}
}

func TestUpgradeToTheNewestVersion(t *testing.T) {
	ctx := t.Context()
	c := fromEarlierStrake(t)
	stillKeepsData := c.keepsData()
	status, err := c.Status(ctx)
	c.must(err)
	first, err := release.For(firstVersion)
	c.must(err)

	version := firstVersion
	seen, err := c.Under(ctx, "up", status.Nodes[len(status.Nodes)-1].Address, func() error {
		c.stage("the same version, with this Strake's etcd")
		c.applies()
		if runtimes := c.runtimes(); strings.Count(runtimes, "containerd://1.6.") != 5 {
			t.Errorf("with no upgrade, the runtimes became %s", runtimes)
		}
		for _, row := range release.All() {
			if row.Compare(first) <= 0 {
				continue
			}
			next := c.served(row.Minor)
			c.stage(next)
			c.must(c.Edit(version, next))
			version = next
			c.applies()
			c.runs(version)
		}
		return nil
	})
	c.must(err)
	t.Log(seen)
	if seen.Writes == 0 || seen.Lost > 0 || seen.APIGap > 5*time.Second || seen.ServiceGap > 5*time.Second {
		t.Errorf("want no write lost and no gap over 5s: %s", seen)
	}
	stillKeepsData()

	c.stage("replace a control plane")
	c.applies("--replace", "up-control-1")
	c.membersMatch(3)
	status, err = c.Status(ctx)
	c.must(errors.Join(err, c.FetchKubeconfig(ctx)))
	if log := c.kubectl("--server", "https://"+status.Nodes[0].Address+":6443", "-n", "kube-system", "logs", "daemonset/kube-proxy"); log == "" {
		t.Errorf("%s gives an empty log", status.Nodes[0].Name)
	}

	c.stage("back up and restore")
	c.kubectl("create", "configmap", "in-time")
	c.strake("backup", "-o", "up.backup")
	c.kubectl("create", "configmap", "too-late")
	c.strake("restore", "up.backup", "--yes")
	c.kubectl("get", "configmap", "in-time")
	_, err = c.Kubectl(ctx, "get", "configmap", "too-late")
	testenv.WantError(t, err, "NotFound")
	c.strake("verify")
	c.runs(version)
}

// The step from 1.33 to 1.34 changes etcd's minor version and the runtime too.
func TestUpgradeThroughKills(t *testing.T) {
	c := fromEarlierStrake(t)
	stillKeepsData := c.keepsData()
	c.must(c.Deploy(t.Context(), lab.Web))
	next := c.served("1.34")
	c.must(c.Edit(firstVersion, next))
	c.refuses("plan", "etcd", firstVersion)
	c.must(c.Edit(next, firstVersion))
	c.applies()

	c.must(c.Edit(firstVersion, next))
	for _, kill := range []struct {
		moment string
		after  time.Duration
	}{
		{"update controlplane/up-control-1: swapping", 700 * time.Millisecond},
		// By then the API server has stopped, and etcd is being replaced.
		{"update controlplane/up-control-2: swapping", 4 * time.Second},
		{"update controlplane/up-control-3: waiting for the API server", 0},
		{"update node/up-control-1: switching to containerd", 700 * time.Millisecond},
		{"update node/up-workers-1: switching to containerd", 700 * time.Millisecond},
	} {
		c.stage(kill.moment)
		c.killApplyAt(kill.moment, kill.after)
	}
	if drift := c.drift(); strings.Contains(drift, "control") {
		t.Errorf("finished nodes are planned again: %s", drift)
	}
	c.applies()
	c.runs(next)
	c.membersMatch(3)
	stillKeepsData()
	c.works("up-workers-1", "up-workers-2")
	c.must(c.Edit(next, firstVersion))
	c.refuses("plan", "cannot be downgraded")
}

// With one member there is no other API server to go to, so the steps come in another order.
func TestOneNodeUpgradesAcrossAMinorVersionOfEtcd(t *testing.T) {
	c := example(t, "local.yaml")
	c.must(errors.Join(c.Edit(release.Newest().Patch, c.served("1.36")), c.Edit("  workers: {count: 2, labels: {tier: web}}\n", "")))
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	additionsStayed := c.addToCoreDNS()
	c.must(c.Edit(c.served("1.36"), c.served("1.37")))
	c.kubectl("create", "configmap", "marker")
	c.applies()
	additionsStayed()
	c.runs(c.served("1.37"))
	c.kubectl("get", "configmap", "marker")
}
