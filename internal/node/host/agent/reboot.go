package agent

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	apiaddress "github.com/strake-k8s/strake/internal/node/apiaddress/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// rebootLock is held from the start of a reboot until systemd has taken it over.
	rebootLock = runDir + "/reboot.lock"
	// stopTimeout is above the longest that a pod gets to end.
	stopTimeout = 15 * time.Minute
	// scheduledShutdown is where logind keeps what `shutdown` has asked for.
	scheduledShutdown = "/run/systemd/shutdown/scheduled"
)

var (
	// ReadBoot says which boot the host is in.
	ReadBoot = rpc.Method[rpc.None, Boot]{Name: "host.readBoot", Step: "read the boot's id", ReadOnly: true}
	// Reboot ends that boot. In any other it does nothing, so it is safe to repeat.
	Reboot = rpc.Method[BootID, rpc.None]{Name: "host.reboot", Step: "reboot", Timeout: stopTimeout + time.Minute}
)

// ErrRebooting is the answer of a host that is on its way down.
const ErrRebooting rpc.Code = "the host is shutting down: try again when it is back"

// BootID tells one boot from every other. A container shares its kernel's id, but its first process is new each time.
type BootID struct{ Kernel, InitStarted string }

// Boot is the one that a host is in.
type Boot struct {
	ID BootID
	// Container marks a machine that shares its kernel.
	Container bool
	// Ending means that the host is on its way down.
	Ending bool
}

// CurrentBootID is zero on a system other than Linux.
func CurrentBootID() BootID {
	id := BootID{Kernel: line("/proc/sys/kernel/random/boot_id")}
	// The start time is the twentieth field after the process's name, which may itself hold spaces.
	stat := text("/proc/1/stat")
	if fields := strings.Fields(stat[strings.LastIndex(stat, ")")+1:]); len(fields) >= 20 {
		id.InitStarted = fields[19]
	}
	return id
}

func (a agent) readBoot(ctx context.Context, _ *rpc.Call, _ rpc.None) (Boot, error) {
	return Boot{ID: CurrentBootID(), Container: containerManager(ctx) != "", Ending: a.ending(ctx)}, nil
}

// ending reports whether the host is on its way down.
func (a agent) ending(ctx context.Context) bool {
	if !hasSystemd() {
		return false
	}
	// The lock is looked at first, since it is released only once systemd is stopping.
	if system.Locked(rebootLock) {
		return true
	}
	// systemd answers nobody in the last stage of a shutdown, and for a moment when an upgrade has it execute itself again.
	var state string
	err := retry(ctx, time.Second, 50*time.Millisecond, func() (err error) {
		state, _, err = a.systemd.State(ctx)
		return err
	})
	// The kernel cuts the name of that stage's program short.
	return state == "stopping" || err != nil && line("/proc/1/comm") == "systemd-shutdow"
}

// reboot first ends the node's work in order. systemd alone would kill the API server and its etcd together.
func (a agent) reboot(ctx context.Context, id BootID) error {
	// Once begun it is finished: Ctrl-C must not leave a node half down.
	ctx, unlock, err := system.Lock(context.WithoutCancel(ctx), rebootLock)
	if err != nil {
		return err
	}
	defer unlock()
	if id != CurrentBootID() {
		return nil
	}
	a.stopWork(ctx)
	return a.systemd.Reboot(ctx)
}

// stopWork goes on past whatever fails, since the reboot may be its repair.
func (a agent) stopWork(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if !resolves(kubeletConfig) {
		return
	}
	// The agent hands the API's address over as it ends, while an API server is still there to record that.
	for _, unit := range []string{apiaddress.Unit, kubeletUnit} {
		_ = a.systemd.Do(ctx, system.Stop, unit)
	}
	_ = withCRI(func(client cri.RuntimeServiceClient) error { return stopPods(ctx, client) })
}

// applyDisruptive is applyPart for a part whose script may reboot the host. It then notes that the script has run and
// answers ErrRebooting, and the same call does the rest after the boot.
func (a agent) applyDisruptive(ctx context.Context, call *rpc.Call, p Application) (rpc.None, error) {
	key := p.Activation.Key
	return withPart(ctx, key, func(ctx context.Context) error {
		// This call may have waited for one whose script has rebooted the host.
		if a.ending(ctx) {
			return ErrRebooting
		}
		path := filepath.Join(partsDir, key)
		done := parseRecord(text(path)).RebootedFor == p.Record.Digest
		_, err := a.applyWith(ctx, call, p, func(ctx context.Context) error {
			if done {
				return nil
			}
			return a.runRebootingScript(ctx, p.Script, func() error {
				unfinished := parseRecord(text(path))
				unfinished.RebootedFor = p.Record.Digest
				return saveRecord(key, unfinished)
			})
		})
		return err
	})
}

// runRebootingScript calls note and returns ErrRebooting if the script has asked for a reboot.
func (a agent) runRebootingScript(ctx context.Context, script string, note func() error) error {
	scheduled := text(scheduledShutdown)
	err := runScript(ctx, script)
	// logind is asked first, since it may hand the reboot on to systemd at any moment.
	due := err == nil && ctx.Err() == nil && rebootIsDue(ctx, scheduled)
	// A shutdown sends SIGTERM to the script and to this process alike.
	ctx = context.WithoutCancel(ctx)
	ending := a.ending(ctx)
	if !due && !ending {
		return err
	}
	if err := note(); err != nil {
		return err
	}
	if !ending {
		if err := a.reboot(ctx, CurrentBootID()); err != nil && !a.ending(ctx) {
			return err
		}
	}
	return ErrRebooting
}

// rebootIsDue reports whether logind has newly scheduled a reboot, or holds one back for a program's sake.
func rebootIsDue(ctx context.Context, scheduledBefore string) bool {
	if now := text(scheduledShutdown); now != scheduledBefore && valueAfter(now, "MODE=") == "reboot" {
		return true
	}
	// During a shutdown, the bus may never answer.
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	const logind = "org.freedesktop.login1"
	answer, _ := system.Run(ctx, "busctl", "get-property", logind, "/org/freedesktop/login1", logind+".Manager", "PreparingForShutdown")
	return strings.TrimSpace(string(answer)) == "b true"
}
