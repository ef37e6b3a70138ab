package etcd

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// NeedsFreshLog reports whether the etcd of an image tag crashes on log entries that 3.5 wrote. Releases of 3.7 before
// 3.7.5 do. A member replays all entries since its last snapshot, so those remain if it has run 3.6 only briefly.
func NeedsFreshLog(tag string) bool { return SameMinor(tag, "3.7.0") && Older(tag, "3.7.5") }

// FlushLog makes every member take a snapshot, so that none replays an entry from before the call. etcd has no request
// for that, so it adds more entries than snapshotCount, the members' --snapshot-count. They change no data.
func (c *Client) FlushLog(ctx context.Context, snapshotCount int) error {
	const parallel = 100
	group, ctx := errgroup.WithContext(ctx)
	for range parallel {
		group.Go(func() error {
			for range snapshotCount/parallel + 1 {
				// Kubernetes' keys begin with a slash, so there is none to delete.
				if _, err := c.api.Delete(ctx, "strake-no-such-key"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("make etcd take a snapshot of its log: %w", err)
	}
	return nil
}
