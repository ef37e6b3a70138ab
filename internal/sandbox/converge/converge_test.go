package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

// slow takes a second over each change, and cannot be negative.
type slow struct{ log *[]string }

func (s slow) Become(_ context.Context, want int) error {
	time.Sleep(time.Second)
	if *s.log = append(*s.log, fmt.Sprint(want)); want < 0 {
		return errors.New("negative")
	}
	return nil
}

func (s slow) Remove(context.Context) error {
	*s.log = append(*s.log, "removed")
	return nil
}

func TestOnlyTheLatestRequestCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log []string
		set := New[int](t.Context(), func(string) slow { return slow{&log} }, func(err error) { log = append(log, err.Error()) })
		for _, want := range []int{1, 2, 3} {
			set.Put("a", want)
		}
		if _, _, err := set.Get("a"); !errors.Is(err, sandbox.ErrPending) {
			t.Errorf("while it changes: %v", err)
		}
		time.Sleep(time.Minute)
		set.Put("a", 3)
		_, _, err := set.Get("a")
		testenv.Must(t, err)

		set.Put("a", -1)
		time.Sleep(time.Minute)
		_, _, err = set.Get("a")
		testenv.WantError(t, err, "negative")
		set.Remove("a")
		time.Sleep(time.Minute)
		if _, found, err := set.Get("a"); found || err != nil {
			t.Errorf("after its removal: %v, %v", found, err)
		}

		set.Put("b", 4)
		testenv.Must(t, set.Close())
		set.Put("c", 5)
		if want := []string{"1", "3", "-1", "a: negative", "removed", "4", "removed"}; !slices.Equal(log, want) {
			t.Errorf("got %q, want %q", log, want)
		}
	})
}
