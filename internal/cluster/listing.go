package cluster

import "context"

// RecordFile tells a provider that lists its clusters where this one's file is.
func (c *Cluster) RecordFile(ctx context.Context) error {
	if c.Provider.RecordFile == nil {
		return nil
	}
	return c.Provider.RecordFile(ctx, c.env())
}
