package clustertest

import (
	"context"
	"reflect"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/wait"
)

// emptySize is that of a new cluster's database.
const emptySize = 4 << 20

// etcdSpace is what takes up room in every member's database.
type etcdSpace struct {
	// data is the users', and history what a compaction turns into each member's free pages.
	data, history int64
	// full is the NOSPACE alarm.
	full bool
}

// FillEtcd adds bytes of current data and of old revisions. At the quota, which is 2 GiB by default, the API's writes fail.
func (w *World) FillEtcd(data, history int64) {
	w.locked(func() {
		e := w.serving()
		e.space.data += data
		e.space.history += history
	})
}

// EtcdIsFull reports whether etcd has its NOSPACE alarm.
func (w *World) EtcdIsFull() (full bool) {
	w.locked(func() { full = w.findEtcd(isFull) != nil })
	return full
}

func isFull(e *etcdCluster) bool { return e.inUse && e.space.full }

func (e *etcdCluster) used() int64 { return emptySize + e.space.data + e.space.history }

// checkQuota raises the alarm as the next write would. A member's quota is the one that its control plane has recorded.
func (e *etcdCluster) checkQuota(m *machine) {
	if quota := m.controlPlaneValues.EtcdQuota(); m.controlPlaneValues != nil && quota > 0 && e.used()+m.data.free >= quota {
		e.space.full = true
	}
}

// unlessFull runs a request to the API, and takes back what it wrote to a full etcd.
func (e *etcdCluster) unlessFull(request func() error) error {
	if e == nil || !e.space.full {
		return request()
	}
	before := e.objects.clone()
	if err := request(); reflect.DeepEqual(before, e.objects.clone()) {
		return err
	}
	e.objects = before
	return wait.Final(kube.ErrEtcdFull)
}

// Status leaves the quota out, as 3.5 does.
func (c *etcdClient) Status(ctx context.Context) (status etcd.Status, err error) {
	err = c.ask(ctx, "Status", false, func(m *machine, e *etcdCluster) error {
		status = etcd.Status{Leader: e.leader == m.data.member, Size: e.used() + m.data.free, InUse: e.used()}
		if e.space.full {
			status.Alarms = []etcd.Alarm{etcd.NoSpace}
		}
		return nil
	})
	return status, err
}

func (c *etcdClient) Compact(ctx context.Context) error {
	return c.ask(ctx, "Compact", true, func(_ *machine, e *etcdCluster) error {
		if e.leader == 0 {
			return errNoQuorum
		}
		for _, m := range c.world.machines {
			if m.data.cluster == e.id {
				m.data.free += e.space.history
			}
		}
		e.space.history = 0
		return nil
	})
}

func (c *etcdClient) Defragment(ctx context.Context) error {
	return c.ask(ctx, "Defragment", true, func(m *machine, e *etcdCluster) error {
		if up, voters := c.world.votes(e); up < voters && !e.space.full && !c.world.faulted {
			c.world.violate("etcd on %s was defragmented while another member was down", m.Node)
		}
		m.data.free = 0
		return nil
	})
}

func (c *etcdClient) AllowWrites(ctx context.Context) error {
	return c.ask(ctx, "AllowWrites", true, func(_ *machine, e *etcdCluster) error {
		if e.leader == 0 {
			return errNoQuorum
		}
		e.space.full = false
		return nil
	})
}
