package wait_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/strake-k8s/strake/internal/wait"
)

func TestUntil(t *testing.T) {
	notYet := errors.New("port 22 is closed")
	for name, c := range map[string]struct {
		third func(context.Context) error
		want  string
	}{
		"succeeds":            {func(context.Context) error { return nil }, ""},
		"stops at a final":    {func(context.Context) error { return wait.Final(errors.New("wrong key")) }, "wrong key"},
		"says what it missed": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, "gave up after 1m0s: port 22 is closed"},
	} {
		synctest.Test(t, func(t *testing.T) {
			tries, got := 0, ""
			err := wait.Until(t.Context(), time.Minute, time.Second, func(ctx context.Context) error {
				if tries++; tries < 3 {
					return notYet
				}
				return c.third(ctx)
			})
			if err != nil {
				got = err.Error()
			}
			if got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		})
	}
}

func TestBackoffSlowsDownAndReportsEachNewReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reported []string
		var pauses []time.Duration
		began, last := time.Now(), time.Now()
		backoff := wait.Backoff{
			Timeout: time.Hour, Interval: time.Second, MaxPause: 5 * time.Second,
			Report: func(missing error) { reported = append(reported, missing.Error()) },
		}
		err := backoff.Until(t.Context(), func(context.Context) error {
			pauses, last = append(pauses, time.Since(last)), time.Now()
			switch waited := time.Since(began); {
			case waited < 10*time.Second:
				return errors.New("creating")
			case waited < time.Minute:
				return errors.New("starting")
			}
			return nil
		})
		if err != nil || !slices.Equal(reported, []string{"creating", "starting"}) {
			t.Errorf("got %v, and the reports %q", err, reported)
		}
		if !slices.IsSorted(pauses) || pauses[1] != time.Second || pauses[len(pauses)-1] != 5*time.Second {
			t.Errorf("the pauses are %v", pauses)
		}
	})
}
