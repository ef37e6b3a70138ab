package etcd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// ErrNoSpare is wrapped by CanStop when all voters are healthy, but are one or two: no restart can keep their quorum.
var ErrNoSpare = errors.New("it takes three control planes to spare one")

// CanStop returns an error if stopping a member for a while would cost etcd its quorum. healthy is keyed by member ID.
func CanStop(members []Member, healthy map[uint64]bool, id uint64) error {
	v := tally(members, healthy)
	at := slices.IndexFunc(v.up, func(m Member) bool { return m.ID == id })
	if at < 0 || len(v.up)-1 >= quorum(v.size()) {
		return nil
	}
	problem := fmt.Sprintf("stopping %s would cost etcd its quorum, which is %d of %d voters", v.up[at], quorum(v.size()), v.size())
	if len(v.down) == 0 {
		return fmt.Errorf("%s: %w", problem, ErrNoSpare)
	}
	return fmt.Errorf("%s (%s); repair or replace what is unhealthy first", problem, v)
}

// CanRemove returns an error unless etcd has the quorum to remove a member, and has one afterwards.
func CanRemove(members []Member, healthy map[uint64]bool, id uint64) error {
	at := slices.IndexFunc(members, func(m Member) bool { return m.ID == id })
	if at < 0 {
		return nil
	}
	before, after := tally(members, healthy), tally(slices.Delete(slices.Clone(members), at, at+1), healthy)
	switch {
	case after.size() == 0:
		return fmt.Errorf("%s is etcd's only voter, and the cluster's data would go with it; add another control plane first", members[at])
	case len(before.up) < quorum(before.size()):
		return fmt.Errorf("etcd cannot remove %s without its quorum, which is %d of %d voters (%s); bring a member back, or restore a backup",
			members[at], quorum(before.size()), before.size(), before)
	case len(after.up) < quorum(after.size()):
		return fmt.Errorf("removing %s would cost etcd its quorum, which would be %d of %d voters (%s); repair or replace what is unhealthy first",
			members[at], quorum(after.size()), after.size(), before)
	}
	return nil
}

func quorum(voters int) int { return voters/2 + 1 }

// voters includes those that never started: they count towards the quorum from the moment they are added.
type voters struct{ up, down []Member }

func tally(members []Member, healthy map[uint64]bool) voters {
	var v voters
	for _, m := range members {
		switch {
		case m.Learner:
		case healthy[m.ID]:
			v.up = append(v.up, m)
		default:
			v.down = append(v.down, m)
		}
	}
	return v
}

func (v voters) size() int { return len(v.up) + len(v.down) }

func (v voters) String() string { return "healthy: " + names(v.up) + "; unhealthy: " + names(v.down) }

func names(members []Member) string {
	if len(members) == 0 {
		return "none"
	}
	var all []string
	for _, m := range members {
		all = append(all, m.String())
	}
	return strings.Join(all, ", ")
}
