package node

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Backups are those that a control plane makes on a schedule. The methods in backup/agent describe each call.
type Backups interface {
	EnableBackups(ctx context.Context, request agent.Enabling) error
	PauseBackups(ctx context.Context) error
	KeepBackupKey(ctx context.Context, key agent.Key) error
	ListBackups(ctx context.Context, folder string) ([]agent.Object, error)
	ReadBackup(ctx context.Context, piece agent.Piece) ([]byte, error)
}

func (n sshNode) EnableBackups(ctx context.Context, request agent.Enabling) error {
	_, err := agent.Enable.Call(ctx, n.agent, request)
	return err
}

func (n sshNode) PauseBackups(ctx context.Context) error {
	_, err := agent.Pause.Call(ctx, n.agent, rpc.None{})
	return err
}

func (n sshNode) KeepBackupKey(ctx context.Context, key agent.Key) error {
	_, err := agent.KeepKey.Call(ctx, n.agent, key)
	return err
}

func (n sshNode) ListBackups(ctx context.Context, folder string) ([]agent.Object, error) {
	return agent.List.Call(ctx, n.agent, folder)
}

func (n sshNode) ReadBackup(ctx context.Context, piece agent.Piece) ([]byte, error) {
	return agent.Read.Call(ctx, n.agent, piece)
}
