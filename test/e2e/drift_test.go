//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// kubernetesRepairs reports whether an object is on the list of those that are not Strake's to put back.
func kubernetesRepairs(o *unstructured.Unstructured) bool {
	name := o.GetName()
	switch o.GetKind() {
	case "Pod", "ReplicaSet", "ControllerRevision", "Endpoints", "EndpointSlice", "Lease":
		return true
	case "ConfigMap":
		return slices.Contains([]string{"kube-root-ca.crt", "extension-apiserver-authentication", "kube-apiserver-legacy-service-account-token-tracking"}, name)
	case "ServiceAccount":
		// The controller manager makes one for each of its controllers. An account of anyone else's would fail the check of that.
		return o.GetLabels()[object.Owner] == "" && name != "coredns" && name != "kube-proxy"
	}
	return o.GetLabels()["kubernetes.io/bootstrapping"] == "rbac-defaults"
}

func TestEveryObjectInKubeSystemComesBack(t *testing.T) {
	c := example(t, "local.yaml")
	c.must(c.Edit("  workers: {count: 2, labels: {tier: web}}\n", ""))
	c.applies()
	c.must(c.FetchKubeconfig(t.Context()))
	began := time.Now()
	c.drift()
	t.Logf("an empty plan takes %s", time.Since(began))
	run := func(name string, test func(cluster)) {
		t.Run(name, func(t *testing.T) { test(cluster{Lab: c.Lab, t: t}) })
	}

	var theirs, ours []*unstructured.Unstructured
	for _, o := range c.kubeSystem() {
		if kubernetesRepairs(o) {
			theirs = append(theirs, o)
		} else {
			ours = append(ours, o)
		}
	}
	// Those of kubeadm and Strake that are elsewhere.
	for _, o := range c.objects("-n", "kube-public", "configmaps,roles,rolebindings,clusterroles,clusterrolebindings") {
		if name := o.GetName(); o.GetLabels()[object.Owner] == "" &&
			(name == "cluster-info" || name == "system:coredns" || strings.HasPrefix(name, "kubeadm:") || strings.HasPrefix(name, "strake:")) {
			ours = append(ours, o)
		}
	}
	t.Logf("%d objects are Strake's to repair, and %d Kubernetes'", len(ours), len(theirs))

	run("Kubernetes", func(c cluster) { c.kubernetesPutsBack(theirs) })
	for _, o := range ours {
		run(o.GetKind()+"."+o.GetName(), func(c cluster) { c.strakePutsBack(o) })
	}
	run("HandEdits", cluster.repairsHandEdits)
	c.strake("verify")
}

func (c cluster) objects(args ...string) (all []*unstructured.Unstructured) {
	c.t.Helper()
	all, err := c.tryObjects(c.t.Context(), args...)
	c.must(err)
	return all
}

func (c cluster) tryObjects(ctx context.Context, args ...string) (all []*unstructured.Unstructured, err error) {
	output, err := c.Kubectl(ctx, append([]string{"get", "-o", "json"}, args...)...)
	if err != nil {
		return nil, err
	}
	objects, err := object.Rendered("kubectl", output)
	for _, o := range objects {
		all = append(all, o.Unstructured)
	}
	return all, err
}

// kubeSystem lists the objects of every kind that is stored, but for events, which only record the past.
func (c cluster) kubeSystem() []*unstructured.Unstructured {
	c.t.Helper()
	kinds := strings.Fields(c.kubectl("api-resources", "--namespaced", "--verbs", "list,delete", "-o", "name"))
	kinds = slices.DeleteFunc(kinds, func(kind string) bool { return strings.HasPrefix(kind, "events") })
	return c.objects("-n", "kube-system", strings.Join(kinds, ","))
}

func nameOf(o *unstructured.Unstructured) string { return object.RefOf(o).Type() + "/" + o.GetName() }

// alteration is a JSON pointer into an object, with a value for it that does harm.
type alteration struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// alterationOf has no path for an object in which nothing can be altered that matters.
func alterationOf(o *unstructured.Unstructured) alteration {
	set := func(path, value string) alteration { return alteration{"add", path, json.RawMessage(value)} }
	switch o.GetKind() {
	case "ConfigMap", "Secret":
		// The API server only adds to this one, and makes it anew if it is deleted.
		if o.GetName() == "extension-apiserver-authentication" {
			break
		}
		data, _, _ := unstructured.NestedStringMap(o.Object, "data")
		// This is base64 too.
		return set("/data/"+slices.Max(slices.Collect(maps.Keys(data))), `"altered0"`)
	case "Deployment", "DaemonSet":
		return set("/spec/template/spec/containers/0/image", `"altered.invalid/image"`)
	case "ReplicaSet":
		return set("/spec/replicas", "0")
	case "Service":
		return set("/spec/selector", `{"altered":"true"}`)
	case "Endpoints":
		return set("/subsets", "null")
	case "EndpointSlice":
		return set("/endpoints", "null")
	case "Role", "ClusterRole":
		return set("/rules", "null")
	case "RoleBinding", "ClusterRoleBinding":
		return set("/subjects", "null")
	case "ServiceAccount":
		if o.GetLabels()[object.Owner] != "" {
			// An add-on's account declares nothing else.
			return set("/metadata/labels", "null")
		}
		if !kubernetesRepairs(o) {
			return set("/automountServiceAccountToken", "false")
		}
	}
	return alteration{}
}

func (c cluster) alter(o *unstructured.Unstructured) {
	c.t.Helper()
	patch, err := json.Marshal([]alteration{alterationOf(o)})
	c.must(err)
	c.kubectl("patch", "-n", o.GetNamespace(), nameOf(o), "--type", "json", "-p", string(patch))
}

// valueIn returns what an object has at the alteration's path, as JSON.
func (a alteration) valueIn(o *unstructured.Unstructured) string {
	var value any = o.Object
	for _, key := range strings.Split(a.Path, "/")[1:] {
		if list, ok := value.([]any); ok {
			value = list[0]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[key]
		}
	}
	text, _ := json.Marshal(value)
	return string(text)
}

// strakePutsBack deletes an object and then alters it, and checks each time that the plan names it and apply repairs it.
func (c cluster) strakePutsBack(o *unstructured.Unstructured) {
	change := alterationOf(o)
	if change.Path == "" {
		c.t.Fatal("the test does not know how to alter this kind")
	}
	for _, damage := range []func(){func() { c.kubectl("delete", "-n", o.GetNamespace(), nameOf(o)) }, func() { c.alter(o) }} {
		damage()
		if plan := c.strake("plan"); strings.Contains(plan, "No changes") || !strings.Contains(plan, planName(o)) {
			c.t.Errorf("the plan does not name %s:\n%s", planName(o), plan)
		}
		c.applies()
		// A Secret's keys are made anew.
		got, want := change.valueIn(c.objects("-n", o.GetNamespace(), nameOf(o))[0]), change.valueIn(o)
		if got == string(change.Value) || got != want && o.GetKind() != "Secret" {
			c.t.Errorf("after apply, %s is %s and not %s", change.Path, got, want)
		}
	}
}

// planName is what a plan calls an object.
func planName(o *unstructured.Unstructured) string {
	if addon := o.GetLabels()[object.Owner]; addon != "" {
		return "addon/" + addon
	}
	if addon, isRecord := strings.CutPrefix(o.GetName(), "strake.addon."); isRecord {
		return "addon/" + addon
	}
	if o.GetName() == "strake" {
		return "kube-system/strake"
	}
	return "object/" + strings.ToLower(o.GetKind()) + "/" + o.GetName()
}

// kubernetesPutsBack alters objects and then deletes them, all at once, and checks that they come back with no apply.
func (c cluster) kubernetesPutsBack(objects []*unstructured.Unstructured) {
	var names, kinds []string
	for _, o := range objects {
		names, kinds = append(names, nameOf(o)), append(kinds, object.RefOf(o).Type())
		if alterationOf(o).Path != "" {
			c.alter(o)
		}
	}
	kinds = slices.Compact(kinds)
	comeBack := func(deleted bool) {
		c.restartServers()
		c.eventually(func(ctx context.Context) error {
			now, err := c.tryObjects(ctx, "-n", "kube-system", strings.Join(kinds, ","))
			if err != nil {
				return err
			}
			var errs []error
			for _, o := range objects {
				change := alterationOf(o)
				if !slices.ContainsFunc(now, func(other *unstructured.Unstructured) bool {
					same := other.GetName() == o.GetName() || o.GetGenerateName() != "" && other.GetGenerateName() == o.GetGenerateName()
					return other.GetKind() == o.GetKind() && same && change.valueIn(other) != string(change.Value) && (!deleted || other.GetUID() != o.GetUID())
				}) {
					errs = append(errs, fmt.Errorf("%s has not come back", nameOf(o)))
				}
			}
			return errors.Join(errs...)
		})
	}
	comeBack(false)
	c.kubectl(append([]string{"delete", "-n", "kube-system", "--wait=false", "--ignore-not-found"}, names...)...)
	comeBack(true)
	c.eventually(func(ctx context.Context) error {
		_, err := c.Kubectl(ctx, "wait", "-n", "kube-system", "pods", "--all", "--for", "condition=Ready", "--timeout", "2s")
		return err
	})
	if drift := c.drift(); drift != "" {
		c.t.Errorf("the plan changes %s", drift)
	}
}

// restartServers restarts the API server and the controller manager, which make their roles and accounts as they start.
func (c cluster) restartServers() {
	c.t.Helper()
	c.on(c.firstNode(), `cd /etc/kubernetes && mv manifests/kube-apiserver.yaml manifests/kube-controller-manager.yaml .
for port in 6443 10257; do while bash -c ": </dev/tcp/127.0.0.1/$port" 2>/dev/null; do sleep 0.2; done; done
mv kube-apiserver.yaml kube-controller-manager.yaml manifests`)
}

func (c cluster) firstNode() string {
	c.t.Helper()
	return c.kubectl("get", "nodes", "-o", "jsonpath={.items[0].metadata.name}")
}

// replaceIn edits one of the ConfigMaps in kube-system.
func (c cluster) replaceIn(name, key, old, text string) {
	c.t.Helper()
	value, _, _ := unstructured.NestedString(c.objects("-n", "kube-system", "configmap/"+name)[0].Object, "data", key)
	patch, err := json.Marshal(map[string]map[string]string{"data": {key: strings.Replace(value, old, text, 1)}})
	c.must(err)
	c.kubectl("patch", "-n", "kube-system", "configmap", name, "-p", string(patch))
}

// addToCoreDNS makes changes that are the user's to make, and returns the check that they are still there.
func (c cluster) addToCoreDNS() (stayed func()) {
	c.t.Helper()
	c.replaceIn("coredns", "Corefile", "ready", "ready\n    log mine.example")
	c.kubectl("patch", "-n", "kube-system", "deployment", "coredns", "-p", `{"metadata": {"labels": {"team": "net"}}, "spec": {"template": {"spec":
{"containers": [{"name": "coredns", "resources": {"limits": {"memory": "321Mi"}}}]}}}}`)
	if drift := c.drift(); drift != "" {
		c.t.Errorf("after the user's additions, the plan changes %s", drift)
	}
	return func() {
		c.t.Helper()
		text := c.kubectl("get", "-n", "kube-system", "deployment/coredns", "configmap/coredns", "-o", "json")
		for _, part := range []string{"log mine.example", `"team": "net"`, "321Mi"} {
			if !strings.Contains(text, part) {
				c.t.Errorf("%s is gone from CoreDNS", part)
			}
		}
	}
}

// repairsHandEdits makes several at once, among additions that have to stay.
func (c cluster) repairsHandEdits() {
	stayed := c.addToCoreDNS()
	c.kubectl("scale", "-n", "kube-system", "deployment", "coredns", "--replicas", "0")
	c.replaceIn("kube-proxy", "config.conf", "mode: iptables", "mode: ipvs")
	c.replaceIn("kubelet-config", "kubelet", "cgroupDriver: ", "cgroupDriver: no-")
	c.replaceIn("kubeadm-config", "ClusterConfiguration", "kube-api-qps\n    value: \"100\"", "kube-api-qps\n    value: \"5\"\n  - name: token\n    value: hunter2")
	const proxyPod = "jsonpath={.items[*].metadata.name}"
	before := c.kubectl("get", "-n", "kube-system", "pods", "-l", "k8s-app=kube-proxy", "-o", proxyPod)
	plan := c.strake("plan")
	c.t.Log(plan)
	for _, part := range []string{"spec.replicas: 0 → 2", "kubeProxy.mode: ipvs → iptables", "kubelet.cgroupDriver: no-", "kube-api-qps: 5 → 100", "token: (hidden)"} {
		if !strings.Contains(plan, part) {
			c.t.Errorf("the plan lacks %q", part)
		}
	}
	c.applies()
	if c.kubectl("get", "-n", "kube-system", "pods", "-l", "k8s-app=kube-proxy", "-o", proxyPod) == before {
		c.t.Error("kube-proxy has not been restarted")
	}

	c.kubectl("scale", "-n", "kube-system", "deployment", "coredns", "--replicas", "3")
	c.must(c.Edit("\nkubernetes:\n", "\nkubernetes:\n  kubeadm: {kubeProxy: {iptables: {syncPeriod: 29s}}}\n"))
	if drift := c.drift(); drift != "system/demo" {
		c.t.Errorf("a setting of kube-proxy changes %s", drift)
	}
	c.applies()
	stayed()
	if replicas := c.kubectl("get", "-n", "kube-system", "deployment", "coredns", "-o", "jsonpath={.spec.replicas}"); replicas != "3" {
		c.t.Errorf("CoreDNS has %s replicas", replicas)
	}
}
