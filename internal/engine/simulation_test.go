package engine_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
)

var errKilled = errors.New("killed")

// spec is one object of a file. Another image means a replacement, another size an update.
type spec struct {
	needs       []engine.Address
	image, size int
	upFirst     bool
}

type file map[engine.Address]spec

type object struct {
	spec
	address engine.Address
	token   string
	visible time.Time
}

// simulation is a cloud and a disk. It holds the process to the rules of a real API, and can kill it at any call.
type simulation struct {
	mu         sync.Mutex
	objects    map[int]*object
	lastID     int
	lag        time.Duration
	idempotent bool
	violations []string

	snapshot []byte
	journal  [][]byte

	// fuse is the number of points that the process passes before it dies, or negative if it lives on.
	fuse int
}

func newWorld() *simulation { return &simulation{objects: map[int]*object{}, fuse: -1} }

// call runs a mutation between two points at which the process may die: before it is sent, and before its reply.
func (w *simulation) call(mutate func()) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, do := range []func(){mutate, func() {}} {
		if w.fuse == 0 {
			return errKilled
		}
		w.fuse--
		do()
	}
	return nil
}

func (w *simulation) Load() ([]byte, [][]byte, error) { return w.snapshot, w.journal, nil }

func (w *simulation) Append(entry []byte) error {
	return w.call(func() { w.journal = append(w.journal, entry) })
}

func (w *simulation) Replace(snapshot []byte) error {
	if err := w.call(func() { w.snapshot = snapshot }); err != nil {
		return err
	}
	return w.call(func() { w.journal = nil })
}

func (w *simulation) Remove() error { return w.call(func() { w.snapshot, w.journal = nil, nil }) }

func (w *simulation) at(address engine.Address) (found []*object) {
	for _, o := range w.objects {
		if o.address == address {
			found = append(found, o)
		}
	}
	return found
}

func (w *simulation) create(address engine.Address, s spec, token string) {
	for _, o := range w.at(address) {
		if w.idempotent && o.token == token {
			return
		}
		if o.image == s.image {
			w.violations = append(w.violations, "a duplicate of "+string(address))
		}
	}
	for _, need := range s.needs {
		if len(w.at(need)) == 0 {
			w.violations = append(w.violations, fmt.Sprintf("%s made before %s", address, need))
		}
	}
	w.lastID++
	w.objects[w.lastID] = &object{spec: s, address: address, token: token, visible: time.Now().Add(w.lag)}
}

// delete removes objects. A final one must outlive all that stands on it.
func (w *simulation) delete(ids []int, final bool) {
	for _, id := range ids {
		gone := w.objects[id]
		delete(w.objects, id)
		for _, o := range w.objects {
			if final && slices.Contains(o.needs, gone.address) {
				w.violations = append(w.violations, fmt.Sprintf("%s deleted before %s", gone.address, o.address))
			}
		}
	}
}

func (w *simulation) list() (listed map[int]object, tokens []string) {
	listed = map[int]object{}
	for id, o := range w.objects {
		if !o.visible.After(time.Now()) {
			listed[id], tokens = *o, append(tokens, o.token)
		}
	}
	return listed, tokens
}

// compare is what a provider does: a pure function of the file and a listing.
func (w *simulation) compare(f file, listed map[int]object) []engine.Resource {
	wanted := maps.Clone(f)
	current, outdated := map[engine.Address]int{}, map[engine.Address][]int{}
	for id, o := range listed {
		if s, ok := f[o.address]; ok && s.image == o.image {
			current[o.address] = id
		} else {
			outdated[o.address] = append(outdated[o.address], id)
		}
		if _, ok := wanted[o.address]; !ok {
			wanted[o.address] = o.spec
		}
	}
	var resources []engine.Resource
	for _, address := range slices.Sorted(maps.Keys(wanted)) {
		s, old := wanted[address], outdated[address]
		_, inFile := f[address]
		id, exists := current[address]
		r := engine.Resource{Address: address, Layer: engine.Infrastructure, Needs: s.needs, UpFirst: s.upFirst}
		r.Down = func(context.Context, *engine.Step) error { return w.call(func() { w.delete(old, !inFile) }) }
		r.Up = func(_ context.Context, step *engine.Step) error {
			if exists {
				return w.call(func() { w.objects[id].size = s.size })
			}
			return w.call(func() { w.create(address, s, step.Token) })
		}
		switch {
		case !inFile:
			r.Action = engine.Delete
		case len(old) > 0:
			r.Action = engine.Replace
		case !exists:
			r.Action = engine.Create
		case listed[id].size != s.size:
			r.Action = engine.Update
		}
		resources = append(resources, r)
	}
	return resources
}

func (w *simulation) plan(ctx context.Context, store *state.Store, f file) (*engine.Plan, error) {
	var listed map[int]object
	err := engine.Observe(ctx, store, w.lag, func(context.Context) (tokens []string, err error) {
		listed, tokens = w.list()
		return tokens, nil
	})
	if err != nil {
		return nil, err
	}
	return engine.NewPlan("test", w.compare(f, listed), engine.Addons)
}

// apply is one process, which dies after fuse points.
func (w *simulation) apply(ctx context.Context, f file, fuse int) error {
	w.fuse = fuse
	store, err := state.Open(w)
	if err != nil {
		return err
	}
	plan, err := w.plan(ctx, store, f)
	if err != nil {
		return err
	}
	result, err := plan.Apply(ctx, store, silent{}, nil)
	if err != nil {
		return err
	}
	return errors.Join(result.Err(), store.Close())
}

// mismatch says how the simulation differs from the file, and which rules were broken on the way.
func (w *simulation) mismatch(f file) error {
	problems := slices.Clone(w.violations)
	for address, s := range f {
		if found := w.at(address); len(found) != 1 || found[0].image != s.image || found[0].size != s.size {
			problems = append(problems, fmt.Sprintf("%s has %d objects, or the wrong one", address, len(found)))
		}
	}
	for _, o := range w.objects {
		if _, ok := f[o.address]; !ok {
			problems = append(problems, "an orphan: "+string(o.address))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("%q", problems)
	}
	return nil
}

type silent struct{}

func (silent) Began(*engine.Step)         {}
func (silent) Noted(*engine.Step, string) {}
func (silent) Ended(*engine.Step, error)  {}
