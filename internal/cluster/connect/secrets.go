package connect

import (
	"context"

	"github.com/strake-k8s/strake/internal/engine"
)

// Secrets changes how they are stored, and never reads one.
type Secrets interface {
	RewriteSecrets(ctx context.Context, step *engine.Step) error
}

// EtcdSecrets tells how they are stored.
type EtcdSecrets interface {
	SecretsKeys(ctx context.Context, prefix string) ([]string, error)
}
