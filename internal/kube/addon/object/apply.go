package object

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/strake-k8s/strake/internal/wait"
)

const (
	pollInterval = 250 * time.Millisecond
	// schemaLag bounds how long a server keeps using a kind's old schema.
	schemaLag = 5 * time.Second
)

func (c *Client) send(ctx context.Context, o Object, manager string, dryRun ...string) (*unstructured.Unstructured, error) {
	resource, err := c.resource(o.Ref(), o.GroupVersionKind().Version)
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(o.Object)
	if err != nil {
		return nil, err
	}
	return resource.Patch(ctx, o.GetName(), types.ApplyPatchType, body, metav1.PatchOptions{
		FieldManager: manager, Force: new(true), FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun,
	})
}

// Writer changes objects and waits for the outcome.
type Writer struct {
	*Client

	// Manager is the field manager of what it applies.
	Manager string
	// Timeout bounds each wait.
	Timeout time.Duration
	// Note is told what the writer is waiting for.
	Note func(string)
}

// Until is wait.Until, and notes what is missing whenever that changes.
func (w Writer) Until(ctx context.Context, try func(context.Context) error) error {
	noted := ""
	return wait.Until(ctx, w.Timeout, pollInterval, func(ctx context.Context) error {
		err := try(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != noted {
			noted = err.Error()
			first, rest, more := strings.Cut(noted, "\n")
			if more {
				first += fmt.Sprintf(" (and %d more)", strings.Count(rest, "\n")+1)
			}
			w.Note(first)
		}
		return err
	})
}

// Apply applies objects on the server, stage by stage.
func (w Writer) Apply(ctx context.Context, objects []Object) error {
	for s := foundations; s <= customResources; s++ {
		batch := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return o.Ref().stage() != s })
		err := Each(batch, func(_ int, o Object) error {
			return w.Until(ctx, func(ctx context.Context) error { return w.applyOnce(ctx, o) })
		})
		if err != nil {
			return err
		}
		if s == foundations && len(batch) > 0 {
			if err := w.awaitKinds(ctx, batch); err != nil {
				return err
			}
			w.AwaitSchemas(ctx, batch, objects)
		}
	}
	return nil
}

// applyOnce treats an error as retryable if it may clear by itself, as when a webhook starts or an operator adds a CRD.
func (w Writer) applyOnce(ctx context.Context, o Object) error {
	result, err := w.send(ctx, o, w.Manager)
	if err == nil && result.GetDeletionTimestamp() != nil {
		err = errors.New("an earlier one is still being deleted")
	}
	if err == nil {
		return nil
	}
	if meta.IsNoMatchError(err) {
		w.mapper.Reset()
	}
	missing, _ := errors.AsType[*apierrors.StatusError](err)
	err = fmt.Errorf("%s: %s: %w", o.Source, o.Ref(), err)
	switch {
	case apierrors.IsNotFound(err) && missing.Status().Details != nil && missing.Status().Details.Kind == "namespaces":
		return wait.Final(fmt.Errorf("%w: declare it, or list the add-on that does under after", err))
	case Invalid(o.Ref(), err), apierrors.IsForbidden(err) && !o.Ref().is("", "Pod") && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		// A Pod is forbidden until its namespace has the default service account.
		return wait.Final(err)
	}
	return err
}

// awaitKinds waits until discovery, which lags behind a new CRD, shows the kinds that these CRDs define.
func (w Writer) awaitKinds(ctx context.Context, objects []Object) error {
	return w.Until(ctx, func(context.Context) error {
		w.mapper.Reset()
		for _, o := range objects {
			for _, kind := range o.Defines() {
				if _, err := w.mapper.RESTMapping(kind.GroupKind(), kind.Version); err != nil {
					return fmt.Errorf("%s is not served yet: %w", o.Ref(), err)
				}
			}
		}
		return nil
	})
}

// AwaitSchemas gives the server a moment to load CRDs that have just changed, since it does not signal when it has. An
// object that it still refuses afterwards fails later, when it is applied.
func (w Writer) AwaitSchemas(ctx context.Context, crds, objects []Object) {
	var kinds []schema.GroupVersionKind
	for _, crd := range crds {
		kinds = append(kinds, crd.Defines()...)
	}
	users := slices.DeleteFunc(slices.Clone(objects), func(o Object) bool { return !slices.Contains(kinds, o.GroupVersionKind()) })
	_ = wait.Until(ctx, schemaLag, wait.Interval, func(ctx context.Context) error {
		return Each(users, func(_ int, o Object) error {
			if _, err := w.send(ctx, o, w.Manager, metav1.DryRunAll); Invalid(o.Ref(), err) {
				return err
			}
			return nil
		})
	})
}

// Remove deletes live objects, stage by stage from the last, and waits until each stage is gone.
func (w Writer) Remove(ctx context.Context, objects []*unstructured.Unstructured) error {
	for s := customResources; s >= foundations; s-- {
		batch := slices.DeleteFunc(slices.Clone(objects), func(u *unstructured.Unstructured) bool { return RefOf(u).stage() != s })
		// All are deleted before any is awaited: one may be held until another has gone.
		if err := Each(batch, func(_ int, u *unstructured.Unstructured) error { return w.delete(ctx, u) }); err != nil {
			return err
		}
		err := Each(batch, func(_ int, u *unstructured.Unstructured) error {
			return w.Until(ctx, func(ctx context.Context) error {
				live, err := w.get(ctx, RefOf(u))
				if live == nil || live.GetUID() != u.GetUID() {
					return err
				}
				if finalizers := live.GetFinalizers(); len(finalizers) > 0 {
					return fmt.Errorf("%s is held by the finalizers %v", RefOf(u), finalizers)
				}
				return fmt.Errorf("%s is still being deleted", RefOf(u))
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w Writer) delete(ctx context.Context, live *unstructured.Unstructured) error {
	resource, err := w.resource(RefOf(live))
	if err == nil {
		err = resource.Delete(ctx, live.GetName(), metav1.DeleteOptions{
			Preconditions:     metav1.NewUIDPreconditions(string(live.GetUID())),
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	}
	// A conflict means another object of the same name, or a namespace that is already going.
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("deleting %s: %w", RefOf(live), err)
}
