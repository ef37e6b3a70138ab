package decort_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAddOnsAndDrainsGoThroughTheReturnedKubeconfig(t *testing.T) {
	t.Parallel()
	w := startWith(t, sandbox.Options{Clusters: sandboxtest.APIServers(t)}, threeGroups+"addons:\n  greeting: {manifests: [greeting.yaml]}\n")
	w.Write("greeting.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: greeting}, data: {text: hello}}")
	w.applies("", "create", "workersGroupAdd", "workersGroupAdd")
	client, err := kube.Connect([]byte(w.Strake(0, "kubeconfig").Stdout), nil)
	testenv.Must(t, err)
	defer client.Close()
	ctx := t.Context()
	greeting, err := client.CoreV1().ConfigMaps("default").Get(ctx, "greeting", metav1.GetOptions{})
	testenv.Must(t, err)
	same(t, greeting.Data["text"], "hello")

	// A pod with no controller holds its node, unless the drain is forced.
	leaving := w.groups()["beta"].Nodes[1].Name
	_, err = client.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: leaving}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = client.CoreV1().ServiceAccounts("default").Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "lone"}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	_, err = client.CoreV1().Pods("default").Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "lone"}, Spec: corev1.PodSpec{
		NodeName: leaving, ServiceAccountName: "lone", TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []corev1.Container{{Name: "main", Image: "none"}},
	}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	w.edit("beta: {count: 2", "beta: {count: 1", "force: true, timeout: 1ms", "timeout: 3s")
	same(t, len(w.Strake(1, "apply --yes", "lone").Calls.Mutating()), 0)
	w.edit("timeout: 3s", "force: true")
	w.applies("", "deleteWorkerFromGroup")
	pods, err := client.CoreV1().Pods("default").List(ctx, metav1.ListOptions{})
	testenv.Must(t, err)
	same(t, len(pods.Items), 0)
}
