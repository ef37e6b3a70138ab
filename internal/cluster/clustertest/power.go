package clustertest

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/host"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
)

// bootTime is less than nodeGrace, so a Node says Ready throughout a reboot.
const bootTime = 3 * time.Second

// power is what a machine has of reboots.
type power struct {
	reboots int
	// backAt is when the reboot that is under way ends, or zero.
	backAt         time.Time
	rebootRequired bool
}

func (m *machine) boot() host.Boot {
	return host.Boot{ID: hostagent.BootID{Kernel: m.ID, InitStarted: strconv.Itoa(m.reboots)}}
}

func (w *World) reboot(m *machine) {
	w.disrupt(m, "rebooted")
	m.stopAll()
	m.power = power{reboots: m.reboots + 1, backAt: time.Now().Add(bootTime)}
}

// finishBoot starts the kubelet of a machine whose reboot has ended, and returns since when pods can have been starting.
func (m *machine) finishBoot() time.Time {
	booted := m.backAt
	if booted.IsZero() || time.Now().Before(booted) {
		return time.Now()
	}
	if m.backAt = (time.Time{}); m.kubeconfig {
		m.kubelet.started = booted
	}
	return booted
}

// RequireReboot does on every machine what a new kernel's package does.
func (w *World) RequireReboot() {
	w.locked(func() {
		for _, m := range w.machines {
			m.rebootRequired = true
		}
	})
}

// Reboots counts those of each node's machine.
func (w *World) Reboots() map[string]int {
	counts := map[string]int{}
	w.locked(func() {
		for _, m := range w.machines {
			counts[m.Node] = m.reboots
		}
	})
	return counts
}

func (n fakeNode) Boot(context.Context) (boot host.Boot, err error) {
	err = n.read(n.name("Boot"), n.on(func(m *machine) error { boot = m.boot(); return nil }))
	return boot, err
}

func (n fakeNode) Reboot(_ context.Context, boot host.Boot) error {
	return n.write(n.name("Reboot"), n.on(func(m *machine) error {
		if m.boot() == boot {
			n.world.reboot(m)
		}
		return nil
	}))
}

// runDisruptive stands for a disruptive service, whose script reboots if it has that word.
func (w *World) runDisruptive(m *machine, effect *itemEffect) error {
	part := effect.part
	if m.parts[part.Activation.Key].RebootedFor != part.Record.Digest {
		if w.disrupt(m, "given a disruptive service"); strings.Contains(part.Script, "reboot") {
			part.Beginning.Unfinished.RebootedFor = part.Record.Digest
			effect.begin(m)
			w.reboot(m)
			return host.ErrRebooting
		}
	}
	effect.finish(m)
	return nil
}
