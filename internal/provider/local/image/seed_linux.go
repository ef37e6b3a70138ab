package image

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

//go:embed seed.sh
var seedScript string

// StorePath is where a machine keeps containerd's store.
const StorePath = "var/lib/containerd"

// Store returns the folder of containerd's store that goes with a root. Only a seeded root has one. It lies apart,
// since machines link its files, where they copy the rest of /var.
func Store(root string) string { return root + ".containerd" }

// Seed returns a root like the given one with a bundle staged in it, as a cloud's image for Kubernetes has, and builds
// it first if nobody has. It saves sending each machine the same half gigabyte. A bare root, which has no containerd, stays as it is.
func Seed(ctx context.Context, root string, store *bundle.Store, note func(string)) (string, error) {
	if _, err := os.Stat(filepath.Join(root, "usr/bin/containerd")); errors.Is(err, os.ErrNotExist) {
		return root, nil
	}
	b, err := store.Ensure(ctx, runtime.GOARCH, note)
	if err != nil {
		return "", err
	}
	described, err := json.Marshal(b)
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(append(described, filepath.Base(root)...))
	folder := filepath.Join(filepath.Dir(root), fmt.Sprintf("kubernetes-%s-%x", b.Profile.Version, digest[:6]))
	seeded := filepath.Join(folder, "root")
	err = lock.With(ctx, filepath.Join(filepath.Dir(root), "lock"), func() error {
		if _, err := os.Stat(seeded); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		note("putting Kubernetes " + b.Profile.Version + " into the image, which is done once")
		scratch := filepath.Join(filepath.Dir(root), "unfinished")
		defer os.RemoveAll(scratch)
		// A control plane has every image.
		spec := stage.Spec{Node: config.Node{Role: v1.RoleControlPlane}, Profile: b.Profile, Store: store}
		if err := seed(ctx, root, scratch, spec); err != nil {
			return err
		}
		return os.Rename(scratch, folder)
	})
	if err != nil {
		return "", fmt.Errorf("put Kubernetes %s into the image: %w", b.Profile.Version, err)
	}
	return seeded, nil
}

func seed(ctx context.Context, base, scratch string, spec stage.Spec) error {
	root := filepath.Join(scratch, "root")
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return err
	}
	// Staging only adds files, so the two roots can share all others.
	if err := runApart(exec.CommandContext(ctx, "cp", "--archive", "--link", base, root), ""); err != nil {
		return err
	}
	inside := chroot{root: root, path: spec.Profile.Runtime.Path()}
	if spec.Profile.Runtime.Bundled() {
		if err := stage.RuntimeItem(spec, nil).Change.Apply(ctx, nil, program.Caller{Runner: inside}); err != nil {
			return err
		}
	}
	// The store is written by the containerd that the machines will run.
	inside.containerd = true
	if err := stage.Item(spec, nil).Change.Apply(ctx, nil, program.Caller{Runner: inside}); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(root, StorePath), Store(root)); err != nil {
		return err
	}
	return flush(scratch)
}

// chroot runs each command in a root that is not booted.
type chroot struct {
	root, path string
	// containerd has one run beside each command, and end with it.
	containerd bool
}

// Run serves program.Caller, which gives each command a Stdin and a Stdout.
func (c chroot) Run(ctx context.Context, command remote.Command) ([]byte, error) {
	run := exec.CommandContext(ctx, "/bin/bash", "-c", seedScript, "seed", command.Script, strconv.FormatBool(c.containerd))
	run.Dir, run.Env, run.Stdout = "/", []string{"PATH=" + c.path, "LC_ALL=C"}, command.Stdout
	// The command may end without reading its input, which may in turn be waiting for its output.
	stdin, err := run.StdinPipe()
	if err != nil {
		return nil, err
	}
	go func() {
		_, _ = io.Copy(stdin, command.Stdin) // strake-node reports input that is cut short.
		stdin.Close()
	}()
	err = runApart(run, c.root)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, &remote.ExitError{Host: "the image", Step: command.Step, Status: exit.ExitCode(), Stderr: err.Error()}
	}
	return nil, err
}
