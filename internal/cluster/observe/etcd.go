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
	var healthy []netip.Addr
	seen := model.Etcd{
		Healthy: map[uint64]bool{}, Versions: map[netip.Addr]etcd.Versions{}, Status: map[netip.Addr]etcd.Status{}, Faults: map[netip.Addr]error{},
	}
	err := connect.Each(ctx, s.EtcdMachines(), func(ctx context.Context, m *model.Machine) error {
		answer, err := s.askMember(ctx, m)
		mu.Lock()
		defer mu.Unlock()
		address := s.State(m).Address
		if answer.members != nil {
			seen.Versions[address], seen.Status[address] = answer.versions, answer.status
		}
		if err == nil || seen.Members == nil {
			seen.Members = answer.members
		}
		if err == nil {
			healthy = append(healthy, address)
		} else {
			seen.Faults[address] = err
		}
		return err
	})
	if seen.Members == nil {
		return model.Etcd{}, errors.Join(errors.New("no control plane's etcd answers"), err)
	}
	for _, member := range seen.Members {
		seen.Healthy[member.ID] = slices.Contains(healthy, member.PeerAddress)
	}
	return seen, nil
}

type memberAnswer struct {
	members  []etcd.Member
	versions etcd.Versions
	status   etcd.Status
}

// askMember returns an error unless the member is healthy. One that is not may still have answered.
func (s *Session) askMember(ctx context.Context, m *model.Machine) (answer memberAnswer, err error) {
	err = s.WithEtcd(ctx, m, func(client connect.Etcd) error {
		members, err := client.Members(ctx)
		if err != nil {
			return err
		}
		status, err := client.Status(ctx)
		if err != nil {
			return err
		}
		status.Quota = cmp.Or(status.Quota, s.State(m).Status.ControlPlane.EtcdQuota())
		answer = memberAnswer{members, client.Versions(), status}
		return client.Healthy(ctx)
	})
	return answer, err
}

// ForDefragment reads the hosts and etcd, and refuses a foreign or stale state.
func ForDefragment(ctx context.Context, env *Env) (*model.Snapshot, model.Etcd, error) {
	s, err := readKubernetes(ctx, env)
	if err != nil {
		return nil, model.Etcd{}, err
	}
	if err := cmp.Or(env.Identity.RefuseForeign(), s.RefuseStaleState()); err != nil {
		return nil, model.Etcd{}, err
	}
	seen, err := s.ObserveEtcd(ctx)
	return s.finish(), seen, err
}
