package faults

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/cluster/clustertest"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
)

// trial is one user with one world.
type trial struct {
	*clustertest.World
	t      *testing.T
	folder string
	// backup is the path of the one that the user has taken.
	backup string
}

// command is what a command of the CLI does with an open cluster.
type command func(ctx context.Context, tr *trial, c *cluster.Cluster) error

// parsed has the files that have been read, since thousands of runs share a few.
var parsed = map[string]*config.Cluster{}

func (tr *trial) parse(file string) *config.Cluster {
	if parsed[file] == nil {
		c, err := clustertest.Parse(file)
		tr.must("parse the file", err)
		parsed[file] = c
	}
	return new(*parsed[file])
}

// run runs a command in a new process, and returns the calls that it made.
func (tr *trial) run(file string, do command, fault clustertest.Fault) ([]clustertest.Call, error) {
	// A process takes a moment to start.
	time.Sleep(100 * time.Millisecond)
	ctx, process := tr.Start(tr.t.Context(), fault)
	c, err := process.Open(tr.parse(file), tr.folder)
	if err == nil {
		err = errors.Join(do(ctx, tr, c), c.Close())
	}
	return process.End(), err
}

func (tr *trial) mustRun(what, file string, do command) []clustertest.Call {
	tr.t.Helper()
	calls, err := tr.run(file, do, clustertest.Fault{})
	tr.must(what, err)
	return calls
}

func (tr *trial) must(what string, err error) {
	tr.t.Helper()
	if err != nil {
		// A bubble may not end before its goroutines.
		tr.AwaitIdle()
		tr.t.Fatalf("%s: %v", what, err)
	}
}

type quiet struct{}

func (quiet) Began(*engine.Step)         {}
func (quiet) Noted(*engine.Step, string) {}
func (quiet) Ended(*engine.Step, error)  {}

func carryOut(ctx context.Context, plan *cluster.Plan) error {
	result, err := plan.Apply(ctx, quiet{}, nil)
	if err != nil {
		return err
	}
	return result.Err()
}

func apply(ctx context.Context, _ *trial, c *cluster.Cluster) error {
	const rounds = 3
	request := cluster.Request{Until: engine.Addons, WaitForNewHosts: true}
	for range rounds {
		plan, err := c.Plan(ctx, request)
		if err != nil {
			return err
		}
		if err := carryOut(ctx, plan); err != nil || !plan.Partial {
			return err
		}
		request = plan.NextRequest(request)
	}
	return errors.New("every plan was partial")
}

func planNothing(ctx context.Context, _ *trial, c *cluster.Cluster) error {
	plan, err := c.Plan(ctx, cluster.Request{Until: engine.Addons})
	if err != nil {
		return err
	}
	var errs []error
	for _, change := range plan.Changes {
		errs = append(errs, fmt.Errorf("it would %s %s, since %s", change.Action, change.Address, change.Reason))
	}
	return errors.Join(errs...)
}

func takeBackup(ctx context.Context, tr *trial, c *cluster.Cluster) error {
	tr.backup = filepath.Join(tr.folder, "user.backup")
	return c.Backup(ctx, tr.backup, nil)
}

func restore(ctx context.Context, tr *trial, c *cluster.Cluster) error {
	archive, err := backup.Open(tr.backup, nil)
	if err != nil {
		return err
	}
	defer archive.Close()
	plan, err := c.PlanRestore(ctx, archive)
	if err != nil {
		return err
	}
	// The user agrees to an outage and to the loss of later writes, until the data is back.
	tr.Excuse(true)
	if err := carryOut(ctx, plan); err != nil {
		return err
	}
	tr.Excuse(false)
	return apply(ctx, tr, c)
}

func renew(ctx context.Context, _ *trial, c *cluster.Cluster) error {
	plan, err := c.PlanRenewal(ctx)
	if err != nil {
		return err
	}
	return carryOut(ctx, plan)
}
