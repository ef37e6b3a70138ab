package cli

import (
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestLinesOfNodesDoNotMix(t *testing.T) {
	var out strings.Builder
	var printing sync.Mutex
	a, b := &prefixed{to: &out, prefix: "a: ", printing: &printing}, &prefixed{to: &out, prefix: "b: ", printing: &printing}
	for i, part := range []string{"one", "two\n\n", " more\n\rb: false", "\x1b[2J\n"} {
		_, err := io.WriteString([]io.Writer{a, b}[i%2], part)
		testenv.Must(t, err)
	}
	testenv.Must(t, a.flush())
	if want := "b: two\nb: \na: one more\nb: [2J\na: b: false\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestEachNodeGetsAllOfTheInput(t *testing.T) {
	text := strings.Repeat("0123456789", 20_000)
	input := &sharedInput{from: strings.NewReader(text)}
	var readers sync.WaitGroup
	for range 3 {
		readers.Go(func() {
			if got, err := io.ReadAll(input.reader()); err != nil || string(got) != text {
				t.Errorf("got %d of %d bytes: %v", len(got), len(text), err)
			}
		})
	}
	readers.Wait()
}
