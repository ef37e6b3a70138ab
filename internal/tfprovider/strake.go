package tfprovider

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cli"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/secret"
)

// file is a cluster file that Terraform holds. Its commands are the CLI's own.
type file struct {
	*config.Cluster

	content     []byte
	definitions []provider.Definition
}

// parse reads content as if it were a file in directory. Mistakes are shown as content:LINE:COLUMN.
func parse(definitions []provider.Definition, directory, content string) (file, error) {
	parsed, err := config.Parse(filepath.Join(directory, "content"), []byte(content), provider.Rules(definitions))
	return file{parsed, []byte(content), definitions}, err
}

// run returns what a command prints. Its progress goes to Terraform's log.
func (f file) run(ctx context.Context, args ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	program := cli.Program{Providers: f.definitions, Content: f.content, Out: &stdout, Err: io.MultiWriter(&stderr, os.Stderr)}
	if program.Run(ctx, append(args, "--file", f.Path)...) == 0 {
		return stdout.Bytes(), nil
	}
	text := "\n" + stderr.String()
	if _, failures, found := strings.Cut(text, "\nerror: "); found {
		text = failures
	}
	return nil, errors.New(strings.TrimSpace(text))
}

func ask[T any](ctx context.Context, f file, args ...string) (answer T, err error) {
	output, err := f.run(ctx, append(args, "--output", "json")...)
	if err != nil {
		return answer, err
	}
	return answer, json.Unmarshal(output, &answer)
}

// plan always allows a replacement, since the CLI's warning of one names a flag that Terraform's users do not have.
func (f file) plan(ctx context.Context) (engine.Plan, error) {
	return ask[engine.Plan](ctx, f, "plan", "--replace-cluster", f.Name)
}

// hasState reports whether Strake has made, or begun to make, the cluster. The state that a destroy leaves does not count.
func (f file) hasState(ctx context.Context) (bool, error) {
	place, err := workspace.Open(ctx, f.Cluster, new(secret.Redactor))
	if err != nil {
		return false, err
	}
	store, err := place.Read(ctx)
	return err == nil && cluster.Exists(store, f.Name), err
}

// describe returns a line for each change.
func describe(changes []engine.Change) []string {
	lines := make([]string, len(changes))
	for i, change := range changes {
		lines[i] = fmt.Sprintf("%s %s: %s", change.Action, change.Address, change.Reason)
		for _, field := range change.Fields {
			if change.Action == engine.Update || change.Action == engine.Replace {
				lines[i] += fmt.Sprintf(" [%s: %s → %s]", field.Path, field.From, field.To)
			}
		}
		if change.Disruption != "" {
			lines[i] += " (" + change.Disruption + ")"
		}
	}
	return lines
}
