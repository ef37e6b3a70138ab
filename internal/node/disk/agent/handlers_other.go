//go:build !linux

package agent

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serves nothing here. Strake imports this package for its types on every platform, but nodes run Linux.
func Handlers(system.Systemd) []rpc.Handler { return nil }

// RestoreGuards needs Linux.
func RestoreGuards(context.Context, []string) error { return errors.ErrUnsupported }
