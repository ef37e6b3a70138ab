// Package statetest checks each table's row type against the state that released versions have written.
package statetest

import (
	_ "embed"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// format1 has a row of every table, with every field. Add to it, and change nothing that is there.
//
//go:embed format1.json
var format1 []byte

// OpensWhole fails the test unless each row of the table, in a state of format 1, is read with nothing lost.
func OpensWhole[T any](t *testing.T, table state.Table[T]) {
	t.Helper()
	folder := state.Folder(t.TempDir())
	testenv.Must(t, os.WriteFile(folder.Path("state.json"), format1, 0o600))
	store, err := state.Read(folder)
	testenv.Must(t, err)
	defer store.Close()
	if len(table.Keys(store)) == 0 {
		t.Fatalf("format1.json has no table %q", table)
	}
	for _, key := range table.Keys(store) {
		stored, _ := state.Table[any](table).Get(store, key)
		row, _ := table.Get(store, key)
		data, err := json.Marshal(row)
		testenv.Must(t, err)
		var read any
		if testenv.Must(t, json.Unmarshal(data, &read)); !reflect.DeepEqual(read, stored) {
			t.Errorf("%s/%s holds %v, and is read as %v", table, key, stored, read)
		}
	}
}
