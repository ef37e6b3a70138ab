package host

import (
	"context"
	"errors"

	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Boot is the one that a host is in.
type Boot = agent.Boot

// ErrRebooting is the answer of a host that is on its way down.
const ErrRebooting = agent.ErrRebooting

// ErrThisComputer refuses a reboot that would end the run which is to see it through.
var ErrThisComputer = errors.New("it is the computer that Strake runs on: reboot it from another")

// ReadBoot says which boot a host is in.
func ReadBoot(ctx context.Context, node rpc.Caller) (Boot, error) {
	return agent.ReadBoot.Call(ctx, node, rpc.None{})
}

// Reboot hands the API's address over, stops the pods in order, and has systemd reboot. It does nothing on a host that
// is in another boot, and so reaches no host but the one that it has checked.
func Reboot(ctx context.Context, node rpc.Caller, boot Boot) error {
	if runsIn(agent.CurrentBootID(), boot) {
		return ErrThisComputer
	}
	_, err := agent.Reboot.Call(ctx, node, boot.ID)
	return err
}

// runsIn reports whether a process with that id would end with a boot. Only a container that is known to have another
// first process can share its kernel and be another machine.
func runsIn(own agent.BootID, boot Boot) bool {
	apart := boot.Container && own.InitStarted != "" && own.InitStarted != boot.ID.InitStarted
	return own.Kernel != "" && own.Kernel == boot.ID.Kernel && !apart
}
