package agent

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	sumsList   = ".sums"
	stampsList = ".stamps"
)

// looksUnchanged reports whether a component's programs have the stamps that were recorded for them.
func looksUnchanged(dir string) bool {
	recorded := readText(filepath.Join(dir, stampsList))
	for line := range strings.SplitSeq(recorded, "\n") {
		if path, want, ok := strings.Cut(line, " "); !ok || filepath.Dir(path) != dir || stamp(path) != want {
			return false
		}
	}
	return true
}

// checksumsMatch reports whether a component's programs have the checksums that were recorded for them.
func checksumsMatch(dir string) bool {
	for line := range strings.SplitSeq(readText(filepath.Join(dir, sumsList)), "\n") {
		if want, name, ok := strings.Cut(line, "  "); !ok || hashFile(filepath.Join(dir, name)) != want {
			return false
		}
	}
	return true
}

// recordStamps marks a component as intact, once its programs are executable and on the disk.
func recordStamps(dir string) error {
	var lines []string
	for _, name := range visible(dir) {
		path := filepath.Join(dir, name)
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		if err := errors.Join(file.Chmod(0o755), file.Sync(), file.Close()); err != nil {
			return err
		}
		lines = append(lines, path+" "+stamp(path))
	}
	return writeRecord(filepath.Join(dir, stampsList), lines...)
}

// Component is one part of the runtime. Its folder is NAME-VERSION.
type Component struct {
	Name, Version string
	// InUse is the version that the node runs, which pruning keeps.
	InUse string
}

// CheckRuntimeRequest prunes old versions of components. The answer names the folders of those that are intact.
type CheckRuntimeRequest struct{ Components []Component }

func checkRuntime(_ context.Context, _ *rpc.Call, r CheckRuntimeRequest) (Present, error) {
	if err := makeDirs(filepath.Dir(runtimesDir), runtimesDir); err != nil {
		return Present{}, err
	}
	if err := removePartials(runtimesDir); err != nil {
		return Present{}, err
	}
	present := Present{Arch: runtime.GOARCH}
	for _, c := range r.Components {
		prefix := c.Name + "-"
		intact, err := checkComponent(filepath.Join(runtimesDir, prefix+c.Version))
		if err := errors.Join(err, prune(runtimesDir, prefix, c.Version, filepath.Join(runtimesDir, prefix+c.InUse))); err != nil {
			return Present{}, err
		}
		if intact {
			present.Names = append(present.Names, prefix+c.Version)
		}
	}
	return present, nil
}

// checkComponent hashes a component's programs only if they look changed.
func checkComponent(dir string) (intact bool, err error) {
	if looksUnchanged(dir) {
		return true, nil
	}
	// With no stamps, its installation was cut off.
	if readText(filepath.Join(dir, stampsList)) == "" || !checksumsMatch(dir) {
		return false, nil
	}
	return true, recordStamps(dir)
}

// RuntimeRequest installs components from their release files. What runs from the old files goes on running.
type RuntimeRequest struct {
	// Files have the names of the components' folders.
	Files []File
	Proxy Proxy
	// RestartContainerd restarts it afterwards, if it is running.
	RestartContainerd bool
}

func installRuntime(ctx context.Context, systemd system.Systemd, r RuntimeRequest, stream io.Reader) error {
	for _, file := range r.Files {
		err := receiver{stream, r.Proxy}.receive(ctx, runtimesDir, file, func(release, sum string) error {
			if err := installComponent(file.Name, release, sum); err != nil {
				return fmt.Errorf("could not unpack %s in %s: %w", file.Name, runtimesDir, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !r.RestartContainerd {
		return nil
	}
	return systemd.Do(ctx, system.TryRestart, "containerd.service")
}

func installComponent(folder, release, releaseSum string) error {
	scratch, err := os.MkdirTemp(runtimesDir, partialPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	sums, err := unpack(folder, release, releaseSum, scratch)
	if err != nil {
		return err
	}
	dir, names := filepath.Join(runtimesDir, folder), slices.Sorted(maps.Keys(sums))
	var lines []string
	for _, name := range names {
		lines = append(lines, sums[name]+"  "+name)
	}
	if err := errors.Join(makeDirs(dir), system.Remove(filepath.Join(dir, stampsList))); err != nil {
		return err
	}
	if err := writeRecord(filepath.Join(dir, sumsList), lines...); err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Rename(filepath.Join(scratch, name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return recordStamps(dir)
}

// unpack puts the programs of a component's release file in dir, and returns their checksums by name.
func unpack(folder, release, releaseSum, dir string) (map[string]string, error) {
	switch {
	case strings.HasPrefix(folder, "runc-"):
		return map[string]string{"runc": releaseSum}, errors.Join(os.Chmod(release, 0o755), os.Rename(release, filepath.Join(dir, "runc")))
	case strings.HasPrefix(folder, "containerd-"):
		wanted := []string{"bin/containerd", "bin/containerd-shim-runc-v2", "bin/ctr"}
		sums, err := extract(release, dir, func(name string) bool { return slices.Contains(wanted, name) })
		if err == nil && len(sums) != len(wanted) {
			err = fmt.Errorf("its archive lacks one of %s", strings.Join(wanted, ", "))
		}
		return sums, err
	case strings.HasPrefix(folder, "cni-plugins-"):
		sums, err := extract(release, dir, func(name string) bool {
			return name != "LICENSE" && name != "README.md" && !strings.Contains(name, "/") && !strings.HasPrefix(name, ".")
		})
		if err == nil && len(sums) == 0 {
			err = errors.New("its archive has no plugin")
		}
		return sums, err
	}
	return nil, errors.New("it is no part of the runtime")
}

// extract puts the wanted files of a gzipped tar straight into dir, as programs, and returns their checksums by name.
func extract(archivePath, dir string, wanted func(name string) bool) (map[string]string, error) {
	file, err := os.Open(archivePath)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(bufio.NewReaderSize(file, 1<<20))
	if err != nil {
		return nil, err
	}
	sums := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return sums, nil
		}
		if err != nil {
			return nil, err
		}
		if header.Typeflag != tar.TypeReg || !wanted(path.Clean(header.Name)) {
			continue
		}
		name := path.Base(header.Name)
		if sums[name], err = writeProgram(filepath.Join(dir, name), archive); err != nil {
			return nil, err
		}
	}
}

func writeProgram(path string, content io.Reader) (sum string, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), content)
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(err, file.Close())
}
