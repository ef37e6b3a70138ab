package clustertest

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// etcdCluster is one etcd, and so one Kubernetes cluster. An init that is tried again makes another, as does a restore.
type etcdCluster struct {
	id int
	ca string
	// restored tells it from the cluster that its backup was of, which has the same CA.
	restored bool
	members  []etcd.Member
	leader   uint64
	// storage is the minor version of the data's format. It follows the oldest member's.
	storage int
	// oldLog says that the log may have entries which early releases of 3.7 crash on.
	oldLog bool
	// revision counts the acknowledged writes. Kubernetes writes whenever there is a quorum.
	revision int
	objects  objects
	space    etcdSpace

	// inUse is set once a control plane has finished starting it, and until it is given up.
	inUse bool
	// hadQuorum is what the last check found.
	hadQuorum bool
}

// etcdData is a member's data folder. It is zero where there is none.
type etcdData struct {
	cluster  int
	member   uint64
	revision int
	// free is the bytes that a defragmentation gives back.
	free int64
}

type snapshot struct {
	taken   time.Time
	storage int
	objects objects
}

// minor returns the minor number of a version or an image tag.
func minor(version string) int {
	_, rest, _ := strings.Cut(version, ".")
	digits, _, _ := strings.Cut(rest, ".")
	n, _ := strconv.Atoi(digits)
	return n
}

func (w *World) findEtcd(match func(*etcdCluster) bool) *etcdCluster {
	if i := slices.IndexFunc(w.etcds, match); i >= 0 {
		return w.etcds[i]
	}
	return nil
}

// etcdOf returns the cluster whose data a machine has, or nil.
func (w *World) etcdOf(m *machine) *etcdCluster {
	return w.findEtcd(func(e *etcdCluster) bool { return e.id == m.data.cluster })
}

func (e *etcdCluster) member(id uint64) *etcd.Member {
	if i := slices.IndexFunc(e.members, func(m etcd.Member) bool { return m.ID == id }); i >= 0 {
		return &e.members[i]
	}
	return nil
}

func (e *etcdCluster) memberAt(address netip.Addr) *etcd.Member {
	if i := slices.IndexFunc(e.members, func(m etcd.Member) bool { return m.PeerAddress == address }); i >= 0 {
		return &e.members[i]
	}
	return nil
}

func (w *World) addMember(e *etcdCluster, address netip.Addr, learner bool) uint64 {
	// Real IDs are hashes, and a plan counts on small ones being free.
	id := 0x1000 + uint64(w.next())
	url := kubeadm.Node{Address: address}.PeerURL()
	e.members = append(e.members, etcd.Member{ID: id, PeerURL: url, PeerAddress: address, Learner: learner})
	return id
}

// bootstrapEtcd makes a machine one of the first members of a new etcd, which all that have its CA share.
func (w *World) bootstrapEtcd(m *machine, planes []kubeadm.Node) error {
	e := w.findEtcd(func(e *etcdCluster) bool { return e.ca == m.ca && !e.restored })
	if e == nil {
		version := minor(m.manifests[etcdPod].tag)
		e = &etcdCluster{id: w.next(), ca: m.ca, storage: version, oldLog: version < 7, objects: objects{}.clone()}
		for _, plane := range planes {
			w.addMember(e, plane.Address, false)
		}
		w.etcds = append(w.etcds, e)
	}
	member := e.memberAt(m.PrivateAddress)
	if member == nil || member.Started {
		return errors.New("etcd: the member is not among the first, or has been bootstrapped already")
	}
	m.data = etcdData{cluster: e.id, member: member.ID}
	return nil
}

func (w *World) restoreEtcd(m *machine, from snapshot) {
	e := &etcdCluster{id: w.next(), restored: true, storage: from.storage, objects: from.objects.clone()}
	m.data = etcdData{cluster: e.id, member: w.addMember(e, m.PrivateAddress, false)}
	w.etcds = append(w.etcds, e)
}

// addLearner keeps etcd's checks of a new member.
func (w *World) addLearner(m *machine) error {
	e := w.apiOf(m)
	switch {
	case e == nil:
		return waitingError{errors.New("the node cannot reach the API")}
	case e.memberAt(m.PrivateAddress) != nil:
		return errors.New("etcd has a member with this peer URL already")
	case slices.ContainsFunc(e.members, func(m etcd.Member) bool { return m.Learner }):
		return waitingError{errors.New("etcd has too many learners")}
	}
	if up, voters := w.votes(e); up < voters {
		return waitingError{errors.New("etcd takes no new member while one is down")}
	}
	m.data = etcdData{cluster: e.id, member: w.addMember(e, m.PrivateAddress, true)}
	return nil
}

func (w *World) promote(m *machine) error {
	e := w.etcdOf(m)
	if !w.etcdRuns(m) || !w.hasQuorum(e) {
		return waitingError{errors.New("the learner is not in sync with a leader")}
	}
	e.member(m.data.member).Learner = false
	return nil
}

// etcdStarts reports whether an image can open a machine's data. It is Strake's fault if it cannot.
func (w *World) etcdStarts(m *machine, tag string) bool {
	m.lastEtcd = tag
	switch e := w.etcdOf(m); {
	case e == nil:
	case minor(tag) < e.storage || minor(tag) > e.storage+1:
		w.violate("etcd %s on %s cannot open data in the format of 3.%d", tag, m.Node, e.storage)
	case e.oldLog && etcd.NeedsFreshLog(tag):
		w.violate("etcd %s on %s crashes on the old entries of its log", tag, m.Node)
	default:
		return true
	}
	return false
}

// etcdRuns reports whether a machine's member is up and can talk to others. One that has been removed exits.
func (w *World) etcdRuns(m *machine) bool {
	e := w.etcdOf(m)
	return e != nil && m.up(etcdPod) && e.member(m.data.member) != nil && time.Now().Before(m.certsExpiry)
}

// holder returns the machine that has a member's data, or nil.
func (w *World) holder(member uint64) *machine {
	return w.find(func(m *machine) bool { return m.data.member == member })
}

func (w *World) memberRuns(member uint64) bool {
	m := w.holder(member)
	return m != nil && w.etcdRuns(m)
}

func (w *World) votes(e *etcdCluster) (up, voters int) {
	for _, member := range e.members {
		if member.Learner {
			continue
		}
		if voters++; w.memberRuns(member.ID) {
			up++
		}
	}
	return up, voters
}

func (w *World) hasQuorum(e *etcdCluster) bool {
	up, voters := w.votes(e)
	return up > voters/2
}

// replicate elects a leader and commits a write, if there is a quorum.
func (w *World) replicate(e *etcdCluster) {
	if !w.hasQuorum(e) {
		e.leader = 0
		return
	}
	e.revision++
	oldest := e.storage + 1
	for i := range e.members {
		member := &e.members[i]
		if !w.memberRuns(member.ID) {
			oldest = e.storage
			continue
		}
		m := w.holder(member.ID)
		member.Name, member.Started, m.data.revision = m.Node, true, e.revision
		e.checkQuota(m)
		oldest = min(oldest, minor(m.pods[etcdPod].tag))
		if !member.Learner && (e.leader == 0 || !w.memberRuns(e.leader)) {
			e.leader = member.ID
		}
	}
	e.storage = max(e.storage, oldest)
}

func (w *World) versions(m *machine) etcd.Versions {
	server, _, _ := strings.Cut(m.pods[etcdPod].tag, "-")
	if minor(server) < 6 {
		return etcd.Versions{Server: server}
	}
	return etcd.Versions{Server: server, Storage: fmt.Sprintf("3.%d.0", w.etcdOf(m).storage)}
}
