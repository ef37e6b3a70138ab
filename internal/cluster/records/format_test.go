package records

import (
	"testing"

	"github.com/strake-k8s/strake/internal/state/statetest"
)

func TestStateOfFormat1(t *testing.T) {
	statetest.OpensWhole(t, Clusters)
	statetest.OpensWhole(t, Nodes)
	statetest.OpensWhole(t, PoolAliases)
	statetest.OpensWhole(t, Volumes)
}
