package agent

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/config/cron"
	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	kubeadm "github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// longestTurn is how long a control plane has before the next one tries.
	longestTurn           = 3 * time.Minute
	firstRetry, lastRetry = 15 * time.Second, time.Hour
	attemptTimeout        = 2 * time.Hour
)

// Run is the agent.
func Run(ctx context.Context, _ []string) error {
	config, err := readJSON[Config](ConfigPath)
	if err != nil {
		return fmt.Errorf("read %s: %w", ConfigPath, err)
	}
	if len(config.Recipients) == 0 || config.Keep < 1 {
		return fmt.Errorf("%s has no recipients, or keeps no backup", ConfigPath)
	}
	schedule, err := cron.Parse(config.Schedule)
	if err != nil {
		return err
	}
	s := scheduler{Config: config, schedule: schedule, dir: Dir, etcd: "https://127.0.0.1:2379", host: rpc.Server(kubeadm.Handlers(system.PrivateBus{}))}
	for ctx.Err() == nil {
		now := time.Now()
		again := now.Add(s.step(ctx, now)).Round(0)
		debug.FreeOSMemory()
		// A timer does not follow a clock that is set, or a machine that is suspended.
		for ctx.Err() == nil && time.Now().Before(again) && !time.Now().Before(now.Round(0)) {
			_ = system.Sleep(ctx, min(time.Until(again), time.Minute))
		}
	}
	return nil
}

type scheduler struct {
	Config
	schedule cron.Schedule
	dir      string
	etcd     string
	host     rpc.Caller
	retry    time.Duration
}

// step does what is due at now, and returns how long after now the next step is.
func (s *scheduler) step(ctx context.Context, now time.Time) time.Duration {
	report := readReport(s.dir)
	status, wait := report.Status, s.schedule.Next(now).Sub(now)
	if status.Since.IsZero() || status.Since.After(now) {
		status.Since = now.UTC()
	}
	if report.Approval.Digest == s.Destination.Digest(report.Key) {
		began := time.Now()
		turn, err := s.attempt(ctx, report.Key, now, &status)
		switch status.Failure = ""; {
		case ctx.Err() != nil:
			return wait
		case err != nil:
			log.Printf("no backup: %v", err)
			status.Failure, s.retry = err.Error(), min(max(2*s.retry, firstRetry), lastRetry)
			wait = min(wait, time.Since(began)+s.retry)
		case turn > 0:
			wait = turn
		default:
			s.retry = 0
		}
	}
	if status != report.Status {
		if err := writeJSON(filepath.Join(s.dir, statusFile), status); err != nil {
			log.Print(err)
		}
	}
	return wait
}

// attempt sees to it that the latest backup that is due exists, and then prunes. If it is another control plane's turn
// to make it, it returns how far off this one's is.
func (s *scheduler) attempt(ctx context.Context, key Key, now time.Time, status *Status) (turn time.Duration, _ error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	store, _ := s.Destination.open(key, s.dir)
	due := s.schedule.Last(status.Since, now)
	name := s.Destination.ID + "/" + due.Format(nameLayout)
	find := func() (own []Object, index int, err error) {
		own, err = store.List(ctx, s.Destination.ID+"/")
		own = slices.DeleteFunc(own, func(o Object) bool { _, _, ok := o.Backup(); return !ok })
		if err == nil {
			status.Last = time.Time{}
		}
		for _, o := range own {
			if _, at, _ := o.Backup(); !at.After(now) {
				status.Last = o.Modified
			}
		}
		return own, slices.IndexFunc(own, func(o Object) bool { return o.Name == name }), err
	}
	own, index, err := find()
	if err != nil || due.IsZero() {
		return 0, err
	}
	if index < 0 {
		etcd, err := s.member(ctx)
		if err != nil {
			return 0, err
		}
		if turn, err = s.turn(ctx, etcd, due, now); err != nil || turn > 0 {
			return turn, err
		}
		if err := s.store(ctx, etcd, key, name); err != nil {
			return 0, err
		}
		if own, index, err = find(); err != nil {
			return 0, err
		} else if index < 0 {
			return 0, fmt.Errorf("%s was stored, and is not listed", name)
		}
		log.Printf("stored %s, of %d bytes", name, own[index].Size)
	}
	// Those with later names, from a clock that was wrong, must not push out the real ones.
	for _, old := range own[:max(0, index+1-s.Keep)] {
		if err := store.Delete(ctx, old.Name); err != nil {
			return 0, fmt.Errorf("the backup is stored, but pruning fails: %w", err)
		}
	}
	return 0, nil
}

func (s *scheduler) member(ctx context.Context) (member, error) {
	report, err := kubeadm.Status.Call(ctx, s.host, rpc.None{})
	if err != nil {
		return member{}, err
	}
	if !report.Done {
		return member{}, errors.New("this control plane has not joined the cluster")
	}
	return connect(s.etcd, report.Credentials)
}

// turn has the control planes that share a bucket try one after another. That takes no write to etcd, which may be full.
func (s *scheduler) turn(ctx context.Context, etcd member, due, now time.Time) (time.Duration, error) {
	if s.Destination.Folder != "" {
		return 0, nil
	}
	place, members, err := etcd.turn(ctx)
	length := min(longestTurn, s.schedule.Next(due).Sub(due)/time.Duration(members))
	return due.Add(time.Duration(place) * length).Sub(now), err
}

func (s *scheduler) store(ctx context.Context, etcd member, key Key, name string) error {
	store, scratch := s.Destination.open(key, s.dir)
	// An attempt that was killed has left its file.
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	nodes, err := etcd.claimedNodes(ctx)
	if err != nil {
		return err
	}
	if err := checkRoom(ctx, etcd, scratch); err != nil {
		return err
	}
	path := filepath.Join(scratch, "backup")
	err = archive.Take(ctx, path, s.Recipients, archive.Source{
		Contents: func(ctx context.Context) (archive.Contents, error) { return s.contents(ctx, key, nodes) },
		Snapshot: etcd.snapshot,
	})
	if err != nil {
		return err
	}
	return store.Put(ctx, name, path)
}

// checkRoom keeps a backup from filling a disk that etcd may be on. The snapshot and the archive are there at once.
func checkRoom(ctx context.Context, etcd member, dir string) error {
	size, err := etcd.size(ctx)
	var disk syscall.Statfs_t
	if err := errors.Join(err, syscall.Statfs(dir, &disk)); err != nil {
		return err
	}
	if need, free := 2*size+256<<20, disk.Bavail*uint64(disk.Bsize); free < need {
		return fmt.Errorf("a backup needs %d MiB in %s, which has %d MiB free", need>>20, filepath.Dir(dir), free>>20)
	}
	return nil
}
