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

// RunPlugin needs Linux.
func RunPlugin(context.Context, []string) error { return errors.ErrUnsupported }

// Forget needs Linux.
func Forget(context.Context, system.Systemd) error { return errors.ErrUnsupported }

// Handlers need Linux.
func Handlers(system.Systemd) []rpc.Handler { return nil }

// RemoveKubeProxy needs Linux.
func RemoveKubeProxy() error { return errors.ErrUnsupported }
