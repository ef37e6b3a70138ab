package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

// readOnlyFolder holds the read-only mounts until runc has copied them.
const readOnlyFolder = "readonly"

// bindFolders returns the mounts for runc, which makes them in the machine's mount namespace alone. So nothing that
// deletes a machine's files on this computer can reach into a shared folder.
func (h Held) bindFolders(ctx context.Context, folders map[string]v1.Mount) ([]specs.Mount, error) {
	var binds []specs.Mount
	for i, path := range slices.Sorted(maps.Keys(folders)) {
		source := folders[path].Source
		if folders[path].ReadOnly {
			source = filepath.Join(h.path(readOnlyFolder), strconv.Itoa(i))
			if err := os.MkdirAll(source, 0o700); err != nil {
				return nil, err
			}
			if err := mounts.BindReadOnly(ctx, folders[path].Source, source); err != nil {
				return nil, err
			}
		}
		// Not recursive, since what is mounted within a read-only folder would be writable.
		binds = append(binds, specs.Mount{Destination: path, Type: "bind", Source: source, Options: []string{"bind", "private"}})
	}
	return binds, nil
}

// Mounted returns those of the folders that a running machine has. It has lost one that was deleted and made anew.
func (m Machine) Mounted(folders map[string]v1.Mount) map[string]v1.Mount {
	mounted := maps.Clone(folders)
	maps.DeleteFunc(mounted, func(path string, folder v1.Mount) bool { return !m.has(path, folder) })
	return mounted
}

func (m Machine) has(path string, folder v1.Mount) bool {
	root, err := os.Open(fmt.Sprintf("/proc/%d/root", m.readPID(pidFile)))
	if err != nil {
		return false
	}
	defer root.Close()
	// Symbolic links are followed as the machine would.
	fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT})
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	var inside, outside unix.Stat_t
	var mount unix.Statfs_t
	return errors.Join(unix.Fstat(fd, &inside), unix.Stat(folder.Source, &outside), unix.Fstatfs(fd, &mount)) == nil &&
		inside.Dev == outside.Dev && inside.Ino == outside.Ino && (!folder.ReadOnly || mount.Flags&unix.ST_RDONLY != 0)
}
