package tfprovider

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/app"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
)

// file is a cluster file that Terraform holds. Its methods are the only calls into app, and each redacts its error.
type file struct {
	*config.Cluster

	app *app.App
}

// parse reads content as if it were a file in directory. Mistakes are shown as content:LINE:COLUMN.
func parse(definitions []provider.Definition, directory, content string) (file, error) {
	redactor := new(secret.Redactor)
	f := file{app: &app.App{
		Providers: definitions, Path: filepath.Join(directory, "content"), Content: []byte(content), Now: time.Now(),
		// Terraform copies a provider's stderr into its log.
		Redactor: redactor, UI: logUI{to: os.Stderr, redactor: redactor},
	}}
	var err error
	f.Cluster, err = f.app.Load()
	return f, f.redact(err)
}

// redact drops the error's type too, since what it wraps still has the secrets.
func (f file) redact(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(f.app.Redactor.Redact(err.Error()))
}

// plan always allows replacing the cluster, since the warning otherwise names a flag that Terraform's users do not have.
func (f file) plan(ctx context.Context) (engine.Plan, error) {
	plan, err := f.app.Plan(ctx, cluster.Request{Until: engine.Addons, ReplaceCluster: f.Name})
	if err != nil {
		return engine.Plan{}, f.redact(err)
	}
	return *plan.Plan, nil
}

func (f file) apply(ctx context.Context, allowReplace bool) error {
	request := cluster.Request{Until: engine.Addons}
	if allowReplace {
		request.ReplaceCluster = f.Name
	}
	return f.redact(f.app.Apply(ctx, request))
}

func (f file) destroy(ctx context.Context) ([]string, error) {
	kept, err := f.app.Destroy(ctx)
	return kept, f.redact(err)
}

func (f file) status(ctx context.Context) (*cluster.Status, error) {
	status, err := f.app.Status(ctx)
	return status, f.redact(err)
}

func (f file) kubeconfig(ctx context.Context) (string, error) {
	kubeconfig, err := f.app.Kubeconfig(ctx, cluster.KubeconfigRequest{})
	return string(kubeconfig.Data), f.redact(err)
}

func (f file) hasState(ctx context.Context) (bool, error) {
	exists, err := f.app.HasState(ctx)
	return exists, f.redact(err)
}

// describe returns a line for each change.
func describe(changes []engine.Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		line := strings.TrimSuffix(fmt.Sprintf("%s %s: %s", change.Action, change.Address, change.Reason), ": ")
		for _, field := range change.Fields {
			if change.Action == engine.Update || change.Action == engine.Replace {
				line += fmt.Sprintf(" [%s: %s → %s]", field.Path, field.From, field.To)
			}
		}
		if change.Disruption != "" {
			line += " (" + change.Disruption + ")"
		}
		// A reason may quote a host's output, and Terraform's strings must be UTF-8.
		lines[i] = strings.ToValidUTF8(line, "\uFFFD")
	}
	return lines
}
