package cluster

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/provider/cost"
)

// estimate prices a provider's bill, and adds what the file keeps outside the provider. It returns nil if nothing is
// billed, or if the context asks for no cost.
func (c *Cluster) estimate(ctx context.Context, bill *cost.Bill, destroy bool) *cost.Estimate {
	var whole cost.Bill
	if bill != nil {
		whole.Add(true, false, bill.Now...)
		whole.Add(false, true, bill.After...)
		whole.Sizes = bill.Sizes
	}
	// Where the machines cost nothing, a bucket is worth a word only when it is left behind.
	if c.File.Backup.S3 != nil && (destroy && Exists(c.Store, c.File.Name) || !destroy && bill != nil) {
		whole.ByUse("the backups in " + backup.Place(c.File))
	}
	if len(whole.Now)+len(whole.After)+len(whole.Sizes) == 0 {
		return nil
	}
	whole.Destroy = destroy
	return cost.Price(ctx, whole, c.Redactor.Redact)
}
