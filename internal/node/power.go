package node

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/host"
)

// Power restarts a machine from the inside.
type Power interface {
	// Boot says which boot the machine is in.
	Boot(ctx context.Context) (host.Boot, error)
	// Reboot begins the end of that boot, as host.Reboot describes. Its answer may be lost with the connection.
	Reboot(ctx context.Context, boot host.Boot) error
}

func (n sshNode) Boot(ctx context.Context) (host.Boot, error) { return host.ReadBoot(ctx, n.agent) }

func (n sshNode) Reboot(ctx context.Context, boot host.Boot) error {
	return host.Reboot(ctx, n.agent, boot)
}
