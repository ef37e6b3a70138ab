package host

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// claims are the files and units of all parts that are wanted. One that moves between parts is not released.
type claims struct{ paths, units []string }

// release returns those of a record's units and files that no part claims.
func (c claims) release(old agent.Record) agent.Release {
	return agent.Release{Units: without(old.Units, c.units), Paths: without(old.Paths(), c.paths)}
}

// partChange takes one part of a host from what was observed to what is wanted.
type partChange struct {
	spec   Spec
	facts  *Facts
	key    string
	part   Part
	want   agent.Record
	claims claims
	// unitsOnly means that enabling and starting its units is enough.
	unitsOnly bool
}

func (c partChange) Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	p, old := c.part, c.facts.record(c.key)
	activation := agent.Activation{
		Key: c.key, Enable: c.want.Units, Start: p.Units, Verb: c.verb(old), Finish: p.Finish,
		DaemonReload: c.facts.recorded(c.key) || !p.OwnUnits,
	}
	if c.unitsOnly {
		_, err := agent.StartPart.Call(ctx, node, activation, rpc.Step("start the units of "+string(p.Address)))
		return err
	}

	name := rpc.Step("set up " + string(p.Address))
	application := agent.Application{
		Beginning: &agent.Beginning{Key: c.key, Unfinished: unfinished(c.want, old), Units: c.want.Units, Prepare: p.Prepare},
		Release:   c.claims.release(old), Setup: p.Setup, Script: p.Script, Activation: activation, Record: c.want,
		Disruptive: p.Disruptive,
	}
	for _, file := range p.Files {
		application.Contents = append(application.Contents, file.Content)
	}
	if missing := c.facts.missing(p.Packages); len(missing) > 0 {
		if _, err := agent.BeginPart.Call(ctx, node, *application.Beginning, name); err != nil {
			return err
		}
		if err := install(ctx, step, node, c.spec, c.facts, missing); err != nil {
			return err
		}
		application.Beginning = nil
	}
	_, err := agent.ApplyPart.Call(ctx, node, application, name, rpc.Notes(step.Notef))
	return err
}

// verb reloads a unit only if it is known to run as its file says.
func (c partChange) verb(old agent.Record) system.Verb {
	unitChanges := slices.ContainsFunc(c.want.Files, func(file agent.FileRecord) bool {
		return agent.SystemdReads(file.Path) && (!slices.Contains(old.Files, file) || len(c.facts.fileDrift([]agent.FileRecord{file})) > 0)
	})
	switch {
	case c.unitsOnly:
		return system.Start
	case c.part.Reload && old.Digest != "" && !unitChanges:
		return system.ReloadOrRestart
	}
	return system.Restart
}

// pendingChange stands for that of a part which cannot be applied yet.
type pendingChange struct{ address engine.Address }

func (c pendingChange) Apply(context.Context, *engine.Step, rpc.Caller) error {
	return fmt.Errorf("%s depends on values that are not known yet: apply again", c.address)
}

// noChange is that of a part which is as it should be.
type noChange struct{}

func (noChange) Apply(context.Context, *engine.Step, rpc.Caller) error { return nil }

type partRemoval struct {
	address engine.Address
	removal agent.Removal
}

func (c partRemoval) Apply(ctx context.Context, _ *engine.Step, node rpc.Caller) error {
	_, err := agent.RemovePart.Call(ctx, node, c.removal, rpc.Step("remove "+string(c.address)))
	return err
}

// removal is the item for a record that no part asks for.
func removal(node, key string, old agent.Record, kept claims) Item {
	item := Item{Address: addressOf(key, node), Diff: engine.Diff{
		Action: engine.Delete, Reason: "the file no longer asks for it", Fields: changedFields(old.Fields, nil),
	}}
	release := kept.release(old)
	if len(release.Units) > 0 {
		item.Disruption = "stops or restarts " + strings.Join(release.Units, ", ")
	}
	for _, need := range old.Needs {
		item.Needs = append(item.Needs, addressOf(need, node))
	}
	item.Change = partRemoval{item.Address, agent.Removal{Key: key, Unfinished: unfinished(old, old), Release: release}}
	return item
}

// programChange installs this Strake's strake-node, so that later plans need not send it.
type programChange struct{}

func (programChange) Apply(ctx context.Context, _ *engine.Step, node rpc.Caller) error {
	_, err := agent.InstallSelf.Call(ctx, node, rpc.None{})
	return err
}
