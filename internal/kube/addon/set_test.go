package addon

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common/util"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/klog/v2"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

func TestLoadReportsAllMistakes(t *testing.T) {
	w := &fixture{t: t, dir: t.TempDir()}
	w.write("empty.yaml", "# nothing\n")
	w.write("one.yaml", configMap("same", ""))
	w.write("two.yaml", "\n"+configMap("same", ""))
	w.write("bare/values.yaml", "")
	w.write("parent/Chart.yaml", "{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{name: child}]}")
	w.write("library/Chart.yaml", "{apiVersion: v2, name: library, version: 1.0.0, type: library}")
	_, err := w.load(`
missing: {manifests: [./missing.yaml]}
empty: {manifests: [./empty.yaml]}
one: {manifests: [./one.yaml]}
two: {manifests: [./two.yaml]}
pod-network: {manifests: [./one.yaml]}
nowhere: {helm: {chart: ./nowhere}}
bare: {helm: {chart: ./bare}}
parent: {helm: {chart: ./parent}}
library: {helm: {chart: ./library}}`)
	w.has(fmt.Sprint(err),
		"/missing.yaml: cannot read the manifest: no such file or directory (add-on missing)",
		"/empty.yaml: the manifests hold no object",
		"/two.yaml:3 (add-on two): ConfigMap same is also declared at "+w.dir+"/one.yaml:2 (add-on one)",
		"pod-network belongs to kubernetes.cni",
		"/nowhere: there is no such chart folder",
		"/bare: Chart.yaml file is missing",
		"/parent: charts/ lacks the dependency child",
		"/library: a library chart cannot be installed")
}

func TestFirstPlanCreatesAllInOrder(t *testing.T) {
	w := &fixture{t: t, dir: t.TempDir()}
	w.write("app.yaml", configMap("app", ""))
	var c config.Cluster
	c.Kubernetes.CNI, c.Kubernetes.PodCIDR = v1.CNIFlannel, "10.244.0.0/16"
	c.Addons = map[string]v1.Addon{
		"app":  {After: []string{"base"}, Manifests: []string{w.dir + "/app.yaml"}},
		"base": {Helm: &v1.Helm{Repo: "https://charts.invalid", Chart: "base", Version: "1.0.0"}},
	}
	plan := func() string {
		c.Kubernetes.Version = "1.37.2"
		set, err := Load(&c, w.dir)
		w.must(err)
		resources, err := set.Resources(nil, Options{Needs: []engine.Address{"nodes/all"}, PodNetworkNeeds: []engine.Address{"api/up"}})
		w.must(err)
		var text string
		for _, r := range resources {
			text += fmt.Sprintln(r.Action, r.Address, r.Layer, r.Needs)
		}
		return text
	}
	const own = `create addon/app addons [nodes/all addon/pod-network addon/base]
		create addon/base addons [nodes/all addon/pod-network]`
	w.same(plan(), own+" create addon/pod-network kubernetes [api/up]")
	c.Kubernetes.CNI = v1.CNIVXLAN
	w.same(plan(), own)
}

func TestRemovalAfterAnUpdateMakesNoCycleWithAReplacement(t *testing.T) {
	w := &fixture{t: t, dir: t.TempDir()}
	w.write("moved.yaml", configMap("moved", ""))
	w.write("stays.yaml", configMap("stays", ""))
	set, err := w.load("moved: {manifests: [./moved.yaml]}\nstays: {after: [moved], manifests: [./stays.yaml]}")
	w.must(err)
	seen := set.unseen()
	seen.views[0].strays = []*release.Release{{Name: "moved", Info: &release.Info{}}}
	seen.views[1].record.After = []string{"goes", "moved"}
	seen.views = append(seen.views, &view{name: "goes", record: record{After: []string{"moved"}}})
	resources, err := set.Resources(seen, Options{Needs: []engine.Address{"machine/a"}})
	w.must(err)
	machine := engine.Resource{Address: "machine/a", Layer: engine.Infrastructure, Diff: engine.Diff{Action: engine.Replace}}
	plan, err := engine.NewPlan("test", append(resources, machine), engine.Addons)
	w.must(err)
	w.has(show(plan), "replace addon/moved", "delete addon/goes")
}

// The loggers hold the process's first stderr, so it takes another process to hear them.
func TestHelmPrintsNothing(t *testing.T) {
	if os.Getenv("STRAKE_TEST_WARN") != "" {
		util.CoalesceTables(map[string]any{"a": map[string]any{}}, map[string]any{"a": "a value that Helm's warning quotes"})
		klog.Error("a client's complaint")
		return
	}
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), "STRAKE_TEST_WARN=1")
	var stderr strings.Builder
	command.Stderr = &stderr
	if err := command.Run(); err != nil || stderr.Len() > 0 {
		t.Errorf("got %q, %v", stderr.String(), err)
	}
}
