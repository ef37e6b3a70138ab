package ops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/state"
)

// stateRecipients are those that the state is encrypted for, or else those that it is going to be.
func stateRecipients(file *config.Cluster, store *state.Store) []string {
	if recipients := store.Recipients(); len(recipients) > 0 {
		return recipients
	}
	return file.State.Recipients
}

// BackupRecipients returns whom Backup encrypts for: the file's backup.recipients and those given, or else the state's.
func BackupRecipients(file *config.Cluster, store *state.Store, given []string) []string {
	if own := slices.Concat(file.Backup.Recipients, given); len(own) > 0 {
		return own
	}
	return stateRecipients(file, store)
}

// automaticBackupRecipients include the state's, so that whoever can run an upgrade can also undo it.
func automaticBackupRecipients(file *config.Cluster, store *state.Store) []string {
	return archive.Extend(file.Backup.Recipients, stateRecipients(file, store))
}

// automaticBackup takes a backup that nobody asked for, before a step that may go wrong.
func (r *Runner) automaticBackup(ctx context.Context, label string) error {
	path := filepath.Join(records.BackupFolder(r.env.Folder), time.Now().UTC().Format("20060102T150405Z-")+label+".backup")
	if err := os.MkdirAll(records.BackupFolder(r.env.Folder), 0o700); err != nil {
		return err
	}
	return r.Backup(ctx, path, automaticBackupRecipients(r.File, r.env.Store))
}

// Backup writes a snapshot of etcd and the PKI to path, encrypted for the recipients.
func (r *Runner) Backup(ctx context.Context, path string, recipients []string) error {
	seen, err := r.ObserveEtcd(ctx)
	if err != nil {
		return err
	}
	// A member outside the quorum may lack writes, and serves only where none is inside.
	source := r.ControlPlanes()[0]
	for _, m := range r.ControlPlanes() {
		if voter, ok := seen.At(r.State(m).Address); ok && seen.Healthy[voter.ID] {
			source = m
			break
		}
	}
	conn, err := r.Connect(ctx, source)
	if err != nil {
		return err
	}
	return archive.Take(ctx, path, recipients, archive.Source{
		Contents: func(ctx context.Context) (archive.Contents, error) {
			files, err := conn.ReadPKI(ctx)
			if err != nil {
				return archive.Contents{}, err
			}
			settings := r.State(source).Status.Running()
			files[archive.SettingsFile] = []byte(settings.String())
			for _, n := range r.Nodes {
				files[archive.NodesFile] = fmt.Appendln(files[archive.NodesFile], n.Name)
			}
			r.BackupKey().AddTo(files)
			return archive.Contents{Cluster: r.File.Name, KubernetesVersion: settings.Version(), Time: time.Now().UTC(), Files: files}, nil
		},
		Snapshot: func(ctx context.Context, to io.Writer) error {
			return r.WithEtcd(ctx, source, func(client connect.Etcd) error { return client.Snapshot(ctx, to) })
		},
	})
}

func (r *Runner) restore(ctx context.Context, step *engine.Step, from *backup.Archive) error {
	planes := model.Filter(r.Machines(), func(m *model.Machine) bool { return m.Config.ControlPlane() })
	first := planes[0]
	r.settleTraits(first)
	if err := r.checkNewCgroup(first, true); err != nil {
		return err
	}
	// The data folder is built, and so the snapshot opened, before anything is stopped.
	data, err := r.env.Clients.EtcdData(from, backup.Member{Name: first.Config.Name, PeerURL: r.KubeadmNode(first).PeerURL()})
	if err != nil {
		return err
	}
	// What a killed run left running may not have shown in the plan yet, and has to be reset too.
	busy := model.Filter(r.Machines(), func(m *model.Machine) bool { return r.State(m).Status.Busy })
	if err := connect.Each(ctx, busy, func(ctx context.Context, m *model.Machine) error { _, err := r.Refresh(ctx, m); return err }); err != nil {
		return err
	}
	if _, err := r.ObserveEtcd(ctx); err == nil {
		step.Note("taking a backup of the cluster as it is")
		if err := r.automaticBackup(ctx, "before-restore"); err != nil {
			return err
		}
	}
	if err := r.pauseBackups(ctx, agent.KeyIn(from.Files)); err != nil {
		return err
	}
	if err := r.env.Identity.Save(true); err != nil {
		return err
	}
	// A worker of another cluster, or with a kubelet newer than the restored API server, has to join anew.
	pki := kubeadm.PKI(from.Files)
	stale := model.Filter(r.Machines(), func(m *model.Machine) bool {
		status := r.State(m).Status
		foreign := !bytes.Equal(status.Credentials.CA, bytes.TrimSpace(pki["ca.crt"]))
		return status.Began && (m.Config.ControlPlane() || foreign || model.CheckSkew("", status, r.Settings.Version()) != nil)
	})
	if err := connect.Each(ctx, stale, func(ctx context.Context, m *model.Machine) error { return r.reset(ctx, step, m) }); err != nil {
		return err
	}
	step.Note("kubeadm init from the backup")
	if err := r.runKubeadm(ctx, first, func(k node.Kubeadm) error { return k.Restore(ctx, pki, data) }); err != nil {
		return err
	}
	return r.reconcileRestored(ctx, step, strings.Fields(string(from.Files[archive.NodesFile])))
}

// reconcileRestored fits a restored cluster, which had the nodes then, to the nodes that there are now.
func (r *Runner) reconcileRestored(ctx context.Context, step *engine.Step, then []string) error {
	if err := r.completeCluster(ctx, step); err != nil {
		return err
	}
	// With a record, the next plan deletes the Node of each that has left the file since.
	for _, name := range then {
		if err := records.AmendNode(r.env.Store, name, func(*model.NodeRecord) {}); err != nil {
			return err
		}
	}
	// Kubelets hold what the old cluster told them.
	workers := model.Filter(r.Machines(), func(m *model.Machine) bool { return !m.Config.ControlPlane() })
	err := connect.Each(ctx, workers, func(ctx context.Context, m *model.Machine) error { _, err := r.repair(ctx, step, m, true); return err })
	if err != nil {
		return err
	}
	client, err := r.AwaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := claimRestoredNodes(ctx, client, then); err != nil {
		return err
	}
	// The restored Lease may name a control plane that is gone, and has to run out first.
	if r.HasAPIAddress() {
		if err := r.awaitAPIAddress(ctx, step); err != nil {
			return err
		}
	}
	// With these marks blank, the next plan uploads the file's settings before any join, and waits for the system's pods.
	return errors.Join(writeMark(ctx, client, connect.MarkShared, nil), writeMark(ctx, client, connect.MarkSystem, nil))
}
