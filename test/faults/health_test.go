package faults

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/cluster/clustertest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func defragment(ctx context.Context, tr *trial, c *cluster.Cluster) error {
	plan, err := c.PlanDefragment(ctx)
	if err == nil {
		err = carryOut(ctx, plan)
	}
	if err == nil && tr.EtcdIsFull() {
		return errors.New("etcd is still full")
	}
	return err
}

func TestDefragment(t *testing.T) {
	fill := func(tr *trial) { tr.FillEtcd(1<<30, 1<<30) }
	scenario{name: "a full etcd", from: large, to: large, before: fill, command: defragment}.test(t)
}

// onLarge lends use a copy of the large cluster.
func onLarge(t *testing.T, use func(*testing.T, *trial)) {
	world, folder := worldOf(t, large), t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		tr := &trial{World: world.Clone(), t: t, folder: folder}
		defer tr.AwaitIdle()
		use(t, tr)
	})
}

func (tr *trial) status() (status *cluster.Status) {
	tr.mustRun("read the status", large, func(ctx context.Context, _ *trial, c *cluster.Cluster) (err error) {
		status, err = c.Status(ctx)
		return err
	})
	return status
}

func TestAFullEtcdIsUnhealthyUntilItIsDefragmentedWithTheLeaderLast(t *testing.T) {
	onLarge(t, func(t *testing.T, tr *trial) {
		status := tr.status()
		if !status.Healthy || len(status.Etcd) != 3 {
			t.Fatalf("at first: %+v", status)
		}
		leader := status.Etcd[slices.IndexFunc(status.Etcd, func(m cluster.EtcdMemberStatus) bool { return m.Leader })].Name
		tr.FillEtcd(0, 2<<30)
		if status := tr.status(); status.Healthy || !strings.Contains(status.Problems[0], "database space exceeded") {
			t.Errorf("when full: %+v", status)
		}
		var order []string
		for _, call := range tr.mustRun("defragment", large, defragment) {
			if node, found := strings.CutSuffix(call.Name, " etcd Defragment"); found {
				order = append(order, node)
			} else if call.Changes && strings.Contains(call.Name, "API") {
				t.Errorf("it writes to the API: %s", call)
			}
		}
		if status := tr.status(); len(order) != 3 || order[2] != leader || !status.Healthy || tr.Write("new") != nil {
			t.Errorf("after %v, with %s leading: %+v", order, leader, status)
		}
	})
}

func TestDataThatDoesNotFitKeepsEtcdFull(t *testing.T) {
	onLarge(t, func(t *testing.T, tr *trial) {
		tr.FillEtcd(2<<30, 0)
		_, err := tr.run(large, defragment, clustertest.Fault{})
		testenv.WantError(t, err, "cp-1 has 2.0 GiB of 2.0 GiB", "quota-backend-bytes")
	})
}

func TestALostMemberStopsADefragmentationUnlessEtcdIsFull(t *testing.T) {
	onLarge(t, func(t *testing.T, tr *trial) {
		tr.Lose("cp-3")
		_, err := tr.run(large, defragment, clustertest.Fault{})
		testenv.WantError(t, err, "etcd is not healthy on cp-3")
		tr.FillEtcd(0, 2<<30)
		tr.mustRun("defragment", large, defragment)
	})
}

func TestEtcdTellsItsStatusWithoutAQuorum(t *testing.T) {
	onLarge(t, func(t *testing.T, tr *trial) {
		tr.Lose("cp-1", "cp-2")
		tr.mustRun("ask etcd", large, func(ctx context.Context, _ *trial, c *cluster.Cluster) error {
			report, err := c.EtcdStatus(ctx)
			if err == nil && (len(report.Members) != 3 || report.Members[2].QuotaBytes != 2<<30 || !strings.Contains(report.Problems[0], "no quorum")) {
				t.Errorf("the report is %+v", report)
			}
			return err
		})
	})
}
