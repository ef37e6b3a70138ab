package agent

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/system"
)

// sharedSuffix ends the mark of a unit that the host was using before any part named it.
const sharedSuffix = ".shared"

func (a agent) takeUnit(ctx context.Context, name string) error {
	mark := markOf("unit", name)
	if system.Exists(mark) || system.Exists(mark+sharedSuffix) {
		return nil
	}
	unit, err := a.systemd.Unit(ctx, name)
	if err != nil {
		return err
	}
	if unit.Active() || enabled(unit) || unit.UnitFileState == "enabled-runtime" {
		mark += sharedSuffix
	}
	return setMark(mark)
}

// stopUnit stops and disables a unit that was not in use before.
func (a agent) stopUnit(ctx context.Context, name string) error {
	if !system.Exists(markOf("unit", name)) {
		return nil
	}
	unit, err := a.systemd.Unit(ctx, name)
	if err != nil {
		return err
	}
	if unit.Loaded && unit.UnitFileState != "generated" {
		if err := a.systemd.Disable(ctx, name); err != nil {
			return err
		}
	}
	if err := a.systemd.Do(ctx, system.Stop, name); err != nil {
		if unit, unknown := a.systemd.Unit(ctx, name); unknown != nil || unit.Active() {
			return err
		}
	}
	_ = a.systemd.ResetFailed(ctx, name) // It fails for a unit that is gone.
	return nil
}

// releaseUnit has a unit that was in use before read its old files again.
func (a agent) releaseUnit(ctx context.Context, name string) error {
	mark := markOf("unit", name)
	if system.Exists(mark + sharedSuffix) {
		_ = a.systemd.Do(ctx, system.TryRestart, name) // Whether it runs with those is no longer Strake's matter.
	}
	return system.Remove(mark, mark+sharedSuffix)
}

func (a agent) startUnit(ctx context.Context, verb system.Verb, name string) error {
	// Earlier failures count towards systemd's limit on starts. This fails for a unit that is not loaded yet.
	_ = a.systemd.ResetFailed(ctx, name)
	if err := a.systemd.Do(ctx, verb, name); err != nil {
		return err
	}
	// The job succeeds for a simple service that ends at once.
	unit, err := a.systemd.Unit(ctx, name)
	if unit.ActiveState == "failed" || unit.ActiveState == "activating" {
		return system.UnitFailed(ctx, name, "start")
	}
	return err
}
