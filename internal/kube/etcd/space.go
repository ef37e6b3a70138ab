package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// rewriteTimeout bounds a call that goes through the whole database.
	rewriteTimeout = 10 * time.Minute
	// headroom is more than the largest write that etcd takes by default.
	headroom = 2 << 20
)

// Alarm is a state in which all of etcd refuses requests until the alarm is cleared.
type Alarm string

// etcd's alarms.
const (
	// NoSpace is raised when a database reaches its quota. Reads and deletions go on.
	NoSpace Alarm = "NOSPACE"
	// Corrupt is raised when the members' data differ.
	Corrupt Alarm = "CORRUPT"
)

// Status is what a member says of itself and its database.
type Status struct {
	// Leader says that this member leads.
	Leader bool
	// Size is that of the database, which counts against the quota. InUse leaves out its free pages.
	Size, InUse int64
	// Quota is negative if there is none, and zero from a release that does not tell it, such as 3.5.
	Quota int64
	// Alarms are those of the whole cluster, as far as this member knows.
	Alarms []Alarm
}

// Full reports whether etcd refuses writes for lack of space.
func (s Status) Full() bool { return slices.Contains(s.Alarms, NoSpace) }

// Fits reports whether the quota has room for the database and another write.
func (s Status) Fits() bool { return s.Quota <= 0 || s.Size+headroom <= s.Quota }

// Status needs no quorum.
func (c *Client) Status(ctx context.Context) (Status, error) {
	answer, err := c.status(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{Leader: answer.Leader == answer.Header.MemberId, Size: answer.DbSize, InUse: answer.DbSizeInUse, Quota: answer.DbSizeQuota}
	// The request that lists alarms needs a quorum.
	for _, alarm := range []Alarm{NoSpace, Corrupt} {
		if slices.ContainsFunc(answer.Errors, alarm.isIn) {
			status.Alarms = append(status.Alarms, alarm)
		}
	}
	return status, nil
}

func (a Alarm) isIn(text string) bool { return strings.Contains(text, string(a)) }

// Compact drops all but the current value of each key, on all members. It returns once this one has done so.
func (c *Client) Compact(ctx context.Context) error {
	now, err := c.api.Get(clientv3.WithRequireLeader(ctx), "health")
	if err == nil {
		_, err = c.api.Compact(ctx, now.Header.Revision, clientv3.WithCompactPhysical())
	}
	// etcd gives this answer too only once the earlier compaction has ended.
	if err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
		return fmt.Errorf("compact etcd's history: %w", err)
	}
	return nil
}

// Defragment writes the member's database anew, without its free pages. The member serves nothing meanwhile.
func (c *Client) Defragment(ctx context.Context) error {
	// The client's own Defragment would open another connection.
	if _, err := etcdserverpb.NewMaintenanceClient(c.api.ActiveConnection()).Defragment(ctx, &etcdserverpb.DefragmentRequest{}); err != nil {
		return fmt.Errorf("defragment etcd: %w", err)
	}
	return nil
}

// AllowWrites clears every NoSpace alarm, also that of a member which has since been removed.
func (c *Client) AllowWrites(ctx context.Context) error {
	list, err := c.api.AlarmList(ctx)
	if err != nil {
		return fmt.Errorf("list etcd's alarms: %w", err)
	}
	for _, alarm := range list.Alarms {
		if alarm.Alarm != etcdserverpb.AlarmType_NOSPACE {
			continue
		}
		if _, err := c.api.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: alarm.MemberID, Alarm: alarm.Alarm}); err != nil {
			return fmt.Errorf("clear etcd's %s alarm: %w", NoSpace, err)
		}
	}
	return nil
}
