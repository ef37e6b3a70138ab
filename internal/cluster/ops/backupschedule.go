package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/backups"
	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/wait"
)

// BackupSchedule returns the resource that lets the control planes make backups, if the file has a schedule. It has to
// come after every node's steps, so that no backup is of a cluster that is half made or half restored.
func (r *Runner) BackupSchedule(needs []engine.Address, redactor *secret.Redactor) ([]engine.Resource, error) {
	if r.File.Backup.Schedule == "" {
		return nil, nil
	}
	given, err := backups.GivenKey(r.File)
	if err != nil {
		return nil, err
	}
	redactor.Add(given.Secret)
	redactor.Add(r.BackupKey().Secret)
	resource := engine.Resource{Address: engine.At("backups", r.File.Name), Layer: engine.Kubernetes, Needs: slices.Clone(needs)}
	var waiting []*model.Machine
	for _, n := range r.AddressBookNodes {
		if !n.ControlPlane() || !n.Active() || n.Current.Observed.Unreachable != nil {
			continue
		}
		if r.BackupReport(n.Current).Approval != r.enabling(n.Current, given).Approval() {
			waiting = append(waiting, n.Current)
			resource.Needs = append(resource.Needs, engine.At("backup", n.Name), engine.At("backup-key", n.Name))
		}
	}
	if len(waiting) > 0 {
		resource.Diff = r.backupScheduleDiff(given)
		resource.Up = func(ctx context.Context, step *engine.Step) error {
			return r.enableBackups(ctx, step, waiting, given, redactor)
		}
	}
	return []engine.Resource{resource}, nil
}

func (r *Runner) backupScheduleDiff(given agent.Key) engine.Diff {
	diff := engine.Diff{Action: engine.Create, Reason: "backups begin once " + backup.Place(r.File) + " has been checked"}
	if slices.ContainsFunc(r.BackupMachines(), func(m *model.Machine) bool { return r.BackupReport(m).Approval != agent.Approval{} }) {
		diff.Action = engine.Update
	}
	switch had := r.BackupKey(); {
	case r.File.BackupsUseKey() && cmp.Or(given, had) == agent.Key{}:
		diff.Reason += ". Apply needs a key in " + backups.Variables
	case given != agent.Key{} && given != had:
		diff.Reason += " with the key in " + backups.Variables
	}
	return diff
}

func (r *Runner) enabling(m *model.Machine, given agent.Key) agent.Enabling {
	request := agent.Enabling{Destination: backup.Destination(r.File, m.Config, r.ID), Key: cmp.Or(given, r.BackupKey())}
	if state, inBucket := backups.State(r.File); inBucket && r.File.Backup.S3 != nil {
		request.State = state.String()
	}
	return request
}

func (r *Runner) enableBackups(ctx context.Context, step *engine.Step, machines []*model.Machine, given agent.Key, redactor *secret.Redactor) (err error) {
	defer func() {
		if !errors.Is(err, agent.ErrOverreach) && !errors.Is(err, agent.ErrDenied) {
			return
		}
		remedy := "Give their role"
		if r.File.BackupsUseKey() {
			remedy = "Set " + backups.Variables + " to a key with"
		}
		err = fmt.Errorf("%w. %s s3:PutObject, s3:DeleteObject and s3:ListBucket for %s alone; docs/backups.md has the policy", err, remedy, backup.Place(r.File))
	}()
	key := cmp.Or(given, r.BackupKey())
	if r.File.BackupsUseKey() && key == (agent.Key{}) {
		return fmt.Errorf("%w, since they have no key", agent.ErrDenied)
	}
	var foreign []agent.Foreign
	if r.File.Backup.S3 != nil {
		step.Note("checking that the control planes' credentials read nothing else")
		foreign = backups.Foreign(ctx, r.File, redactor)
	}
	// A key is tried from here, so that one which can do too much reaches no node.
	if r.File.BackupsUseKey() {
		if err := agent.CheckConfined(ctx, key, foreign); err != nil {
			return err
		}
		foreign = nil
	}
	// One at a time, since each clears away the others' test files.
	for _, m := range machines {
		request := r.enabling(m, given)
		for _, place := range foreign {
			// A role means nothing to another store.
			if place.Bucket.Proxy = request.Destination.Bucket.Proxy; place.Bucket.Endpoint == "" {
				request.Foreign = append(request.Foreign, place)
			}
		}
		if err := r.enableBackupsOn(ctx, m, request); err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) enableBackupsOn(ctx context.Context, m *model.Machine, request agent.Enabling) error {
	conn, err := r.Connect(ctx, m)
	if err != nil {
		return err
	}
	if !r.File.BackupsUseRole() {
		return conn.EnableBackups(ctx, request)
	}
	// A role's new policy takes a while to reach S3, and a new role the machine.
	return wait.Until(ctx, 2*time.Minute, 3*time.Second, func(ctx context.Context) error {
		err := conn.EnableBackups(ctx, request)
		if errors.Is(err, agent.ErrOverreach) {
			return wait.Final(err)
		}
		return err
	})
}

// pauseBackups lasts until an apply has completed the restored cluster. Control planes that have no key get the backup's.
func (r *Runner) pauseBackups(ctx context.Context, restored agent.Key) error {
	if r.File.Backup.Schedule == "" {
		return nil
	}
	key := cmp.Or(r.BackupKey(), restored)
	return connect.Each(ctx, r.BackupMachines(), func(ctx context.Context, m *model.Machine) error {
		if r.State(m).Facts == nil {
			return nil
		}
		conn, err := r.Connect(ctx, m)
		if err != nil {
			return err
		}
		if err := conn.PauseBackups(ctx); err != nil || !r.File.BackupsUseKey() || key == (agent.Key{}) {
			return err
		}
		return conn.KeepBackupKey(ctx, key)
	})
}
