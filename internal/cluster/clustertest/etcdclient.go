package clustertest

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/wait"
)

const etcdEndpoint = "127.0.0.1:2379"

var errNoQuorum = errors.New("etcd cannot reach a quorum")

// clients stands for the network.
type clients struct{ *Process }

// reachServer dials as a real client would, and gives do the machine that answers, if that has the client's CA.
func (p *Process) reachServer(ctx context.Context, target connect.Target, address string, ca []byte, do func(*machine) error) error {
	if delay := p.world.Delay; delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	conn, err := target.Dial(context.WithValue(ctx, tunnelKey{}, true), "tcp", address)
	if err != nil {
		return err
	}
	return p.change(func() error {
		m := p.world.machine(conn.(tunnel).server)
		if m == nil {
			return errors.New("connection reset")
		}
		if m.ca != string(ca) {
			return wait.Final(errors.New("the server's certificate is signed by an unknown authority"))
		}
		return p.world.etcdOf(m).unlessFull(func() error { return do(m) })
	})
}

type etcdClient struct {
	*Process
	target   connect.Target
	versions etcd.Versions
}

func (c clients) Etcd(ctx context.Context, target connect.Target) (connect.Etcd, error) {
	client := &etcdClient{Process: c.Process, target: target}
	err := client.ask(ctx, "Connect", false, func(m *machine, _ *etcdCluster) error {
		client.versions = c.world.versions(m)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return client, nil
}

func (c *etcdClient) name(call string) string { return c.target.Machine.Node + " etcd " + call }

func (c *etcdClient) try(ctx context.Context, do func(*machine, *etcdCluster) error) error {
	return c.reachServer(ctx, c.target, etcdEndpoint, c.target.Credentials.EtcdCA, func(m *machine) error {
		if !c.world.etcdRuns(m) {
			return errors.New("etcd does not answer")
		}
		return do(m, c.world.etcdOf(m))
	})
}

func (c *etcdClient) ask(ctx context.Context, call string, changes bool, do func(*machine, *etcdCluster) error) error {
	return c.call(c.name(call), changes, func() error { return c.try(ctx, do) })
}

func (c *etcdClient) Versions() etcd.Versions { return c.versions }

func (*etcdClient) Close() {}

func (c *etcdClient) Members(ctx context.Context) (members []etcd.Member, err error) {
	err = c.ask(ctx, "Members", false, func(_ *machine, e *etcdCluster) error { members = slices.Clone(e.members); return nil })
	if err != nil {
		return nil, err
	}
	return members, nil
}

func (c *etcdClient) Healthy(ctx context.Context) error {
	return c.ask(ctx, "Healthy", false, func(m *machine, e *etcdCluster) error {
		if e.leader == 0 || e.member(m.data.member).Learner {
			return errNoQuorum
		}
		return nil
	})
}

// Remove lacks the check by which a real etcd may refuse to lose its quorum, so that Strake's own check is tested.
func (c *etcdClient) Remove(ctx context.Context, id uint64) error {
	remove := func(m *machine, e *etcdCluster) error {
		if m.data.member == id {
			return wait.Final(errors.New("a member stops before it can confirm its own removal"))
		}
		if e.leader == 0 {
			return errNoQuorum
		}
		e.members = slices.DeleteFunc(e.members, func(m etcd.Member) bool { return m.ID == id })
		return nil
	}
	return c.call(c.name("Remove"), true, func() error {
		return wait.Until(ctx, time.Minute, pollInterval, func(ctx context.Context) error { return c.try(ctx, remove) })
	})
}

func (c *etcdClient) MoveLeaderAway(ctx context.Context) error {
	return c.ask(ctx, "MoveLeaderAway", true, func(m *machine, e *etcdCluster) error {
		for _, heir := range e.members {
			if e.leader == m.data.member && !heir.Learner && c.world.memberRuns(heir.ID) {
				e.leader = heir.ID
			}
		}
		return nil
	})
}

func (c *etcdClient) FlushLog(ctx context.Context, _ int) error {
	return c.ask(ctx, "FlushLog", true, func(_ *machine, e *etcdCluster) error {
		if e.leader == 0 {
			return errNoQuorum
		}
		e.oldLog = false
		return nil
	})
}

// Snapshot keeps the data in the world, and writes an empty page with its checksum.
func (c *etcdClient) Snapshot(ctx context.Context, to io.Writer) error {
	var taken snapshot
	err := c.ask(ctx, "Snapshot", true, func(_ *machine, e *etcdCluster) error {
		taken = snapshot{taken: time.Now(), storage: e.storage, objects: e.objects.clone()}
		return nil
	})
	if err != nil {
		return err
	}
	c.world.locked(func() { c.world.backups = append(c.world.backups, taken) })
	page := make([]byte, 512)
	sum := sha256.Sum256(page)
	_, err = to.Write(append(page, sum[:]...))
	return err
}

// EtcdData returns the number of the snapshot that was taken for an archive, which is all that the fake's Restore needs.
func (c clients) EtcdData(archive *backup.Archive, _ backup.Member) (data io.Reader, err error) {
	err = c.read("build etcd's data", func() error {
		i := slices.IndexFunc(c.world.backups, func(s snapshot) bool { return !s.taken.Before(archive.Time) })
		if i < 0 {
			return errors.New("the backup is not of this world")
		}
		data = strings.NewReader(strconv.Itoa(i))
		return nil
	})
	return data, err
}

// BackedUp reports whether any snapshot holds a user's record.
func (w *World) BackedUp(record string) (found bool) {
	w.locked(func() {
		found = slices.ContainsFunc(w.backups, func(s snapshot) bool { return slices.Contains(s.objects.records, record) })
	})
	return found
}
