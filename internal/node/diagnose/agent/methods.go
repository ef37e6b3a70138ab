// Package agent is the part of strake-node that reads what helps to find a fault.
package agent

import (
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

var (
	// Logs sends each line of a log as a note. One that follows the log ends with the call's stream.
	Logs = rpc.Method[LogsRequest, rpc.None]{Name: "diagnose.logs", Step: "read the log", ReadOnly: true, Timeout: 30 * 24 * time.Hour}
	// Collect reads a node's part of a support archive. Nothing in the answer is masked yet.
	Collect = rpc.Method[rpc.None, []File]{Name: "diagnose.collect", Step: "collect logs and settings", ReadOnly: true}
)

// These methods look after root's kubeconfig. Hosts' records hold their names.
var (
	SetKubeconfig    = rpc.Method[rpc.None, rpc.None]{Name: "diagnose.setKubeconfig"}
	CheckKubeconfig  = rpc.Method[rpc.None, rpc.None]{Name: "diagnose.checkKubeconfig", ReadOnly: true}
	RemoveKubeconfig = rpc.Method[rpc.None, rpc.None]{Name: "diagnose.removeKubeconfig"}
)

// Handlers serve this package's methods.
func Handlers(system.Systemd) []rpc.Handler {
	return []rpc.Handler{
		Logs.Handle(logs),
		Collect.Handle(collect),
		rpc.Do(SetKubeconfig, setKubeconfig),
		rpc.Do(CheckKubeconfig, checkKubeconfig),
		rpc.Do(RemoveKubeconfig, removeKubeconfig),
	}
}
