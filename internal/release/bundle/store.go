package bundle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/singleflight"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release/bundle/apt"
)

// Store gets one file's bundle into the cache, and reads it from there. It is safe for concurrent use.
type Store struct {
	// AptSources says where a system's packages come from. NewStore sets it to the distributions' own servers.
	AptSources func(system, arch string) (string, error)

	cluster *config.Cluster
	cache   cache
	flights singleflight.Group
}

// NewStore returns a store in cacheDir. It touches nothing yet.
func NewStore(cacheDir string, c *config.Cluster) *Store {
	return &Store{AptSources: apt.Sources, cluster: c, cache: cache{filepath.Join(cacheDir, "bundles")}}
}

// Ensure returns the bundle for an architecture, after getting it if the cache lacks it. note may be nil.
func (s *Store) Ensure(ctx context.Context, arch string, note func(string)) (*Bundle, error) {
	if !s.cluster.InstallsKubernetes() {
		return nil, errors.New("kubernetes.install is false, so there is no Kubernetes bundle to get")
	}
	if s.cluster.Bundle.Path == "" {
		return s.fromSource(ctx, arch, orSilent(note))
	}
	archive, err := openArchive(s.cluster.Bundle.Path)
	if err != nil {
		return nil, err
	}
	defer archive.close()
	b, err := archive.bundle(s.cluster.Kubernetes.Version, arch)
	if err != nil {
		return nil, err
	}
	return b, s.unpack(ctx, archive, orSilent(note))
}

// Packages returns the repository that bundle.path holds for a system, such as debian-12. note may be nil.
func (s *Store) Packages(ctx context.Context, system, arch string, note func(string)) (*Repository, error) {
	archive, err := openArchive(s.cluster.Bundle.Path)
	if err != nil {
		return nil, err
	}
	defer archive.close()
	r, err := archive.repository(system, arch)
	if err != nil {
		return nil, err
	}
	return r, s.unpack(ctx, archive, orSilent(note))
}

// Covers returns an error if bundle.path is set and has nothing for such a host. It only reads, so a plan can call it.
func (s *Store) Covers(system, arch string) error {
	if s.cluster.Bundle.Path == "" {
		return nil
	}
	archive, err := openArchive(s.cluster.Bundle.Path)
	if err != nil {
		return err
	}
	defer archive.close()
	if s.cluster.InstallsKubernetes() {
		if _, err := archive.bundle(s.cluster.Kubernetes.Version, arch); err != nil {
			return err
		}
	}
	_, err = archive.repository(system, arch)
	return err
}

// Copy writes a blob to w, unchecked: the receiver checks it.
func (s *Store) Copy(w io.Writer, blob Blob) error {
	file, err := os.Open(s.cache.path(blob))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(w, file, blob.Size)
	return err
}

// Verify checks blobs after a receiver refused them. It drops the damaged ones, so that the next run gets them again.
func (s *Store) Verify(blobs []Blob) error {
	var errs []error
	for _, blob := range distinct(blobs) {
		errs = append(errs, s.cache.copy(io.Discard, blob))
	}
	return errors.Join(errs...)
}

func (s *Store) fromSource(ctx context.Context, arch string, note func(string)) (*Bundle, error) {
	if err := checkArch(arch); err != nil {
		return nil, err
	}
	profile, err := describeSource(s.cluster)
	if err != nil {
		return nil, err
	}
	get, key := s.assemble, fmt.Sprintf("%s-%s-%s", profile.From, profile.Version, arch)
	if profile.From == v1.FromUpstream {
		servers, err := s.Servers()
		if err != nil {
			return nil, err
		}
		// A bundle from one mirror must not be mistaken for upstream's, or for another mirror's.
		origin := hexSum(fmt.Appendln(nil, servers.Binaries.URL, servers.Runtime.URL, servers.Images.Prefix))
		get, key = servers.download, key+"-"+origin[:12]
	}
	current := func(m manifest) bool { return len(m.Bundles) == 1 && m.Bundles[0].Profile.serves(profile) }
	m, err := s.entry(ctx, key, note, current, func(w *workspace) (manifest, error) {
		b := Bundle{Profile: profile, Arch: arch, Binaries: map[string]Blob{}, Images: map[string]ImageFiles{}}
		err := get(ctx, w, &b, note)
		// Clusters with other add-ons share the entry, and must not have to download theirs again.
		if earlier, ok := s.cache.load(key); ok && len(earlier.Bundles) == 1 {
			b.keepBuiltins(earlier.Bundles[0])
		}
		return newManifest([]Bundle{b}, nil), err
	})
	if err != nil {
		return nil, fmt.Errorf("get the %s bundle of Kubernetes %s for %s: %w", profile.From, profile.Version, arch, err)
	}
	b := m.Bundles[0]
	b.Profile, b.Images = profile, maps.Clone(b.Images)
	maps.DeleteFunc(b.Images, func(ref string, _ ImageFiles) bool { return !slices.Contains(profile.Refs(true), ref) })
	return &b, nil
}

// entry returns the manifest at key. Unless the cache has a complete and current one, one caller fills it for all.
func (s *Store) entry(ctx context.Context, key string, note func(string), current func(manifest) bool,
	fill func(*workspace) (manifest, error),
) (manifest, error) {
	if m, ok := s.cache.load(key); ok && current(m) {
		return m, nil
	}
	shared, err, _ := s.flights.Do(key, func() (any, error) {
		w, err := s.cache.acquire(ctx, key, note)
		if err != nil {
			return nil, err
		}
		defer w.release()
		if m, ok := s.cache.load(key); ok && current(m) {
			return m, nil
		}
		m, err := fill(w)
		if err != nil {
			return nil, err
		}
		return m, w.save(m)
	})
	m, _ := shared.(manifest)
	return m, err
}

func checkArch(arch string) error {
	if arch != "amd64" && arch != "arm64" {
		return fmt.Errorf("there is no bundle for the architecture %q: use amd64 or arm64", arch)
	}
	return nil
}

func orSilent(note func(string)) func(string) {
	if note == nil {
		return func(string) {}
	}
	return note
}
