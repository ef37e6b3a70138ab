// Package wait polls for a condition, with a deadline.
package wait

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Interval suits a condition that is cheap to test.
const Interval = 100 * time.Millisecond

type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

// Final marks an error that waiting will not cure.
func Final(err error) error { return finalError{err} }

// Until is Backoff.Until with a constant interval.
func Until(ctx context.Context, timeout, interval time.Duration, try func(context.Context) error) error {
	return Backoff{Timeout: timeout, Interval: interval}.Until(ctx, try)
}

// Backoff says how long and how often something is tried.
type Backoff struct {
	// Interval is the least time from the start of one try to the start of the next.
	Timeout, Interval time.Duration
	// MaxPause, if set, slows a long wait down: each try is followed by a pause of a quarter of the time so far, up to this.
	MaxPause time.Duration
	// Report, if set, is told what is still missing, whenever that changes.
	Report func(missing error)
}

// Until calls try until it returns nil or a Final error. Any other error says what is still missing, and the last
// such is returned when the time is up.
func (b Backoff) Until(ctx context.Context, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	began := time.Now()
	var missing error
	for {
		tried := time.Now()
		err := try(limited)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		inTime := limited.Err() == nil
		if inTime && b.Report != nil && (missing == nil || missing.Error() != err.Error()) {
			b.Report(err)
		}
		// A try that the deadline cut short says less than the one before it.
		if inTime || missing == nil {
			missing = err
		}
		select {
		case <-time.After(max(b.Interval-time.Since(tried), min(time.Since(began)/4, b.MaxPause))):
		case <-limited.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("gave up after %s: %w", b.Timeout, missing)
		}
	}
}
