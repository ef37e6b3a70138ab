package connect

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"
)

// fanOut bounds the machines that are worked on at once.
const fanOut = 64

// Each runs do for all items, concurrently, and returns all errors in the items' order.
func Each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	errs := make([]error, len(items))
	var group errgroup.Group
	group.SetLimit(fanOut)
	for i, item := range items {
		group.Go(func() error {
			errs[i] = do(ctx, item)
			return nil
		})
	}
	return errors.Join(append(errs, group.Wait())...)
}
