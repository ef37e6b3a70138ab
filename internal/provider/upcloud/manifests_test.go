package upcloud

import (
	"path"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// Neither the controller nor the driver runs here.
func TestARealAPIServerAcceptsTheControllerAndTheDriver(t *testing.T) {
	t.Parallel()
	ctx, plane, file := t.Context(), cplane.Start(t), bareFile()
	file.Builtins = map[config.Builtin]bool{config.Storage: true, config.LoadBalancer: true}
	images := map[string]string{}
	for name := range strings.FieldsSeq("cloud-controller-manager upcloud-csi csi-provisioner csi-attacher csi-resizer csi-node-driver-registrar") {
		images[name] = path.Join("images.invalid", name)
	}
	cloud := builtin.Cloud{Region: "fi-hel1", LoadBalancerPlan: "development", Credentials: map[string]string{"token": "dummy"}}
	all, err := builtin.Addons(builtin.Settings{File: file, Images: images, Late: func() builtin.Late { return builtin.Late{ID: "the-id", Cloud: cloud} }})
	testenv.Must(t, err)
	_, err = plane.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: builtin.Namespace}}, metav1.CreateOptions{})
	testenv.Must(t, err)
	for name, a := range all {
		text, err := a.Manifest(false)
		testenv.Must(t, err)
		createStrictly(t, plane, name, text)
	}

	pods := map[string]corev1.PodSpec{}
	daemons, err := plane.Client.AppsV1().DaemonSets(builtin.Namespace).List(ctx, metav1.ListOptions{})
	testenv.Must(t, err)
	for _, d := range daemons.Items {
		pods[d.Name] = d.Spec.Template.Spec
	}
	controller, err := plane.Client.AppsV1().Deployments(builtin.Namespace).Get(ctx, "csi-controller", metav1.GetOptions{})
	testenv.Must(t, err)
	pods[controller.Name] = controller.Spec.Template.Spec
	for name, want := range map[string]bool{"cloud-controller-manager": true, "csi-controller": true, "csi-node": false} {
		pod, exists := pods[name]
		_, confined := pod.NodeSelector["node-role.kubernetes.io/control-plane"]
		if hasSecret := strings.Contains(pod.String(), "SecretKeySelector"); !exists || hasSecret != want || confined != want {
			t.Errorf("%s exists: %t, has credentials: %t, runs only on control planes: %t", name, exists, hasSecret, confined)
		}
	}
}

func createStrictly(t *testing.T, plane *cplane.Plane, name, text string) {
	t.Helper()
	client, err := object.Connect(t.Context(), plane.Config)
	testenv.Must(t, err)
	defer client.Close()
	mapper, err := client.ToRESTMapper()
	testenv.Must(t, err)
	objects, err := object.Rendered(name, text)
	testenv.Must(t, err)
	objects, err = client.Place(objects, builtin.Namespace)
	testenv.Must(t, err)
	for _, o := range objects {
		mapping, err := mapper.RESTMapping(o.GroupVersionKind().GroupKind())
		testenv.Must(t, err)
		_, err = dynamic.NewForConfigOrDie(plane.Config).Resource(mapping.Resource).Namespace(o.GetNamespace()).
			Create(t.Context(), o.Unstructured, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		testenv.Must(t, err)
	}
}
