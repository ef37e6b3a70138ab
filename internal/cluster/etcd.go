package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/wait"
)

// etcdView is etcd's member list, read apart from the Nodes, and which members answer.
type etcdView struct {
	members []etcd.Member
	healthy map[uint64]bool
	// versions has each member that answered, by its address.
	versions map[netip.Addr]etcd.Versions
}

// at finds a member by its peer address, since one that never started has no name.
func (e etcdView) at(address netip.Addr) (etcd.Member, bool) {
	i := slices.IndexFunc(e.members, func(m etcd.Member) bool { return address.IsValid() && m.PeerAddress == address })
	if i < 0 {
		return etcd.Member{}, false
	}
	return e.members[i], true
}

func (w *world) withEtcd(ctx context.Context, s *site, use func(connect.Etcd) error) error {
	planes := w.controlPlanes()
	if len(planes) == 0 {
		return errNoControlPlane
	}
	// Every member trusts the same CA, and one that is still joining has shown no keys of its own.
	keys := planes[0].get().status.Credentials
	client, err := w.Clients.Etcd(ctx, connect.Target{Machine: s.get().machine, Credentials: keys, Dial: w.tunnel(s)})
	if err != nil {
		return fmt.Errorf("etcd on %s: %w", s.node.Name, err)
	}
	defer client.Close()
	return use(client)
}

// etcdSites returns the machines on which a member may run. One votes well before its join has ended.
func (w *world) etcdSites() []*site {
	return filter(sitesOf(w.followed), func(s *site) bool { return s.node.ControlPlane() && s.get().status.Began })
}

// observeEtcd asks every member at once. The list is that of a healthy one, where there is one.
func (w *world) observeEtcd(ctx context.Context) (etcdView, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var mu sync.Mutex
	var members []etcd.Member
	var healthy []netip.Addr
	versions := map[netip.Addr]etcd.Versions{}
	err := each(ctx, w.etcdSites(), func(ctx context.Context, s *site) error {
		return w.withEtcd(ctx, s, func(client connect.Etcd) error {
			list, err := client.Members(ctx)
			if err != nil {
				return err
			}
			err = client.Healthy(ctx)
			mu.Lock()
			defer mu.Unlock()
			versions[s.get().address] = client.Versions()
			if err == nil {
				members, healthy = list, append(healthy, s.get().address)
			} else if members == nil {
				members = list
			}
			return err
		})
	})
	if members == nil {
		return etcdView{}, errors.Join(errors.New("no control plane's etcd answers"), err)
	}
	seen := etcdView{members: members, healthy: map[uint64]bool{}, versions: versions}
	for _, member := range members {
		seen.healthy[member.ID] = slices.Contains(healthy, member.PeerAddress)
	}
	return seen, nil
}

// awaitEtcd is the health check before a step that touches a control plane: it waits until allowed accepts etcd.
func (w *world) awaitEtcd(ctx context.Context, step *engine.Step, allowed func(etcdView) error) (seen etcdView, err error) {
	err = wait.Until(ctx, readyTimeout, readyInterval, func(ctx context.Context) error {
		if seen, err = w.observeEtcd(ctx); err == nil {
			err = allowed(seen)
		}
		if err != nil {
			step.Notef("waiting for etcd: %v", err)
		}
		return err
	})
	return seen, err
}

// spare waits until etcd can do without a control plane for a while, and takes the lead off it.
func (w *world) spare(ctx context.Context, step *engine.Step, s *site) error {
	_, err := w.awaitEtcd(ctx, step, func(e etcdView) error { return e.canStop(s.get().address) })
	if err != nil {
		return err
	}
	w.moveLeaderAway(ctx, s)
	return nil
}

// canStop lets a cluster of one or two be restarted, since there is no other way to change it.
func (e etcdView) canStop(address netip.Addr) error {
	member, ok := e.at(address)
	if !ok {
		return nil
	}
	if err := etcd.CanStop(e.members, e.healthy, member.ID); !errors.Is(err, etcd.ErrNoSpare) {
		return err
	}
	return nil
}

// moveLeaderAway saves an election. If it fails, there is one.
func (w *world) moveLeaderAway(ctx context.Context, s *site) {
	if !slices.Contains(w.etcdSites(), s) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	_ = w.withEtcd(ctx, s, func(client connect.Etcd) error { return client.MoveLeaderAway(ctx) })
}

// removeMember takes the member that find picks out of etcd, if there is one, once that keeps the quorum.
func (w *world) removeMember(ctx context.Context, step *engine.Step, find func(etcdView) (etcd.Member, bool)) error {
	seen, err := w.awaitEtcd(ctx, step, func(e etcdView) error {
		if member, ok := find(e); ok {
			return etcd.CanRemove(e.members, e.healthy, member.ID)
		}
		return nil
	})
	member, ok := find(seen)
	if err != nil || !ok {
		return err
	}
	for _, s := range w.controlPlanes() {
		if through, ok := seen.at(s.get().address); ok && through.ID != member.ID && seen.healthy[through.ID] {
			step.Notef("removing the etcd member %s", member)
			return w.withEtcd(ctx, s, func(client connect.Etcd) error { return client.Remove(ctx, member.ID) })
		}
	}
	return fmt.Errorf("remove the etcd member %s: %w", member, errNoControlPlane)
}

func (w *world) removeMemberOf(ctx context.Context, step *engine.Step, s *site) error {
	return w.removeMember(ctx, step, func(e etcdView) (etcd.Member, bool) { return e.at(s.get().address) })
}
