package cluster

import (
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestTheSandboxAndTheRealCloudShareNoState(t *testing.T) {
	for made, want := range map[string]string{"": "that of a real cluster", "http://sandbox.invalid": "made in the sandbox"} {
		t.Setenv("STRAKE_SANDBOX_URL", made)
		c := empty(t).open(small()).Cluster
		must(t, c.markFounded())
		must(t, c.loadIdentity())
		if t.Setenv("STRAKE_SANDBOX_URL", ""); made == "" {
			t.Setenv("STRAKE_SANDBOX_URL", "http://sandbox.invalid")
		}
		_, err := Open(c.Options)
		testenv.WantError(t, err, want)
	}
}
