package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// Destroy plans the removal of all that Strake made, from a snapshot in which every machine to delete is outgoing.
func Destroy(snapshot *model.Snapshot) (*Plan, error) {
	p := newPlanner(snapshot, Request{Until: engine.Addons})
	if err := cmp.Or(p.refuseProtected(), p.Infrastructure.Refusal); err != nil {
		return nil, err
	}
	p.delegate(model.Filter(p.Infrastructure.Resources, func(r engine.Resource) bool { return r.Action == engine.Delete || r.Action == engine.None }))
	p.warnings = slices.Clone(p.Infrastructure.Warnings)
	if p.Bootstrapped && p.KeepsVolumesOnMachines() && p.File.Wants(config.Storage) && p.LocalVolumes == nil {
		p.warnf("the API does not answer, so the local volumes cannot be named. Their data is lost with the machines")
	}
	var errs []error
	for _, n := range p.Nodes {
		for _, m := range n.Outgoing {
			if err := m.Observed.Unreachable; err != nil {
				errs = append(errs, fmt.Errorf("%s cannot be cleaned: %w. To leave it as it is, give it `skip: true`", n.Name, err))
			}
		}
		if len(n.Outgoing) > 0 {
			p.add(p.machine(n))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return p.result()
}

func (p *planner) refuseProtected() error {
	var errs []error
	for _, n := range p.Nodes {
		if len(n.Outgoing) > 0 && !n.Skipped() && p.Protects(n) {
			errs = append(errs, fmt.Errorf("%s is protected. To destroy the cluster, give it `protect: false`", n.Name))
		}
	}
	return errors.Join(errs...)
}
