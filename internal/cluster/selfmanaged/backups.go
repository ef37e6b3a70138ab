package selfmanaged

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/cluster/backups"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/node"
	"github.com/strake-k8s/strake/internal/node/backup"
	"github.com/strake-k8s/strake/internal/node/backup/agent"
)

// Backups lists the scheduled backups. For a bucket it contacts no node.
func (c *Cluster) Backups(ctx context.Context) (*model.BackupList, error) {
	file := c.env.File
	if file.Backup.Schedule == "" {
		return nil, errors.New("the file has no backup.schedule, so there are no scheduled backups to look for")
	}
	list, own := &model.BackupList{FormatVersion: 1, Backups: []model.StoredBackup{}}, records.IDOf(c.env.Store, file.Name)
	add := func(root string, objects []agent.Object) {
		for _, o := range objects {
			if id, due, ok := o.Backup(); ok {
				list.Backups = append(list.Backups, model.StoredBackup{Location: root + o.Name, Due: due, Time: o.Modified, Size: o.Size, ClusterID: id, Own: id == own})
			}
		}
	}
	var err error
	if file.Backup.S3 != nil {
		err = c.listBucket(ctx, add)
	} else {
		list.Silent, err = c.listFolders(ctx, add)
	}
	slices.SortStableFunc(list.Backups, func(a, b model.StoredBackup) int { return cmp.Or(a.Due.Compare(b.Due), a.Time.Compare(b.Time)) })
	return list, err
}

func (c *Cluster) listBucket(ctx context.Context, add func(root string, objects []agent.Object)) error {
	file := c.env.File
	client, err := backups.Connect(ctx, file, file.Backup.S3.Bucket, file.BackupPrefix(), c.options.Provider.Redactor)
	if err != nil {
		return err
	}
	objects, err := client.List(ctx, "")
	add(client.String(), objects)
	return err
}

func (c *Cluster) listFolders(ctx context.Context, add func(root string, objects []agent.Object)) (silent []string, _ error) {
	snapshot, err := observe.Hosts(ctx, c.env)
	if err != nil {
		return nil, err
	}
	session, folder := observe.NewSession(c.env, snapshot), backup.Folder(c.env.File)
	for _, m := range session.BackupMachines() {
		if m.Observed.Facts == nil {
			silent = append(silent, m.Config.Name)
			continue
		}
		conn, err := session.Connect(ctx, m)
		if err != nil {
			return nil, err
		}
		objects, err := conn.ListBackups(ctx, folder)
		if err != nil {
			return nil, err
		}
		add(m.Config.Name+":"+folder+"/", objects)
	}
	return silent, nil
}

// FetchBackup opens a backup that is a file here, s3://BUCKET/KEY, NODE:PATH or latest. It returns where that is.
func (c *Cluster) FetchBackup(ctx context.Context, source string) (_ io.ReadCloser, location string, _ error) {
	info, err := os.Stat(source)
	here := err == nil && !info.IsDir()
	if source == "latest" && !here {
		if source, err = c.latestBackup(ctx); err != nil {
			return nil, "", err
		}
	}
	var stream io.ReadCloser
	switch name, path, remote := strings.Cut(source, ":/"); {
	case here || !remote || strings.Contains(name, "/"):
		stream, err = os.Open(source)
	case strings.HasPrefix(source, "s3://"):
		stream, err = c.fetchFromBucket(ctx, strings.TrimPrefix(source, "s3://"))
	default:
		stream, err = c.fetchFromNode(ctx, name, "/"+path)
	}
	if err != nil {
		return nil, "", fmt.Errorf("read the backup %s: %w", source, err)
	}
	return stream, source, nil
}

func (c *Cluster) latestBackup(ctx context.Context) (string, error) {
	list, err := c.Backups(ctx)
	if err != nil {
		return "", err
	}
	if len(list.Silent) > 0 {
		c.env.Note("No answer from " + strings.Join(list.Silent, ", ") + ", where there may be later backups.")
	}
	latest, found := list.Latest(time.Now())
	if !found {
		return "", fmt.Errorf("there is no scheduled backup in %s", backup.Place(c.env.File))
	}
	if !latest.Own {
		c.env.Note(fmt.Sprintf("This cluster has no backup of its own. The latest is of another one named %s, with the id %s.", c.env.File.Name, latest.ClusterID))
	}
	c.env.Note("The latest backup is " + latest.Location + ".")
	return latest.Location, nil
}

func (c *Cluster) fetchFromBucket(ctx context.Context, object string) (io.ReadCloser, error) {
	name, key, _ := strings.Cut(object, "/")
	if name == "" || key == "" || strings.HasSuffix(key, "/") {
		return nil, errors.New("it names no object; `strake backup list` shows them")
	}
	client, err := backups.Connect(ctx, c.env.File, name, "", c.options.Provider.Redactor)
	if err != nil {
		return nil, err
	}
	return client.Get(ctx, key)
}

func (c *Cluster) fetchFromNode(ctx context.Context, name, path string) (io.ReadCloser, error) {
	snapshot, err := observe.Machines(ctx, c.env)
	if err != nil {
		return nil, err
	}
	session := observe.NewSession(c.env, snapshot)
	machines := model.Filter(session.Machines(), func(m *model.Machine) bool { return m.Config.Name == name })
	if len(machines) == 0 {
		return nil, fmt.Errorf("there is no such file here, and no node %s with a machine", name)
	}
	conn, err := session.Connect(ctx, machines[0])
	if err != nil {
		return nil, err
	}
	file := &remoteFile{ctx: ctx, conn: conn, next: agent.Piece{Path: path}}
	return io.NopCloser(file), file.fetch()
}

// remoteFile reads a node's file piece by piece, since one call's answer is held in memory.
type remoteFile struct {
	ctx   context.Context //nolint:containedctx // Read takes none.
	conn  node.Backups
	next  agent.Piece
	piece bytes.Reader
}

func (f *remoteFile) fetch() error {
	data, err := f.conn.ReadBackup(f.ctx, f.next)
	f.next.Offset += int64(len(data))
	f.piece.Reset(data)
	return err
}

func (f *remoteFile) Read(p []byte) (int, error) {
	if f.piece.Len() == 0 {
		if err := f.fetch(); err != nil {
			// With this type, a lost connection does not pass for a damaged backup.
			return 0, &os.PathError{Op: "read", Path: f.next.Path, Err: err}
		}
	}
	return f.piece.Read(p)
}
