package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
	"github.com/strake-k8s/strake/internal/wait"
)

// step carries out a plan.
type step struct {
	*view

	plan   *plan
	writer object.Writer
}

func (p *plan) up(ctx context.Context, progress *engine.Step) error {
	return p.run(ctx, progress, (*step).up)
}

func (p *plan) down(ctx context.Context, progress *engine.Step) error {
	return p.run(ctx, progress, (*step).down)
}

func (p *plan) run(ctx context.Context, progress *engine.Step, act func(*step, context.Context) error) error {
	cfg, err := p.connect(ctx)
	if err != nil {
		return err
	}
	c, err := object.Connect(ctx, cfg)
	if err != nil {
		return err
	}
	defer c.Close()
	found, err := readInventory(ctx, c)
	if err != nil {
		return err
	}
	a, err := p.set.addons[p.name].current()
	if err != nil {
		return err
	}
	v, err := readView(ctx, c, found, p.name, a, p.chart)
	if err = cmp.Or(err, v.unrendered); err != nil {
		return v.masked(err)
	}
	if v.addon != nil {
		v.record.Timeout = v.addon.timeout
	}
	return v.masked(act(&step{view: v, plan: p, writer: object.Writer{
		Client: c, Manager: v.manager(), Timeout: cmp.Or(v.record.Timeout, defaultTimeout),
		Note: func(text string) { progress.Notef("%s", v.mask(text)) },
	}}, ctx))
}

func (s *step) up(ctx context.Context) error {
	live, err := s.writer.Lookup(ctx, object.Refs(s.declared()))
	if err != nil {
		return err
	}
	var errs []error
	for _, o := range slices.Concat(s.Objects, s.Hooks) {
		errs = append(errs, s.claim(o, live[o.Ref()], s.plan.ceded[o.Ref()]))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	s.held = object.Sorted(slices.Concat(s.held, object.Refs(s.Objects)))
	s.record.After = s.addon.after
	if err := s.begin(ctx); err != nil {
		return err
	}
	if err := s.ensureNamespace(ctx); err != nil {
		return err
	}
	if s.addon.chart != nil && s.stale != "" {
		err = s.runHelm(ctx, s.writableCRDs(s.plan.set, live))
	} else {
		err = s.applyObjects(ctx)
	}
	if err != nil {
		return err
	}
	s.record.Done, s.record.Digest, s.record.Objects = true, s.addon.digest, s.held
	return s.record.save(ctx, s.writer.Client, s.name)
}

func (s *step) begin(ctx context.Context) error {
	s.record.Done, s.record.Objects = false, s.held
	return s.record.save(ctx, s.writer.Client, s.name)
}

// applyObjects applies manifests. It also repairs a release's objects from the manifest stored in the release, since an
// upgrade would run the hooks again and regenerate every password that the chart generates.
func (s *step) applyObjects(ctx context.Context) error {
	objects := s.Objects
	if s.stale == "" {
		objects = slices.DeleteFunc(slices.Clone(objects), func(o object.Object) bool { return !s.plan.touched[o.Ref()] })
	}
	if s.addon.chart == nil {
		s.record.Chart, s.record.Revision, s.record.CRDs = "", 0, nil
	}
	if err := s.writer.Apply(ctx, objects); err != nil {
		return err
	}
	return s.pruneAndWait(ctx, s.Objects)
}

// pruneAndWait runs after objects are applied. It prunes first, since a renamed object may need what the old one holds.
func (s *step) pruneAndWait(ctx context.Context, applied []object.Object) (err error) {
	// The scope of the kinds that this step defined is known only now.
	if s.Objects, err = s.writer.Place(applied, s.addon.namespace); err != nil {
		return err
	}
	if err := s.prune(ctx); err != nil {
		return err
	}
	s.held = object.Sorted(object.Refs(s.Objects))
	if s.addon.noWait {
		return nil
	}
	return s.writer.Await(ctx, s.Objects)
}

// prune deletes the add-on's objects that are no longer wanted, except those in keep.
func (s *step) prune(ctx context.Context, keep ...object.Ref) (err error) {
	for i, ref := range s.held {
		if s.held[i], err = s.writer.Scoped(ref); err != nil {
			return err
		}
	}
	unwanted := s.unwanted(s.plan.others, s.wanted(s.writer.Client), keep)
	live, err := s.writer.Lookup(ctx, unwanted)
	if err != nil {
		return err
	}
	deletable := s.deletable(live, unwanted)
	for _, u := range deletable {
		if ref := object.RefOf(u); ref.HoldsData() && !s.plan.touched[ref] {
			return fmt.Errorf("%s is to be deleted, which the plan did not show: plan again", ref)
		}
	}
	return s.writer.Remove(ctx, deletable)
}

// down removes an add-on, or only the releases of one that is replaced.
func (s *step) down(ctx context.Context) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	for _, stray := range s.strays {
		if err := s.uninstall(ctx, releaseID{stray.Namespace, stray.Name}); err != nil {
			return err
		}
	}
	if s.addon != nil {
		return nil
	}
	if err := s.prune(ctx); err != nil {
		return err
	}
	return deleteRecord(ctx, s.writer.Client, s.name)
}

func (s *step) ensureNamespace(ctx context.Context) error {
	namespaces, name := s.writer.Core.Namespaces(), s.addon.namespace
	labels := map[string]string{createdLabel: "true"}
	if s.addon.privileged {
		labels["pod-security.kubernetes.io/enforce"] = "privileged"
	}
	return s.writer.Until(ctx, func(ctx context.Context) error {
		namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			namespace, err = namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}, metav1.CreateOptions{})
		}
		switch {
		case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
			return wait.Final(err)
		case err == nil && namespace.DeletionTimestamp != nil:
			return fmt.Errorf("the namespace %s is still being deleted", name)
		}
		return err
	})
}
