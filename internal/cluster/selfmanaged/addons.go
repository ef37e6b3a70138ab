package selfmanaged

import (
	"context"
	"errors"

	"k8s.io/client-go/rest"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/ops"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/provider"
)

// addons are the file's and the built-in ones, for one plan. Their steps get their client from the runner.
type addons struct {
	env      *observe.Env
	cacheDir string
	*addon.Set
	// view is the snapshot's, and then the runner's.
	view   model.View
	runner *ops.Runner
}

// Load implements observe.Addons.
func (a *addons) Load() (err error) {
	a.Set, err = addon.Load(a.env.File, a.cacheDir)
	return err
}

// Choose implements observe.Addons.
func (a *addons) Choose(snapshot *model.Snapshot, survey builtin.Survey) (*addon.Set, error) {
	a.view, survey = snapshot.View(), survey.With(snapshot.File, a.Set)
	if err := builtins.Settle(snapshot, survey); err != nil {
		return nil, err
	}
	if err := observe.DescribeRelease(snapshot); err != nil {
		return nil, err
	}
	own, err := builtin.Addons(builtin.Settings{
		File: snapshot.File, Images: snapshot.Profile.ImagesByName(), Survey: survey, Late: a.late,
		NoPodNetwork: snapshot.File.Kubernetes.CNI == v1.CNINone && !a.view.HasPodNetwork(),
	})
	if err != nil {
		return nil, err
	}
	return a.Set, a.Add(own, a.cacheDir)
}

func (a *addons) late() builtin.Late {
	late := builtin.Late{ID: a.env.Identity.Owner().ID, Spare: a.view.SpareForServices()}
	if cloud, ok := a.env.Provider.(provider.Cloud); ok {
		late.Cloud = builtin.Cloud(cloud.Controllers())
	}
	return late
}

func (a *addons) bind(runner *ops.Runner) { a.runner, a.view = runner, runner.View }

// Resources implements plan.Addons.
func (a *addons) Resources(needs, podNetworkNeeds []engine.Address) ([]engine.Resource, error) {
	var seen *addon.Observed
	if a.runner.API != nil {
		seen = a.runner.API.Addons
	}
	resources, err := a.Set.Resources(seen, addon.Options{Connect: a.connect, Needs: needs, PodNetworkNeeds: podNetworkNeeds})
	// Scheduled backups wait for the whole cluster, as add-ons do.
	schedule, scheduleErr := a.runner.BackupSchedule(needs, a.env.Access.Redactor())
	return append(resources, schedule...), errors.Join(err, scheduleErr)
}

func (a *addons) connect(ctx context.Context) (*rest.Config, error) {
	client, err := a.runner.AwaitAPI(ctx, nil)
	if err != nil {
		return nil, err
	}
	return client.RESTConfig(), nil
}
