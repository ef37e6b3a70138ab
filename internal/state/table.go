package state

import (
	"encoding/json"
	"maps"
	"slices"
)

// Table names a set of rows of one type. The package that owns the rows declares it as a constant. The name and the
// JSON form of T are part of the state's format.
type Table[T any] string

// Get returns the row at key. A row that does not fit T counts as absent.
func (t Table[T]) Get(store *Store, key string) (T, bool) {
	store.mu.Lock()
	data, ok := store.snapshot.Tables[string(t)][key]
	store.mu.Unlock()
	var row T
	return row, ok && json.Unmarshal(data, &row) == nil
}

// Keys returns the keys of all rows, sorted.
func (t Table[T]) Keys(store *Store) []string {
	store.mu.Lock()
	defer store.mu.Unlock()
	return slices.Sorted(maps.Keys(store.snapshot.Tables[string(t)]))
}

// Put sets the row at key, and returns once that is durable.
func (t Table[T]) Put(store *Store, key string, row T) error {
	data, err := json.Marshal(row)
	if err != nil {
		return err
	}
	return store.write(entry{Table: string(t), Key: key, Value: data})
}

// Delete removes the row at key, if there is one.
func (t Table[T]) Delete(store *Store, key string) error {
	return store.write(entry{Table: string(t), Key: key})
}
