package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/state"
)

// The source of a cluster's bundle is the first of: bundle.from in the file, the state, what the nodes run, and for a
// cluster with no Kubernetes yet the environment. Whichever it is goes into c.File, where all else reads it.

const (
	sourceVariable = "STRAKE_BUNDLE_FROM"
	// bundleSources has the source under the cluster's name.
	bundleSources state.Table[v1.Source] = "bundle"
)

var errUnknownSource = errors.New("neither the state nor a node tells where this cluster's bundle comes from: " +
	"set bundle.from to upstream or packages")

// chooseSource leaves the source empty for a cluster that exists and has none recorded.
func (c *Cluster) chooseSource() error {
	if c.File.Bundle.From != "" || !c.File.InstallsKubernetes() {
		return nil
	}
	if _, exists := c.record(); !exists {
		return c.seedSource()
	}
	recorded, _ := bundleSources.Get(c.Store, c.File.Name)
	return c.useSource(recorded, "the cluster's state says")
}

func (c *Cluster) seedSource() error {
	from := cmp.Or(v1.Source(os.Getenv(sourceVariable)), v1.FromUpstream)
	if !slices.Contains(from.Options(), string(from)) {
		return fmt.Errorf("the environment variable %s must be %s, not %q", sourceVariable, strings.Join(from.Options(), " or "), from)
	}
	return c.useSource(from, sourceVariable+" says")
}

func (c *Cluster) useSource(from v1.Source, origin string) error {
	b := &c.File.Bundle
	if from == v1.FromPackages && (b.Transfer == v1.TransferDownload || b.Mirrors != v1.Mirrors{}) {
		return fmt.Errorf("bundle.mirrors and `transfer: download` are for an upstream bundle, and %s packages. "+
			"Remove them, or set `bundle.from: upstream`", origin)
	}
	if from == v1.FromPackages && b.Path == "" {
		if err := config.CheckPackages(c.File.Kubernetes.Version); err != nil {
			return fmt.Errorf("%s that the bundle comes from packages: %w", origin, err)
		}
	}
	b.From = from
	return nil
}

// chooseSourceOffline is chooseSource for a command that asks no node and changes none, and so may take the
// environment's word where the state has none. It reports whether it did so for a cluster that runs.
func (c *Cluster) chooseSourceOffline() (guessed bool, err error) {
	if err := c.chooseSource(); err != nil || c.File.Bundle.From != "" || !c.File.InstallsKubernetes() {
		return false, err
	}
	record, _ := c.record()
	return record.Founded, c.seedSource()
}

// describeBundle describes the bundle once the hosts have been read, since they may be all that tells its source.
func (w *world) describeBundle() (bundle.Profile, error) {
	var err error
	switch running := w.runningSource(); {
	case w.File.Bundle.From != "" || !w.File.InstallsKubernetes():
	case running != "":
		err = w.useSource(running, "the cluster's nodes say")
	case !w.founded:
		err = w.seedSource()
	}
	if err != nil {
		return bundle.Profile{}, err
	}
	return bundle.Describe(w.File)
}

// runningSource returns the source of what the nodes that were read run, or nothing if none tells.
func (w *world) runningSource() v1.Source {
	for _, s := range w.controlPlanes() {
		if from := bundle.SourceOf(s.get().status.ControlPlane.ImageRepository()); from != "" {
			return from
		}
	}
	// The file may name another repository, and a cluster may have lost its control planes.
	for _, s := range w.sites() {
		if v := s.get(); v.facts != nil {
			if from := stage.KubeletSource(v.facts, v.status.KubeletVersion); from != "" {
				return from
			}
		}
	}
	return ""
}

// sourceIsUnknown reports whether the bundle that was described is only a guess.
func (w *world) sourceIsUnknown() bool {
	return w.File.InstallsKubernetes() && w.File.Bundle.From == "" && w.File.Bundle.Path == ""
}

// planSource has the source recorded, and shows a change of it.
func (p *planner) planSource() {
	wanted := p.File.Bundle.From
	if p.File.Bundle.Path != "" {
		wanted = p.profile.From
	}
	recorded, _ := bundleSources.Get(p.Store, p.File.Name)
	if !p.File.InstallsKubernetes() || wanted == "" || wanted == recorded {
		return
	}
	if had := cmp.Or(recorded, p.runningSource()); had != "" && had != wanted {
		if p.File.Stopped {
			return
		}
		p.add(engine.Resource{Address: engine.At("bundle-source", p.File.Name), Layer: engine.Infrastructure, Diff: engine.Diff{
			Action: engine.Update, Reason: "the file names another source of Kubernetes' programs and images",
			Fields: []engine.Field{{Path: "bundle.from", From: string(had), To: string(wanted)}},
		}})
	}
	p.before = append(p.before, func() error { return bundleSources.Put(p.Store, p.File.Name, wanted) })
}
