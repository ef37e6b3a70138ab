// Package lock has processes and goroutines take turns. A lock ends with the last process that holds it.
package lock

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/gofrs/flock"
)

// With runs work while it holds the lock on a file, which is made if it is missing.
func With(ctx context.Context, file string, work func() error) error {
	held := flock.New(file, flock.SetFlag(os.O_CREATE|os.O_RDWR))
	if _, err := held.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("lock %s: %w", file, err)
	}
	defer held.Close()
	return work()
}
