// Package state stores what cannot be observed from a cluster: keys, pinned host keys and unfinished creates.
//
// State is a snapshot and a journal of the changes since. Each change is one synced append, whatever the size of the
// cluster, and Close folds the journal into a new snapshot.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// FormatVersion is the version of the snapshot and the journal.
const FormatVersion = 1

// ErrDamaged means that state exists and cannot be read.
var ErrDamaged = errors.New("the state is damaged")

// Backend holds the bytes of one cluster's state.
type Backend interface {
	// Load returns the snapshot and the journal's whole entries. Both are nil where there is no state.
	Load() (snapshot []byte, journal [][]byte, err error)
	// Append adds an entry to the journal that Replace began, durably. It is one line of JSON for each change.
	Append(entry []byte) error
	// Replace swaps in a snapshot atomically, and empties the journal.
	Replace(snapshot []byte) error
	// Remove deletes the snapshot and the journal.
	Remove() error
}

// Snapshot is all of the state.
type Snapshot struct {
	FormatVersion int                                   `json:"formatVersion"`
	Tables        map[string]map[string]json.RawMessage `json:"tables"`
}

// entry sets one row, or with no value deletes it. Entries can be replayed over a snapshot that already has them.
type entry struct {
	Table string          `json:"table"`
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Store is one cluster's state, safe for concurrent use. Rows are read and written through a Table.
type Store struct {
	backend Backend // nil for a store that keeps changes in memory

	mu       sync.Mutex
	snapshot Snapshot
	waiting  *batch
	// unsaved says that a store with no backend differs from what was loaded.
	unsaved    bool
	recipients []string

	// saving is held while the backend is written, and is taken before mu.
	saving sync.Mutex
	fresh  bool // this store began the journal, and each append to it was whole
	dirty  bool // the journal has entries
}

// Memory returns an empty store that is never saved.
func Memory() *Store {
	return &Store{snapshot: Snapshot{FormatVersion: FormatVersion, Tables: map[string]map[string]json.RawMessage{}}}
}

// Read loads state and writes none: what is put into the store stays in memory, until SaveTo.
func Read(backend Backend) (*Store, error) {
	store, err := Open(backend)
	if err != nil {
		return nil, err
	}
	store.backend = nil
	return store, nil
}

// Open loads state for writing. The caller holds the lock.
func Open(backend Backend) (*Store, error) {
	snapshot, journal, err := backend.Load()
	if err != nil {
		return nil, err
	}
	store := Memory()
	store.backend, store.dirty = backend, len(journal) > 0
	if snapshot == nil {
		if store.dirty {
			return nil, fmt.Errorf("%w: it has a journal and no snapshot", ErrDamaged)
		}
		return store, nil
	}
	if err := store.snapshot.decode(snapshot); err != nil {
		return nil, err
	}
	if sealed, ok := backend.(*Sealed); ok {
		store.recipients = sealed.loadedFor
	}
	for i, lines := range journal {
		for line := range bytes.Lines(lines) {
			var change entry
			if err := json.Unmarshal(line, &change); err != nil || change.Table == "" {
				return nil, fmt.Errorf("%w: journal entry %d cannot be read", ErrDamaged, i+1)
			}
			store.snapshot.apply(change)
		}
	}
	return store, nil
}

func (s *Snapshot) decode(data []byte) error {
	// The version is read alone, since a later format may not fit this one's fields.
	var head struct{ FormatVersion int }
	if err := json.Unmarshal(data, &head); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if head.FormatVersion > FormatVersion {
		return fmt.Errorf("the state has format %d and this Strake reads up to %d: use a newer Strake",
			head.FormatVersion, FormatVersion)
	}
	if err := json.Unmarshal(data, s); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if head.FormatVersion < 1 || s.Tables == nil {
		return fmt.Errorf("%w: it is not a Strake state", ErrDamaged)
	}
	return nil
}

func (s *Snapshot) apply(changes ...entry) {
	for _, change := range changes {
		rows := s.Tables[change.Table]
		switch {
		case change.Value == nil:
			if delete(rows, change.Key); len(rows) == 0 {
				delete(s.Tables, change.Table)
			}
		case rows == nil:
			s.Tables[change.Table] = map[string]json.RawMessage{change.Key: change.Value}
		default:
			rows[change.Key] = change.Value
		}
	}
}

// batch is the changes that come in while the backend is busy. They share the next append.
type batch struct {
	changes []entry
	done    chan struct{}
	err     error
}

func (s *Store) write(changes ...entry) error {
	s.mu.Lock()
	changes = slices.DeleteFunc(changes, func(e entry) bool { return bytes.Equal(s.snapshot.Tables[e.Table][e.Key], e.Value) })
	if s.backend == nil || len(changes) == 0 {
		defer s.mu.Unlock()
		s.snapshot.apply(changes...)
		s.unsaved = s.unsaved || len(changes) > 0
		return nil
	}
	first := s.waiting == nil
	if first {
		s.waiting = &batch{done: make(chan struct{})}
	}
	b := s.waiting
	b.changes = append(b.changes, changes...)
	s.mu.Unlock()
	if first {
		s.save(b)
	}
	<-b.done
	return b.err
}

func (s *Store) save(b *batch) {
	defer close(b.done)
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	s.waiting = nil
	s.mu.Unlock()
	if err := s.append(b.changes); err != nil {
		b.err = fmt.Errorf("save state: %w", err)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshot.apply(b.changes...)
}

func (s *Store) append(changes []entry) (err error) {
	// After a crash or a full disk the journal may end in half an entry, and nothing may be appended after that.
	if !s.fresh {
		if err := s.compact(); err != nil {
			return err
		}
	}
	lines := make([][]byte, len(changes))
	for i, change := range changes {
		if lines[i], err = json.Marshal(change); err != nil {
			return err
		}
	}
	err = s.backend.Append(bytes.Join(lines, []byte("\n")))
	s.fresh, s.dirty = err == nil, true
	return err
}

func (s *Store) compact() error {
	s.fresh = false
	data, err := json.Marshal(s.Snapshot())
	if err != nil {
		return err
	}
	if err := s.backend.Replace(data); err != nil {
		return err
	}
	s.fresh, s.dirty = true, false
	return nil
}

// Empty reports whether the store has no row.
func (s *Store) Empty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.snapshot.Tables) == 0
}

// Snapshot returns a copy of the state.
func (s *Store) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables := map[string]map[string]json.RawMessage{}
	for name, rows := range s.snapshot.Tables {
		tables[name] = maps.Clone(rows)
	}
	return Snapshot{FormatVersion: FormatVersion, Tables: tables}
}

// Erase forgets everything, in the backend too.
func (s *Store) Erase() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	s.unsaved = s.backend == nil
	clear(s.snapshot.Tables)
	s.mu.Unlock()
	s.fresh, s.dirty = false, false
	if s.backend == nil {
		return nil
	}
	return s.backend.Remove()
}

// Recipients returns the age public keys that the state is encrypted for. State in the clear has none.
func (s *Store) Recipients() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.recipients)
}

// SaveTo makes a store from Read one that is saved, beginning with the changes that it has kept in memory. With rewrite,
// it is written even if there are none. Nothing else may use the store meanwhile.
func (s *Store) SaveTo(backend *Sealed, rewrite bool) error {
	s.backend = backend
	if rewrite || s.unsaved || s.dirty {
		if err := s.compact(); err != nil {
			s.backend = nil
			return fmt.Errorf("save state: %w", err)
		}
	}
	s.unsaved, s.recipients = false, backend.Recipients
	return nil
}

// Close folds the journal into the snapshot.
func (s *Store) Close() error {
	s.saving.Lock()
	defer s.saving.Unlock()
	if s.backend == nil || !s.dirty {
		return nil
	}
	if err := s.compact(); err != nil {
		return fmt.Errorf("save state: %w", err)
	}
	return nil
}

// Merge puts every row of other into the store.
func (s *Store) Merge(other *Store) error {
	var changes []entry
	for table, rows := range other.Snapshot().Tables {
		for key, value := range rows {
			changes = append(changes, entry{Table: table, Key: key, Value: value})
		}
	}
	return s.write(changes...)
}
