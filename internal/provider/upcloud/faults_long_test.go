//go:build long

package upcloud

import (
	"fmt"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// beforeEveryChange returns a cluster whose file has changed in each way that takes a call of its own.
func beforeEveryChange(t *testing.T) *account {
	t.Helper()
	a := start(t, "          data:", "          old: {size: 1Gi, keep: false}\n          data:",
		"zone: fi-hel1", "zone: fi-hel1\n    serverGroups: {old: {nodes: [a]}}",
		"  http:", "  https: {port: 443, targetPort: 30443, nodes: [a, b]}\n  http:")
	a.Strake(0, "apply --yes"+until)
	a.edit("old: {size", "new: {size", "size: 10Gi", "size: 11Gi", "cpu: 2", "cpu: 4", "      b: {}", "      c: {}",
		"serverGroups: {old:", "proxyProtocol: [http]\n    serverGroups: {new:", "30443, nodes: [a, b]", "30444, nodes: [a, c]",
		"defaults:", "defaults:\n  tags: {team: red}", "[198.51.100.7]", "[198.51.100.7, 198.51.100.8]")
	a.SetListingLag(testLag)
	return a
}

func TestInterruptedAtEveryCallOfAChange(t *testing.T) {
	clean := beforeEveryChange(t)
	calls := clean.applies().Calls.Mutating()
	t.Logf("the change makes %d mutating calls: %v", len(calls), calls.Counts())
	for n := 1; n <= len(calls); n++ {
		for _, way := range []string{"lose", "kill"} {
			t.Run(fmt.Sprintf("%s/%d", way, n), func(t *testing.T) {
				a := beforeEveryChange(t)
				if way == "kill" {
					a.KillAt(n, "apply --yes"+until)
				} else {
					// A lost reply does not even fail the run.
					a.Inject(sandbox.Fault{Kind: sandbox.Lose, Mutating: true, Nth: n})
				}
				a.applies()
				a.holds(clean.Holdings()...)
			})
		}
	}
}
