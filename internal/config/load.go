package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/secret"
)

// Load reads a cluster file. For mistakes in the file, the error is Diagnostics.
func Load(path string, providers []Rules) (*Cluster, error) {
	data, err := Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, providers)
}

// Read returns a file's bytes. It stops one byte past the size limit, so that Parse can tell that a file is too large.
func Read(path string) ([]byte, error) {
	data, err := readAtMost(path, document.MaxBytes+1)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; name the cluster file with -f, or write one with `strake init`", err)
	}
	return data, err
}

// Parse is Load for a file that is already read. The path names it in diagnostics, and other paths are relative to it.
func Parse(path string, data []byte, providers []Rules) (*Cluster, error) {
	l, err := loadAll(path, data, providers)
	if err != nil {
		return nil, err
	}
	return l.Cluster, nil
}

func loadAll(path string, data []byte, providers []Rules) (*loader, error) {
	l, err := newLoader(path)
	if err != nil {
		return nil, err
	}
	if root := l.compose(path, data); root != nil {
		l.root = l.report.root(root)
		l.load(providers)
	}
	if len(l.report.mistakes) == 0 {
		return l, nil
	}
	// A check may quote a secret in a mistake that stands somewhere else.
	var redactor secret.Redactor
	l.MaskSecrets(&redactor)
	all := l.report.diagnostics()
	for i := 0; i < len(all) && l.HasSecrets(); i++ {
		all[i].Message = redactor.Redact(all[i].Message)
	}
	return nil, all
}

func newLoader(path string) (*loader, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("finding %s: %w", path, err)
	}
	return &loader{
		Cluster: &Cluster{Path: absolute}, report: newReport(nil), origins: map[string]origin{}, files: map[string]*string{},
		rebased: map[*document.Value]bool{}, absent: map[*document.Value]string{},
	}, nil
}

// loader checks a cluster and completes it. Each value is checked once, where it was written; only what depends on a
// whole node is checked for each node.
type loader struct {
	*Cluster

	series document.Series
	report *report
	root   location
	// rules is nil where the file names no usable provider.
	rules   *Rules
	origins map[string]origin
	// files holds the local files that were read, by path.
	files map[string]*string
	// rebased has the paths from included files that are now relative to the cluster file.
	rebased map[*document.Value]bool
	// absent says why each secret that is not at hand is not.
	absent map[*document.Value]string
}

func (l *loader) load(providers []Rules) {
	if !l.isClusterFile() || !l.withinNodeLimit() {
		return
	}
	l.decode()
	// A misspelt count is only seen now.
	if !l.withinNodeLimit() {
		return
	}
	l.chooseProvider(providers)
	l.forbidUnmanaged()
	l.forbidFeatures()
	l.forbidWithoutKubernetes()

	l.root.at("name").must(nameRule)
	l.ssh(l.root.at("ssh"), &l.SSH)
	l.access()
	l.bundle()
	l.kubernetes()
	l.addons()
	l.inventory()
	l.state()
	l.backup()
	l.settings(l.root.at("defaults"), &l.Defaults)
	l.pools()

	l.resolveNodes()
	l.SSH = l.completeSSH(l.SSH)
	l.checkNodes()
	l.checkControlPlanes()
	l.loadBalancers()
	l.networks()
	l.builtins()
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
	if version.text() != "" && Meant(version.text(), []string{v1.APIVersion}) == "" && !strings.HasPrefix(version.text(), "strake") {
		version.fail("this is a file for %s: "+start, quoted(version.text()))
		return false
	}
	for _, want := range []struct {
		at    location
		value string
	}{{version, v1.APIVersion}, {kind, v1.Kind}} {
		if got := want.at.text(); got != "" && got != want.value {
			want.at.reject("%s must be %s, not %s", want.at.name, want.value, quoted(got))
		}
	}
	return true
}
