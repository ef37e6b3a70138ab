package machines

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// This reads the rules, since no test may send anything to that address.
func TestRoutersRefuseTheMetadataAddressBeforeAllElse(t *testing.T) {
	rules := ruleset(map[string]sandbox.Interface{"port1": nic("vpc", "10.0.0.5/16", "203.0.113.10", sandbox.Firewall{})})
	if !strings.Contains(rules, "hook forward priority filter;\nip daddr "+metadata+" reject\n") {
		t.Errorf("the rules are:\n%s", rules)
	}
}
