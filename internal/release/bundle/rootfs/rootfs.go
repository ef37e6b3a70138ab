// Package rootfs puts programs and their shared libraries into an image layer. The same files give the same bytes.
package rootfs

import (
	"archive/tar"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Tree is the contents of a layer, by absolute path. The first error sticks, and Write returns it.
type Tree struct {
	system, libraries string
	entries           map[string]entry
	err               error
}

type entry struct {
	kind byte
	mode int64
	// A regular file has source, a path on this computer, or text. A link has its target in text.
	source, text string
}

// New returns a tree with only the folders that any container needs. Libraries come from the folder libraries, such as
// /usr/lib/x86_64-linux-gnu, of the system that is unpacked at system.
func New(system, libraries string) *Tree {
	t := &Tree{system: system, libraries: libraries, entries: map[string]entry{}}
	t.add("/etc", entry{kind: tar.TypeDir, mode: 0o755})
	t.add("/run", entry{kind: tar.TypeDir, mode: 0o755})
	t.add("/tmp", entry{kind: tar.TypeDir, mode: 0o1777})
	return t
}

func (t *Tree) add(name string, e entry) {
	t.entries[name] = e
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		if _, ok := t.entries[dir]; !ok {
			t.entries[dir] = entry{kind: tar.TypeDir, mode: 0o755}
		}
	}
}

// Text adds a file.
func (t *Tree) Text(name, text string, mode int64) {
	t.add(name, entry{kind: tar.TypeReg, mode: mode, text: text})
}

// File adds a copy of the file at source.
func (t *Tree) File(name, source string, mode int64) {
	t.add(name, entry{kind: tar.TypeReg, mode: mode, source: source})
}

// Link adds a symbolic link.
func (t *Tree) Link(name, target string) {
	t.add(name, entry{kind: tar.TypeSymlink, mode: 0o777, text: target})
}

// Program adds the ELF file at source, with its loader and all the libraries that it needs.
func (t *Tree) Program(name, source string) {
	if _, added := t.entries[name]; added || t.err != nil {
		return
	}
	t.File(name, source, 0o755)
	needs, err := readNeeds(source)
	if err != nil {
		t.err = fmt.Errorf("add %s to an image: %w", name, err)
	}
	for _, need := range needs {
		library := path.Join(t.libraries, path.Base(need))
		if !path.IsAbs(need) {
			need = library
		}
		t.Program(need, filepath.Join(t.system, library))
	}
}

// Plugins adds a folder of the system's libraries that a program loads by name.
func (t *Tree) Plugins(folder string) {
	dir := path.Join(t.libraries, folder)
	plugins, err := os.ReadDir(filepath.Join(t.system, dir))
	if err != nil && t.err == nil {
		t.err = err
	}
	for _, plugin := range plugins {
		name := path.Join(dir, plugin.Name())
		t.Program(name, filepath.Join(t.system, name))
	}
}

// Netfilter adds the system's programs that kube-proxy runs.
func (t *Tree) Netfilter() {
	for _, name := range []string{"xtables-nft-multi", "nft", "conntrack", "ipset"} {
		t.Program("/usr/sbin/"+name, filepath.Join(t.system, "usr/sbin", name))
	}
	t.Plugins("xtables")
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			t.Link("/usr/sbin/"+family+suffix, "xtables-nft-multi")
		}
	}
}

// Write writes the tree as an uncompressed tar, sorted, owned by root and dated 1970.
func (t *Tree) Write(w io.Writer) error {
	if t.err != nil {
		return t.err
	}
	out := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(t.entries)) {
		if err := t.entries[name].write(out, strings.TrimPrefix(name, "/")); err != nil {
			return err
		}
	}
	return out.Close()
}

func (e entry) write(out *tar.Writer, name string) error {
	header := &tar.Header{Typeflag: e.kind, Name: name, Mode: e.mode, ModTime: time.Unix(0, 0)}
	var content io.Reader = strings.NewReader("")
	switch {
	case e.kind == tar.TypeDir:
		header.Name += "/"
	case e.kind == tar.TypeSymlink:
		header.Linkname = e.text
	case e.source == "":
		content, header.Size = strings.NewReader(e.text), int64(len(e.text))
	default:
		file, err := os.Open(e.source)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		content, header.Size = file, info.Size()
	}
	if err := out.WriteHeader(header); err != nil {
		return err
	}
	_, err := io.Copy(out, content)
	return err
}
