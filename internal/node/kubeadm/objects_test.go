package kubeadm_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/kube/drift"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// installed is a real API server into which a real kubeadm has put its objects.
type installed struct {
	t                            *testing.T
	client                       *kube.Client
	program, version, kubeconfig string
	ca                           []byte
	wanted                       drift.Wanted
}

func install(t *testing.T, program, version string) *installed {
	t.Helper()
	server, dir := cplane.Start(t), t.TempDir()
	c := &installed{t: t, program: program, version: version, kubeconfig: filepath.Join(dir, "admin.conf")}
	admin, path := server.Kubeconfig(t, "admin", "system:masters"), filepath.Join(dir, "config.yaml")
	config, err := clientcmd.RESTConfigFromKubeConfig(admin)
	testenv.Must(t, err)
	c.ca = bytes.TrimSpace(config.CAData)
	c.client, err = kube.ConnectTo(config)
	testenv.Must(t, err)
	// Older releases of kubeadm annotate their Node.
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "c1", Labels: map[string]string{corev1.LabelHostname: "c1"}}}
	_, err = c.client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	testenv.Must(t, err)
	// This leaves out Strake's patches, as an older Strake did.
	text := settingsOf(t, version, "kubeadm: {init: {patches: null}}", true).InitConfig(plane())
	testenv.Must(t, os.WriteFile(c.kubeconfig, admin, 0o600))
	testenv.Must(t, os.WriteFile(path, []byte(text), 0o600))
	for _, phase := range []string{"upload-config all", "bootstrap-token", "addon all"} {
		c.run(program, append(strings.Fields("init phase "+phase), "--config", path)...)
	}
	c.want("")
	// It has the test server's address, and in a cluster that of the proxy.
	info, err := c.client.CoreV1().ConfigMaps(metav1.NamespacePublic).Get(t.Context(), "cluster-info", metav1.GetOptions{})
	testenv.Must(t, err)
	info.Data["kubeconfig"] = strings.Replace(info.Data["kubeconfig"], config.Host, "https://"+kubeadm.Endpoint, 1)
	_, err = c.client.CoreV1().ConfigMaps(metav1.NamespacePublic).Update(t.Context(), info, metav1.UpdateOptions{})
	testenv.Must(t, err)
	return c
}

func (c *installed) run(program string, args ...string) string {
	c.t.Helper()
	output, err := exec.CommandContext(c.t.Context(), program, append(args, "--kubeconfig", c.kubeconfig)...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return string(output)
}

// kubectl splits a command at its spaces.
func (c *installed) kubectl(command string) string {
	c.t.Helper()
	return c.run(testenv.Program(c.t, "kubectl"), append(strings.Fields(command), "-n", "kube-system", "--cache-dir", filepath.Dir(c.kubeconfig))...)
}

// want asks kubeadm for the objects of a file that has extra in its kubernetes mapping.
func (c *installed) want(extra string) {
	c.t.Helper()
	m := kubeadm.Machine{
		Settings: settingsOf(c.t, c.version, extra, true), Node: plane(), Caller: rpc.Server(agent.Handlers(nil)), Bin: filepath.Dir(c.program),
	}
	objects, err := m.Objects(c.t.Context(), c.ca)
	testenv.Must(c.t, err)
	c.wanted = drift.Wanted{Kubeadms: objects.All, Unpatched: objects.Unpatched}
}

// finds checks the findings, each as an object's name and the paths of its fields.
func (c *installed) finds(want ...string) {
	c.t.Helper()
	findings, err := drift.Find(c.t.Context(), c.client, c.wanted)
	testenv.Must(c.t, err)
	var got []string
	for _, f := range findings {
		words := []string{f.Ref.Kind, f.Ref.Name}
		for _, field := range f.Fields {
			words = append(words, strings.TrimPrefix(field.Path, "spec.template.spec."))
		}
		got = append(got, strings.Join(words, " "))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		c.t.Errorf("found %q, want %q\n%+v", got, want, findings)
	}
}

func (c *installed) repairs(want ...string) {
	c.t.Helper()
	c.finds(want...)
	testenv.Must(c.t, drift.Repair(c.t.Context(), c.client, c.wanted, func(object.Ref) bool { return true }))
	c.finds()
}

func (c *installed) has(name string, parts ...string) {
	c.t.Helper()
	text := c.kubectl("get -o yaml " + name)
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("%s lacks %q:\n%s", name, part, text)
		}
	}
}

func (c *installed) edit(name, key, old, text string) {
	c.t.Helper()
	configs := c.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	config, err := configs.Get(c.t.Context(), name, metav1.GetOptions{})
	testenv.Must(c.t, err)
	config.Data[key] = strings.Replace(config.Data[key], old, text, 1)
	_, err = configs.Update(c.t.Context(), config, metav1.UpdateOptions{})
	testenv.Must(c.t, err)
}

func TestDriftFromKubeadmsObjects(t *testing.T) {
	c := install(t, testenv.Program(t, "kubeadm"), "1.34.3")
	c.finds()
	for _, check := range []func(){c.keepsWhatUsersOwn, c.restartsPods, c.recreates, c.followsTheFile, c.leavesKubeProxyToCilium} {
		check()
	}
}

func (c *installed) keepsWhatUsersOwn() {
	c.kubectl(`patch deploy coredns -p {"metadata":{"labels":{"team":"net"}},"spec":{"replicas":5,"template":{"spec":{"nodeSelector":{"pool":"dns"},` +
		`"containers":[{"name":"coredns","resources":{"limits":{"memory":"1Gi"}},"env":[{"name":"GOGC","value":"50"}]}]}}}}`)
	c.kubectl(`patch deploy coredns --type json -p [{"op":"add","path":"/spec/template/spec/tolerations/-","value":{"key":"mine","operator":"Exists"}}]`)
	c.edit("coredns", "Corefile", "/etc/resolv.conf", "192.0.2.53")
	c.edit("kubelet-config", "kubelet", "apiVersion", "# a comment\napiVersion")
	c.finds()

	c.kubectl(`patch deploy coredns -p {"spec":{"paused":true,"template":{"spec":{"containers":[{"name":"coredns","image":"bad","command":["false"]}]}}}}`)
	c.edit("kubeadm-config", "ClusterConfiguration", `value: "100"`, `value: "5"`)
	c.repairs("Deployment coredns spec.paused containers.coredns.command containers.coredns.image",
		"ConfigMap kubeadm-config cluster.controllerManager.extraArgs.kube-api-qps")
	c.want("kubeadm: {cluster: {dns: {imageTag: v9.9.9}}}")
	c.repairs("Deployment coredns containers.coredns.image", "ConfigMap kubeadm-config cluster.dns.imageTag")
	c.has("deploy/coredns cm/coredns", "v9.9.9", "team: net", "replicas: 5", "pool: dns", "1Gi", "GOGC", "key: mine", "192.0.2.53")

	c.kubectl("scale deploy coredns --replicas 1")
	c.repairs("Deployment coredns spec.replicas")
	scale := `patch deploy coredns --subresource scale --field-manager cluster-proportional-autoscaler -p {"spec":{"replicas":%d}}`
	c.kubectl(fmt.Sprintf(scale, 1))
	c.finds()
	c.kubectl(fmt.Sprintf(scale, 0))
	c.repairs("Deployment coredns spec.replicas")
}

func (c *installed) restartsPods() {
	restarts := func(finding string) {
		c.t.Helper()
		const generation = "get ds kube-proxy -o jsonpath={.metadata.generation}"
		before := c.kubectl(generation)
		if c.repairs(finding); c.kubectl(generation) == before {
			c.t.Errorf("the repair of %s has not restarted kube-proxy", finding)
		}
	}
	c.edit("kube-proxy", "config.conf", "mode: iptables", "mode: ipvs")
	restarts("ConfigMap kube-proxy kubeProxy.mode")
	c.kubectl("delete sa kube-proxy")
	restarts("ServiceAccount kube-proxy")
	// A run that was killed after the write leaves this.
	c.kubectl("annotate cm kube-proxy strake.dev/restart-pending=true")
	restarts("ConfigMap kube-proxy")

	c.edit("coredns", "Corefile", "kubernetes cluster.local", "kubernetes other.example")
	c.repairs("ConfigMap coredns data.Corefile")
	c.has("deploy/coredns cm/coredns", "restartedAt", "Corefile-before-repair", "kubernetes cluster.local")
}

func (c *installed) recreates() {
	c.kubectl("delete svc/kube-dns rolebinding/kube-proxy")
	c.kubectl("create service clusterip kube-dns --tcp 54 --clusterip 10.96.0.99")
	c.kubectl("create rolebinding kube-proxy --role other --group system:bootstrappers:kubeadm:default-node-token")
	c.kubectl(`patch cm kubelet-config -p {"immutable":true}`)
	testenv.Must(c.t, drift.Repair(c.t.Context(), c.client, c.wanted, func(ref object.Ref) bool { return ref.Kind == "Service" }))
	c.has("svc/kube-dns", "clusterIP: 10.96.0.10")
	c.repairs("RoleBinding kube-proxy roleRef.name", "ConfigMap kubelet-config immutable")
}

func (c *installed) followsTheFile() {
	patches := c.t.TempDir()
	patch := `{"spec": {"template": {"spec": {"containers": [{"name": "coredns", "resources": {"limits": {"memory": "2Gi"}}}]}}}}`
	testenv.Must(c.t, os.WriteFile(filepath.Join(patches, "corednsdeployment.json"), []byte(patch), 0o600))
	c.want("kubeadm: {cluster: {dns: {imageTag: v9.9.9}}, init: {patches: {directory: " + patches + "}}}")
	c.repairs("Deployment coredns containers.coredns.resources.limits.memory")

	for extra, part := range map[string]drift.Part{
		"cluster: {dns: {disabled: true}}": drift.CoreDNS, "cluster: {proxy: {disabled: true}}": drift.KubeProxy,
		"init: {skipPhases: [addon/kube-proxy]}": drift.KubeProxy,
	} {
		c.want("kubeadm: {" + extra + "}")
		if slices.ContainsFunc(c.wanted.Kubeadms, func(o object.Object) bool { return drift.PartOf(o.Ref()) == part }) {
			c.t.Errorf("with %s, %s is wanted", extra, part)
		}
	}
	c.want("kubeadm: {cluster: {dns: {imageTag: v9.9.9}}}")
}

func (c *installed) leavesKubeProxyToCilium() {
	c.kubectl(`patch ds kube-proxy -p {"spec":{"template":{"spec":{"nodeSelector":{"nowhere":"true"}}}}}`)
	c.finds("DaemonSet kube-proxy nodeSelector.nowhere")
	c.wanted.OtherNetwork = true
	c.finds()
	c.kubectl("delete ds/kube-proxy cm/kube-proxy")
	c.finds("DaemonSet kube-proxy", "ConfigMap kube-proxy")
	c.kubectl("create cm cilium-config --from-literal kube-proxy-replacement=true")
	c.repairs()
	if left := c.kubectl("get ds -o name"); left != "" {
		c.t.Errorf("the repair has made %s", left)
	}
}
