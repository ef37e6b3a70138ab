package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// A cluster is real etcd members that want client certificates, as kubeadm's do.
type cluster struct {
	t             *testing.T
	ca, cert, key []byte
	program       string
	flags         []string
	members       []*member
}

type member struct {
	*Client
	process             *cplane.Process
	id                  uint64
	name, address, peer string
	args                []string
}

func start(t *testing.T, size int) *cluster { return startOf(t, "etcd", size) }

func startOf(t *testing.T, program string, size int, flags ...string) *cluster {
	t.Parallel()
	ca := cplane.NewCA(t)
	c := &cluster{t: t, ca: ca.PEM, program: program, flags: append(flags, "--client-cert-auth")}
	c.cert, c.key = ca.Issue(t, "etcd")
	for flag, content := range map[string][]byte{"--trusted-ca-file": c.ca, "--cert-file": c.cert, "--key-file": c.key} {
		path := filepath.Join(t.TempDir(), "pem")
		testenv.Must(t, os.WriteFile(path, content, 0o600))
		c.flags = append(c.flags, flag, path)
	}
	for i := range size {
		c.members = append(c.members, &member{name: fmt.Sprint("control-", i+1), peer: "http://" + cplane.FreeAddress(t)})
	}
	for _, m := range c.members {
		c.run(m, "new")
	}
	for _, m := range c.members {
		c.await(m)
		m.process.Await(t, m.Healthy)
	}
	return c
}

func (c *cluster) run(m *member, state string) {
	var peers []string
	for _, other := range c.members {
		peers = append(peers, other.name+"="+other.peer)
	}
	m.address = cplane.FreeAddress(c.t)
	m.args = append(slices.Clone(c.flags), "--name", m.name, "--data-dir", filepath.Join(c.t.TempDir(), "data"),
		"--listen-client-urls", "https://"+m.address, "--advertise-client-urls", "https://"+m.address,
		"--listen-peer-urls", m.peer, "--initial-advertise-peer-urls", m.peer,
		"--initial-cluster", strings.Join(peers, ","), "--initial-cluster-state", state)
	m.process = cplane.Run(c.t, c.program, m.args...)
}

// connect names an endpoint that only the dialer can reach, as with a tunnel.
func (c *cluster) connect(ctx context.Context, m *member, ca []byte) (*Client, error) {
	return Connect(ctx, "https://127.0.0.1:1", ca, c.cert, c.key, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, m.address)
	})
}

func (c *cluster) await(m *member) {
	m.process.Await(c.t, func(ctx context.Context) (err error) {
		m.Client, err = c.connect(ctx, m, c.ca)
		return err
	})
	c.t.Cleanup(m.Close)
	status, err := m.status(c.t.Context())
	testenv.Must(c.t, err)
	m.id = status.Header.MemberId
}

// add does the first half of kubeadm's join.
func (c *cluster) add(peer string) {
	c.members[0].process.Await(c.t, func(ctx context.Context) error {
		_, err := c.members[0].api.MemberAddAsLearner(ctx, []string{peer})
		return err
	})
}

func (c *cluster) join(name, peer string) {
	c.add(peer)
	m := &member{name: name, peer: peer}
	c.members = append(c.members, m)
	c.run(m, "existing")
	c.await(m)
	m.process.Await(c.t, func(ctx context.Context) error {
		_, err := c.members[0].api.MemberPromote(ctx, m.id)
		return err
	})
	m.process.Await(c.t, m.Healthy)
}

func (c *cluster) list() []Member {
	members, err := c.members[0].Members(c.t.Context())
	testenv.Must(c.t, err)
	return members
}

func (c *cluster) wantMembersMatch() {
	c.t.Helper()
	c.members[0].process.Await(c.t, c.members[0].Healthy)
	got := c.list()
	for _, m := range c.members {
		want := Member{ID: m.id, Name: m.name, PeerURL: m.peer, PeerAddress: netip.MustParseAddr("127.0.0.1"), Started: true}
		if len(got) != len(c.members) || !slices.Contains(got, want) {
			c.t.Fatalf("%#v is not one of %d in %#v", want, len(c.members), got)
		}
	}
}

func TestAStaleLearnerIsRemoved(t *testing.T) {
	c, ctx := start(t, 1), t.Context()
	first, unused := c.members[0], "http://"+cplane.FreeAddress(t)
	c.add(unused)
	members := c.list()
	stale := members[slices.IndexFunc(members, func(m Member) bool { return m.PeerURL == unused })]
	if !stale.Learner || stale.Started || !stale.PeerAddress.IsLoopback() {
		t.Errorf("the stale member is %#v", stale)
	}
	if _, err := first.api.MemberAddAsLearner(ctx, []string{"http://" + cplane.FreeAddress(t)}); err == nil {
		t.Fatal("the stale learner blocks nothing")
	}
	testenv.Must(t, first.MoveLeaderAway(ctx))

	testenv.Must(t, CanRemove(members, map[uint64]bool{first.id: true}, stale.ID))
	testenv.Must(t, first.Remove(ctx, stale.ID))
	testenv.Must(t, first.Remove(ctx, stale.ID))
	c.join("control-2", "http://"+cplane.FreeAddress(t))
	c.wantMembersMatch()

	// And back to one.
	testenv.WantError(t, first.Remove(ctx, first.id), "ask another")
	testenv.Must(t, first.MoveLeaderAway(ctx))
	c.members = c.members[1:]
	testenv.Must(t, c.members[0].Remove(ctx, first.id))
	c.wantMembersMatch()
}

func TestADeadMemberIsRemoved(t *testing.T) {
	for _, address := range []string{"same", "new"} {
		t.Run("replaced at the "+address+" address", func(t *testing.T) {
			c, ctx := start(t, 3), t.Context()
			dead := c.members[2]
			dead.process.Kill()
			c.members = c.members[:2]
			testenv.WantError(t, dead.Healthy(ctx), "reach etcd")
			healthy := map[uint64]bool{}
			for _, m := range c.members {
				m.process.Await(t, m.Healthy)
				healthy[m.id] = true
			}
			testenv.WantError(t, CanStop(c.list(), healthy, c.members[1].id), "stopping control-2", "unhealthy: control-3")
			testenv.WantError(t, CanRemove(c.list(), healthy, c.members[1].id), "removing control-2", "unhealthy: control-3")
			testenv.Must(t, CanRemove(c.list(), healthy, dead.id))

			testenv.Must(t, c.members[0].Remove(ctx, dead.id))
			if address == "new" {
				dead.peer = "http://" + cplane.FreeAddress(t)
			}
			c.join(dead.name, dead.peer)
			c.wantMembersMatch()
		})
	}
}

func TestRemoveWaitsForAYoungCluster(t *testing.T) {
	c := start(t, 3)
	testenv.Must(t, c.members[0].Remove(t.Context(), c.members[2].id))
	c.members = c.members[:2]
	c.wantMembersMatch()
}

func TestLeaderMovesPastADeadMember(t *testing.T) {
	c, ctx := start(t, 3), t.Context()
	slices.SortFunc(c.members, func(a, b *member) int { return strings.Compare(a.peer, b.peer) })
	status, err := c.members[0].status(ctx)
	testenv.Must(t, err)
	at := slices.IndexFunc(c.members, func(m *member) bool { return m.id == status.Leader })
	leader, others := c.members[at], slices.Delete(slices.Clone(c.members), at, at+1)
	others[0].process.Kill()
	testenv.Must(t, leader.MoveLeaderAway(ctx))
	if status, err = leader.status(ctx); err != nil || status.Leader != others[1].id {
		t.Errorf("the leader is not the other live member: %v, %v", status, err)
	}
}

func TestWithoutQuorum(t *testing.T) {
	c, ctx := start(t, 2), t.Context()
	survivor := c.members[0]
	_, err := survivor.api.Put(ctx, "key", "acknowledged write")
	testenv.Must(t, err)
	c.members[1].process.Kill()
	survivor.process.Await(t, func(ctx context.Context) error {
		if status, err := survivor.status(ctx); err != nil || status.Leader != 0 {
			return errors.Join(err, errors.New("it has a leader"))
		}
		return nil
	})
	testenv.WantError(t, survivor.Healthy(ctx), "no leader")
	c.await(survivor)
	testenv.WantError(t, CanRemove(c.list(), nil, c.members[1].id), "without its quorum", "restore a backup")

	var snapshot bytes.Buffer
	testenv.Must(t, survivor.Snapshot(ctx, &snapshot))
	db, trailer := snapshot.Bytes()[:snapshot.Len()-sha256.Size], snapshot.Bytes()[snapshot.Len()-sha256.Size:]
	if sum := sha256.Sum256(db); !bytes.Equal(sum[:], trailer) || !bytes.Contains(db, []byte("acknowledged write")) {
		t.Error("the snapshot lacks its checksum or the write")
	}
}

func TestFailuresNameTheirCause(t *testing.T) {
	c, ctx := start(t, 1), t.Context()
	m := c.members[0]
	_, err := c.connect(ctx, m, cplane.NewCA(t).PEM)
	testenv.WantError(t, err, "unknown authority")
	_, err = c.connect(ctx, m, nil)
	testenv.WantError(t, err, "etcd's CA")

	closed, err := os.CreateTemp(t.TempDir(), "")
	testenv.Must(t, errors.Join(err, closed.Close()))
	testenv.WantError(t, m.Snapshot(ctx, closed), "already closed")

	m.process.Kill()
	_, err = c.connect(ctx, m, c.ca)
	testenv.WantError(t, err, "connection refused")
	m.process.Start(t)
	m.process.Await(t, m.Healthy)

	_, err = etcdserverpb.NewMaintenanceClient(m.api.ActiveConnection()).Alarm(ctx,
		&etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: m.id, Alarm: etcdserverpb.AlarmType_CORRUPT})
	testenv.Must(t, err)
	testenv.WantError(t, m.Healthy(ctx), "CORRUPT")
}
