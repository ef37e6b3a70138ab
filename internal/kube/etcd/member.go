package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/strake-k8s/strake/internal/wait"
)

// moveTimeout outlasts the one election timeout after which a leader gives up handing over.
const moveTimeout = 3 * time.Second

// Member is one entry of etcd's member list.
type Member struct {
	ID uint64
	// Name is empty until the member has started, so members are matched to machines by PeerAddress.
	Name    string
	PeerURL string
	// PeerAddress is invalid if PeerURL holds a host name.
	PeerAddress      netip.Addr
	Learner, Started bool
}

func (m Member) String() string { return cmp.Or(m.Name, "the unstarted member at "+m.PeerURL) }

// Members returns the member list, sorted by peer URL. Without a quorum it is the list that this member last knew.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	list, err := c.api.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return nil, fmt.Errorf("list etcd's members: %w", err)
	}
	var members []Member
	for _, m := range list.Members {
		member := Member{ID: m.ID, Name: m.Name, Learner: m.IsLearner, Started: m.Name != ""}
		if len(m.PeerURLs) > 0 {
			member.PeerURL = m.PeerURLs[0]
		}
		if peer, err := url.Parse(member.PeerURL); err == nil {
			member.PeerAddress, _ = netip.ParseAddr(peer.Hostname())
		}
		members = append(members, member)
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.PeerURL, b.PeerURL) })
	return members, nil
}

// Remove takes another member out of the cluster, if it is still in. etcd refuses that until the rest have been
// connected for some seconds, so it keeps asking for a while.
func (c *Client) Remove(ctx context.Context, id uint64) error {
	err := wait.Until(ctx, retryTimeout, interval, func(ctx context.Context) error {
		status, err := c.status(ctx)
		if err != nil {
			return err
		}
		if status.Header.MemberId == id {
			return wait.Final(errors.New("a member stops before it can confirm its own removal; ask another"))
		}
		if _, err = c.api.MemberRemove(ctx, id); errors.Is(err, rpctypes.ErrMemberNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("remove etcd member %x: %w", id, err)
	}
	return nil
}

// MoveLeaderAway transfers leadership to another voter if this member is the leader, so that stopping it causes no
// election. With no other voter it does nothing.
func (c *Client) MoveLeaderAway(ctx context.Context) error {
	turn := 0
	err := wait.Until(ctx, retryTimeout, interval, func(ctx context.Context) error {
		status, err := c.status(ctx)
		if err != nil || status.Leader != status.Header.MemberId {
			return err
		}
		members, err := c.Members(ctx)
		if err != nil {
			return err
		}
		others := slices.DeleteFunc(members, func(m Member) bool { return m.ID == status.Leader || m.Learner || !m.Started })
		if len(others) == 0 {
			return nil
		}
		// The member list does not say who is alive, so each voter is tried.
		heir := others[turn%len(others)]
		turn++
		ctx, cancel := context.WithTimeout(ctx, moveTimeout)
		defer cancel()
		if _, err := c.api.MoveLeader(ctx, heir.ID); err != nil {
			return fmt.Errorf("%s did not take over: %w", heir, err)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("move etcd's leader: %w", err)
	}
	return nil
}
