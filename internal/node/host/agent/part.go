package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// partTimeout leaves time for a user's script that builds or downloads something.
const partTimeout = 30 * time.Minute

// Each of these holds its part's lock, and is safe to repeat.
var (
	// BeginPart comes before a part's packages are installed. Where none is missing, ApplyPart includes it.
	BeginPart = rpc.Method[Beginning, rpc.None]{Name: "host.beginPart", Timeout: partTimeout}
	// ApplyPart writes a part's files, runs its steps, starts its units, verifies it and records it.
	ApplyPart = rpc.Method[Application, rpc.None]{Name: "host.applyPart", Timeout: partTimeout}
	// StartPart enables and starts the units of a part that is otherwise as it should be.
	StartPart = rpc.Method[Activation, rpc.None]{Name: "host.startPart", Timeout: partTimeout}
	// RemovePart undoes a part and drops its record.
	RemovePart = rpc.Method[Removal, rpc.None]{Name: "host.removePart", Timeout: partTimeout}
	// AwaitPart waits for a change to the part with that key which an earlier apply left running.
	AwaitPart = rpc.Method[string, rpc.None]{Name: "host.awaitPart", Timeout: partTimeout}
)

// Beginning marks a part as unfinished.
type Beginning struct {
	Key        string
	Unfinished Record
	Units      []string
	Prepare    []rpc.Invocation
}

// Application is all that takes a part to its new record.
type Application struct {
	// Beginning is nil if BeginPart has been called.
	Beginning *Beginning
	Release   Release
	// Contents are those of Record.Files, in their order.
	Contents   [][]byte
	Setup      []rpc.Invocation
	Script     string
	Activation Activation
	Record     Record
	// Disruptive lets Script reboot the host.
	Disruptive bool
}

// Activation enables and starts a part's units.
type Activation struct {
	Key           string
	Enable, Start []string
	Verb          system.Verb
	// DaemonReload is not needed for units that systemd has never loaded.
	DaemonReload bool
	Finish       []rpc.Invocation
}

// Release has the units and files that a part gives up.
type Release struct{ Units, Paths []string }

// Removal undoes a part, as its record says.
type Removal struct {
	Key        string
	Unfinished Record
	Release    Release
}

// withPart runs steps until one fails, once any run that outlived its connection has ended.
func withPart(ctx context.Context, key string, steps ...func(context.Context) error) (rpc.None, error) {
	ctx, unlock, err := system.Lock(ctx, runDir+"/part-"+key+".lock")
	if err != nil {
		return rpc.None{}, err
	}
	defer unlock()
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return rpc.None{}, err
		}
	}
	return rpc.None{}, nil
}

func awaitPart(ctx context.Context, key string) error {
	_, err := withPart(ctx, key)
	return err
}

func (a agent) beginPart(ctx context.Context, call *rpc.Call, b Beginning) (rpc.None, error) {
	return withPart(ctx, b.Key,
		func(context.Context) error { return makeStateDirs() },
		func(context.Context) error { return saveRecord(b.Key, b.Unfinished) },
		func(ctx context.Context) error { return each(ctx, b.Units, a.takeUnit) },
		func(ctx context.Context) error { return invokeAll(ctx, call, b.Prepare) },
	)
}

func (a agent) applyPart(ctx context.Context, call *rpc.Call, p Application) (rpc.None, error) {
	if p.Disruptive {
		return a.applyDisruptive(ctx, call, p)
	}
	return a.applyWith(ctx, call, p, func(ctx context.Context) error { return runScript(ctx, p.Script) })
}

func (a agent) applyWith(ctx context.Context, call *rpc.Call, p Application, script func(context.Context) error) (rpc.None, error) {
	return withPart(ctx, p.Activation.Key,
		func(ctx context.Context) (err error) {
			if p.Beginning != nil {
				_, err = a.beginPart(ctx, call, *p.Beginning)
			}
			return err
		},
		func(ctx context.Context) error { return a.replaceFiles(ctx, p) },
		func(ctx context.Context) error { return each(ctx, p.Release.Units, a.releaseUnit) },
		func(ctx context.Context) error { return invokeAll(ctx, call, p.Setup) },
		script,
		func(ctx context.Context) error { return a.activate(ctx, call, p.Activation) },
		func(ctx context.Context) error { return awaitChecks(ctx, call, p.Record) },
		func(context.Context) error { return saveRecord(p.Activation.Key, p.Record) },
	)
}

func (a agent) startPart(ctx context.Context, call *rpc.Call, activation Activation) (rpc.None, error) {
	return withPart(ctx, activation.Key, func(ctx context.Context) error { return a.activate(ctx, call, activation) })
}

func (a agent) removePart(ctx context.Context, call *rpc.Call, r Removal) (rpc.None, error) {
	return withPart(ctx, r.Key,
		// If this is cut off and the part is then wanted again, it must not pass for whole.
		func(context.Context) error { return errors.Join(makeStateDirs(), saveRecord(r.Key, r.Unfinished)) },
		func(ctx context.Context) error { return each(ctx, r.Release.Units, a.stopUnit) },
		func(ctx context.Context) error { return a.releaseFiles(ctx, r.Release) },
		func(ctx context.Context) error { return invokeAll(ctx, call, r.Unfinished.Teardown) },
		func(ctx context.Context) error { return undoShellRecord(ctx, call, r.Key, r.Unfinished.Undo) },
		func(ctx context.Context) error { return each(ctx, r.Release.Units, a.releaseUnit) },
		func(context.Context) error { return system.Remove(filepath.Join(partsDir, r.Key)) },
	)
}

func each(ctx context.Context, names []string, do func(context.Context, string) error) error {
	for _, name := range names {
		if err := do(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

// SystemdReads reports whether a path is that of a unit or a drop-in.
func SystemdReads(path string) bool { return strings.Contains(path, "/systemd/system/") }

// replaceFiles gives up old files only once the new ones are in effect, so that a unit can start at every moment.
func (a agent) replaceFiles(ctx context.Context, p Application) error {
	paths := p.Record.Paths()
	inTheWay := slices.DeleteFunc(slices.Clone(p.Release.Paths), func(old string) bool {
		return !slices.ContainsFunc(paths, func(path string) bool {
			return strings.HasPrefix(path, old+"/") || strings.HasPrefix(old, path+"/")
		})
	})
	if err := each(ctx, p.Release.Units, a.stopUnit); err != nil {
		return err
	}
	if err := each(ctx, inTheWay, releaseFile); err != nil {
		return err
	}
	for i, file := range p.Record.Files {
		if err := putFile(ctx, file, p.Contents[i]); err != nil {
			return err
		}
	}
	// Starting units begins with a reload, so only what deals with units before that needs an earlier one.
	early := len(p.Activation.Enable) == 0 || len(p.Release.Paths) > 0 || strings.Contains(p.Script, "systemctl")
	if early && slices.ContainsFunc(paths, SystemdReads) {
		if err := a.systemd.DaemonReload(ctx); err != nil {
			return err
		}
	}
	return a.releaseFiles(ctx, p.Release)
}

func (a agent) releaseFiles(ctx context.Context, r Release) error {
	if err := each(ctx, r.Paths, releaseFile); err != nil {
		return err
	}
	if len(r.Units) > 0 || slices.ContainsFunc(r.Paths, SystemdReads) {
		return a.systemd.DaemonReload(ctx)
	}
	return nil
}

func (a agent) activate(ctx context.Context, call *rpc.Call, activation Activation) error {
	if len(activation.Enable) > 0 {
		if err := a.systemd.Enable(ctx, activation.Enable...); err != nil {
			return err
		}
		if activation.DaemonReload {
			if err := a.systemd.DaemonReload(ctx); err != nil {
				return err
			}
		}
	}
	for _, unit := range activation.Start {
		if err := a.startUnit(ctx, activation.Verb, unit); err != nil {
			return err
		}
	}
	return invokeAll(ctx, call, activation.Finish)
}

// awaitChecks allows a unit that has just started a moment to pass them.
func awaitChecks(ctx context.Context, call *rpc.Call, r Record) error {
	return retry(ctx, 10*time.Second, 100*time.Millisecond, func() error {
		if err := invokeAll(ctx, call, r.Verify); err != nil || r.Check == "" {
			return err
		}
		return logged("the check", func(log *os.File) error { return runCheck(ctx, r.Check, log) })
	})
}
