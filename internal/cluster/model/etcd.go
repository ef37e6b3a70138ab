package model

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/kube/etcd"
)

// Etcd is etcd's member list, read apart from the Nodes, and which members answer.
type Etcd struct {
	Members []EtcdMember
	Healthy map[uint64]bool
	// Versions has each member that answered, by its address.
	Versions map[netip.Addr]etcd.Versions
	// Status has the same members, each with its quota.
	Status map[netip.Addr]etcd.Status
	// Faults says, of each member that was asked and is not healthy, why not.
	Faults map[netip.Addr]error
}

// At finds a member by its peer address, since one that never started has no name.
func (e Etcd) At(address netip.Addr) (etcd.Member, bool) {
	i := slices.IndexFunc(e.Members, func(m etcd.Member) bool { return address.IsValid() && m.PeerAddress == address })
	if i < 0 {
		return etcd.Member{}, false
	}
	return e.Members[i], true
}

// CanStop lets a cluster of one or two be restarted, since there is no other way to change it.
func (e Etcd) CanStop(address netip.Addr) error {
	member, ok := e.At(address)
	if !ok {
		return nil
	}
	if err := etcd.CanStop(e.Members, e.Healthy, member.ID); !errors.Is(err, etcd.ErrNoSpare) {
		return err
	}
	return nil
}

// CanGoBack reports whether the members' answers show that one can get its old minor version again.
func (e Etcd) CanGoBack(address netip.Addr, oldTag string) bool {
	if len(e.Versions) == 0 || oldTag == "" {
		return false
	}
	allNew := true
	for _, versions := range e.Versions {
		if etcd.Older(oldTag, versions.Storage) {
			return false
		}
		allNew = allNew && !etcd.SameMinor(oldTag, versions.Server)
	}
	// Once all members work with the new version, they convert their data at any moment.
	member, _ := e.At(address)
	return !allNew || !e.Healthy[member.ID]
}

// CanRemove returns an error if removing a member would cost the quorum.
func (e Etcd) CanRemove(member EtcdMember) error {
	return etcd.CanRemove(e.Members, e.Healthy, member.ID)
}
