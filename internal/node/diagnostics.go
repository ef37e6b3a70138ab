package node

import (
	"context"
	"fmt"
	"io"

	"github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Diagnostics reads what helps to find a fault. It changes nothing, and needs neither the API nor containerd.
type Diagnostics interface {
	// Logs passes each line of a log to show, without control characters.
	Logs(ctx context.Context, request agent.LogsRequest, show func(line string)) error
	// Collect returns the node's files for a support archive, unmasked.
	Collect(ctx context.Context) ([]agent.File, error)
}

func (n sshNode) Logs(ctx context.Context, request agent.LogsRequest, show func(string)) error {
	// The stream carries nothing. Its end tells the node that nobody follows the log any more.
	stream, end := io.Pipe()
	defer end.Close()
	_, err := agent.Logs.Call(ctx, n.agent, request, rpc.Stream(stream),
		rpc.Notes(func(format string, args ...any) { show(fmt.Sprintf(format, args...)) }))
	return err
}

func (n sshNode) Collect(ctx context.Context) ([]agent.File, error) {
	return agent.Collect.Call(ctx, n.agent, rpc.None{})
}
