package observe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// WithEtcd lends use a client of the member on a machine.
func (s *Session) WithEtcd(ctx context.Context, m *model.Machine, use func(connect.Etcd) error) error {
	planes := s.ControlPlanes()
	if len(planes) == 0 {
		return model.ErrNoControlPlane
	}
	// Every member trusts the same CA, and one that is still joining has shown no keys of its own.
	keys := s.State(planes[0]).Status.Credentials
	client, err := s.env.Clients.Etcd(ctx, connect.Target{Machine: s.State(m).Instance, Credentials: keys, Dial: s.tunnel(m)})
	if err != nil {
		return fmt.Errorf("etcd on %s: %w", m.Config.Name, err)
	}
	defer client.Close()
	return use(client)
}

// ObserveEtcd asks every member at once. The list is that of a healthy one, where there is one.
func (s *Session) ObserveEtcd(ctx context.Context) (model.Etcd, error) {
	ctx, cancel := context.WithTimeout(ctx, connect.AnswerTimeout)
	defer cancel()
	var mu sync.Mutex
	var members []etcd.Member
	var healthy []netip.Addr
	versions, statuses := map[netip.Addr]etcd.Versions{}, map[netip.Addr]etcd.Status{}
	err := connect.Each(ctx, s.EtcdMachines(), func(ctx context.Context, m *model.Machine) error {
		return s.WithEtcd(ctx, m, func(client connect.Etcd) error {
			list, err := client.Members(ctx)
			if err != nil {
				return err
			}
			status, err := client.Status(ctx)
			if err != nil {
				return err
			}
			status.Quota = cmp.Or(status.Quota, s.State(m).Status.ControlPlane.EtcdQuota())
			err = client.Healthy(ctx)
			mu.Lock()
			defer mu.Unlock()
			versions[s.State(m).Address], statuses[s.State(m).Address] = client.Versions(), status
			if err == nil {
				members, healthy = list, append(healthy, s.State(m).Address)
			} else if members == nil {
				members = list
			}
			return err
		})
	})
	if members == nil {
		return model.Etcd{}, errors.Join(errors.New("no control plane's etcd answers"), err)
	}
	seen := model.Etcd{Members: members, Healthy: map[uint64]bool{}, Versions: versions, Status: statuses}
	for _, member := range members {
		seen.Healthy[member.ID] = slices.Contains(healthy, member.PeerAddress)
	}
	return seen, nil
}
