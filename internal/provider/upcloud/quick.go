package upcloud

import (
	"time"

	"github.com/strake-k8s/strake/internal/provider"
)

// Quick returns the provider for a simulator whose listings lag by no more than lag, and that has no other delay.
func Quick(lag time.Duration) provider.Definition {
	return definition(pace{lag: lag, backoff: time.Millisecond, poll: time.Millisecond, capacity: 2 * time.Second, limit: 5 * time.Minute})
}
