package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
)

// maxSources bounds the work of merging, and with it the depth of includes.
const maxSources = 1000

// includer puts a file and all that it includes in order.
type includer struct {
	*loader

	// layers are the files' maps, the farthest first.
	layers []*document.Value
	// open has the real paths of the files that are being read, and names what diagnostics call them.
	open, names []string
	done        map[string]bool
	failed      bool
}

// compose returns the cluster file with its includes merged beneath it, or nil if one of them cannot be read.
func (l *loader) compose(name string, data []byte) *document.Value {
	root := l.parse(source{name: name, dir: ".", exposes: exposedInCluster}, data, false)
	if root == nil || root.Entry("include") == nil {
		return root
	}
	in := includer{loader: l, done: map[string]bool{}}
	if in.add(realPath(l.Path), root); in.failed {
		return nil
	}
	merged := in.layers[0]
	for _, layer := range in.layers[1:] {
		merged = overlay(layer, merged, reflect.TypeFor[v1.Cluster](), false)
	}
	return merged
}

func (in *includer) add(target string, root *document.Value) {
	in.open, in.names = append(in.open, target), append(in.names, in.report.sources[root.Part].name)
	list, mistakes := in.report.root(root).at("include"), len(in.report.mistakes)
	in.decoder().value(list, reflect.ValueOf(new([]string)).Elem(), slot{})
	in.failed = in.failed || len(in.report.mistakes) > mistakes
	for _, at := range list.each() {
		in.failed = !in.follow(at) || in.failed
	}
	in.open, in.names, in.done[target] = in.open[:len(in.open)-1], in.names[:len(in.names)-1], true
	in.layers = append(in.layers, without(root, "include"))
}

// follow reads one included file, and reports whether it could.
func (in *includer) follow(at location) bool {
	if !at.must(localFileRule) {
		return false
	}
	target := realPath(in.path(at))
	if start := slices.Index(in.open, target); start >= 0 {
		at.fail("include makes a cycle: %s includes %s", strings.Join(in.names[start:], " includes "), in.names[start])
		return false
	}
	// A base that came a second time would undo what the files after its first place have changed.
	if in.done[target] {
		return true
	}
	root := in.readMap(at, exposedInCluster, false)
	if root != nil {
		in.add(target, root)
	}
	return root != nil
}

func localFileRule(text string) string {
	return unless(text != "" && !strings.Contains(text, "://"), "is not the path of a local file")
}

func realPath(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// readMap returns the map in the file that is named at a location, or nil after reporting why it cannot.
func (l *loader) readMap(at location, exposes func(document.Word) bool, mayBeEmpty bool) *document.Value {
	if l.series.Spent() {
		return nil
	}
	if len(l.report.sources) > maxSources {
		at.fail("this is one more than the limit of 1,000 included files and values files")
		return nil
	}
	content := l.read(at)
	if content == nil {
		return nil
	}
	path := l.rebase(at)
	root := l.parse(source{name: l.report.shownPath(path), dir: filepath.Dir(path), exposes: exposes}, []byte(*content), mayBeEmpty)
	if root != nil && root.Kind != document.Map {
		l.report.root(root).fail("this is not a map of settings")
		return nil
	}
	return root
}

// parse reads one more file. It returns nil if a mistake makes that unreadable.
func (l *loader) parse(from source, data []byte, mayBeEmpty bool) *document.Value {
	doc := l.series.Parse(data)
	from.text = doc.Text
	l.report.sources = append(l.report.sources, from)
	if mayBeEmpty && (doc.Empty() || doc.Root != nil && doc.Root.Kind == document.Null) {
		return document.NewMap(document.Position{})
	}
	l.report.keep(doc.Mistakes)
	return doc.Root
}

// without returns a map that lacks a key.
func without(m *document.Value, key string) *document.Value {
	return document.NewMap(m.Position, slices.DeleteFunc(slices.Clone(m.Entries), func(e *document.Entry) bool { return e.Key == key })...)
}

// NameIn returns the name of the cluster that a file describes, whether that is valid or not, or "" for any other file.
func NameIn(path string) string {
	// Opening a pipe could block.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	data, _ := Read(path)
	l, err := newLoader(path)
	if err != nil {
		return ""
	}
	root := l.compose(path, data)
	if root == nil {
		return ""
	}
	if file := l.report.root(root); file.entry("provider") != nil && file.at("kind").text() == v1.Kind {
		return file.at("name").text()
	}
	return ""
}
