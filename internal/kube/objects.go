package kube

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// withObject retries a request about the object that has the kind and name of like. The kind is one of Kubernetes' own,
// so no discovery is needed.
func (c *Client) withObject(ctx context.Context, verb string, like *unstructured.Unstructured, try func(context.Context, dynamic.ResourceInterface) error) error {
	resource, err := c.resourceOf(like)
	if err != nil {
		return err
	}
	return c.call(ctx, fmt.Sprintf("%s the %s %s", verb, like.GetKind(), like.GetName()), func(ctx context.Context) error { return try(ctx, resource) })
}

func (c *Client) resourceOf(o *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	client, err := c.Dynamic()
	if err != nil {
		return nil, err
	}
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return client.Resource(resource).Namespace(o.GetNamespace()), nil
}

func getIfThere(ctx context.Context, resource dynamic.ResourceInterface, name string) (*unstructured.Unstructured, error) {
	live, err := resource.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return live, err
}

// ReadObject returns the object that has the kind and name of like, or nil.
func (c *Client) ReadObject(ctx context.Context, like *unstructured.Unstructured) (live *unstructured.Unstructured, err error) {
	err = c.withObject(ctx, "read", like, func(ctx context.Context, resource dynamic.ResourceInterface) (err error) {
		live, err = getIfThere(ctx, resource, like.GetName())
		return err
	})
	return live, err
}

// TryUpdate asks the server once, in a dry run, what it would store for an object.
func (c *Client) TryUpdate(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.resourceOf(o)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	o = o.DeepCopy()
	o.SetResourceVersion("")
	return resource.Update(ctx, o, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
}

// Edit returns what is to take the place of an object, or nil to leave it. live is nil if there is none. With recreate,
// the old one is deleted first.
type Edit func(live *unstructured.Unstructured) (next *unstructured.Unstructured, recreate bool)

// EditObject changes the object that has the kind and name of like. edit runs again if someone else writes meanwhile.
func (c *Client) EditObject(ctx context.Context, like *unstructured.Unstructured, edit Edit) error {
	return c.withObject(ctx, "write", like, func(ctx context.Context, resource dynamic.ResourceInterface) error {
		live, err := getIfThere(ctx, resource, like.GetName())
		if err != nil {
			return err
		}
		next, recreate := edit(live)
		switch {
		case next == nil:
			return nil
		case live != nil && !recreate:
			_, err = resource.Update(ctx, next, metav1.UpdateOptions{})
			return err
		case live != nil:
			if err := resource.Delete(ctx, live.GetName(), *metav1.NewPreconditionDeleteOptions(string(live.GetUID()))); err != nil {
				return err
			}
		}
		next.SetResourceVersion("")
		next.SetUID("")
		_, err = resource.Create(ctx, next, metav1.CreateOptions{})
		return err
	})
}

// RestartWorkload does what `kubectl rollout restart` does, if the workload exists.
func (c *Client) RestartWorkload(ctx context.Context, like *unstructured.Unstructured) error {
	// In whole seconds, a restart that closely follows another would change nothing.
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":%q}}}}}`,
		time.Now().Format(time.RFC3339Nano))
	return c.withObject(ctx, "restart", like, func(ctx context.Context, resource dynamic.ResourceInterface) error {
		_, err := resource.Patch(ctx, like.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
		return ignoreNotFound(err)
	})
}
