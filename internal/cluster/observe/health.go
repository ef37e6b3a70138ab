package observe

import (
	"context"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/kube"
)

// Inside is what a status reads of the API and of etcd. Either may answer without the other.
type Inside struct {
	Nodes     map[string]kube.Node
	Workloads []kube.SystemWorkload
	APIErr    error

	Etcd    model.Etcd
	EtcdErr error
}

// ObserveInside asks both at once.
func (s *Session) ObserveInside(ctx context.Context) (inside Inside) {
	var reading sync.WaitGroup
	reading.Go(func() { inside.Etcd, inside.EtcdErr = s.ObserveEtcd(ctx) })
	client, err := s.AskAPI(ctx)
	if inside.APIErr = err; err == nil {
		defer client.Close()
		inside.Nodes, inside.Workloads, inside.APIErr = connect.ReadHealth(ctx, client)
	}
	reading.Wait()
	return inside
}
