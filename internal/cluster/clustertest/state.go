package clustertest

import (
	"bytes"
	"encoding/json"
	"slices"
)

type storedState struct {
	snapshot []byte
	journal  [][]byte
}

func (s storedState) clone() storedState { return storedState{s.snapshot, slices.Clone(s.journal)} }

// stateBackend is a state.Backend whose writes are calls like any other.
type stateBackend struct{ *Process }

func (b stateBackend) Load() (snapshot []byte, journal [][]byte, err error) {
	err = b.change(func() error {
		snapshot, journal = b.world.state.snapshot, slices.Clone(b.world.state.journal)
		return nil
	})
	return snapshot, journal, err
}

func (b stateBackend) Append(entry []byte) error {
	var first struct{ Table string }
	if err := json.NewDecoder(bytes.NewReader(entry)).Decode(&first); err != nil {
		return err
	}
	return b.write("state Append "+first.Table, func() error {
		b.world.state.journal = append(b.world.state.journal, entry)
		return nil
	})
}

func (b stateBackend) Replace(snapshot []byte) error {
	return b.write("state Replace", func() error { b.world.state = storedState{snapshot: snapshot}; return nil })
}

func (b stateBackend) Remove() error { return b.Replace(nil) }
