package model

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/disk"
)

// DefragmentEtcd drops etcd's history, gives each member's free space back, and ends a full etcd's refusal of writes.
// It needs no API.
type DefragmentEtcd struct{ op }

// RaiseQuota says how etcd gets more room.
const RaiseQuota = "raise quota-backend-bytes under kubernetes.kubeadm.cluster.etcd.local.extraArgs, and run `strake apply`"

// Full reports whether etcd refuses writes for lack of space.
func (e Etcd) Full() bool {
	for _, status := range e.Status {
		if status.Full() {
			return true
		}
	}
	return false
}

// CanDefragment returns an error unless every voter is healthy, since each stops serving in its turn. A full etcd
// takes no writes as it is, so a quorum will do there.
func (e Etcd) CanDefragment() error {
	voters := Filter(e.Members, func(m EtcdMember) bool { return !m.Learner })
	var down []string
	for _, member := range voters {
		if !e.Healthy[member.ID] {
			down = append(down, member.String())
		}
	}
	if len(down) == 0 || e.Full() && 2*len(down) < len(voters) {
		return nil
	}
	return fmt.Errorf("etcd is not healthy on %s: repair or replace that first", strings.Join(down, ", "))
}

// CheckRoomToDefragment returns an error if a member's disk cannot hold the copy of the database that etcd writes.
func (v View) CheckRoomToDefragment(e Etcd) error {
	for _, m := range v.EtcdMachines() {
		needed := e.Status[v.State(m).Address].InUse
		if free, known := disk.FreeForEtcd(v.State(m).Facts); known && free < needed {
			return fmt.Errorf("etcd's disk on %s has %s free, and a defragmentation writes a copy of up to %s there: make room first",
				m.Config.Name, Bytes(free), Bytes(needed))
		}
	}
	return nil
}

// CheckRoom returns an error if a member that answered has no room for another write.
func (e Etcd) CheckRoom() error {
	var tight []string
	for _, member := range e.Members {
		if status := e.Status[member.PeerAddress]; !status.Fits() {
			tight = append(tight, fmt.Sprintf("%s has %s", member, EtcdUsage(status)))
		}
	}
	if len(tight) == 0 {
		return nil
	}
	return fmt.Errorf("etcd's data leaves no room in its quota (%s): %s", strings.Join(tight, ", "), RaiseQuota)
}

// EtcdUsage describes the size of a member's database, such as "1.9 GiB of 2.0 GiB".
func EtcdUsage(status etcd.Status) string {
	if status.Quota <= 0 {
		return Bytes(status.Size)
	}
	return Bytes(status.Size) + " of " + Bytes(status.Quota)
}

// Bytes writes a size for people.
func Bytes(size int64) string { return humanize.IBytes(uint64(size)) }
