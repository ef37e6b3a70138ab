package program

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

//go:embed receive.sh
var receiveScript string

// Caller calls strake-node on a host. Where the host has the right one, a call is one command. Elsewhere a second
// command brings it: to stay if the call changes the host, and otherwise for that call alone.
type Caller struct{ Runner remote.Runner }

// Call implements rpc.Caller.
func (c Caller) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return builtIn().call(ctx, c.Runner, call)
}

func (b *build) call(ctx context.Context, run remote.Runner, call rpc.Outgoing) (json.RawMessage, error) {
	// A program that is missing, too damaged to start, or not the one that units run never begins the call, and is sent again.
	script := fmt.Sprintf("[ %[1]s -ef %[2]s ] && %[1]s call || { status=$?; uname -m; exit $status; }", b.path, system.Program)
	first := rpc.NewExchange(call)
	result, err := Exchange(ctx, run, call, first, script)
	if _, exited := errors.AsType[*remote.ExitError](err); !exited || first.Begun() || len(first.Other) == 0 {
		return result, err
	}

	machine := first.Other[len(first.Other)-1]
	arch, supported := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[machine]
	exit, _ := errors.AsType[*remote.ExitError](err)
	if !supported {
		return nil, fmt.Errorf("%s: its architecture is %q; Strake supports amd64 and arm64", exit.Host, machine)
	}
	program, size, err := b.open(arch)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", exit.Host, err)
	}
	defer program.Close()
	line := remote.Call("install_program", b.path, strconv.FormatInt(size, 10))
	if call.ReadOnly {
		line = remote.Call("run_once", strconv.FormatInt(size, 10))
	}
	return Exchange(ctx, run, call, rpc.NewExchange(call).After(program), receiveScript+line)
}

// Exchange makes one attempt at a call, with a script that starts strake-node.
func Exchange(ctx context.Context, run remote.Runner, call rpc.Outgoing, exchange *rpc.Exchange, script string) (json.RawMessage, error) {
	defer exchange.Close()
	_, err := run.Run(ctx, remote.Command{
		Step: call.Step, Method: call.Method, Script: script, Stdin: exchange, Stdout: exchange, Timeout: call.Timeout,
	})
	exit, exited := errors.AsType[*remote.ExitError](err)
	switch code, failed := exchange.Failure(); {
	case exited && failed:
		return nil, &rpc.Error{Host: exit.Host, Step: exit.Step, Message: strings.ReplaceAll(exit.Stderr, "\n", "\n  "), Code: code}
	case exited && exchange.Begun():
		return nil, fmt.Errorf("%w\n  strake-node ended before it had finished: apply again", err)
	case err != nil:
		return nil, err
	case exchange.Result() == nil:
		return nil, fmt.Errorf("%s: the host's answer was cut short", call.Step)
	}
	return exchange.Result(), nil
}
