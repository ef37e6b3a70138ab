package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Handlers serves this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler {
	return []rpc.Handler{rpc.Do(Upgrade, func(ctx context.Context, _ rpc.None) error { return upgrade(ctx, systemd) })}
}

func upgrade(ctx context.Context, systemd system.Systemd) error {
	unit, err := systemd.Unit(ctx, Unit)
	if err != nil || unit.MainPID == 0 {
		return err
	}
	running, runningErr := os.Stat(fmt.Sprintf("/proc/%d/exe", unit.MainPID))
	installed, installedErr := os.Stat(system.Program)
	if runningErr == nil && installedErr == nil && os.SameFile(running, installed) {
		return nil
	}
	// The new unit's ExecStop must be the one that stops the old program.
	if err := systemd.DaemonReload(ctx); err != nil {
		return err
	}
	// systemd finishes the job even if this process is killed, and keeps stored sockets only within one job.
	return systemd.Do(ctx, system.Restart, Unit)
}

// Run is the proxy. When ctx ends, it leaves its connections for its successor.
func Run(ctx context.Context, args []string) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	config, err := readConfig(args)
	if err != nil {
		return err
	}
	listener, inherited, err := inheritSockets()
	if err != nil {
		return err
	}
	if listener == nil {
		if listener, err = net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(config.Listen)); err != nil {
			return err
		}
	}
	// Stored from the start, the listener outlasts a crash too.
	if err := errors.Join(storeSocket(listenerName, listener), notify("READY=1")); err != nil {
		return err
	}

	var servers pool
	servers.set(ctx, config.Servers)
	go func() {
		for range reloads {
			if config, err := readConfig(args); err != nil {
				log.Printf("keeping the old servers: %v", err)
			} else {
				servers.set(ctx, config.Servers)
			}
		}
	}()
	return storeConnections(serve(ctx, listener, &servers, inherited))
}

func readConfig(args []string) (config Config, err error) {
	if len(args) != 1 {
		return config, errors.New("name the proxy's configuration file, and nothing else")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return config, err
	}
	if err := json.Unmarshal(text, &config); err != nil {
		return config, fmt.Errorf("%s: %w", args[0], err)
	}
	return config, nil
}
