// Package agent holds the API's address on one control plane for as long as that has a Lease.
//
// The Lease is written through the control plane's own API server, so only one that serves can hold the address. The kernel
// takes the address away by itself before the Lease can pass to another, even if the agent is killed or frozen.
package agent

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Unit runs the agent.
const Unit = "strake-api-address.service"

// ConfigPath is the file that holds Config as JSON.
const ConfigPath = "/etc/strake/api-address.json"

// Config is one control plane's.
type Config struct {
	Node        string     `json:"node"`
	NodeAddress netip.Addr `json:"nodeAddress"`
	// Address is the one that moves.
	Address netip.Addr `json:"address"`
}

// Check fails if the address could not work on this host.
var Check = rpc.Method[Config, rpc.None]{Name: "apiaddress.check", Step: "check the API's address", ReadOnly: true}
