package cluster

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

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube/backup"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// What a backup holds beside the PKI: the control plane's settings, and the names of Strake's nodes, one a line.
const (
	settingsFile = "strake-settings.json"
	nodesFile    = "strake-nodes.txt"
)

func (c *Cluster) backupFolder() string { return c.Folder.Path("backups") }

// stateRecipients are those that the state is encrypted for, or else those that it is going to be.
func (c *Cluster) stateRecipients() []string {
	if recipients := c.Store.Recipients(); len(recipients) > 0 {
		return recipients
	}
	return c.File.State.Recipients
}

// BackupRecipients returns whom Backup encrypts for: the file's backup.recipients and those given, or else the state's.
func (c *Cluster) BackupRecipients(given []string) []string {
	if own := slices.Concat(c.File.Backup.Recipients, given); len(own) > 0 {
		return own
	}
	return c.stateRecipients()
}

// automaticBackupRecipients include the state's, so that whoever can run an upgrade can also undo it.
func (c *Cluster) automaticBackupRecipients() []string {
	return backup.Extend(c.File.Backup.Recipients, c.stateRecipients())
}

// Backup writes a snapshot of etcd and the PKI to path, encrypted for BackupRecipients.
func (c *Cluster) Backup(ctx context.Context, path string, recipients []string) error {
	w, err := c.lookAtKubernetes(ctx)
	if err != nil {
		return err
	}
	return w.backup(ctx, path, c.BackupRecipients(recipients))
}

// backupAside takes a backup that nobody asked for, before a step that may go wrong.
func (w *world) backupAside(ctx context.Context, occasion string) error {
	path := filepath.Join(w.backupFolder(), time.Now().UTC().Format("20060102T150405Z-")+occasion+".backup")
	if err := os.MkdirAll(w.backupFolder(), 0o700); err != nil {
		return err
	}
	return w.backup(ctx, path, w.automaticBackupRecipients())
}

func (w *world) backup(ctx context.Context, path string, recipients []string) error {
	seen, err := w.observeEtcd(ctx)
	if err != nil {
		return err
	}
	// A member outside the quorum may lack writes, and serves only where none is inside.
	source := w.controlPlanes()[0]
	for _, s := range w.controlPlanes() {
		if voter, ok := seen.at(s.get().address); ok && seen.healthy[voter.ID] {
			source = s
			break
		}
	}
	conn, err := w.connect(ctx, source)
	if err != nil {
		return err
	}
	files, err := conn.ReadPKI(ctx)
	if err != nil {
		return err
	}
	settings := source.get().status.Running()
	files[settingsFile] = []byte(settings.String())
	for _, m := range w.members {
		files[nodesFile] = fmt.Appendln(files[nodesFile], m.Name)
	}
	contents := backup.Contents{Cluster: w.File.Name, KubernetesVersion: settings.Version(), Time: time.Now().UTC(), Files: files}
	return backup.Write(ctx, path, contents, recipients, func(ctx context.Context, to io.Writer) error {
		return w.withEtcd(ctx, source, func(client connect.Etcd) error { return client.Snapshot(ctx, to) })
	})
}

// PlanRestore plans the machines and hosts that the file asks for, and the cluster of a backup on its first control
// plane. It is Partial: the other nodes join in the plan after it.
func (c *Cluster) PlanRestore(ctx context.Context, archive *backup.Archive) (*Plan, error) {
	if !c.File.InstallsKubernetes() || c.File.Stopped {
		return nil, errors.New("a backup needs a file that installs Kubernetes and is not stopped")
	}
	w, err := c.observeToFit(ctx, nil)
	if err != nil {
		return nil, err
	}
	if err := w.examineHosts(ctx, patient); err != nil {
		return nil, err
	}
	if err := w.checkArchive(archive); err != nil {
		return nil, err
	}
	p := w.newPlanner(engine.Addons)
	p.partial = true
	if err := errors.Join(p.refuseLosses(), p.infrastructure(), p.hosts()); err != nil {
		return nil, err
	}
	// The restore is on the first control plane, as sites lists them.
	if planes := filter(p.active(), func(m *member) bool { return m.ControlPlane() }); len(planes) > 0 {
		if err := p.judgeCgroups(planes[0].site); err != nil {
			return nil, err
		}
	}
	var before []engine.Address
	for _, m := range w.members {
		if m.Skipped() && m.ControlPlane() {
			return nil, fmt.Errorf("the control plane %s is skipped, and would go on with the old data", m.Name)
		}
		before = slices.Concat(before, p.prepared(m), []engine.Address{machineAddress(m.Name)})
	}
	p.add(engine.Resource{
		Address: w.clusterAddress(), Layer: engine.Kubernetes, After: before,
		Diff: engine.Diff{
			Action: engine.Replace, Reason: "from the backup of " + archive.Time.Local().Format(time.DateTime), Destructive: true,
			Disruption: "the API is away, and every change since the backup is undone",
		},
		Up: func(ctx context.Context, step *engine.Step) error { return w.restore(ctx, step, archive) },
	})
	return p.result(func() error { return nil })
}

func (w *world) checkArchive(archive *backup.Archive) error {
	if archive.Cluster != w.File.Name {
		return fmt.Errorf("the backup is of the cluster %s, and the file describes %s", archive.Cluster, w.File.Name)
	}
	taken, err := version.ParseSemantic(archive.KubernetesVersion)
	if err != nil {
		return fmt.Errorf("the backup's Kubernetes version: %w", err)
	}
	if wanted := version.MustParseSemantic(w.settings.Version()); wanted.Minor() != taken.Minor() {
		return fmt.Errorf("the backup is of Kubernetes %s and the file says %s. Restore with %[1]s in the file, and upgrade after",
			taken, wanted)
	}
	settings := kubeadm.ParseValues(string(archive.Files[settingsFile]))
	return errors.Join(kubeadm.PKI(archive.Files).Check(), w.settings.CheckEtcd(), kubeadm.CheckImmutable(settings.Changes(w.settings.ControlPlane())),
		w.checkRestoredEtcd(settings))
}

func (w *world) restore(ctx context.Context, step *engine.Step, archive *backup.Archive) error {
	planes := filter(w.sites(), func(s *site) bool { return s.node.ControlPlane() })
	founder := planes[0]
	w.fitSettings(founder)
	if err := w.judgeNewCgroup(founder, true); err != nil {
		return err
	}
	// The data folder is built, and so the snapshot opened, before anything is stopped.
	data, err := w.Clients.EtcdData(archive, backup.Member{Name: founder.node.Name, PeerURL: w.kubeadmNode(founder).PeerURL()})
	if err != nil {
		return err
	}
	if _, err := w.observeEtcd(ctx); err == nil {
		step.Note("taking a backup of the cluster as it is")
		if err := w.backupAside(ctx, "before-restore"); err != nil {
			return err
		}
	}
	if err := w.markFounded(); err != nil {
		return err
	}
	// A worker of another cluster, or with a kubelet newer than the restored API server, has to join anew.
	pki := kubeadm.PKI(archive.Files)
	stale := filter(w.sites(), func(s *site) bool {
		status := s.get().status
		foreign := !bytes.Equal(status.Credentials.CA, bytes.TrimSpace(pki["ca.crt"]))
		return status.Began && (s.node.ControlPlane() || foreign || checkSkew("", status, w.settings.Version()) != nil)
	})
	if err := each(ctx, stale, func(ctx context.Context, s *site) error { return w.reset(ctx, step, s) }); err != nil {
		return err
	}
	step.Note("kubeadm init from the backup")
	if err := w.onMachine(ctx, founder, func(m node.Kubeadm) error { return m.Restore(ctx, pki, data) }); err != nil {
		return err
	}
	return w.reunite(ctx, step, strings.Fields(string(archive.Files[nodesFile])))
}

// reunite squares a restored cluster, which had the nodes then, with the nodes that there are now.
func (w *world) reunite(ctx context.Context, step *engine.Step, then []string) error {
	if err := w.completeCluster(ctx, step); err != nil {
		return err
	}
	// With a record, the next plan deletes the Node of each that has left the file since.
	for _, name := range then {
		if err := w.amend(name, func(*nodeRecord) {}); err != nil {
			return err
		}
	}
	// Kubelets hold what the old cluster told them.
	workers := filter(w.sites(), func(s *site) bool { return !s.node.ControlPlane() })
	err := each(ctx, workers, func(ctx context.Context, s *site) error { _, err := w.repair(ctx, step, s, true); return err })
	if err != nil {
		return err
	}
	client, err := w.awaitAPI(ctx, step)
	if err != nil {
		return err
	}
	if err := claimRestoredNodes(ctx, client, then); err != nil {
		return err
	}
	// With this mark blank, the next plan waits for the system's pods.
	return writeMark(ctx, client, markSystem, nil)
}
