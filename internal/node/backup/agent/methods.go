package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const lockPath = "/run/strake/part-backups.lock"

var (
	// Survey reads how the backups have gone, and what they are made with.
	Survey = rpc.Method[rpc.None, Report]{Name: "backup.survey", Step: "read the backups' status", ReadOnly: true}
	// List returns what is in a Destination's Folder.
	List = rpc.Method[string, []Object]{Name: "backup.list", Step: "list the backups", ReadOnly: true}
	// Read returns a piece of a file, which is empty at its end.
	Read = rpc.Method[Piece, []byte]{Name: "backup.read", Step: "read the backup", ReadOnly: true}

	// MakeFolders makes those that the unit writes to.
	MakeFolders = rpc.Method[[]string, rpc.None]{Name: "backup.makeFolders"}
	// CheckFolders fails if one of them is missing.
	CheckFolders = rpc.Method[[]string, rpc.None]{Name: "backup.checkFolders", ReadOnly: true}
	// Forget removes the key and the status, and no backup.
	Forget = rpc.Method[rpc.None, rpc.None]{Name: "backup.forget", Lock: lockPath}

	// KeepKey gives a key to a node that has none.
	KeepKey = rpc.Method[Key, rpc.None]{Name: "backup.keepKey", Step: "store the backups' key", Lock: lockPath}
	// Enable checks a destination, and then lets backups be made.
	Enable = rpc.Method[Enabling, rpc.None]{Name: "backup.enable", Step: "enable scheduled backups", Lock: lockPath}
	// Pause ends a backup that is under way, and lets none be made until Enable.
	Pause = rpc.Method[rpc.None, rpc.None]{Name: "backup.pause", Step: "pause scheduled backups", Lock: lockPath}
)

// Piece is a part of a file.
type Piece struct {
	Path   string
	Offset int64
}

// Enabling is the request of Enable.
type Enabling struct {
	Destination Destination
	Key         Key
	Foreign     []Foreign
	// State goes into the Approval.
	State string
}

// Approval returns the one that a node has after the request.
func (e Enabling) Approval() Approval { return Approval{e.Destination.Digest(e.Key), e.State} }

type handlers struct {
	systemd system.Systemd
	dir     string
}

// Handlers serve this package's methods.
func Handlers(systemd system.Systemd) []rpc.Handler { return handlers{systemd, Dir}.all() }

func (h handlers) all() []rpc.Handler {
	return []rpc.Handler{
		Survey.Handle(func(context.Context, *rpc.Call, rpc.None) (Report, error) { return readReport(h.dir), nil }),
		List.Handle(func(ctx context.Context, _ *rpc.Call, path string) ([]Object, error) {
			return folder(path).List(ctx, "")
		}),
		Read.Handle(readPiece),
		rpc.Do(MakeFolders, makeFolders),
		rpc.Do(CheckFolders, checkFolders),
		rpc.Do(Forget, func(context.Context, rpc.None) error { return os.RemoveAll(h.dir) }),
		rpc.Do(KeepKey, h.keepKey),
		rpc.Do(Enable, h.enable),
		rpc.Do(Pause, h.pause),
	}
}

func readPiece(_ context.Context, _ *rpc.Call, piece Piece) ([]byte, error) {
	file, err := os.Open(piece.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.NewSectionReader(file, piece.Offset, 8<<20))
}

func makeFolders(_ context.Context, folders []string) (err error) {
	for _, path := range folders {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.MkdirAll(path, 0o700))
	}
	return err
}

func checkFolders(_ context.Context, folders []string) error {
	for _, path := range folders {
		if !system.Exists(path) {
			return fmt.Errorf("%s is missing", path)
		}
	}
	return nil
}

func (h handlers) keepKey(_ context.Context, key Key) error {
	if readReport(h.dir).Key != (Key{}) {
		return nil
	}
	return writeJSON(filepath.Join(h.dir, keyFile), key)
}

func (h handlers) enable(ctx context.Context, e Enabling) error {
	if err := checkWritable(ctx, e.Destination, e.Key, h.dir); err != nil {
		return err
	}
	if err := CheckConfined(ctx, e.Key, e.Foreign); err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(h.dir, keyFile), e.Key); err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(h.dir, approvalFile), e.Approval()); err != nil {
		return err
	}
	return h.restart(ctx)
}

func (h handlers) pause(ctx context.Context, _ rpc.None) error {
	if err := errors.Join(system.Remove(filepath.Join(h.dir, approvalFile)), system.Sync(h.dir)); err != nil {
		return err
	}
	return h.restart(ctx)
}

func (h handlers) restart(ctx context.Context) error {
	if unit, err := h.systemd.Unit(ctx, Unit); err != nil || !unit.Active() {
		return err
	}
	return h.systemd.Do(ctx, system.Restart, Unit)
}
