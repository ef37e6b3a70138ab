// Package source decides where a cluster's bundle comes from. That is the first of: bundle.from in the file, the state,
// what the nodes run, and for a cluster with no Kubernetes yet the environment. Whichever it is goes into the file's
// Bundle.From, where all else reads it.
package source

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/state"
)

// Variable names the source of a new cluster whose file has none.
const Variable = "STRAKE_BUNDLE_FROM"

// Choose leaves the source empty for a cluster that exists and has none recorded.
func Choose(file *config.Cluster, store *state.Store) error {
	if !undecided(file) {
		return nil
	}
	if !records.Exists(store, file.Name) {
		return fromEnvironment(file)
	}
	recorded, _ := records.BundleSources.Get(store, file.Name)
	return use(file, recorded, "the cluster's state says")
}

// ChooseOffline is Choose for a command that asks no node and changes none, and so may take the environment's word
// where the state has none. It reports whether it did so for a cluster that runs.
func ChooseOffline(file *config.Cluster, store *state.Store) (guessed bool, err error) {
	if err := Choose(file, store); err != nil || !undecided(file) {
		return false, err
	}
	record, _ := records.Clusters.Get(store, file.Name)
	return record.Bootstrapped, fromEnvironment(file)
}

// Learn finishes the choice once the hosts have been read, since they may be all that tells.
func Learn(cluster model.View) error {
	switch running := cluster.RunningSource(); {
	case !undecided(cluster.File):
	case running != "":
		return use(cluster.File, running, "the cluster's nodes say")
	case !cluster.Bootstrapped:
		return fromEnvironment(cluster.File)
	}
	return nil
}

func undecided(file *config.Cluster) bool { return file.Bundle.From == "" && file.InstallsKubernetes() }

func fromEnvironment(file *config.Cluster) error {
	from := cmp.Or(v1.Source(os.Getenv(Variable)), v1.FromUpstream)
	if !slices.Contains(from.Options(), string(from)) {
		return fmt.Errorf("the environment variable %s must be %s, not %q", Variable, strings.Join(from.Options(), " or "), from)
	}
	return use(file, from, Variable+" says")
}

func use(file *config.Cluster, from v1.Source, origin string) error {
	b := &file.Bundle
	if from == v1.FromPackages && (b.Transfer == v1.TransferDownload || b.Mirrors != v1.Mirrors{}) {
		return fmt.Errorf("bundle.mirrors and `transfer: download` are for an upstream bundle, and %s packages. "+
			"Remove them, or set `bundle.from: upstream`", origin)
	}
	if from == v1.FromPackages && b.Path == "" {
		if err := config.CheckPackages(file.Kubernetes.Version); err != nil {
			return fmt.Errorf("%s that the bundle comes from packages: %w", origin, err)
		}
	}
	b.From = from
	return nil
}
