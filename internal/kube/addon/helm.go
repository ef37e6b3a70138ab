package addon

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	anyrelease "helm.sh/helm/v4/pkg/release"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/klog/v2"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const (
	// helmManager is the helm command's field manager, so that the two never conflict.
	helmManager          = "helm"
	releaseNameMark      = "meta.helm.sh/release-name"
	releaseNamespaceMark = "meta.helm.sh/release-namespace"
	maxHistory           = 10
)

// Helm takes these only from the process's globals. Its default field manager is the executable's file name, and its
// warnings, some of which quote values, go to the standard loggers.
func init() {
	kube.ManagedFieldsManager = helmManager
	silent := slog.New(slog.DiscardHandler)
	slog.SetDefault(silent)
	klog.SetSlogLogger(silent)
}

// markReleased adds what Helm adds to each object that it sends.
func markReleased(o object.Object, id releaseID) {
	object.Mark(o.Unstructured, map[string]string{"app.kubernetes.io/managed-by": "Helm"},
		map[string]string{releaseNameMark: id.name, releaseNamespaceMark: id.namespace})
}

func releases(c *object.Client, namespace string) *storage.Storage {
	store := storage.Init(driver.NewSecrets(c.Core.Secrets(namespace)))
	store.MaxHistory = maxHistory
	return store
}

func readRelease(c *object.Client, id releaseID, revision int) (*release.Release, error) {
	stored, err := releases(c, id.namespace).Get(id.name, revision)
	if err != nil {
		return nil, fmt.Errorf("reading the Helm release %s: %w", id, err)
	}
	r, ok := stored.(*release.Release)
	if !ok || r.Info == nil || r.Chart == nil || r.Chart.Metadata == nil {
		return nil, fmt.Errorf("revision %d of the Helm release %s is damaged: delete its Secret", revision, id)
	}
	return r, nil
}

func (s *step) configuration(ctx context.Context, namespace string) (*action.Configuration, *helmClient) {
	client := &helmClient{Client: kube.New(s.writer.Client), ctx: ctx, step: s}
	client.Namespace = namespace
	cfg := action.NewConfiguration()
	cfg.RESTClientGetter, cfg.Releases = s.writer.Client, releases(s.writer.Client, namespace)
	cfg.KubeClient = client
	cfg.HookOutputFunc = func(_, _, _ string) io.Writer { return io.Discard }
	return cfg, client
}

// runHelm installs or upgrades. Helm does not upgrade the crds folders, so they are applied here.
func (s *step) runHelm(ctx context.Context, crds []object.Object) error {
	a := s.addon
	if err := a.chart.Keep(s.chart); err != nil {
		return fmt.Errorf("caching the chart: %w", err)
	}
	if err := s.writer.Apply(ctx, crds); err != nil {
		return err
	}
	s.writer.AwaitSchemas(ctx, crds, s.Objects)
	cfg, _ := s.configuration(ctx, a.namespace)
	// Helm refuses a release that a killed run left pending. The state's lock guarantees that no other run is active.
	if r := s.release; r != nil && (r.Info.Status.IsPending() || r.Info.Status == releasecommon.StatusUninstalling) {
		r.SetStatus(releasecommon.StatusFailed, "Interrupted")
		if err := cfg.Releases.Update(r); err != nil {
			return err
		}
	}
	result, err := s.installOrUpgrade(ctx, cfg)
	if err != nil {
		return err
	}
	made, err := anyrelease.NewAccessor(result)
	if err != nil {
		return err
	}
	s.record.Chart, s.record.Revision, s.record.CRDs = a.chart.Name, made.Version(), nil
	for _, o := range s.CRDs {
		if len(o.Defines()) > 0 {
			s.record.CRDs = append(s.record.CRDs, o.GetName())
		}
	}
	return nil
}

// installOrUpgrade sets TakeOwnership because claim has already checked who owns each object, add-ons included.
func (s *step) installOrUpgrade(ctx context.Context, cfg *action.Configuration) (anyrelease.Releaser, error) {
	a := s.addon
	loaded, err := s.chart.Load()
	if err != nil {
		return nil, err
	}
	labels := map[string]string{object.Owner: a.name}
	// Helm would return on a cancelled context with its work still running. Its requests end with ctx anyway.
	ctx = context.WithoutCancel(ctx)
	if s.upgrades() {
		s.writer.Note("upgrading to " + a.chart.Version)
		u := action.NewUpgrade(cfg)
		u.Namespace, u.Labels, u.Timeout, u.MaxHistory = a.namespace, labels, a.timeout, maxHistory
		u.ResetValues, u.ServerSideApply, u.ForceConflicts, u.TakeOwnership = true, "true", true, true
		u.WaitStrategy, u.WaitForJobs = kube.StatusWatcherStrategy, true
		return u.RunWithContext(ctx, a.release, loaded, a.values())
	}
	s.writer.Note("installing " + a.chart.Version)
	i := action.NewInstall(cfg)
	i.ReleaseName, i.Namespace, i.Labels, i.Timeout = a.release, a.namespace, labels, a.timeout
	i.Replace, i.SkipCRDs, i.ForceConflicts, i.TakeOwnership = true, true, true, true
	i.WaitStrategy, i.WaitForJobs = kube.StatusWatcherStrategy, true
	return i.RunWithContext(ctx, loaded, a.values())
}

func (s *step) uninstall(ctx context.Context, id releaseID) error {
	s.writer.Note("uninstalling " + id.String())
	cfg, client := s.configuration(ctx, id.namespace)
	u := action.NewUninstall(cfg)
	u.Timeout, u.WaitStrategy, u.DeletionPropagation = s.writer.Timeout, kube.StatusWatcherStrategy, "background"
	if _, err := u.Run(id.name); err != nil {
		return fmt.Errorf("uninstalling the release %s: %w", id, cmp.Or(client.undeleted, err))
	}
	return nil
}
