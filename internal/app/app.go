// Package app holds Strake's operations: open a cluster, plan, apply, destroy and read its status. The CLI and the
// Terraform provider both call it. It prints nothing, and reaches the user only through a UI.
package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/karpenter"
	"github.com/strake-k8s/strake/internal/secret"
)

// App runs operations on one cluster file. Each operation reads the file and the state anew.
type App struct {
	Providers []provider.Definition
	// Path is the cluster file's path.
	Path string
	// Content, if not nil, is used as the file's content, and the file need not exist.
	Content []byte
	// Now is the time at which the support of a Kubernetes version is judged.
	Now time.Time
	// Redactor learns each secret that an operation reads. Results are redacted already. Errors and the text given to
	// the UI are not, so the caller passes them through Redactor before showing them.
	Redactor *secret.Redactor
	UI       UI
	// Passphrase asks for the passphrase of an SSH key file. It is nil where nobody can be asked.
	Passphrase func(keyFile string) ([]byte, error)
}

// UI shows what an operation does, and asks for confirmation.
type UI interface {
	// Planning is called before the cluster is observed, and done once the plan is made.
	Planning() (done func(error))
	// ShowPlan shows a plan that is about to be applied, with its warnings.
	ShowPlan(plan *cluster.Plan)
	// ShowNothingToDestroy is called instead of ShowPlan when a destroy finds nothing.
	ShowNothingToDestroy(plan *cluster.Plan)
	// Confirm returns nil if the user agrees. The plan is nil if the question is not about one.
	Confirm(ctx context.Context, question string, plan *cluster.Plan) error
	// Applying is called before the plan's first step.
	Applying(plan *cluster.Plan) Progress
	// Announce says that the operation moves on to its next stage.
	Announce(text string)
	// Note shows one line outside a plan's steps, such as the progress of a download.
	Note(text string)
}

// Progress follows the steps of one plan.
type Progress interface {
	engine.Progress
	// Stop returns a channel that is closed when no more steps should start. It may be nil.
	Stop() <-chan struct{}
	// Finish is called last. The result is nil if the steps could not start, and err is about the state, not a step.
	Finish(result *engine.Result, err error)
}

// Load reads and validates the cluster file. Mistakes in it are returned as config.Diagnostics.
func (a *App) Load() (*config.Cluster, error) {
	data, err := a.read()
	if err != nil {
		return nil, err
	}
	return a.parse(data)
}

// Validate checks a cluster file or a file of Karpenter manifests, offline.
func (a *App) Validate() (warnings []string, err error) {
	data, err := a.read()
	if err != nil {
		return nil, err
	}
	if karpenter.IsManifests(data) {
		return nil, karpenter.Validate(a.Path, data)
	}
	file, err := a.parse(data)
	if err != nil {
		return nil, err
	}
	return cluster.FileWarnings(file, a.Now), nil
}

// RenderConfig returns the cluster file with its includes merged and its secrets masked.
func (a *App) RenderConfig() ([]byte, error) {
	data, err := a.read()
	if err != nil {
		return nil, err
	}
	return config.Render(a.Path, data, provider.Rules(a.Providers))
}

// Provider looks up a provider by name.
func (a *App) Provider(name string) (provider.Definition, bool) {
	i := slices.IndexFunc(a.Providers, func(d provider.Definition) bool { return d.Name == name })
	if i < 0 {
		return provider.Definition{}, false
	}
	return a.Providers[i], true
}

func (a *App) read() ([]byte, error) {
	if a.Content != nil {
		return a.Content, nil
	}
	data, err := config.Read(a.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: name the file with -f, or write one with `strake init PROVIDER`", a.Path)
	}
	return data, err
}

func (a *App) parse(data []byte) (*config.Cluster, error) {
	file, err := config.Parse(a.Path, data, provider.Rules(a.Providers))
	if err == nil && file.HasSecrets() {
		file.MaskSecrets(a.Redactor)
	}
	return file, err
}
