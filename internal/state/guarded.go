package state

import (
	"bytes"
	"encoding/json"
)

// Guarded is a Backend that writes to another only if Allow accepts every row that is to be stored.
type Guarded struct {
	Backend

	Allow func(table, key string, value json.RawMessage) error
}

// Append implements Backend.
func (g Guarded) Append(lines []byte) error {
	for line := range bytes.Lines(lines) {
		var change entry
		err := json.Unmarshal(line, &change)
		if err == nil && change.Value != nil {
			err = g.Allow(change.Table, change.Key, change.Value)
		}
		if err != nil {
			return err
		}
	}
	return g.Backend.Append(lines)
}

// Replace implements Backend.
func (g Guarded) Replace(data []byte) error {
	var snapshot Snapshot
	if err := snapshot.decode(data); err != nil {
		return err
	}
	for table, rows := range snapshot.Tables {
		for key, value := range rows {
			if err := g.Allow(table, key, value); err != nil {
				return err
			}
		}
	}
	return g.Backend.Replace(data)
}
