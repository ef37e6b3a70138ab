package node

import (
	"context"

	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// Objects are those that kubeadm puts into the cluster.
type Objects interface {
	Objects(ctx context.Context, ca []byte) (kubeadm.Objects, error)
	IssueSuperuser(ctx context.Context) ([]byte, error)
}
