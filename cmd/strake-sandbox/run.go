package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/clusters"
	"github.com/strake-k8s/strake/internal/sandbox/machines"
)

// run is one `strake-sandbox run`.
type run struct {
	machines, apiServers bool
	delayScale           float64
	signals              chan os.Signal
}

func runCommand(status *int) *cobra.Command {
	var r run
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Start the simulators, run a command that is pointed at them, and clean up",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case len(args) == 0:
				return errors.New("name a command, as in `strake-sandbox run -- strake plan`")
			case r.delayScale < 0 || math.IsNaN(r.delayScale) || math.IsInf(r.delayScale, 0):
				return errors.New("--delay-scale is a number from 0 up")
			}
			*status, err = r.run(cmd.Context(), args)
			return err
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&r.machines, "machines", false, "boot a local machine for each server; needs Linux and root")
	flags.BoolVar(&r.apiServers, "api-servers", false, "run an API server for each managed cluster, also without --machines")
	flags.Float64Var(&r.delayScale, "delay-scale", 0.002, "what the real clouds' delays are multiplied by")
	return command
}

func (r *run) run(ctx context.Context, args []string) (int, error) {
	if _, err := exec.LookPath(args[0]); err != nil {
		return 127, err
	}
	if r.apiServers {
		if err := clusters.Check(); err != nil {
			return 1, err
		}
	}
	if !r.machines && !r.apiServers && slices.Contains(args, "apply") && !slices.ContainsFunc(args, stopsEarly) {
		note("nothing boots here. Except on DECORT, give apply `--until infrastructure`, or the sandbox `--machines`")
	}
	outside := r.machines && os.Args[0] != asIsolated
	if outside {
		if err := prepareMachines(ctx); err != nil {
			return 1, err
		}
	}
	// From here on no signal ends the sandbox, which has to clean up: not even that of a closed pipe.
	r.signals = make(chan os.Signal, 4)
	signal.Notify(r.signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if !outside {
		return r.serve(ctx, args)
	}
	inner := self(ctx, asIsolated, os.Args[1:]...)
	machines.Isolate(inner)
	// No proxy can be reached from there.
	inner.Env = slices.DeleteFunc(os.Environ(), func(v string) bool {
		name, _, _ := strings.Cut(strings.ToLower(v), "=")
		return name == "http_proxy" || name == "https_proxy" || name == "all_proxy"
	})
	runtime.LockOSThread()
	return r.follow(inner)
}

func stopsEarly(arg string) bool { return strings.HasPrefix(arg, "--until") }

func (r *run) serve(ctx context.Context, args []string) (status int, err error) {
	closing := func(done func() error) { err = errors.Join(err, done()) }
	options := sandbox.Options{DelayScale: r.delayScale}
	var (
		whole  clusters.Strake
		folder string
	)
	if r.machines {
		cache, failure := bundle.CacheDir()
		if failure != nil {
			return 1, failure
		}
		host, failure := machines.Open(ctx, cache, report)
		if failure != nil {
			return 1, failure
		}
		defer closing(host.Close)
		options.Machines, whole, folder = host, strake, host.Folder()
	}
	if r.machines || r.apiServers {
		set := clusters.New(ctx, whole, folder, report)
		defer closing(set.Close)
		options.Clusters = set
	}
	box, err := sandbox.Start(ctx, options)
	if err != nil {
		return 1, err
	}
	defer closing(box.Close)
	addSimulators(box)

	command := exec.CommandContext(ctx, args[0], args[1:]...)
	command.Env = box.Environ(os.Environ())
	defer func() {
		for _, fault := range box.Unmet() {
			note(fmt.Sprintf("no call met the fault %s on %s", fault.Kind, cmp.Or(fault.Action, "any action")))
		}
	}()
	return r.follow(command)
}

// follow runs a command to its end, passes signals on to it, and returns its exit status as a shell would.
func (r *run) follow(command *exec.Cmd) (int, error) {
	command.Stdin, command.Stdout, command.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := command.Start(); err != nil {
		return 126, fmt.Errorf("start %s: %w", command.Args[0], err)
	}
	go func() {
		for received := range r.signals {
			// A terminal has sent these to the command too, and to Strake a second Ctrl-C means more than the first.
			if typed := received == os.Interrupt || received == syscall.SIGQUIT; !typed || !inForeground() {
				_ = command.Process.Signal(received) // It may have ended.
			}
		}
	}()
	if err := command.Wait(); command.ProcessState == nil {
		return 1, err
	}
	if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return command.ProcessState.ExitCode(), nil
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == unix.Getpgrp()
}
