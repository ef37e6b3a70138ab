package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/ctr"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	stagedMark = ".staged"
	pinnedList = ".images"
)

// Release is one version of Kubernetes from one source of bundles.
type Release struct{ Version, Source string }

func (r Release) dir() string { return filepath.Join(VersionsDir, r.Version) }

type binaryRecord struct{ source, sum, stamp string }

func readBinaryRecord(dir, name string) (binaryRecord, bool) {
	words := strings.Fields(readText(filepath.Join(dir, "."+name)))
	if len(words) != 3 {
		return binaryRecord{}, false
	}
	return binaryRecord{words[0], words[1], words[2]}, true
}

// accept makes the file at path executable, and records it as the binary name.
func (r Release) accept(name, path, sum string) error {
	if err := os.Chmod(path, 0o755); err != nil {
		return err
	}
	return writeRecord(filepath.Join(r.dir(), "."+name), r.Source+" "+sum+" "+stamp(path))
}

// install moves the file at path into place as the binary name.
func (r Release) install(name, path, sum string) error {
	if err := r.accept(name, path, sum); err != nil {
		return err
	}
	return os.Rename(path, filepath.Join(r.dir(), name))
}

// BeginRequest marks a version as not staged. The answer names its intact binaries, and containerd's complete images.
type BeginRequest struct {
	Release
	Binaries []string
}

func begin(ctx context.Context, _ *rpc.Call, r BeginRequest) (Present, error) {
	dir := r.dir()
	if err := makeDirs(filepath.Dir(VersionsDir), VersionsDir, dir); err != nil {
		return Present{}, err
	}
	if err := errors.Join(system.Remove(filepath.Join(dir, stagedMark)), removePartials(dir)); err != nil {
		return Present{}, err
	}
	present := Present{Arch: runtime.GOARCH}
	for _, name := range r.Binaries {
		path := filepath.Join(dir, name)
		record, ok := readBinaryRecord(dir, name)
		if !ok || record.source != r.Source {
			continue
		}
		// Only a file that looks changed is hashed.
		if record.stamp != stamp(path) {
			if hashFile(path) != record.sum {
				continue
			}
			if err := r.accept(name, path, record.sum); err != nil {
				return Present{}, err
			}
		}
		present.Names = append(present.Names, name)
	}
	images, err := ctr.CompleteImages(ctx)
	present.Names = append(present.Names, images...)
	return present, err
}

// BinariesRequest installs binaries. A program that runs from an old file goes on running.
type BinariesRequest struct {
	Release
	Files []File
	Proxy Proxy
}

func installBinaries(ctx context.Context, r BinariesRequest, stream io.Reader) error {
	for _, file := range r.Files {
		err := receiver{stream, r.Proxy}.receive(ctx, r.dir(), file, func(partial, sum string) error {
			if file.Name == crictl {
				return r.unpackCrictl(partial)
			}
			return r.install(file.Name, partial, sum)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// FinishRequest pins a version's images, which may not be pullable, and marks it as staged. It prunes old versions, and
// leaves their images to the kubelet's garbage collection.
type FinishRequest struct {
	Release
	Images []string
}

func finish(ctx context.Context, r FinishRequest) error {
	before := pinnedImages()
	for _, ref := range r.Images {
		if err := ctr.Pin(ctx, ref); err != nil {
			return err
		}
	}
	if err := writeRecord(filepath.Join(r.dir(), pinnedList), r.Images...); err != nil {
		return err
	}
	// A node that has not joined has no such link, and uses no version.
	kubelet, _ := filepath.EvalSymlinks("/usr/local/bin/kubelet")
	if err := prune(VersionsDir, "", r.Version, filepath.Dir(kubelet)); err != nil {
		return err
	}
	if err := r.linkCrictl(); err != nil {
		return err
	}
	after := pinnedImages()
	for _, ref := range before {
		if !slices.Contains(after, ref) {
			// The image may be gone already.
			_ = ctr.Unpin(ctx, ref)
		}
	}
	return writeRecord(filepath.Join(r.dir(), stagedMark))
}

func pinnedImages() []string {
	var refs []string
	for _, version := range visible(VersionsDir) {
		refs = append(refs, strings.Fields(readText(filepath.Join(VersionsDir, version, pinnedList)))...)
	}
	return refs
}
