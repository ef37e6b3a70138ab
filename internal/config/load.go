package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// Load reads a cluster file. For mistakes in the file, the error is Diagnostics.
func Load(path string, providers []Rules) (*Cluster, error) {
	data, err := readAtMost(path, document.MaxBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the cluster file with -f, or write one with `strake init`", err)
	}
	if err != nil {
		return nil, err
	}
	return Parse(path, data, providers)
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// Parse is Load for a file that is already read. The path names it in diagnostics, and other paths are relative to it.
func Parse(path string, data []byte, providers []Rules) (*Cluster, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", path, err)
	}
	doc := document.Parse(data)
	r := newReport(doc.Mistakes)
	cluster := &Cluster{Path: absolute}
	if doc.Root != nil {
		l := loader{Cluster: cluster, root: r.root(doc.Root), origins: map[string]origin{}, files: map[string]*string{}}
		l.load(providers)
	}
	if len(r.mistakes) > 0 {
		return nil, r.diagnostics(path, doc.Text)
	}
	return cluster, nil
}

// loader checks a cluster and completes it. Each value is checked once, where it was written; only what depends on a
// whole node is checked for each node.
type loader struct {
	*Cluster

	root spot
	// rules is nil where the file names no usable provider.
	rules   *Rules
	origins map[string]origin
	// files holds the local files that were read, by path.
	files map[string]*string
}

func (l *loader) load(providers []Rules) {
	if !l.isClusterFile() || !l.withinNodeLimit() {
		return
	}
	decode(l.root, &l.Cluster.Cluster)
	// A misspelt count is only seen now.
	if !l.withinNodeLimit() {
		return
	}
	l.chooseProvider(providers)
	l.forbidFeatures()
	l.forbidWithoutKubernetes()

	l.root.at("name").must(nameRule)
	l.ssh(l.root.at("ssh"), &l.SSH)
	l.bundle()
	l.kubernetes()
	l.addons()
	l.inventory()
	l.root.at("backup", "recipients").mustEach(recipientRule)
	l.settings(l.root.at("defaults"), &l.Defaults)
	l.pools()

	l.resolveNodes()
	l.SSH = l.completeSSH(l.SSH)
	l.checkNodes()
	l.checkControlPlanes()
	l.networks()
	l.askProvider()
}

// isClusterFile stops at a file that is something else altogether, where every key would be a mistake.
func (l *loader) isClusterFile() bool {
	const start = "a cluster file starts with apiVersion: " + v1.APIVersion + " and kind: " + v1.Kind
	if l.root.value == nil || l.root.value.Kind != document.Map {
		l.root.fail("this is not a map of settings: " + start)
		return false
	}
	version, kind := l.root.at("apiVersion"), l.root.at("kind")
	if version.text() != "" && nearest(version.text(), []string{v1.APIVersion}) == "" && !strings.HasPrefix(version.text(), "strake") {
		version.fail("this is a file for %s: "+start, quoted(version.text()))
		return false
	}
	for _, want := range []struct {
		at    spot
		value string
	}{{version, v1.APIVersion}, {kind, v1.Kind}} {
		if got := want.at.text(); got != "" && got != want.value {
			want.at.reject("%s must be %s, not %s", want.at.name, want.value, quoted(got))
		}
	}
	return true
}

// path returns the absolute form of a local path that is written at a spot, or "" if there is none.
func (l *loader) path(at spot) string {
	path := at.text()
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			at.fail("%s starts with ~, but %v", at.name, err)
			return ""
		}
		path = home + path[1:]
	}
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	default:
		return filepath.Join(filepath.Dir(l.Path), path)
	}
}

// read returns the content of the local file that is named at a spot, or nil after reporting why it cannot.
func (l *loader) read(at spot) *string {
	const limit = 64 << 20
	path := l.path(at)
	if content := l.files[path]; content != nil || path == "" {
		return content
	}
	// Opening a pipe or a device could block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		at.fail("%s names %s, which is not a regular file", at.name, quoted(path))
		return nil
	}
	data, err := readAtMost(path, limit+1)
	if cause := new(fs.PathError); errors.As(err, &cause) {
		err = cause.Err
	}
	switch {
	case err != nil:
		at.fail("%s names %s, which cannot be read: %v", at.name, quoted(path), err)
	case len(data) > limit:
		at.fail("%s names %s, which is larger than the limit of 64 MiB", at.name, quoted(path))
	default:
		l.files[path] = new(string(data))
	}
	return l.files[path]
}
