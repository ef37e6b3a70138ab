// Package state keeps the little that the world cannot tell: keys, pinned host keys and unfinished creates.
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
	// Append adds an entry to the journal that Replace began, durably.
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
	mu       sync.Mutex
	backend  Backend // nil for a store that keeps changes in memory
	snapshot Snapshot
	fresh    bool // this store began the journal, and each append to it was whole
	dirty    bool // the journal has entries
}

// Memory returns an empty store that is never saved.
func Memory() *Store {
	return &Store{snapshot: Snapshot{FormatVersion: FormatVersion, Tables: map[string]map[string]json.RawMessage{}}}
}

// Read loads state for a command that changes nothing: what is put into the store stays in memory.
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
	for i, line := range journal {
		var change entry
		if err := json.Unmarshal(line, &change); err != nil {
			return nil, fmt.Errorf("%w: journal entry %d: %w", ErrDamaged, i+1, err)
		}
		store.snapshot.apply(change)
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

func (s *Snapshot) apply(change entry) {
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

func (s *Store) write(change entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes.Equal(s.snapshot.Tables[change.Table][change.Key], change.Value) {
		return nil
	}
	if s.backend != nil {
		if err := s.append(change); err != nil {
			return fmt.Errorf("save state: %w", err)
		}
	}
	s.snapshot.apply(change)
	return nil
}

func (s *Store) append(change entry) error {
	// A journal from a crash or a full disk may end in half an entry, which must not get a successor.
	if !s.fresh {
		if err := s.compact(); err != nil {
			return err
		}
	}
	line, err := json.Marshal(change)
	if err != nil {
		return err
	}
	err = s.backend.Append(line)
	s.fresh, s.dirty = err == nil, true
	return err
}

func (s *Store) compact() error {
	data, err := json.Marshal(s.snapshot)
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
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.snapshot.Tables)
	s.fresh, s.dirty = false, false
	if s.backend == nil {
		return nil
	}
	return s.backend.Remove()
}

// Close folds the journal into the snapshot.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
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
	for table, rows := range other.Snapshot().Tables {
		for key, value := range rows {
			if err := s.write(entry{Table: table, Key: key, Value: value}); err != nil {
				return err
			}
		}
	}
	return nil
}
