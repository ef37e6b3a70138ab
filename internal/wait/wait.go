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

// Until calls try until it returns nil or a Final error. Any other error says what is still missing, and the last
// such is reported when the time is up.
func Until(ctx context.Context, timeout, interval time.Duration, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	tick := time.NewTicker(interval)
	defer tick.Stop()
	var missing error
	for {
		err := try(limited)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		// A try that the deadline cut short says less than the one before it.
		if missing == nil || limited.Err() == nil {
			missing = err
		}
		select {
		case <-tick.C:
		case <-limited.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("gave up after %s: %w", timeout, missing)
		}
	}
}
