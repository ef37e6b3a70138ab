package bundle

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/disk"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/release/bundle/apt"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// Export writes one archive for an air gap. For each architecture it holds the bundle that bundle.from yields and, for
// each system, the packages that the file's nodes need. It never reads bundle.path, which may be the file to write.
func (s *Store) Export(ctx context.Context, file string, archs, systems []string, note func(string)) error {
	note = orSilent(note)
	archs, systems = slices.Compact(slices.Sorted(slices.Values(archs))), slices.Compact(slices.Sorted(slices.Values(systems)))
	if err := s.checkTargets(archs, systems); err != nil {
		return err
	}
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: name the archive to write", file)
	}
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	var bundles []Bundle
	var repositories []Repository
	for _, arch := range archs {
		if s.cluster.InstallsKubernetes() {
			b, err := s.fromSource(ctx, arch, note)
			if err != nil {
				return err
			}
			bundles = append(bundles, *b)
		}
		for _, system := range systems {
			r, err := s.gather(ctx, system, arch, note)
			if err != nil {
				return fmt.Errorf("get the packages of %s for %s: %w", system, arch, err)
			}
			repositories = append(repositories, r)
		}
	}
	note("writing " + file)
	err := atomicfile.Fill(filepath.Dir(file), 0o644, func(w io.Writer) (string, error) {
		return file, s.writeArchive(ctx, w, newManifest(bundles, repositories))
	})
	if err != nil {
		return fmt.Errorf("write %s: %w", file, err)
	}
	return nil
}

// checkTargets finds a mistake before anything is downloaded.
func (s *Store) checkTargets(archs, systems []string) error {
	if len(archs) == 0 || len(systems) == 0 {
		return errors.New("an archive needs at least one architecture and one system, such as amd64 and debian-12")
	}
	for _, arch := range archs {
		if err := checkArch(arch); err != nil {
			return err
		}
		for _, system := range systems {
			if _, err := s.AptSources(system, arch); err != nil {
				return err
			}
		}
	}
	return nil
}

// packageSets returns what the nodes install. Two nodes may want packages that conflict, so each set stands alone.
func (s *Store) packageSets() [][]string {
	var sets [][]string
	for _, node := range s.cluster.Nodes {
		alone := *s.cluster
		alone.Nodes = []config.Node{node}
		set := append(host.RequiredPackages(&alone), disk.Packages(node)...)
		if !slices.ContainsFunc(sets, func(other []string) bool { return slices.Equal(set, other) }) {
			sets = append(sets, set)
		}
	}
	return sets
}

// gather puts the nodes' packages and an index of them in the cache. They are fetched anew, for their security fixes.
func (s *Store) gather(ctx context.Context, system, arch string, note func(string)) (Repository, error) {
	r := Repository{System: system, Arch: arch}
	sources, err := s.AptSources(system, arch)
	if err != nil {
		return r, err
	}
	w, err := s.cache.acquire(ctx, system+"-"+arch, note)
	if err != nil {
		return r, err
	}
	defer w.release()
	note(fmt.Sprintf("downloading the packages of %s for %s", system, arch))
	debs, err := apt.Download(ctx, filepath.Join(w.scratch, "apt"), sources, arch, s.packageSets()...)
	if err != nil {
		return r, err
	}
	var index bytes.Buffer
	for _, deb := range debs {
		control, err := deb.Control(ctx)
		if err != nil {
			return r, err
		}
		blob, err := w.putFile(string(deb))
		if err != nil {
			return r, err
		}
		r.Debs = append(r.Debs, blob)
		fmt.Fprintf(&index, "%s\nFilename: ./%s.deb\nSize: %d\nSHA256: %s\n\n", control, blob.SHA256, blob.Size, blob.SHA256)
	}
	r.Index, err = w.put(&index, "")
	return r, err
}

func (s *Store) writeArchive(ctx context.Context, w io.Writer, m manifest) error {
	data, err := json.MarshalIndent(m, "", " ")
	if err != nil {
		return err
	}
	out := tar.NewWriter(w)
	if err := addBytes(out, manifestEntry, data); err != nil {
		return err
	}
	if err := addBytes(out, checksumEntry, []byte(checksumLine(data))); err != nil {
		return err
	}
	for _, blob := range m.blobs() {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := addHeader(out, blobEntries+blob.SHA256, blob.Size); err != nil {
			return err
		}
		if err := s.cache.copy(out, blob); err != nil {
			return err
		}
	}
	return out.Close()
}
