package etcd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/strake-k8s/strake/internal/testenv"
)

func TestAFullEtcdTakesWritesAgainAndForgetsOldValues(t *testing.T) {
	const quota = 8 << 20
	c, ctx := startOf(t, "etcd", 3, "--quota-backend-bytes", strconv.Itoa(quota)), t.Context()
	first, old := c.members[0], strings.Repeat("an old value ", 20_000)
	_, err := first.api.Put(ctx, "/kept", "a current value")
	for err == nil {
		if _, err = first.api.Put(ctx, "/rewritten", old); err == nil {
			_, err = first.api.Put(ctx, "/rewritten", "")
		}
	}
	if !errors.Is(err, rpctypes.ErrNoSpace) {
		t.Fatal(err)
	}
	_, err = first.api.Delete(ctx, "/rewritten")
	testenv.Must(t, err)
	leaders := 0
	for _, m := range c.members {
		var status Status
		m.process.Await(t, func(ctx context.Context) (err error) {
			if status, err = m.Status(ctx); err == nil && !status.Full() {
				err = errors.New("it has no alarm yet")
			}
			return err
		})
		if status.Leader {
			leaders++
		}
		// Releases before 3.6 do not tell their quota.
		if status.Quota = cmp.Or(status.Quota, quota); status.Quota != quota || status.Fits() {
			t.Errorf("%s when full: %+v", m.name, status)
		}
		testenv.Must(t, m.Healthy(ctx))
	}
	if leaders != 1 {
		t.Errorf("%d members lead", leaders)
	}

	for _, m := range c.members {
		testenv.Must(t, errors.Join(m.Compact(ctx), m.Defragment(ctx)))
		status, err := m.Status(ctx)
		var snapshot bytes.Buffer
		testenv.Must(t, errors.Join(err, m.Snapshot(ctx, &snapshot)))
		if status.Size > quota/8 || status.InUse == 0 || status.InUse > status.Size {
			t.Errorf("%s afterwards: %+v", m.name, status)
		}
		if text := snapshot.String(); strings.Contains(text, "an old value") || !strings.Contains(text, "a current value") {
			t.Errorf("the snapshot of %s has an old value, or lacks the current one", m.name)
		}
	}
	testenv.Must(t, first.AllowWrites(ctx))
	_, err = first.api.Put(ctx, "/new", "value")
	testenv.Must(t, err)
}
