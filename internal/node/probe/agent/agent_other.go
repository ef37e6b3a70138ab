//go:build !linux

package agent

import (
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers need Linux.
func Handlers(system.Systemd) []rpc.Handler { return nil }
