package lab

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local"
	"github.com/strake-k8s/strake/internal/wait"
)

// ErrNotRunning means that a node has no machine that runs.
var ErrNotRunning = errors.New("its machine is not running")

// process returns the first process of a node's local machine.
func (l Lab) process(node string) (int, error) {
	records, err := filepath.Glob(l.Path("machines", "*", "machines", "*.json"))
	if err != nil {
		return 0, err
	}
	// An apply may be deleting or stopping any of them.
	for _, path := range records {
		var record struct{ ID, Node string }
		if data, _ := os.ReadFile(path); json.Unmarshal(data, &record) != nil || record.Node != node {
			continue
		}
		data, _ := os.ReadFile(filepath.Join(strings.TrimSuffix(path, ".json"), "pid"))
		pid, _ := strconv.Atoi(strings.TrimSpace(string(data)))
		if runsIn(pid, record.ID) {
			return pid, nil
		}
	}
	return 0, fmt.Errorf("%s: %w", node, ErrNotRunning)
}

// runsIn tells a machine's process from a later one with the same number.
func runsIn(pid int, machine string) bool {
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Contains(string(cgroups), "strake-"+machine) && len(command) > 0
}

// Kill ends a node's machine as a power cut would.
func (l Lab) Kill(ctx context.Context, node string) error {
	pid, err := l.process(node)
	if err != nil {
		return err
	}
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return fmt.Errorf("%s: %w", node, ErrNotRunning)
	}
	return wait.Until(ctx, time.Minute, wait.Interval, func(context.Context) error {
		if now, _ := l.process(node); now == pid {
			return errors.New("it still runs")
		}
		return nil
	})
}

// Cut drops all of a machine's traffic for a while.
func (l Lab) Cut(ctx context.Context, node string, span time.Duration) error {
	pid, err := l.process(node)
	if err != nil {
		return err
	}
	const script = `nft 'table inet cut { chain in { type filter hook prerouting priority -400; iifname eth0 drop; }; ` +
		`chain out { type filter hook postrouting priority 400; oifname eth0 drop; }; }'; sleep "$1"; nft delete table inet cut`
	_, err = Output(exec.CommandContext(ctx, "nsenter", "--net", "--target", strconv.Itoa(pid), "sh", "-ec", script, "cut", fmt.Sprint(span.Seconds())))
	return err
}

// Addresses lists a machine's addresses as `ip` does. It does not go through the machine's network.
func (l Lab) Addresses(ctx context.Context, node string) (string, error) {
	pid, err := l.process(node)
	if err != nil {
		return "", err
	}
	return Output(exec.CommandContext(ctx, "nsenter", "--net", "--target", strconv.Itoa(pid), "ip", "-brief", "address"))
}

// Lose deletes nodes' machines behind the cluster's back, as someone at a cloud's console would.
func (l Lab) Lose(ctx context.Context, nodes ...string) error {
	file, err := l.File()
	if err != nil {
		return err
	}
	// The provider takes its folder from the environment.
	if err := os.Setenv("STRAKE_LOCAL_DIR", l.Path("machines")); err != nil {
		return err
	}
	owner := &provider.Owner{}
	machines, err := local.Definition().Open(provider.Env{Cluster: file, Owner: owner})
	if err != nil {
		return err
	}
	// A first listing tells the cluster's id.
	if _, err := machines.Observe(ctx, provider.Request{}); err != nil {
		return err
	}
	for _, object := range owner.Census().Foreign {
		owner.ID = object.ClusterID
	}
	seen, err := machines.Observe(ctx, provider.Request{})
	for _, machine := range seen.Machines {
		if slices.Contains(nodes, machine.Node) {
			err = errors.Join(err, machines.Delete(ctx, nil, machine, provider.Request{}))
		}
	}
	return err
}

// File reads the lab's file, which is for the local provider.
func (l Lab) File() (*config.Cluster, error) {
	return config.Load(l.Path("cluster.yaml"), []config.Rules{local.Definition().Rules})
}

// KillApplyAt starts an apply, and kills it with SIGKILL a while after a line of its progress holds text.
func (l Lab) KillApplyAt(ctx context.Context, text string, after time.Duration, flags ...string) error {
	return l.KillAt(ctx, text, after, append([]string{"apply", "--yes"}, flags...)...)
}

// KillAt is KillApplyAt for any command that runs a plan.
func (l Lab) KillAt(ctx context.Context, text string, after time.Duration, args ...string) error {
	apply := l.Command(ctx, append(args, "--verbose")...)
	progress, err := apply.StderrPipe()
	if err != nil {
		return err
	}
	if err := apply.Start(); err != nil {
		return err
	}
	var seen strings.Builder
	var timer *time.Timer
	for lines := bufio.NewScanner(progress); lines.Scan(); {
		if fmt.Fprintln(&seen, lines.Text()); timer == nil && strings.Contains(lines.Text(), text) {
			timer = time.AfterFunc(after, func() { _ = apply.Process.Kill() })
		}
	}
	if err := apply.Wait(); apply.ProcessState.Exited() {
		return errors.Join(fmt.Errorf("%s ended before it could be killed at %q:\n%s", args[0], text, &seen), err)
	}
	return nil
}
