// Package agent is the part of strake-node that makes the scheduled backups.
package agent

import (
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serve this package's methods.
func Handlers(system.Systemd) []rpc.Handler { return nil }
