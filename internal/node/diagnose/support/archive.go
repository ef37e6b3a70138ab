// Package support makes the archive that helps to find a fault, and keeps secrets out of it in three ways. Only what
// is on a list is read. Of a file or an object, only values known to be harmless stay. And all text is scrubbed, of the
// values that were masked anywhere and of whatever looks like a credential.
package support

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/secret"
)

const (
	// GapsFile lists what the archive lacks, and why.
	GapsFile = "not-collected.txt"
	folder   = "strake-support/"
	// largest bounds all files together, before compression.
	largest = 256 << 20
)

var errFull = fmt.Errorf("the archive has reached its limit of %d MiB: name fewer nodes", largest>>20)

// Archive is kept in memory until all is collected, since a value that one object masks may be in any log. It is safe
// for concurrent use.
type Archive struct {
	secrets *secrets

	mu    sync.Mutex
	files map[string]string
	size  int
	gaps  []string
}

// New returns an archive that has the cluster file.
func New(file *config.Cluster, redactor *secret.Redactor) *Archive {
	a := &Archive{secrets: newSecrets(file, redactor), files: map[string]string{}}
	const name = "cluster.yaml"
	var tree any
	data, err := json.Marshal(file.Cluster)
	if err == nil {
		err = json.Unmarshal(data, &tree)
	}
	if err == nil {
		data, err = yaml.Marshal(masker{a.secrets, fileRules}.mask("", tree))
	}
	if err != nil {
		a.Lacks(name, err)
	} else {
		a.AddText(name, string(data))
	}
	return a
}

// Hide keeps values out of the archive, wherever they turn up.
func (a *Archive) Hide(values ...string) {
	for _, value := range values {
		a.secrets.learn(value)
	}
}

// AddText adds a file, if there is room.
func (a *Archive) AddText(name, text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.size += len(text); a.size > largest {
		a.gaps = append(a.gaps, name+": "+errFull.Error())
	} else {
		a.files[name] = text
	}
}

// AddJSON adds a value that has been masked, or that is Strake's own.
func AddJSON[T any](a *Archive, name string, value T) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		a.Lacks(name, err)
	} else {
		a.AddText(name, text.String())
	}
}

// addObject adds a Kubernetes object or a list of them, given in YAML or JSON.
func (a *Archive) addObject(name string, data []byte) {
	var tree map[string]any
	if json.Unmarshal(data, &tree) != nil && yaml.Unmarshal(data, &tree) != nil {
		// The parser's error would quote it.
		a.Lacks(name, errors.New("it is not a valid object, so its secrets cannot be told from the rest"))
		return
	}
	AddJSON(a, name, masker{a.secrets, objectRules}.mask("", tree))
}

// AddNode adds what a node has collected.
func (a *Archive) AddNode(node string, files []agent.File) {
	for _, file := range files {
		name := "nodes/" + node + "/" + file.Name
		switch {
		case !fs.ValidPath(name):
			file.Problem = "its name is no plain path"
		case file.Problem != "" && (file.Manifest || file.Content == ""):
		case file.Manifest:
			a.addObject(name, []byte(file.Content))
		default:
			a.AddText(name, file.Content)
		}
		if file.Problem != "" {
			a.Lacks(name, errors.New(file.Problem))
		}
	}
}

// Lacks records why something is not in the archive.
func (a *Archive) Lacks(what string, why error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.gaps = append(a.gaps, what+": "+strings.ReplaceAll(why.Error(), "\n", "\n  "))
}

// Gaps returns how many things the archive lacks.
func (a *Archive) Gaps() int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.gaps)
}

// Room fails once the archive is full.
func (a *Archive) Room() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.size > largest {
		return errFull
	}
	return nil
}

// Write scrubs every file, and writes them as a gzipped tar.
func (a *Archive) Write(w io.Writer) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The gaps come first, which is how IsArchive knows the file.
	names := append([]string{GapsFile}, slices.Sorted(maps.Keys(a.files))...)
	gaps := strings.Join(append(slices.Sorted(slices.Values(a.gaps)), ""), "\n")
	texts, scrub := make([]string, len(names)), a.secrets.scrubber()
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			if texts[i] = a.files[name]; i == 0 {
				texts[i] = gaps
			}
			texts[i] = scrub(texts[i])
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	zipped := gzip.NewWriter(w)
	out, now := tar.NewWriter(zipped), time.Now()
	for i, name := range names {
		header := &tar.Header{Name: folder + printable(name), Mode: 0o600, Size: int64(len(texts[i])), ModTime: now}
		if err := out.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.WriteString(out, texts[i]); err != nil {
			return err
		}
	}
	return errors.Join(out.Close(), zipped.Close())
}

// IsArchive reports whether r starts as a support archive does.
func IsArchive(r io.Reader) bool {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return false
	}
	first, err := tar.NewReader(unzipped).Next()
	return err == nil && first.Name == folder+GapsFile
}
