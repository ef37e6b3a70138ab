// Package chart gets Helm charts from folders, repositories and registries, and renders them. It uses none of the
// user's Helm settings.
package chart

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// Source is where a chart comes from.
type Source struct {
	// Name says which chart it is. It holds no credentials and no path of this computer.
	Name    string
	Version string
	// Digest hashes a local chart's files. It is empty for other charts, whose version identifies their content.
	Digest string
	// CRDs, if set, is a second chart, whose objects are treated as if they lay in this one's crds folder.
	CRDs *Source
	// Patch, if set, changes the chart where it has no value for what is needed.
	Patch *Patch

	// location is the repository, or the chart in its registry. It is nil for a folder.
	location *url.URL
	chart    string
	cache    string
	folder   *Chart
}

// Patch replaces a text that occurs exactly once in one of a chart's files.
type Patch struct{ File, Old, New string }

func (p *Patch) apply(c *Chart) error {
	for i, file := range c.files {
		if file.Name == p.File && bytes.Count(file.Data, []byte(p.Old)) == 1 {
			c.files[i] = &common.File{Name: file.Name, Data: bytes.Replace(file.Data, []byte(p.Old), []byte(p.New), 1)}
			return nil
		}
	}
	return fmt.Errorf("its file %s is not as Strake expects", p.File)
}

// Open reads a chart that is a local folder. For any other it only records the location.
func Open(helm v1.Helm, cacheDir string) (*Source, error) {
	if helm.Repo == "" && !strings.HasPrefix(helm.Chart, "oci://") {
		return openFolder(helm.Chart)
	}
	location, err := url.Parse(cmp.Or(helm.Repo, helm.Chart))
	if err != nil {
		// The parser's error quotes the URL with its password.
		return nil, errors.New("the chart's address is not a URL: percent-encode special characters in a password")
	}
	s := &Source{Name: Public(location), Version: helm.Version, location: location, chart: helm.Chart}
	if location.Scheme != "oci" {
		s.Name = helm.Chart + " from " + s.Name
	}
	s.cache = filepath.Join(cacheDir, "charts", digest([]byte(s.Name+"\n"+s.Version))+".tgz")
	return s, nil
}

// Public returns a URL without the parts that may hold credentials.
func Public(u *url.URL) string {
	return strings.TrimSuffix((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String(), "/")
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func openFolder(path string) (*Source, error) {
	loaded, err := loader.Load(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: there is no such chart folder: correct the path, or give the chart's repo", path)
	}
	var folder *Chart
	if err == nil {
		folder, err = accept(loaded)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &Source{Name: loaded.Name() + " from a folder", Version: loaded.Metadata.Version, Digest: folder.Digest, folder: folder}, nil
}

// Chart is a chart's files.
type Chart struct {
	Digest string

	files []*common.File
	crds  *Chart
	// downloaded is the archive, if the cache lacks it.
	downloaded []byte
}

// SameVersion compares versions with or without their v.
func SameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }

func accept(loaded *chartv2.Chart) (*Chart, error) {
	if loaded.Metadata.Type == "library" {
		return nil, errors.New("a library chart cannot be installed")
	}
	present := map[string]bool{}
	for _, dependency := range loaded.Dependencies() {
		present[dependency.Name()] = true
	}
	for _, dependency := range loaded.Metadata.Dependencies {
		if !present[dependency.Name] {
			return nil, fmt.Errorf("charts/ lacks the dependency %s: run `helm dependency build`", dependency.Name)
		}
	}
	sum := sha256.New()
	for _, file := range loaded.Raw {
		fmt.Fprintf(sum, "%q %s\n", file.Name, digest(file.Data))
	}
	return &Chart{Digest: hex.EncodeToString(sum.Sum(nil)), files: loaded.Raw}, nil
}

// Load returns a fresh copy for Helm, which changes the chart that it is given.
func (c *Chart) Load() (*chartv2.Chart, error) {
	files := make([]*archive.BufferedFile, len(c.files))
	for i, file := range c.files {
		files[i] = &archive.BufferedFile{Name: file.Name, Data: file.Data}
	}
	return loader.LoadFiles(files)
}

// Get returns the chart, from the cache if it is there. It writes nothing.
func (s *Source) Get(ctx context.Context) (*Chart, error) {
	got, err := s.get(ctx)
	if err == nil && s.CRDs != nil {
		got.crds, err = s.CRDs.Get(ctx)
	}
	return got, err
}

func (s *Source) get(ctx context.Context) (*Chart, error) {
	if s.folder != nil {
		return s.folder, nil
	}
	if data, err := os.ReadFile(s.cache); err == nil {
		if cached, err := s.unpack(data); err == nil {
			return cached, nil
		}
	}
	data, err := s.download(ctx)
	var got *Chart
	if err == nil {
		got, err = s.unpack(data)
	}
	if err != nil {
		return nil, fmt.Errorf("getting version %s of the chart %s: %w", s.Version, s.Name, err)
	}
	got.downloaded = data
	return got, nil
}

func (s *Source) unpack(data []byte) (*Chart, error) {
	loaded, err := loader.LoadArchive(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if !SameVersion(loaded.Metadata.Version, s.Version) {
		return nil, fmt.Errorf("the archive holds version %s", loaded.Metadata.Version)
	}
	c, err := accept(loaded)
	if err == nil && s.Patch != nil {
		err = s.Patch.apply(c)
	}
	return c, err
}

// Keep puts a downloaded chart into the cache.
func (s *Source) Keep(c *Chart) error {
	if c.crds != nil {
		if err := s.CRDs.Keep(c.crds); err != nil {
			return err
		}
	}
	if c.downloaded == nil {
		return nil
	}
	return atomicfile.Write(s.cache, c.downloaded, 0o600)
}
