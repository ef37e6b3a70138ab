// Package clustertest is a whole cluster in memory: a provider, its machines, Kubernetes and etcd. It keeps the rules of
// the real ones, notes each action that would harm a user, and can make any call to it fail.
//
// It waits with the clock, so use it inside a testing/synctest bubble.
package clustertest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
)

// World is all that outlasts one run of Strake. The zero value has no machine and no state.
type World struct {
	// MaxDown is how many nodes may be out of service at once. Zero means one.
	MaxDown int
	// Delay is how long the API and etcd take over each request.
	Delay time.Duration

	// mu is never held while time passes.
	mu       sync.Mutex
	machines []*machine
	etcds    []*etcdCluster
	backups  []snapshot
	state    storedState
	// serial makes names, addresses and IDs.
	serial int

	// excused is set while an outage is not Strake's fault.
	excused bool
	// faulted is set once a fault has struck.
	faulted    bool
	violations []string
	history    []event

	scripts sync.WaitGroup
	// updated is when update last ran, and rested when AwaitIdle last returned.
	updated, rested time.Time
}

type event struct {
	at   time.Time
	text string
}

func (w *World) next() int { w.serial++; return w.serial }

func (w *World) note(text string) { w.history = append(w.history, event{time.Now(), text}) }

// change runs do between two updates of all that follows from it. Nothing else happens in the world by itself: what only
// takes time, such as a pod's start, is caught up with here.
func (w *World) change(do func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.updated.Equal(time.Now()) {
		w.update()
	}
	defer w.update()
	return do()
}

// locked is change for what cannot fail.
func (w *World) locked(do func()) { _ = w.change(func() error { do(); return nil }) }

func (w *World) update() {
	w.updated = time.Now()
	for _, m := range w.machines {
		w.runPods(m)
	}
	for _, e := range w.etcds {
		w.replicate(e)
	}
	// A full etcd takes no heartbeat.
	if w.findEtcd(isFull) == nil {
		for _, m := range w.machines {
			w.report(m)
		}
	}
	w.checkSafety()
}

// AwaitIdle waits until the scripts that a run left behind have ended, and all that they started is up.
func (w *World) AwaitIdle() {
	w.scripts.Wait()
	w.locked(func() {})
	time.Sleep(time.Minute)
	w.locked(func() { w.rested = time.Now() })
}

// Clone copies a world that is idle, from any bubble, and moves the clock of the caller's bubble on to its time.
func (w *World) Clone() *World {
	time.Sleep(time.Until(w.rested))
	c := &World{MaxDown: w.MaxDown, backups: slices.Clone(w.backups), state: w.state.clone(), serial: w.serial, rested: w.rested}
	for _, m := range w.machines {
		c.machines = append(c.machines, m.clone())
	}
	for _, e := range w.etcds {
		copied := *e
		copied.members, copied.objects = slices.Clone(e.members), e.objects.clone()
		c.etcds = append(c.etcds, &copied)
	}
	return c
}

// Excuse begins or ends a time in which Strake is blamed for no outage and no lost data.
func (w *World) Excuse(excused bool) { w.locked(func() { w.excused = excused }) }

// Age lets time pass in which no certificate is renewed.
func (w *World) Age(by time.Duration) {
	w.Excuse(true)
	defer w.Excuse(false)
	time.Sleep(by)
}

// Lose destroys the machines of nodes behind Strake's back.
func (w *World) Lose(nodes ...string) {
	w.Excuse(true)
	defer w.Excuse(false)
	w.locked(func() {
		w.machines = slices.DeleteFunc(w.machines, func(m *machine) bool { return slices.Contains(nodes, m.Node) })
	})
}

// Write stores a user's record through the API.
func (w *World) Write(record string) error {
	return w.change(func() error {
		e := w.serving()
		if e == nil {
			return errors.New("no API server is ready")
		}
		if e.space.full {
			return kube.ErrEtcdFull
		}
		e.objects.records = append(e.objects.records, record)
		return nil
	})
}

// Records returns the users' records that the API serves.
func (w *World) Records() (records []string) {
	w.locked(func() {
		if e := w.serving(); e != nil {
			records = slices.Clone(e.objects.records)
		}
	})
	return records
}

// History lists the calls and violations so far, for the message of a test that fails. Repeats are left out.
func (w *World) History() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var text strings.Builder
	for _, e := range slices.CompactFunc(slices.Clone(w.history), func(a, b event) bool { return a.text == b.text }) {
		fmt.Fprintf(&text, "%s %s\n", e.at.Format("04:05.0"), e.text)
	}
	return text.String()
}

// cloneMap is maps.Clone, but its result can always be written to.
func cloneMap[K comparable, V any](m map[K]V) map[K]V {
	c := make(map[K]V, len(m))
	maps.Copy(c, m)
	return c
}
