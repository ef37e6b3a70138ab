package sandboxed

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// testBinary is the running test, as every command in the throw-away root can reach it.
const testBinary = "/proc/self/fd/3"

// Main is the TestMain of a package whose tests make calls to a Host. The test's own program serves them, inside the
// throw-away root, with these handlers and with Systemd.
func Main(m *testing.M, handlers ...func(system.Systemd) []rpc.Handler) {
	if len(os.Args) != 2 || os.Args[1] != "call" {
		os.Exit(m.Run())
	}
	var server rpc.Server
	for _, more := range handlers {
		server = append(server, more(Systemd{})...)
	}
	if err := server.ServeProcess(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Call implements rpc.Caller, in a package whose TestMain is Main.
func (h *Host) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return program.Exchange(ctx, h, call, rpc.NewExchange(call), "exec -a strake-node "+testBinary+" call")
}

// Systemd is system.Systemd by way of the systemctl on PATH, which in a Host is the stand-in.
type Systemd struct{}

func runSystemctl(ctx context.Context, args ...string) error {
	_, err := system.Run(ctx, "systemctl", args...)
	return err
}

// Do implements system.Systemd.
func (Systemd) Do(ctx context.Context, verb system.Verb, unit string) error {
	if runSystemctl(ctx, string(verb), "--", unit) != nil {
		return verb.Failed(ctx, unit)
	}
	return nil
}

// Unit implements system.Systemd.
func (Systemd) Unit(ctx context.Context, name string) (system.Unit, error) {
	out, err := system.Run(ctx, "systemctl", "show", "--", name)
	shown := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		shown[key] = value
	}
	pid, _ := strconv.Atoi(shown["MainPID"])
	return system.Unit{
		Loaded: shown["LoadState"] != "not-found", ActiveState: shown["ActiveState"], UnitFileState: shown["UnitFileState"],
		Type: shown["Type"], Result: shown["Result"], RemainAfterExit: shown["RemainAfterExit"] == "yes", MainPID: pid,
	}, err
}

// Enable implements system.Systemd.
func (Systemd) Enable(ctx context.Context, units ...string) error {
	return runSystemctl(ctx, append([]string{"enable", "--quiet", "--no-reload", "--"}, units...)...)
}

// Disable implements system.Systemd.
func (Systemd) Disable(ctx context.Context, units ...string) error {
	return runSystemctl(ctx, append([]string{"disable", "--quiet", "--no-reload", "--"}, units...)...)
}

// ResetFailed implements system.Systemd.
func (Systemd) ResetFailed(ctx context.Context, unit string) error {
	return runSystemctl(ctx, "reset-failed", "--", unit)
}

// DaemonReload implements system.Systemd.
func (Systemd) DaemonReload(ctx context.Context) error { return runSystemctl(ctx, "daemon-reload") }

// Stopping is the file that makes a Host say that it is shutting down.
const Stopping = "/run/sandbox/stopping"

// Reboot implements system.Systemd. It only writes Stopping, and runs no program.
func (Systemd) Reboot(context.Context) error { return os.WriteFile(Stopping, nil, 0o644) }

// State implements system.Systemd.
func (Systemd) State(context.Context) (string, []string, error) {
	if system.Exists(Stopping) {
		return "stopping", nil, nil
	}
	unit, err := system.ReadOptional("/run/sandbox/booting")
	if unit == "" {
		return "running", nil, err
	}
	return "starting", strings.Fields(unit), nil
}
