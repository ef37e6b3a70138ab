package app

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
)

// askTimeout keeps a cluster that does not answer from holding up its destroy.
const askTimeout = 15 * time.Second

// findContexts returns the function that removes the cluster from the user's kubeconfig after a destroy. It may observe
// the cluster, so it comes before the plan, whose steps work from the latest observation.
func (s session) findContexts(ctx context.Context) (remove func()) {
	c := s.cluster
	// A skipped node outlives the destroy, and may go on serving.
	if slices.ContainsFunc(c.File.Nodes, config.Node.Skipped) {
		return func() {}
	}
	merged := kube.FindMerged(c.File.Name, cluster.IDOf(c.Store, c.File.Name), func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		kubeconfig, err := c.Kubeconfig(ctx, cluster.KubeconfigRequest{})
		return kubeconfig.Data, err
	})
	return func() {
		if contexts, err := merged.Unmerge(); err != nil {
			s.UI.Note("Your kubeconfig may still name the cluster: " + err.Error())
		} else if len(contexts) > 0 {
			s.UI.Note("Removed from your kubeconfig: " + strings.Join(contexts, ", "))
		}
	}
}
