//go:build cluster && linux

package e2e

import (
	"context"
	"fmt"
	"strconv"
	"strings"
)

// agentsAreSmall checks the resident memory of strake-node's units. The pages that they share count for each.
func (c cluster) agentsAreSmall(node string) {
	c.t.Helper()
	sizes := strings.Fields(c.on(node, `for unit in strake-api-proxy strake-pod-network; do
awk '/^VmRSS/ { print $2 }' /proc/$(systemctl show -p MainPID --value $unit)/status; done`))
	var kib int
	for _, size := range sizes {
		n, err := strconv.Atoi(size)
		c.must(err)
		kib += n
	}
	c.t.Logf("strake-node's units on %s take %.1f MiB", node, float64(kib)/1024)
	if len(sizes) != 2 || kib > 40<<10 {
		c.t.Errorf("want two units in at most 40 MiB, got %v KiB", sizes)
	}
}

// repairsPodNetwork checks that a node's agent puts back what is deleted, and that the plan shows when it cannot.
func (c cluster) repairsPodNetwork(node string) {
	c.t.Helper()
	const state = `ip -4 -brief address show strake.vx; ip route show dev strake.vx | sort; bridge fdb show dev strake.vx | sort
iptables-save | grep strake-pod-network; nft list table strake-pod-network; true`
	intact := c.on(node, state)
	awaitRepair := func() {
		c.t.Helper()
		c.eventually(func(context.Context) error {
			if now := c.on(node, state); now != intact {
				return fmt.Errorf("the node had\n%s\nand has\n%s", intact, now)
			}
			return nil
		})
	}
	for _, damage := range []string{
		"ip link delete strake.vx",
		"ip route flush dev strake.vx",
		"iptables-save | grep -v strake-pod-network | iptables-restore && nft delete table strake-pod-network",
	} {
		c.on(node, damage)
		awaitRepair()
	}

	// Under another name, the old link keeps the VXLAN id and port that a new one needs.
	c.on(node, `printf 'link set strake.vx down\nlink set strake.vx name obstacle\n' | ip -batch -`)
	c.eventually(func(context.Context) error {
		if plan := c.strake("plan"); !strings.Contains(plan, "podnet/"+node) || !strings.Contains(plan, "set up strake.vx") {
			return fmt.Errorf("the plan does not name the cause:\n%s", plan)
		}
		return nil
	})
	c.on(node, "ip link delete obstacle")
	awaitRepair()
	if drift := c.drift(); drift != "" {
		c.t.Errorf("after the repair, the plan changes %s", drift)
	}
}
