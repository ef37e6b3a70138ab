//go:build !linux

package agent

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Run needs Linux.
func Run(context.Context, []string) error { return errors.ErrUnsupported }

// Handlers need Linux.
func Handlers(system.Systemd) []rpc.Handler { return nil }
