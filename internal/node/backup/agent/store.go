package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	ecr "github.com/strake-k8s/strake/internal/node/ecr/agent"
	"github.com/strake-k8s/strake/internal/node/system"
)

// nameLayout names a backup by the time for which it was due, so that all control planes agree on the name.
const nameLayout = "20060102T150405Z.backup"

// Object is a file of a store.
type Object struct {
	// Name is below the store's root, with slashes.
	Name     string
	Size     int64
	Modified time.Time
}

// Backup returns the id of the object's cluster and the time for which it was due, unless it is no scheduled backup.
func (o Object) Backup() (id string, due time.Time, ok bool) {
	id, name, _ := strings.Cut(o.Name, "/")
	due, err := time.Parse(nameLayout, name)
	return id, due, err == nil
}

// store is a folder or a bucket.
type store interface {
	// List returns the objects whose names begin with prefix, by name.
	List(ctx context.Context, prefix string) ([]Object, error)
	// Put stores a file, which it may move. Where another control plane has stored the name meanwhile, theirs stays.
	Put(ctx context.Context, name, path string) error
	Delete(ctx context.Context, name string) error
}

// open returns the store, and a folder in which to make a file for it.
func (d Destination) open(key Key, dir string) (_ store, scratch string) {
	if d.Folder != "" {
		return folder(d.Folder), filepath.Join(d.Folder, ".unfinished")
	}
	return d.Bucket.With(key), filepath.Join(dir, "unfinished")
}

// With returns a client that signs with a key.
func (b Bucket) With(key Key) S3 {
	if key == (Key{}) {
		return S3{b, ecr.InstanceRole(imds.Options{})}
	}
	return S3{b, credentials.NewStaticCredentialsProvider(key.ID, key.Secret, "")}
}

type folder string

func (f folder) List(_ context.Context, prefix string) (objects []Object, err error) {
	names, err := fs.Glob(os.DirFS(string(f)), "*/*")
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) }) {
		info, err := os.Stat(filepath.Join(string(f), name))
		// It may have been pruned since the listing.
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		objects = append(objects, Object{name, info.Size(), info.ModTime().UTC()})
	}
	return objects, err
}

func (f folder) Put(_ context.Context, name, path string) error {
	target := filepath.Join(string(f), name)
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	return system.Move(path, target)
}

func (f folder) Delete(_ context.Context, name string) error {
	return system.Remove(filepath.Join(string(f), name))
}
