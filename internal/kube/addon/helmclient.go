package addon

import (
	"context"
	"io"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// helmClient is Helm's client, except that it labels, prunes and awaits objects as for manifests. Helm's own pruning does
// not check who owns an object, and forgets what a failed revision created.
type helmClient struct {
	*kube.Client

	// ctx is here because Helm's interfaces take none.
	ctx  context.Context
	step *step
	// undeleted is why Delete failed, which an uninstall does not pass on.
	undeleted error
}

// Build leaves validation to the server. Helm asks for none when it reads an old revision, some of whose kinds may be gone.
func (c *helmClient) Build(manifest io.Reader, toSend bool) (kube.ResourceList, error) {
	resources, err := c.Client.Build(manifest, false)
	if !toSend {
		return resources, utilerrors.FilterOut(err, meta.IsNoMatchError)
	}
	for _, o := range objectsOf(resources) {
		object.Mark(o.Unstructured, map[string]string{object.Owner: c.step.name}, nil)
	}
	return resources, err
}

func objectsOf(resources kube.ResourceList) []object.Object {
	var objects []object.Object
	for _, info := range resources {
		if u, ok := info.Object.(*unstructured.Unstructured); ok {
			objects = append(objects, object.Object{Unstructured: u, Source: "the chart"})
		}
	}
	return objects
}

func (c *helmClient) Update(old, target kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	return c.Client.Update(old.Intersect(target), target, options...)
}

// Delete is given either one hook or, by an uninstall, a release's objects.
func (c *helmClient) Delete(resources kube.ResourceList, _ metav1.DeletionPropagation) (*kube.Result, []error) {
	objects := objectsOf(resources)
	if slices.ContainsFunc(objects, func(o object.Object) bool { return o.GetAnnotations()[release.HookAnnotation] != "" }) {
		c.undeleted = c.deleteHook(objects)
	} else {
		// The release's namespace holds the release's records, so it is deleted afterwards.
		c.undeleted = c.step.prune(c.ctx, object.Namespace(c.Namespace))
	}
	if c.undeleted != nil {
		return nil, []error{c.undeleted}
	}
	return &kube.Result{Deleted: resources}, nil
}

func (c *helmClient) deleteHook(objects []object.Object) error {
	objects = slices.DeleteFunc(objects, func(o object.Object) bool { return o.GetName() == "" })
	live, err := c.step.writer.Lookup(c.ctx, object.Refs(objects))
	if err != nil {
		return err
	}
	var deletable []*unstructured.Unstructured
	for _, o := range objects {
		u := live[o.Ref()]
		if err := c.step.claim(o, u, c.step.plan.ceded[o.Ref()]); err != nil {
			return err
		}
		if u != nil {
			deletable = append(deletable, u)
		}
	}
	return c.step.writer.Remove(c.ctx, deletable)
}

func (c *helmClient) GetWaiterWithOptions(strategy kube.WaitStrategy, options ...kube.WaitOption) (kube.Waiter, error) {
	waiter, err := c.Client.GetWaiterWithOptions(strategy, append(options, kube.WithWaitContext(c.ctx))...)
	return helmWaiter{waiter, c}, err
}

// helmWaiter leaves the waiting for hooks to Helm.
type helmWaiter struct {
	kube.Waiter

	client *helmClient
}

// WaitWithJobs is called between applying a release's objects and running its last hooks.
func (w helmWaiter) WaitWithJobs(resources kube.ResourceList, _ time.Duration) error {
	return w.client.step.pruneAndWait(w.client.ctx, objectsOf(resources))
}

// WaitForDelete has nothing left to wait for.
func (w helmWaiter) WaitForDelete(kube.ResourceList, time.Duration) error { return nil }
