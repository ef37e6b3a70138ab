package access

import (
	"testing"

	"github.com/strake-k8s/strake/internal/state/statetest"
)

func TestStateOfFormat1(t *testing.T) {
	statetest.OpensWhole(t, machinePins)
	statetest.OpensWhole(t, bastionPins)
	statetest.OpensWhole(t, SecretsTable)
	statetest.OpensWhole(t, logins)
}
