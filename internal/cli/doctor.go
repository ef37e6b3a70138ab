package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check that this computer has what the file needs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cacheDir, err := bundle.CacheDir()
			if err != nil {
				return err
			}
			env := provider.Env{State: state.Memory(), CacheDir: cacheDir, Redactor: &a.redactor}
			// With no file, every provider is checked.
			if _, err := os.Stat(a.file); err == nil || cmd.Flags().Changed("file") {
				if env.Cluster, err = a.load(); err != nil {
					return err
				}
			}
			findings := []provider.Finding{{Subject: "cache", Detail: cacheDir}}
			if env.Cluster != nil {
				finding, store := a.checkState(cmd.Context(), env.Cluster)
				findings = append(findings, finding)
				if store != nil && env.Cluster.InstallsKubernetes() && !env.Cluster.Managed {
					findings = append(findings, a.checkBundle(*env.Cluster, store))
				}
			}
			for _, definition := range a.providers {
				if definition.Doctor != nil && (env.Cluster == nil || env.Cluster.ProviderName == definition.Name) {
					findings = append(findings, definition.Doctor(cmd.Context(), env)...)
				}
			}
			for _, finding := range findings {
				a.out.Linef("%s %s: %s", a.out.Mark(finding.Remedy == ""), finding.Subject, a.redactor.Redact(finding.Detail))
				if finding.Remedy != "" {
					a.out.Linef("    %s", finding.Remedy)
					err = errReported
				}
			}
			return err
		},
	}
}

// checkBundle takes a copy of the file, since choosing the bundle's source writes to it.
func (a *app) checkBundle(file config.Cluster, store *state.Store) provider.Finding {
	var profile bundle.Profile
	options, err := a.options(&file, store)
	if err == nil {
		profile, err = cluster.Offline(options).DescribeBundle()
	}
	if err != nil {
		return provider.Finding{Subject: "bundle", Detail: "a plan would refuse it", Remedy: a.redactor.Redact(err.Error())}
	}
	return provider.Finding{Subject: "bundle", Detail: "Kubernetes " + profile.Version + " from " + cmp.Or(file.Bundle.Path, string(profile.From))}
}

// checkState also returns the state, if it can be read.
func (a *app) checkState(ctx context.Context, file *config.Cluster) (provider.Finding, *state.Store) {
	var draft *workspace.Draft
	w, err := a.workspaceOf(ctx, file)
	if err == nil {
		draft, err = w.Load(ctx)
	}
	if err != nil {
		return provider.Finding{Subject: "state", Detail: "it cannot be read", Remedy: a.redactor.Redact(err.Error())}, nil
	}
	finding := provider.Finding{Subject: "state", Detail: w.String()}
	if _, err := draft.FollowFile(); err != nil {
		finding.Remedy = err.Error()
	}
	return finding, draft.Store
}
