package app

import (
	"cmp"
	"context"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// Doctor checks that this computer has what the file needs. If file is nil, it checks every provider.
func (a *App) Doctor(ctx context.Context, file *config.Cluster) ([]provider.Finding, error) {
	cacheDir, err := bundle.CacheDir()
	if err != nil {
		return nil, err
	}
	findings := []provider.Finding{{Subject: "cache", Detail: cacheDir}}
	if file != nil {
		finding, store := a.checkState(ctx, file)
		findings = append(findings, finding)
		if store != nil && file.InstallsKubernetes() && !file.Managed {
			findings = append(findings, a.checkBundle(*file, store))
		}
	}
	env := provider.Env{Cluster: file, State: state.Memory(), CacheDir: cacheDir, Redactor: a.Redactor}
	for _, definition := range a.Providers {
		if definition.Doctor != nil && (file == nil || file.ProviderName == definition.Name) {
			findings = append(findings, definition.Doctor(ctx, env)...)
		}
	}
	for i, finding := range findings {
		findings[i].Detail, findings[i].Remedy = a.Redactor.Redact(finding.Detail), a.Redactor.Redact(finding.Remedy)
	}
	return findings, nil
}

// checkBundle takes a copy of the file, since choosing the bundle's source writes to it.
func (a *App) checkBundle(file config.Cluster, store *state.Store) provider.Finding {
	var profile bundle.Profile
	c, err := a.offline(&file, store)
	if err == nil {
		profile, err = c.DescribeBundle()
	}
	if err != nil {
		return provider.Finding{Subject: "bundle", Detail: "a plan would refuse it", Remedy: err.Error()}
	}
	return provider.Finding{Subject: "bundle", Detail: "Kubernetes " + profile.Version + " from " + cmp.Or(file.Bundle.Path, string(profile.From))}
}

// checkState also returns the state, if it can be read.
func (a *App) checkState(ctx context.Context, file *config.Cluster) (provider.Finding, *state.Store) {
	var draft *workspace.Draft
	w, err := a.workspaceOf(ctx, file)
	if err == nil {
		draft, err = w.Load(ctx)
	}
	if err != nil {
		return provider.Finding{Subject: "state", Detail: "it cannot be read", Remedy: err.Error()}, nil
	}
	finding := provider.Finding{Subject: "state", Detail: w.String()}
	if _, err := draft.FollowFile(); err != nil {
		finding.Remedy = err.Error()
	}
	return finding, draft.Store
}
