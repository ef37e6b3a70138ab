package builtin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Survey is what a cluster and its file have of the kinds of things that the built-in add-ons bring.
type Survey struct {
	Installed map[config.Builtin]bool
	// Theirs names what the user runs in the place of an add-on.
	Theirs map[config.Builtin]string
	// DefaultClass names a default StorageClass of the user's.
	DefaultClass string
	// NeedsDriver says that this class is one for the add-on's own driver, and NameTaken that a class has the name of the add-on's.
	NeedsDriver, NameTaken bool
	// Secrets has the data of each add-on's Secret. It is never shown or saved.
	Secrets map[config.Builtin]map[string][]byte
}

// Read surveys a running cluster.
func Read(ctx context.Context, client *kube.Client, file *config.Cluster) (Survey, error) {
	s := Survey{Installed: map[config.Builtin]bool{}, Theirs: map[config.Builtin]string{}, Secrets: map[config.Builtin]map[string][]byte{}}
	objects, err := client.Dynamic()
	if err != nil {
		return s, err
	}
	var mu sync.Mutex
	var found []object.Object
	var reads []func() error
	for _, q := range queries(file) {
		reads = append(reads, func() error {
			listed, err := q.list(ctx, objects)
			mu.Lock()
			defer mu.Unlock()
			found = append(found, listed...)
			return err
		})
	}
	for _, b := range config.Builtins() {
		reads = append(reads, func() error {
			installed, data, err := readOwn(ctx, client, componentOf(file, b), addon.NameOf(b))
			mu.Lock()
			defer mu.Unlock()
			s.Installed[b], s.Secrets[b] = installed, data
			return err
		})
	}
	if err := object.Each(reads, func(_ int, read func() error) error { return read() }); err != nil {
		return s, fmt.Errorf("look for storage, metrics and load balancers: %w", err)
	}
	slices.SortFunc(found, func(a, b object.Object) int { return strings.Compare(a.Ref().String(), b.Ref().String()) })
	for _, o := range found {
		// Beside an add-on that is installed, such an object is one that uses it, as a second StorageClass does.
		if b := s.note(file, o); b != "" && !s.Installed[b] {
			s.Theirs[b] = o.Ref().String()
		}
	}
	return s, nil
}

func readOwn(ctx context.Context, client *kube.Client, c component, name string) (installed bool, secret map[string][]byte, err error) {
	namespace, record := addon.RecordOf(name)
	if _, err := client.CoreV1().Secrets(namespace).Get(ctx, record, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return false, nil, nil
	} else if err != nil || c.secret == "" {
		return true, nil, err
	}
	found, err := client.CoreV1().Secrets(c.namespace).Get(ctx, c.secret, metav1.GetOptions{})
	if err != nil {
		if apierrors.IsNotFound(err) {
			err = nil
		}
		return true, nil, err
	}
	return true, found.Data, nil
}

// query lists the objects of one resource, or only the one with a name.
type query struct{ group, resource, namespace, name string }

const (
	metricsAPI = "v1beta1.metrics.k8s.io"
	poolsCRD   = "ipaddresspools.metallb.io"
)

func queries(file *config.Cluster) []query {
	all := []query{{group: "storage.k8s.io", resource: "storageclasses"}, {group: "apiregistration.k8s.io", resource: "apiservices", name: metricsAPI}}
	if !file.OnCloud() {
		return append(all, query{group: "apiextensions.k8s.io", resource: "customresourcedefinitions", name: poolsCRD})
	}
	return append(all, query{group: "storage.k8s.io", resource: "csidrivers"},
		query{group: "apps", resource: "daemonsets", namespace: metav1.NamespaceSystem}, query{group: "apps", resource: "deployments", namespace: metav1.NamespaceSystem})
}

// list leaves out what the built-in add-ons have made.
func (q query) list(ctx context.Context, client dynamic.Interface) (found []object.Object, err error) {
	var options metav1.ListOptions
	if q.name != "" {
		options.FieldSelector = "metadata.name=" + q.name
	}
	list, err := client.Resource(schema.GroupVersionResource{Group: q.group, Version: "v1", Resource: q.resource}).Namespace(q.namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	for i, item := range list.Items {
		if !addon.IsBuiltin(item.GetLabels()[object.Owner]) {
			found = append(found, object.Object{Unstructured: &list.Items[i]})
		}
	}
	return found, nil
}

// note records what a StorageClass means for the add-on's, and returns the add-on whose work an object of the user's does, if any.
func (s *Survey) note(file *config.Cluster, o object.Object) config.Builtin {
	class, driver := Class(file)
	switch kind, name := o.GetKind(), o.GetName(); {
	case kind == "StorageClass":
		provisioner, _, _ := unstructured.NestedString(o.Object, "provisioner")
		if o.GetAnnotations()["storageclass.kubernetes.io/is-default-class"] == "true" {
			s.DefaultClass, s.NeedsDriver = name, provisioner == driver
		}
		s.NameTaken = s.NameTaken || name == class
		// A cloud's driver shows as a CSIDriver. Of a local-path-provisioner that runs, its class is the only sign.
		if !file.OnCloud() && provisioner == driver && (name == class || file.Asks(config.Storage) == nil) {
			return config.Storage
		}
	case kind == "CSIDriver" && name == driver, kind == "Deployment" && name == "local-path-provisioner" && !file.OnCloud():
		return config.Storage
	case kind == "APIService" && name == metricsAPI:
		return config.Metrics
	case kind == "CustomResourceDefinition" && name == poolsCRD && !file.OnCloud(),
		(kind == "DaemonSet" || kind == "Deployment") && strings.Contains(name, "cloud-controller-manager") && file.OnCloud():
		return config.LoadBalancer
	}
	return ""
}

// With returns the survey with what the file's own add-ons are about to bring. A chart is known by its name, since it
// is rendered only later.
func (s Survey) With(file *config.Cluster, set *addon.Set) Survey {
	theirs := map[config.Builtin]string{}
	for b, name := range s.Theirs {
		theirs[b] = name
	}
	charts := map[string]config.Builtin{"metrics-server": config.Metrics, "local-path-provisioner": config.Storage, "metallb": config.LoadBalancer}
	if file.OnCloud() {
		charts = map[string]config.Builtin{
			"metrics-server": config.Metrics, "aws-ebs-csi-driver": config.Storage, "upcloud-csi-driver": config.Storage,
			"aws-cloud-controller-manager": config.LoadBalancer,
		}
	}
	for _, d := range set.Declarations() {
		if b := charts[d.Chart]; b != "" {
			theirs[b] = "the add-on " + d.Addon
		}
		for _, o := range d.Objects {
			if b := s.note(file, o); b != "" && o.GetKind() != "StorageClass" {
				theirs[b] = "the add-on " + d.Addon
			}
		}
	}
	s.Theirs = theirs
	return s
}
