package machines

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

// A container ends alike whether it reboots or powers off, so a unit that only a reboot starts leaves a mark.
const (
	rebootMark     = "sandbox-rebooting"
	rebootUnitName = "sandbox-reboot.service"
	rebootUnit     = `[Unit]
DefaultDependencies=no
Before=shutdown.target

[Service]
Type=oneshot
ExecStart=/bin/touch /` + rebootMark + "\n"
)

// start boots a machine that is not running.
func (s *server) start(ctx context.Context, held machine.Held) error {
	// The mark is below the overlay, which must not change while it is mounted.
	if err := held.Stop(ctx); err != nil {
		return err
	}
	if err := os.RemoveAll(held.Written(rebootMark)); err != nil {
		return err
	}
	return held.Start(ctx, s.hardware)
}

// watchReboots starts the machine again whenever it has ended by a reboot, until stop is called.
func (s *server) watchReboots(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(250 * time.Millisecond):
			}
			if _, err := os.Stat(s.machine.Written(rebootMark)); err != nil || s.machine.Running() {
				continue
			}
			err := s.machine.Hold(ctx, func(held machine.Held) error { return s.start(ctx, held) })
			if err != nil && !errors.Is(err, context.Canceled) {
				s.host.report(err)
			}
		}
	}()
	return func() { cancel(); <-done }
}
