package clustertest

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/backup/agent"
)

// No file of these tests has a schedule for backups.

func (fakeNode) EnableBackups(context.Context, agent.Enabling) error { return errUnsupported }

func (fakeNode) PauseBackups(context.Context) error { return errUnsupported }

func (fakeNode) KeepBackupKey(context.Context, agent.Key) error { return errUnsupported }

func (fakeNode) ListBackups(context.Context, string) ([]agent.Object, error) {
	return nil, errUnsupported
}

func (fakeNode) ReadBackup(context.Context, agent.Piece) ([]byte, error) { return nil, errUnsupported }
