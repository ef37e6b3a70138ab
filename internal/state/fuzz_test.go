package state_test

import (
	"os"
	"slices"
	"testing"

	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

// A state that opens at all keeps its rows through a write.
func FuzzOpen(f *testing.F) {
	f.Add(`{"formatVersion": 1, "tables": {"t": {"a": "1", "b": "2"}}}`,
		`{"table": "t", "key": "c", "value": "3"}`+"\n"+`{"table": "t", "key": "a"}`+"\n"+`{"table": "t", "k`)
	const table = state.Table[string]("t")
	f.Fuzz(func(t *testing.T, snapshot, journal string) {
		folder := state.Folder(t.TempDir())
		testenv.Must(t, os.WriteFile(folder.Path("state.json"), []byte(snapshot), 0o600))
		testenv.Must(t, os.WriteFile(folder.Path("journal.jsonl"), []byte(journal), 0o600))
		store, err := state.Open(folder)
		if err != nil {
			return
		}
		testenv.Must(t, table.Put(store, "new", "row"))
		want := table.Keys(store)
		testenv.Must(t, store.Close())
		store, err = state.Read(folder)
		testenv.Must(t, err)
		if got := table.Keys(store); !slices.Equal(got, want) {
			t.Fatalf("the rows %q came back as %q", want, got)
		}
	})
}
