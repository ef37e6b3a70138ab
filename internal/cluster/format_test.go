package cluster

import (
	"testing"

	"github.com/strake-k8s/strake/internal/state/statetest"
)

func TestStateOfFormat1(t *testing.T) {
	statetest.OpensWhole(t, clusterRecords)
	statetest.OpensWhole(t, nodeRecords)
	statetest.OpensWhole(t, poolAliases)
	statetest.OpensWhole(t, knownPools)
	statetest.OpensWhole(t, volumeRecords)
	statetest.OpensWhole(t, addonsGiven)
}
