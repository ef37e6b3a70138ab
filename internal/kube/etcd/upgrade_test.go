package etcd

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestEachRowsEtcdCanFollowThatOfTheRowBefore(t *testing.T) {
	rows := release.All()
	for i, row := range rows[1:] {
		testenv.Must(t, CheckStep(rows[i].Etcd, row.Etcd))
	}
}

// STRAKE_TEST_ETCDS lists etcd programs of consecutive minor versions, from 3.5 on.
func TestAClusterGoesThroughThreeMinorVersionsAtOnce(t *testing.T) {
	programs := filepath.SplitList(os.Getenv("STRAKE_TEST_ETCDS"))
	if len(programs) < 3 {
		t.Skip("STRAKE_TEST_ETCDS does not list three programs")
	}
	c := startOf(t, programs[0], 3)
	_, err := c.members[0].api.Put(t.Context(), "key", "kept")
	testenv.Must(t, err)
	swap := func(m *member, program string) {
		testenv.Must(t, m.MoveLeaderAway(t.Context()))
		m.process.Kill()
		m.process = cplane.Run(t, program, m.args...)
		c.await(m)
		m.process.Await(t, m.Healthy)
	}
	for i, m := range c.members {
		swap(m, programs[1])
		if err := m.Versions.ReadyFor("3.7.3-0"); !SameMinor(m.Versions.Server, "3.6.0") || i == 0 && err == nil {
			t.Errorf("member %d reports %+v, and is ready for 3.7: %v", i, m.Versions, err)
		}
	}
	for _, m := range c.members {
		m.process.Await(t, func(ctx context.Context) error {
			client, err := c.connect(ctx, m, c.ca)
			if err != nil {
				return err
			}
			defer client.Close()
			return client.Versions.ReadyFor("3.7.3-0")
		})
	}
	// Without this, 3.7.3 panics on the entries that 3.5 wrote. The count is the default of 3.6, and kubeadm's.
	before, err := c.members[0].status(t.Context())
	testenv.Must(t, err)
	testenv.Must(t, c.members[0].FlushLog(t.Context(), 10000))
	for _, m := range c.members {
		swap(m, programs[2])
		got, err := m.api.Get(t.Context(), "key")
		if testenv.Must(t, err); len(got.Kvs) != 1 || got.Header.Revision != before.Header.Revision || !SameMinor(m.Versions.Server, "3.7.0") {
			t.Errorf("%+v has %v", m.Versions, got.Kvs)
		}
	}
}
