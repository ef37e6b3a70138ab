// Package agent is the API proxy as it runs on a node. It passes TCP connections to an API server that is ready, and
// reads nothing of them.
//
// A restart loses no connection. The proxy that stops leaves its sockets in systemd's file descriptor store, and the next
// one carries on with them. The listener is the same socket throughout, so new connections wait in its queue meanwhile.
package agent

import (
	"net/netip"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Unit is the systemd unit that runs the proxy.
const Unit = "strake-api-proxy.service"

// Upgrade restarts a proxy that runs any other program than the installed strake-node, which a reload would not replace.
var Upgrade = rpc.Method[rpc.None, rpc.None]{Name: "apiproxy.upgrade", Step: "replace the API proxy"}

// Config is the JSON file that the proxy's one argument names. SIGHUP has it read Servers again.
type Config struct {
	Listen  netip.AddrPort   `json:"listen"`
	Servers []netip.AddrPort `json:"servers"`
}
