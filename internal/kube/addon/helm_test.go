package addon

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/registry"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/repo/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

func helmCases() []testCase {
	return []testCase{
		{"RepositoryChartFollowsTheFile", repositoryChartFollowsTheFile},
		{"RegistryChart", registryChart},
		{"ChartDriftIsRepaired", chartDriftIsRepaired},
		{"HooksRunAroundReadiness", hooksRunAroundReadiness},
		{"ChartCRDs", chartCRDs},
		{"ForeignReleasesAreLeftAlone", foreignReleasesAreLeftAlone},
		{"ChartMayAwaitAnEarlierAddon", chartMayAwaitAnEarlierAddon},
		{"ReleaseMovesToAnotherNamespace", releaseMovesToAnotherNamespace},
		{"SecretsStayOut", secretsStayOut},
		{"PodNetworksAreSentOurRange", podNetworksAreSentOurRange},
		{"PodNetworkChartsMoveByOneMinor", podNetworkChartsMoveByOneMinor},
	}
}

const oneChart = "app: {helm: {chart: ./chart}}"

func (w *fixture) chart(name, version, templates string) {
	w.write(name+"/Chart.yaml", fmt.Sprintf("apiVersion: v2\nname: %s\nversion: %s\n", name, version))
	w.write(name+"/templates/all.yaml", templates)
	w.write(name+"/templates/NOTES.txt", "Thanks: for: installing")
}

// pack packages a chart into the folder repo, and indexes that.
func (w *fixture) pack(name string) string {
	w.t.Helper()
	loaded, err := loader.Load(filepath.Join(w.dir, name))
	w.must(err)
	folder := filepath.Join(w.dir, "repo")
	archive, err := chartutil.Save(loaded, folder)
	w.must(err)
	index, err := repo.IndexDirectory(folder, "")
	w.must(err)
	index.SortEntries()
	w.must(index.WriteFile(filepath.Join(folder, "index.yaml"), 0o644))
	return archive
}

const password = "pl@nted-passw0rd"

// serve puts a handler behind a password, and returns its address as USER:PASSWORD@HOST and a count of requests.
func (w *fixture) serve(handler http.Handler) (string, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		if _, given, _ := request.BasicAuth(); given != password {
			response.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(response, "who are you?", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(response, request)
	}))
	w.t.Cleanup(server.Close)
	return url.UserPassword("me", password).String() + "@" + server.Listener.Addr().String(), &requests
}

func (w *fixture) serveRepository() (string, *atomic.Int32) {
	address, requests := w.serve(http.StripPrefix("/charts", http.FileServer(http.Dir(filepath.Join(w.dir, "repo")))))
	return "http://" + address + "/charts", requests
}

// helm is the configuration that the helm command would have.
func (w *fixture) helm(namespace string) *action.Configuration {
	w.t.Helper()
	c, err := object.Connect(w.t.Context(), w.plane.Config)
	w.must(err)
	w.t.Cleanup(c.Close)
	cfg := action.NewConfiguration()
	w.must(cfg.Init(c, namespace, ""))
	return cfg
}

// releases is `helm list -A`.
func (w *fixture) releases() string {
	w.t.Helper()
	list := action.NewList(w.helm(""))
	list.All, list.AllNamespaces = true, true
	list.SetStateMask()
	found, err := list.Run()
	w.must(err)
	var text strings.Builder
	for _, item := range found {
		r := item.(*release.Release)
		fmt.Fprintf(&text, "%s/%s %d %s %s\n", r.Namespace, r.Name, r.Version, r.Info.Status, r.Chart.Metadata.Version)
	}
	return text.String()
}

func (w *fixture) empty(folder string) {
	w.t.Helper()
	if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 {
		w.t.Fatalf("%s holds %v: %v", folder, entries, err)
	}
}

// emptyHome gives the test a home folder, with Helm's folders inside it.
func (w *fixture) emptyHome() string {
	home := w.t.TempDir()
	for _, name := range []string{"HOME", "DOCKER_CONFIG", "HELM_CONFIG_HOME", "HELM_CACHE_HOME", "HELM_DATA_HOME"} {
		w.t.Setenv(name, home)
	}
	return home
}

func repositoryChartFollowsTheFile(w *fixture) {
	home := w.emptyHome()
	settings := configMap("settings", `size: "{{ .Values.size }}", color: "{{ .Values.look.color }}"`)
	w.write("web/values.yaml", "size: 1\nlook: {color: grey}")
	w.chart("web", "1.0.0", settings+configMap("old", ""))
	w.pack("web")
	w.chart("web", "1.1.0", settings+configMap("new", ""))
	w.pack("web")
	address, requests := w.serveRepository()
	file := func(version, values string) string {
		return fmt.Sprintf("web: {namespace: shop, helm: {chart: web, repo: %q, version: %s, values: {%s}}}", address, version, values)
	}
	const shop = "/api/v1/namespaces/shop/configmaps/"

	w.has(show(w.firstPlan(file("1.0.0", ""))), "objects:  > "+engine.Unknown)
	w.same(fmt.Sprint(requests.Load()), "0")
	w.plan(file("1.0.0", ""))
	w.empty(w.cache)
	w.same(w.apply(file("1.0.0", "size: 2")), `create addon/web: it is not installed
		release: > shop/web
		chart: > web from http://`+address[strings.LastIndex(address, "@")+1:]+`
		version: > 1.0.0
		values.size: > (new value)
		ConfigMap shop/old: > as declared
		ConfigMap shop/settings: > as declared`)
	w.same(w.releases(), "shop/web 1 deployed 1.0.0")

	w.same(w.apply(file("1.1.0", "size: 3, look: {color: red}")), `update addon/web: the chart's version changed
		version: 1.0.0 > 1.1.0
		values.look.color: > (new value)
		values.size: (old value) > (new value)
		ConfigMap shop/new: > as declared
		ConfigMap shop/settings: differs at data.color, data.size > as declared
		ConfigMap shop/old: present >`)
	w.same(w.field(shop+"settings", "data"), "map[color:red size:3]")
	w.gone(shop + "old")

	requests.Store(0)
	w.has(w.apply(file("1.1.0", "")), "the values changed", "values.size: (old value) > \n")
	w.same(w.field(shop+"settings", "data"), "map[color:grey size:1]")
	w.cache = w.t.TempDir()
	w.wantEmptyPlan(file("v1.1.0", ""))
	w.same(fmt.Sprint(requests.Load()), "0")
	w.same(w.releases(), "shop/web 3 deployed 1.1.0")

	w.refuses(file("9.9.9", ""), "addon/web: getting version 9.9.9", "lacks that version; its list begins 1.1.0, 1.0.0")
	w.refuses(strings.Replace(file("1.1.0", ""), "chart: web", "chart: wbe", 1), "no chart of that name")
	w.write("repo/web-1.0.0.tgz", "something else")
	w.refuses(file("1.0.0", ""), "does not have the checksum")

	w.apply("")
	w.same(w.releases(), "")
	w.gone(shop+"settings", shop+"new")
	w.empty(home)
}

func registryChart(w *fixture) {
	home := w.emptyHome()
	w.chart("web", "1.0.0+build", configMap("pulled", "a: b"))
	archive, err := os.ReadFile(w.pack("web"))
	w.must(err)
	address, _ := w.serve(ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0))))
	host := address[strings.LastIndex(address, "@")+1:]
	client, err := registry.NewClient(registry.ClientOptPlainHTTP(), registry.ClientOptBasicAuth("me", password))
	w.must(err)
	_, err = client.Push(archive, host+"/charts/web:1.0.0+build")
	w.must(err)
	file := func(address, version string) string {
		return fmt.Sprintf("web: {helm: {chart: 'oci://%s/charts/web', version: %s}}", address, version)
	}

	w.refuses(file(host, "1.0.0+build"), "getting version 1.0.0+build of the chart oci://"+host+"/charts/web")
	w.refuses(file(address, "2.0.0"), "not found")
	w.has(w.apply(file(address, "1.0.0+build")), "chart:  > oci://"+host+"/charts/web\n")
	w.same(w.releases(), "default/web 1 deployed 1.0.0+build")
	w.apply("")
	w.empty(home)

	w.cache = w.t.TempDir()
	w.t.Setenv("DOCKER_CONFIG", w.dir)
	w.write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
	w.has(show(w.plan(file(host, "1.0.0+build"))), "ConfigMap default/pulled")
}

func (w *fixture) upgradeByHand(name string, values map[string]any) {
	w.t.Helper()
	loaded, err := loader.Load(filepath.Join(w.dir, "chart"))
	w.must(err)
	upgrade := action.NewUpgrade(w.helm("default"))
	upgrade.WaitStrategy = kube.HookOnlyStrategy
	_, err = upgrade.Run(name, loaded, values)
	w.must(err)
}

func chartDriftIsRepaired(w *fixture) {
	w.readyOnRequest("web")
	w.write("chart/values.yaml", "a: b")
	w.chart("chart", "1.0.0", configMap("edited", "a: {{ .Values.a }} ")+configMap("deleted", "token: x{{ randAlpha 16 }} ")+deployment("web", "web")+
		"---\napiVersion: v1\nkind: Service\nmetadata:\n  name: web\n  annotations:\nspec: {selector: {app: web}, ports: [{port: 80}]}\n"+
		"---\napiVersion: v1\nkind: Secret\nmetadata: {name: web}\nstringData:\n  text: |\n    line\n")
	w.apply(oneChart)
	token := w.field(configMaps+"deleted", "data", "token")

	w.edit(configMaps+"edited", `{"data": {"a": "x"}}`)
	w.edit("/api/v1/namespaces/default/services/web", `{"spec": {"selector": {"extra": "x"}}}`)
	w.delete(configMaps + "deleted")
	w.same(w.apply(oneChart), `update addon/app: its objects were changed in the cluster
		ConfigMap default/deleted: > as declared
		ConfigMap default/edited: differs at data.a > as declared
		Service default/web: differs at spec.selector.extra > as declared`)
	w.same(w.field(configMaps+"deleted", "data", "token"), token)
	w.same(w.releases(), "default/app 1 deployed 1.0.0")

	w.upgradeByHand("app", map[string]any{"a": "by-hand"})
	w.has(w.apply(oneChart), "update addon/app: the release was changed by hand", "values.a: (old value) > \n")
	w.same(w.field(configMaps+"edited", "data", "a"), "b")

	for _, keepHistory := range []bool{true, false} {
		uninstall := action.NewUninstall(w.helm("default"))
		uninstall.WaitStrategy, uninstall.KeepHistory = kube.HookOnlyStrategy, keepHistory
		_, err := uninstall.Run("app")
		w.must(err)
		w.has(w.apply(oneChart), "create addon/app")
	}
	w.delete("/api/v1/namespaces/kube-system/secrets/strake.addon.app")
	w.has(w.apply(""), "delete addon/app")
	w.gone(configMaps + "edited")
}

func hook(name, events string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {helm.sh/hook: %q, helm.sh/hook-delete-policy: 'before-hook-creation,hook-succeeded'}}\n", name, events)
}

func hooksRunAroundReadiness(w *fixture) {
	w.chart("chart", "1.0.0", deployment("web", "web")+hook("before", "pre-install,pre-delete")+hook("later", "post-install,post-delete"))
	w.create(configMaps, configMap("before", ""))
	w.refuses(oneChart, "ConfigMap default/before exists, and Strake did not make it")
	w.delete(configMaps + "before")

	w.has(fmt.Sprint(w.run(w.t.Context(), w.plan("app: {timeout: 1s, helm: {chart: ./chart}}"))), "addon/app")
	if writes := strings.Join(w.writes(), "\n"); strings.Contains(writes, "configmaps/later") {
		w.t.Fatalf("a post-install hook ran before the release was ready:\n%s", writes)
	}
	if strings.Contains(w.releases(), "deployed") {
		w.t.Fatal("a release that is not ready counts as deployed")
	}

	w.readyOnRequest("web")
	w.apply(oneChart)
	w.inOrder(w.sent("PATCH"), "configmaps/before", "deployments/web", "configmaps/later")
	w.apply("")
	w.inOrder(w.writes(), "configmaps/before", "deployments/web", "configmaps/later")
	w.gone(configMaps+"before", configMaps+"later")
}

func chartCRDs(w *fixture) {
	w.create(crds, crd("Shared", "Namespaced", "theirs"))
	w.write("chart/crds/all.yaml", crd("Widget", "Cluster", "size")+crd("Shared", "Namespaced", "ours"))
	w.chart("chart", "1.0.0", `{{ if not (.Capabilities.APIVersions.Has "test.example/v1/Widget") }}{{ fail "no widgets" }}{{ end }}`+"\n"+
		custom("Widget", "w", "size: big")+crd("Owned", "Namespaced"))
	w.apply(oneChart)
	w.has(w.field(crds+"shareds.test.example", "spec", "versions"), "theirs")

	w.write("chart/crds/all.yaml", crd("Widget", "Cluster", "size", "color"))
	w.chart("chart", "1.1.0", custom("Widget", "w", "color: red"))
	w.has(w.apply(oneChart), "DESTRUCTIVE", "CustomResourceDefinition owneds.test.example: present", "CustomResourceDefinition widgets.test.example: differs")
	w.same(w.field("/apis/test.example/v1/widgets/w", "spec"), "map[color:red]")
	w.gone(crds + "owneds.test.example")

	deleteCRD := func() {
		w.delete(crds + "widgets.test.example")
		w.eventually(func() bool {
			return w.get(crds+"widgets.test.example") == nil && strings.Contains(show(w.plan(oneChart)), "a CustomResourceDefinition was deleted")
		})
	}
	deleteCRD()
	w.apply(oneChart)
	w.same(w.apply(""), "delete addon/app: the file no longer has it release: default/app > Widget w: present >")
	w.same(w.field(crds+"widgets.test.example", "spec", "scope"), "Cluster")

	w.apply(oneChart)
	deleteCRD()
	w.apply("")
	w.same(w.releases(), "")
}

func foreignReleasesAreLeftAlone(w *fixture) {
	w.chart("chart", "1.0.0", configMap("theirs", "a: b"))
	loaded, err := loader.Load(filepath.Join(w.dir, "chart"))
	w.must(err)
	install := action.NewInstall(w.helm("default"))
	install.ReleaseName, install.Namespace, install.WaitStrategy = "app", "default", kube.HookOnlyStrategy
	_, err = install.Run(loaded, nil)
	w.must(err)

	w.wantEmptyPlan("")
	w.refuses(oneChart, "the Helm release default/app exists, and Strake did not make it", "-l owner=helm,name=app --overwrite strake.dev/addon=app")
	w.refuses("other: {helm: {chart: ./chart}}", "ConfigMap default/theirs exists, and Strake did not make it")
	w.same(w.releases(), "default/app 1 deployed 1.0.0")

	w.edit("/api/v1/namespaces/default/secrets/sh.helm.release.v1.app.v1", `{"metadata": {"labels": {"strake.dev/addon": "app"}}}`)
	w.apply(oneChart)
	w.same(w.releases(), "default/app 2 deployed 1.0.0")

	w.delete(configMaps + "theirs")
	w.create(configMaps, configMap("theirs", "a: again"))
	w.chart("chart", "1.0.0", configMap("another", ""))
	w.apply(oneChart)
	w.same(w.field(configMaps+"theirs", "data", "a"), "again")
	w.delete(configMaps + "theirs")
}

func chartMayAwaitAnEarlierAddon(w *fixture) {
	needs := func(name string) string {
		return `{{ if not (lookup "v1" "ConfigMap" "default" "` + name + `") }}{{ fail "install the base first" }}{{ end }}` + "\n"
	}
	const file = "base: {manifests: [./base.yaml]}\napp: {after: [base], helm: {chart: ./chart}}"
	w.chart("chart", "1.0.0", needs("base")+configMap("top", "")+crd("Late", "Cluster"))
	w.refuses(oneChart, "addon/app: rendering the chart", "chart/templates/all.yaml:1", "install the base first")
	w.write("base.yaml", configMap("base", ""))
	w.has(w.apply(file), "objects:  > "+engine.Unknown)

	w.write("base.yaml", configMap("base2", ""))
	w.chart("chart", "1.0.0", needs("base2")+configMap("top2", ""))
	w.has(fmt.Sprint(w.run(w.t.Context(), w.plan(file))), "CustomResourceDefinition lates.test.example is to be deleted, which the plan did not show")
	w.has(w.apply(file), "DESTRUCTIVE", "ConfigMap default/top: present")
}

func releaseMovesToAnotherNamespace(w *fixture) {
	const role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/global"
	const moved = "app: {namespace: own, helm: {chart: ./chart}}"
	objects := configMap("local", "") + "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: global}\n"
	w.chart("chart", "1.0.0", objects)
	w.apply(oneChart)
	uid := w.field(role, "metadata", "uid")
	w.chart("chart", "1.0.0", objects+"---\napiVersion: v1\nkind: Namespace\nmetadata: {name: own}\n")
	w.has(w.apply(moved), "replace addon/app", "ConfigMap default/local: present", "ConfigMap own/local:  > as declared")
	w.same(w.releases(), "own/app 1 deployed 1.0.0")
	w.same(w.field(role, "metadata", "uid"), uid)
	w.gone(configMaps + "local")
	w.has(w.apply(""), "DESTRUCTIVE")
	w.gone(role, "/api/v1/namespaces/own")
}
