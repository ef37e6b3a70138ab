package state_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

const sizes state.Table[int] = "size"

func open(t *testing.T, folder state.Folder) *state.Store {
	t.Helper()
	store, err := state.Open(folder)
	testenv.Must(t, err)
	return store
}

func TestRowsSurviveWithoutClose(t *testing.T) {
	folder := state.Folder(t.TempDir())
	store := open(t, folder)
	testenv.Must(t, errors.Join(sizes.Put(store, "a", 1), sizes.Put(store, "b", 2), sizes.Put(store, "a", 3), sizes.Delete(store, "b")))
	for _, name := range []string{"state.json", "journal.jsonl"} {
		if info, err := os.Stat(folder.Path(name)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
	again := open(t, folder)
	if size, _ := sizes.Get(again, "a"); size != 3 || !slices.Equal(sizes.Keys(again), []string{"a"}) {
		t.Fatalf("got %+v", again.Snapshot())
	}
}

// These bytes are format 1, which every release must open.
func TestFormat1WithATornJournal(t *testing.T) {
	folder := state.Folder(t.TempDir())
	testenv.Must(t, os.WriteFile(folder.Path("state.json"), []byte(`{"formatVersion":1,"tables":{"size":{"a":1,"b":2}}}`), 0o600))
	journal := `{"table":"size","key":"b"}` + "\n" + `{"table":"size","key":"c","value":3}` + "\n" + `{"table":"size","ke`
	testenv.Must(t, os.WriteFile(folder.Path("journal.jsonl"), []byte(journal), 0o600))
	testenv.Must(t, sizes.Put(open(t, folder), "d", 4))
	if keys := sizes.Keys(open(t, folder)); !slices.Equal(keys, []string{"a", "c", "d"}) {
		t.Fatalf("got %q", keys)
	}
}

func TestUnreadableStateIsNeverTakenForNone(t *testing.T) {
	for content, damaged := range map[string]bool{"": true, "{": true, "{}": true, "[]": true, `{"formatVersion":2,"tables":7}`: false} {
		folder := state.Folder(t.TempDir())
		testenv.Must(t, os.WriteFile(folder.Path("state.json"), []byte(content), 0o600))
		_, err := state.Open(folder)
		if err == nil || errors.Is(err, state.ErrDamaged) != damaged || !damaged && !strings.Contains(err.Error(), "newer Strake") {
			t.Errorf("%q: %v", content, err)
		}
	}
}

func TestReadWritesNothing(t *testing.T) {
	dir := t.TempDir()
	store, err := state.Read(state.Folder(dir))
	testenv.Must(t, err)
	testenv.Must(t, errors.Join(sizes.Put(store, "a", 1), store.Close()))
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Fatalf("the folder holds %v", entries)
	}
}

type counting struct {
	state.Backend
	bytes int
}

func (c *counting) Append(entry []byte) error     { c.bytes += len(entry); return nil }
func (c *counting) Replace(snapshot []byte) error { c.bytes += len(snapshot); return nil }

func TestAWriteCostsTheSameInALargeCluster(t *testing.T) {
	backend := &counting{Backend: state.Folder(t.TempDir())}
	store, err := state.Open(backend)
	testenv.Must(t, err)
	var costs []int
	for i := range 5000 {
		backend.bytes = 0
		testenv.Must(t, sizes.Put(store, fmt.Sprintf("%04d", i), 1))
		costs = append(costs, backend.bytes)
	}
	if slices.Max(costs[1:]) != costs[1] {
		t.Fatalf("the second write took %d bytes, and a later one %d", costs[1], slices.Max(costs[1:]))
	}
}

// TestMain lets the test binary stand in for an apply that holds the lock.
func TestMain(m *testing.M) {
	dir := os.Getenv("HOLD_LOCK_IN")
	if dir == "" {
		os.Exit(m.Run())
	}
	unlock, err := state.Folder(dir).Lock("strake apply")
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	_ = unlock()
}

func TestLockEndsWithItsProcess(t *testing.T) {
	folder := state.Beside(t.TempDir()+"/cluster.yaml", "demo")
	holder := exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = append(os.Environ(), "HOLD_LOCK_IN="+string(folder))
	_, err := holder.StdinPipe()
	testenv.Must(t, err)
	out, err := holder.StdoutPipe()
	testenv.Must(t, err)
	testenv.Must(t, holder.Start())
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "<nil>\n" {
		t.Fatalf("the holder said %q", line)
	}

	// A paused holder may resume, so it keeps the lock.
	testenv.Must(t, holder.Process.Signal(syscall.SIGSTOP))
	_, err = folder.Lock("destroy")
	if err == nil || !strings.Contains(err.Error(), "`strake apply`") || !strings.Contains(err.Error(), fmt.Sprint("process ", holder.Process.Pid)) {
		t.Fatalf("the refusal is %v", err)
	}
	testenv.Must(t, os.Truncate(folder.Path("lock"), 5))
	if _, err := folder.Lock("destroy"); err == nil {
		t.Fatal("a damaged record freed a live lock")
	}

	testenv.Must(t, holder.Process.Kill())
	_ = holder.Wait()
	unlock, err := folder.Lock("destroy")
	testenv.Must(t, err)
	testenv.Must(t, unlock())
	if left := folder.Holder(); left != nil {
		t.Fatalf("the record of %+v is left", left)
	}
}
