package addon

import (
	"fmt"
	"slices"
	"strings"
)

func manifestCases() []testCase {
	return []testCase{
		{"NoAddonsCostTwoLists", noAddonsCostTwoLists},
		{"ManifestsFollowTheFile", manifestsFollowTheFile},
		{"ManifestDriftIsRepaired", manifestDriftIsRepaired},
		{"OrderAndReadiness", orderAndReadiness},
		{"UnreadyAddonStaysInThePlan", unreadyAddonStaysInThePlan},
		{"ForeignObjectsAreLeftAlone", foreignObjectsAreLeftAlone},
		{"ObjectsMoveWithoutLoss", objectsMoveWithoutLoss},
		{"RefusedManifestsFailThePlan", refusedManifestsFailThePlan},
		{"DeadWebhookDoesNotStopThePlan", deadWebhookDoesNotStopThePlan},
		{"DaemonSetDoesNotWaitForADeadNode", daemonSetDoesNotWaitForADeadNode},
		{"Jobs", jobs},
		{"P19OrderMeansNothing", orderMeansNothing},
		{"IdentityFollowsFilesAndCluster", identityFollowsFilesAndCluster},
	}
}

const oneAddon = "app: {manifests: [./app.yaml]}"

func noAddonsCostTwoLists(w *fixture) {
	w.wantEmptyPlan("")
	w.same(strings.Join(slices.Sorted(slices.Values(w.sent(""))), "\n"), "GET /api/v1/namespaces/kube-system/secrets GET /api/v1/secrets")
}

func manifestsFollowTheFile(w *fixture) {
	const file = "team: {namespace: team, manifests: [./team]}"
	const namespace = "---\napiVersion: v1\nkind: Namespace\nmetadata: {name: team}\n"
	const claim = `---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`
	w.write("team/a.yaml", custom("Gadget", "g", "size: big")+configMap("one", "a: b, c: d")+configMap("two", "")+claim)
	w.write("team/z.yaml", crd("Gadget", "Cluster", "size")+namespace)
	w.must(w.run(w.t.Context(), w.firstPlan(file)))
	w.inOrder(w.writes(), "customresourcedefinitions/gadgets.test.example", "team/configmaps/one", "/v1/gadgets/g")
	w.wantEmptyPlan(file)

	w.write("team/a.yaml", custom("Gadget", "g", "size: big, color: red")+configMap("one", "a: x")+claim)
	w.write("team/z.yaml", crd("Gadget", "Cluster", "size", "color"))
	w.same(w.apply(file), `update addon/team: the manifests changed
		CustomResourceDefinition gadgets.test.example: differs at spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.color.type > as declared
		ConfigMap team/one: differs at data.a, data.c > as declared
		Gadget g: not comparable: the cluster refused a dry run > as declared
		ConfigMap team/two: present >`)
	w.same(w.field("/api/v1/namespaces/team/configmaps/one", "data"), "map[a:x]")
	w.same(w.field("/api/v1/namespaces/team", "status", "phase"), "Active")
	w.gone("/api/v1/namespaces/team/configmaps/two")

	w.write("team/a.yaml", custom("Gadget", "g", "size: big, color: red")+configMap("one", "a: x"))
	w.write("team/z.yaml", crd("Gadget", "Cluster", "size", "color")+namespace)
	w.same(w.apply(file), "update addon/team: the manifests changed DESTRUCTIVE PersistentVolumeClaim team/data: present >")

	w.has(w.apply(""), "delete addon/team: the file no longer has it DESTRUCTIVE", "Namespace team: present")
	w.inOrder(w.writes(), "/v1/gadgets/g", "team/configmaps/one", "/namespaces/team")
	w.gone("/api/v1/namespaces/team", crds+"gadgets.test.example", "/api/v1/namespaces/kube-system/secrets/strake.addon.team")
}

func manifestDriftIsRepaired(w *fixture) {
	const web = "/apis/apps/v1/namespaces/default/deployments/web"
	w.readyOnRequest("web")
	w.write("app.yaml", configMap("edited", "a: b, c: d")+configMap("deleted", "")+configMap("free", "a: b")+deployment("web", "web"))
	w.apply(oneAddon)

	w.edit(configMaps+"edited", `{"metadata": {"labels": {"mine": "yes"}}, "data": {"extra": "kept"}}`)
	w.edit(configMaps+"free", `{"metadata": {"annotations": {"strake.dev/drift": "ignore"}}, "data": {"a": "mine"}}`)
	w.must(w.patchAs("kube-controller-manager", web+"/scale", `{"spec": {"replicas": 3}}`))
	w.wantEmptyPlan(oneAddon)
	w.same(fmt.Sprint(w.sent("GET "+strings.TrimSuffix(configMaps, "/"), "GET /api/v1/configmaps")), "[GET /api/v1/configmaps]")

	w.edit(configMaps+"edited", `{"data": {"a": "x", "c": null}}`)
	w.must(w.patchAs("kubectl", web+"/scale", `{"spec": {"replicas": 0}}`))
	w.delete(configMaps + "deleted")
	w.same(w.apply(oneAddon), `update addon/app: its objects were changed in the cluster
		ConfigMap default/deleted: > as declared
		ConfigMap default/edited: differs at data.a, data.c > as declared
		Deployment default/web: differs at spec.replicas > as declared`)
	w.same(w.field(configMaps+"edited", "data"), "map[a:b c:d extra:kept]")
	w.same(w.field(configMaps+"free", "data"), "map[a:mine]")

	w.delete("/api/v1/namespaces/kube-system/secrets/strake.addon.app")
	w.has(w.apply(oneAddon), "create addon/app")
}

func orderAndReadiness(w *fixture) {
	const base = "zbase: {manifests: [./base.yaml]}\n"
	const user = "auser: {after: [zbase], manifests: [./user.yaml]}\n"
	w.write("base.yaml", deployment("operator", "operator")+crd("Order", "Namespaced"))
	w.write("user.yaml", custom("Order", "o", "")+configMap("user", ""))
	w.readyOnRequest("operator")
	ready := w.onNote
	w.onNote = func(text string) {
		if strings.Contains(text, "Deployment default/operator is not ready") && w.get(configMaps+"user") != nil {
			w.t.Error("an add-on began before the one that it follows was ready")
		}
		ready(text)
	}
	w.apply(base + user)
	w.has(strings.Join(w.notes, "\n"), "Deployment default/operator is not ready")
	w.apply("")
	w.inOrder(w.writes(), "orders/o", "configmaps/user", "deployments/operator", "orders.test.example")

	w.apply(base + user)
	w.write("user.yaml", configMap("user", ""))
	w.has(w.apply("auser: {manifests: [./user.yaml]}"), "after: zbase > \n", "delete addon/zbase")
	w.inOrder(w.writes(), "orders/o", "deployments/operator")
}

func unreadyAddonStaysInThePlan(w *fixture) {
	w.write("app.yaml", deployment("slow", "slow"))
	err := w.run(w.t.Context(), w.plan("app: {timeout: 1s, manifests: [./app.yaml]}"))
	w.has(fmt.Sprint(err), "gave up after 1s")
	w.readyOnRequest("slow")
	w.has(w.apply(oneAddon), "update addon/app: its last change did not finish")
}

func foreignObjectsAreLeftAlone(w *fixture) {
	w.write("app.yaml", configMap("ours", "")+configMap("theirs", "a: strake"))
	early := w.plan(oneAddon)
	w.create(configMaps, configMap("theirs", "a: theirs"))
	w.refuses(oneAddon, "app.yaml:7: ConfigMap default/theirs exists, and Strake did not make it",
		"kubectl -n default label configmap theirs strake.dev/addon=app")
	w.has(fmt.Sprint(w.run(w.t.Context(), early)), "Strake did not make it")
	w.same(w.field(configMaps+"theirs", "data", "a"), "theirs")
	w.gone(configMaps + "ours")

	w.edit(configMaps+"theirs", `{"metadata": {"labels": {"strake.dev/addon": "app"}}}`)
	w.apply(oneAddon)
	w.same(w.field(configMaps+"theirs", "data", "a"), "strake")

	w.delete(configMaps + "theirs")
	w.create(configMaps, configMap("theirs", "a: again"))
	w.edit(configMaps+"ours", `{"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}`)
	w.same(w.apply(""), "delete addon/app: the file no longer has it")
	w.delete(configMaps + "theirs")
	w.delete(configMaps + "ours")
}

func objectsMoveWithoutLoss(w *fixture) {
	w.write("app.yaml", configMap("moving", "a: b"))
	w.apply(oneAddon)
	uid := w.field(configMaps+"moving", "metadata", "uid")
	w.same(w.apply("renamed: {manifests: [./app.yaml]}"), `delete addon/app: the file no longer has it
		create addon/renamed: it is not installed
		ConfigMap default/moving: part of app > as declared`)

	w.chart("chart", "1.0.0", configMap("moving", "a: c"))
	w.refuses("renamed: {manifests: [./app.yaml]}\nother: {helm: {chart: ./chart}}", "ConfigMap default/moving is also declared at")
	w.has(w.apply("renamed: {helm: {chart: ./chart}}"), "update addon/renamed")
	w.apply("other: {helm: {chart: ./chart}}")
	w.has(w.apply("other: {manifests: [./app.yaml]}"), "replace addon/other", "release: default/other > \n")
	w.same(w.field(configMaps+"moving", "data", "a")+" "+w.field(configMaps+"moving", "metadata", "uid"), "b "+uid)
	w.same(w.releases(), "")
	w.apply("")
	w.gone(configMaps + "moving")
}

func refusedManifestsFailThePlan(w *fixture) {
	w.readyOnRequest("fixed")
	w.write("app.yaml", deployment("fixed", "one"))
	w.apply(oneAddon)
	for manifest, want := range map[string]string{
		deployment("fixed", "two"): "field is immutable",
		strings.Replace(deployment("new", "one"), "replicas", "replicaz", 1):    "replicaz",
		strings.Replace(deployment("new", "one"), "apps/v1", "apps/v1beta1", 1): "no matches for kind",
		configMap("Bad_Name", ""): "metadata.name",
	} {
		w.write("app.yaml", "# a comment\n"+manifest)
		w.refuses(oneAddon, "addon/app: ", "app.yaml:3: the cluster refuses", want)
	}

	w.write("app.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: lost, namespace: nowhere}")
	w.has(fmt.Sprint(w.run(w.t.Context(), w.plan(oneAddon))), `namespaces "nowhere" not found: declare it`)
}

func deadWebhookDoesNotStopThePlan(w *fixture) {
	const webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/"
	w.write("app.yaml", "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: guarded}")
	w.apply(oneAddon)
	// Only an object that someone else has written takes a dry run.
	w.edit("/api/v1/namespaces/default/serviceaccounts/guarded", `{"metadata": {"labels": {"by": "hand"}}}`)
	w.create(webhooks, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: dead},
webhooks: [{name: dead.test.example, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "`+w.config().Host+`"},
rules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [UPDATE]}]}]}`)
	// The server takes a moment to learn of the webhook.
	w.eventually(func() bool { return !w.plan(oneAddon).Empty() })
	plan := w.plan(oneAddon)
	w.has(show(plan), "ServiceAccount default/guarded: not comparable")
	w.onNote = func(text string) {
		if strings.Contains(text, "failed calling webhook") && w.get(webhooks+"dead") != nil {
			w.delete(webhooks + "dead")
		}
	}
	w.must(w.run(w.t.Context(), plan))
	w.gone(webhooks + "dead")
}

func daemonSetDoesNotWaitForADeadNode(w *fixture) {
	const node, pod = "/api/v1/nodes/far", "{nodeName: far, containers: [{name: main, image: example.invalid/agent:1}]}"
	w.write("app.yaml", `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent},
spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: `+pod+"}}}")
	w.create("/api/v1/nodes", "{apiVersion: v1, kind: Node, metadata: {name: far}}")
	w.create("/api/v1/namespaces/default/pods", "{apiVersion: v1, kind: Pod, metadata: {name: agent, labels: {app: agent}}, spec: "+pod+"}")
	w.onNote = func(text string) {
		if strings.Contains(text, "Available: 1/2") {
			w.edit(node, `{"spec": {"taints": [{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}]}}`)
		}
		w.edit("/apis/apps/v1/namespaces/default/daemonsets/agent/status", `{"status": {"observedGeneration": 1, "desiredNumberScheduled": 2,
			"currentNumberScheduled": 2, "updatedNumberScheduled": 2, "numberAvailable": 1, "numberReady": 1}}`)
	}
	w.apply(oneAddon)
	w.has(strings.Join(w.notes, "\n"), "DaemonSet default/agent is not ready: Available: 1/2; pod agent")
	w.delete(node)
}

func job(name, metadata, spec string) string {
	return fmt.Sprintf(`---
apiVersion: batch/v1
kind: Job
metadata: {name: %s, %s}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: example.invalid/job:1}]}}, %s}
`, name, metadata, spec)
}

func jobs(w *fixture) {
	const path = "/apis/batch/v1/namespaces/default/jobs/once"
	const times = `"startTime": "2020-01-01T00:00:00Z", `
	end := func(status string) func(string) {
		return func(text string) {
			if strings.Contains(text, "Job default/once is not ready") {
				w.edit(path+"/status", `{"status": {`+times+status+`}}`)
			}
		}
	}
	w.write("app.yaml", job("once", "", "ttlSecondsAfterFinished: 60"))
	w.onNote = end(`"conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]`)
	w.has(fmt.Sprint(w.run(w.t.Context(), w.plan(oneAddon))), "Job default/once failed")

	w.delete(path)
	w.onNote = end(`"completionTime": "2020-01-01T00:01:00Z",
		"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]`)
	w.apply(oneAddon)
	w.delete(path)
	w.wantEmptyPlan(oneAddon)
}

func orderMeansNothing(w *fixture) {
	w.write("a.yaml", configMap("a", ""))
	w.write("b.yaml", configMap("b", ""))
	w.write("c1.yaml", configMap("c1", "")+configMap("c2", ""))
	w.write("c2.yaml", configMap("c3", ""))
	const first = "a: {manifests: [./a.yaml]}\nb: {manifests: [./b.yaml]}\n"
	w.apply(first + "c: {after: [a, b], manifests: [./c1.yaml, ./c2.yaml]}")
	w.write("c1.yaml", "# reordered\n"+configMap("c2", "")+configMap("c1", ""))
	w.wantEmptyPlan("c: {after: [b, a], manifests: [./c2.yaml, ./c1.yaml]}\n" + first)
	w.same(w.apply(first+"c: {after: [a], manifests: [./c1.yaml, ./c2.yaml]}"), "update addon/c: its order changed after: a, b > a")
	w.same(w.apply("a: {manifests: [./a.yaml]}\nc: {after: [a], manifests: [./c1.yaml, ./c2.yaml]}"),
		"delete addon/b: the file no longer has it ConfigMap default/b: present >")
}

func identityFollowsFilesAndCluster(w *fixture) {
	const file = oneAddon + "\nchart: {helm: {chart: ./chart}}"
	w.write("app.yaml", configMap("app", "a: one"))
	w.chart("chart", "1.0.0", configMap("chart", "a: one"))
	w.apply(file)
	w.write("app.yaml", configMap("app", "a: two"))
	w.chart("chart", "1.0.0", configMap("chart", "a: x{{ randAlpha 8 }}"))
	saved := w.plan(file)
	w.must(w.plan(file).Matches(saved.Changes, saved.Identities()))
	for i, change := range []func(){
		func() { w.write("app.yaml", configMap("app", "a: three")) },
		func() { w.edit(configMaps+"app", `{"data": {"a": "edited"}}`) },
		func() { w.chart("chart", "1.0.0", configMap("chart", "a: three")) },
	} {
		change()
		now := w.plan(file)
		w.same(show(now), show(saved))
		if now.Matches(saved.Changes, saved.Identities()) == nil {
			w.t.Errorf("a saved plan outlived change %d", i)
		}
		saved = now
	}
}
