// Command strake-node runs on each node. Strake calls it over SSH, and systemd runs its daemons.
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	apiaddress "github.com/strake-k8s/strake/internal/node/apiaddress/agent"
	apiproxy "github.com/strake-k8s/strake/internal/node/apiproxy/agent"
	approver "github.com/strake-k8s/strake/internal/node/approver/agent"
	backup "github.com/strake-k8s/strake/internal/node/backup/agent"
	diagnose "github.com/strake-k8s/strake/internal/node/diagnose/agent"
	disk "github.com/strake-k8s/strake/internal/node/disk/agent"
	ecr "github.com/strake-k8s/strake/internal/node/ecr/agent"
	host "github.com/strake-k8s/strake/internal/node/host/agent"
	kubeadm "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	podnet "github.com/strake-k8s/strake/internal/node/podnet/agent"
	probe "github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	stage "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/node/system"
)

// commands are the subcommands. A daemon returns when ctx ends, which SIGTERM causes.
func commands() map[string]func(ctx context.Context, args []string) error {
	return map[string]func(context.Context, []string) error{
		"call":              call,
		"api-proxy":         apiproxy.Run,
		"take-over-haproxy": apiproxy.TakeOverHAProxy,
		"pod-network":       podnet.Run,
		podnet.PluginName:   podnet.RunPlugin,
		"api-address":       apiaddress.Run,
		"approver":          approver.Run,
		"backup":            backup.Run,
		ecr.PluginName:      ecr.Run,
		disk.GuardCommand:   disk.RestoreGuards,
	}
}

func call(ctx context.Context, _ []string) error {
	systemd := system.PrivateBus{}
	return rpc.Server(slices.Concat(
		host.Handlers(systemd),
		disk.Handlers(systemd),
		kubeadm.Handlers(systemd),
		stage.Handlers(systemd),
		apiproxy.Handlers(systemd),
		apiaddress.Handlers(systemd),
		podnet.Handlers(systemd),
		probe.Handlers(systemd),
		backup.Handlers(systemd),
		diagnose.Handlers(systemd),
	)).ServeProcess(ctx)
}

func main() {
	args := os.Args[1:]
	// The runtime and the kubelet start a plugin by a link that has its name.
	if commands()[filepath.Base(os.Args[0])] != nil {
		args = append([]string{filepath.Base(os.Args[0])}, args...)
	}
	if err := run(args); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	all := commands()
	if len(args) == 0 || all[args[0]] == nil {
		return fmt.Errorf("usage: strake-node %s\nStrake installs and runs this program", strings.Join(slices.Sorted(maps.Keys(all)), "|"))
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return all[args[0]](ctx, args[1:])
}
