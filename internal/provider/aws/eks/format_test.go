package eks

import (
	"testing"

	"github.com/strake-k8s/strake/internal/state/statetest"
)

func TestStateOfFormat1(t *testing.T) {
	statetest.OpensWhole(t, adopted)
	statetest.OpensWhole(t, edited)
}
