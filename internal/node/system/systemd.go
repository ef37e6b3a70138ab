package system

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// Verb is a job for a unit, named as systemctl names it.
type Verb string

// The jobs.
const (
	Start           Verb = "start"
	Stop            Verb = "stop"
	Restart         Verb = "restart"
	TryRestart      Verb = "try-restart"
	Reload          Verb = "reload"
	ReloadOrRestart Verb = "reload-or-restart"
)

// Unit is the state of a unit. One that does not exist is not Loaded, and is inactive.
type Unit struct {
	Loaded                     bool
	ActiveState, UnitFileState string
	// ActiveSince is when the unit last became active, and zero if it never has.
	ActiveSince time.Time
	// These are a service's.
	Type, Result    string
	RemainAfterExit bool
	MainPID         int
}

// Active reports whether the unit runs.
func (u Unit) Active() bool { return u.ActiveState == "active" || u.ActiveState == "reloading" }

// Systemd is the host's service manager. Units are named in full: kubelet.service.
type Systemd interface {
	// Do waits for the job to end. If it fails, the error has the end of the unit's journal.
	Do(ctx context.Context, verb Verb, unit string) error
	Unit(ctx context.Context, name string) (Unit, error)
	// Enable and Disable neither start, stop nor reload anything.
	Enable(ctx context.Context, units ...string) error
	Disable(ctx context.Context, units ...string) error
	// ResetFailed also clears the count towards systemd's limit on starts. It fails for a unit that is not loaded.
	ResetFailed(ctx context.Context, unit string) error
	DaemonReload(ctx context.Context) error
	// State is what `systemctl is-system-running` prints, with the units whose jobs are running.
	State(ctx context.Context) (state string, busy []string, err error)
	// Reboot returns once the reboot has begun.
	Reboot(ctx context.Context) error
}

// UnitFailed returns an error that says that a unit does not do something, with the end of its journal.
func UnitFailed(ctx context.Context, unit, what string) error {
	journal, _ := Run(ctx, "journalctl", "--no-pager", "--quiet", "--output=cat", "--lines=8", "--unit="+unit)
	return fmt.Errorf("%s does not %s%s", unit, what, Tail(string(journal)))
}

// Failed returns the error for a job that failed. A unit that was never running is restarted too, so all but Stop say "start".
func (v Verb) Failed(ctx context.Context, unit string) error {
	if v == Stop {
		return UnitFailed(ctx, unit, "stop")
	}
	return UnitFailed(ctx, unit, "start")
}

// PrivateBus is systemd, reached by its own socket, so that no D-Bus daemon is needed. Only root may use it.
// Each method connects anew: that is cheap, and a package's installation may have systemd execute itself again.
type PrivateBus struct{}

func connected(ctx context.Context, use func(*dbus.Conn) error) error {
	// A systemd that is busy can leave a new connection's first message unanswered, so a slow attempt is made again.
	for patience := 250 * time.Millisecond; ; patience = min(2*patience, 8*time.Second) {
		attempt, abandon := context.WithCancel(ctx)
		timer := time.AfterFunc(patience, abandon)
		conn, err := dbus.NewSystemdConnectionContext(attempt)
		inTime := timer.Stop() || ctx.Err() != nil
		if err != nil {
			err = fmt.Errorf("connect to systemd: %w", err)
		} else {
			if inTime {
				err = use(conn)
			}
			conn.Close()
		}
		if abandon(); inTime {
			return err
		}
	}
}

// Do implements Systemd.
func (PrivateBus) Do(ctx context.Context, verb Verb, unit string) error {
	return connected(ctx, func(conn *dbus.Conn) error {
		begin := map[Verb]func(context.Context, string, string, chan<- string) (int, error){
			Start: conn.StartUnitContext, Stop: conn.StopUnitContext, Restart: conn.RestartUnitContext,
			TryRestart: conn.TryRestartUnitContext, Reload: conn.ReloadUnitContext, ReloadOrRestart: conn.ReloadOrRestartUnitContext,
		}[verb]
		done := make(chan string, 1)
		if _, err := begin(ctx, unit, "replace", done); err != nil {
			return fmt.Errorf("%s %s: %w", verb, unit, err)
		}
		for conn.Connected() {
			select {
			case <-time.After(time.Second):
			case result := <-done:
				if result != "done" && result != "skipped" {
					return verb.Failed(ctx, unit)
				}
				return nil
			}
		}
		return fmt.Errorf("%s %s: the connection to systemd ended before the job did", verb, unit)
	})
}

// Unit implements Systemd.
func (PrivateBus) Unit(ctx context.Context, name string) (u Unit, err error) {
	err = connected(ctx, func(conn *dbus.Conn) error {
		all, err := conn.GetAllPropertiesContext(ctx, name)
		if err != nil {
			return fmt.Errorf("read the state of %s: %w", name, err)
		}
		text := func(key string) string { value, _ := all[key].(string); return value }
		remains, _ := all["RemainAfterExit"].(bool)
		pid, _ := all["MainPID"].(uint32)
		u = Unit{
			Loaded: text("LoadState") != "not-found", ActiveState: text("ActiveState"), UnitFileState: text("UnitFileState"),
			Type: text("Type"), Result: text("Result"), RemainAfterExit: remains, MainPID: int(pid),
		}
		if since, _ := all["ActiveEnterTimestamp"].(uint64); since != 0 {
			u.ActiveSince = time.UnixMicro(int64(since)).UTC()
		}
		return nil
	})
	return u, err
}

// Enable implements Systemd.
func (PrivateBus) Enable(ctx context.Context, units ...string) error {
	return connected(ctx, func(conn *dbus.Conn) error {
		_, _, err := conn.EnableUnitFilesContext(ctx, units, false, false)
		if refusal, ok := errors.AsType[godbus.Error](err); ok && strings.HasSuffix(refusal.Name, ".UnitGenerated") {
			// Only systemctl knows how to enable a SysV init script.
			_, err = Run(ctx, "systemctl", append([]string{"enable", "--quiet", "--no-reload", "--"}, units...)...)
		}
		if err != nil {
			return fmt.Errorf("enable %s: %w", strings.Join(units, ", "), err)
		}
		return nil
	})
}

// Disable implements Systemd.
func (PrivateBus) Disable(ctx context.Context, units ...string) error {
	return connected(ctx, func(conn *dbus.Conn) error {
		if _, err := conn.DisableUnitFilesContext(ctx, units, false); err != nil {
			return fmt.Errorf("disable %s: %w", strings.Join(units, ", "), err)
		}
		return nil
	})
}

// ResetFailed implements Systemd.
func (PrivateBus) ResetFailed(ctx context.Context, unit string) error {
	return connected(ctx, func(conn *dbus.Conn) error { return conn.ResetFailedUnitContext(ctx, unit) })
}

// DaemonReload implements Systemd.
func (PrivateBus) DaemonReload(ctx context.Context) error {
	return connected(ctx, func(conn *dbus.Conn) error {
		if err := conn.ReloadContext(ctx); err != nil {
			return fmt.Errorf("reload systemd: %w", err)
		}
		return nil
	})
}

// State implements Systemd.
func (PrivateBus) State(ctx context.Context) (state string, busy []string, err error) {
	err = connected(ctx, func(conn *dbus.Conn) error {
		property, err := conn.SystemStateContext(ctx)
		if err != nil {
			return err
		}
		state, _ = property.Value.Value().(string)
		jobs, err := conn.ListJobsContext(ctx)
		for _, job := range jobs {
			if job.Status == "running" {
				busy = append(busy, job.Unit)
			}
		}
		return err
	})
	return state, busy, err
}

// Reboot implements Systemd.
func (PrivateBus) Reboot(ctx context.Context) error {
	return connected(ctx, func(conn *dbus.Conn) error {
		// In any other mode, a unit that someone starts meanwhile would call it off.
		if _, err := conn.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil); err != nil {
			return fmt.Errorf("start reboot.target: %w", err)
		}
		return nil
	})
}
