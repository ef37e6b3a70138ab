package managed

import (
	"testing"

	"github.com/strake-k8s/strake/internal/state/statetest"
)

func TestStateOfFormat1(t *testing.T) {
	statetest.OpensWhole(t, knownPools)
	statetest.OpensWhole(t, addonsGiven)
}
