package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// LocalPath returns the absolute form of a path on this computer that is written in the file. An empty one stays so.
func (c *Cluster) LocalPath(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("starts with ~, but %w", err)
		}
		path = home + path[1:]
	}
	switch {
	case path == "":
		return "", nil
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	default:
		return filepath.Join(filepath.Dir(c.Path), path), nil
	}
}

// ReadLocal returns the content of a file on this computer that the file names. Its error, like that of LocalPath, is
// the rest of a sentence about the field: `names "/x", which cannot be read`.
func (c *Cluster) ReadLocal(path string) (string, error) {
	const limit = 64 << 20
	path, err := c.LocalPath(path)
	if err != nil {
		return "", err
	}
	// Opening a pipe or a device could block.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("names %s, which is not a regular file", quoted(path))
	}
	data, err := readAtMost(path, limit+1)
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("names %s, which cannot be read: %w", quoted(path), err)
	case len(data) > limit:
		return "", fmt.Errorf("names %s, which is larger than the limit of 64 MiB", quoted(path))
	}
	return string(data), nil
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// path returns the absolute form of a local path that is written at a location, or "" if there is none.
func (l *loader) path(at location) string {
	written := l.rebase(at)
	path, err := l.LocalPath(written)
	if err != nil {
		at.fail("%s %v", at.name, err)
	}
	if path != "" {
		if l.written == nil {
			l.written = map[string]string{}
		}
		l.written[path] = filepath.ToSlash(filepath.Clean(written))
	}
	return path
}

func isRelative(path string) bool {
	return path != "" && path != "~" && !strings.HasPrefix(path, "~/") && !filepath.IsAbs(path)
}

// rebase makes a path in an included file relative to the cluster file, in place, and returns it.
func (l *loader) rebase(at location) string {
	if v := at.value; isRelative(at.text()) && v.Part > 0 && !l.rebased[v] {
		dir := l.report.sources[v.Part].dir
		// Joining would take ~ for a folder that .. can undo.
		if !isRelative(dir) && isRelative(filepath.Join(dir, v.Text)) {
			dir, _ = l.LocalPath(dir) // A file has been read from there.
		}
		v.Text, l.rebased[v] = filepath.Join(dir, v.Text), true
	}
	return at.text()
}

// rebaseForProviders rebases the paths that providers resolve themselves, which cannot tell where a value was written.
func (l *loader) rebaseForProviders() {
	all := []location{
		l.root.at("provider", "eks", "karpenter", "chart"),
		l.root.at("provider", "decort", "caCertificate"), l.root.at("provider", "decort", "oidcCertificate"),
	}
	for _, level := range l.levels() {
		all = append(all, level.find("ec2.keyPairFile")...)
	}
	for _, at := range all {
		if text := at.text(); !strings.Contains(text, "://") && !strings.Contains(text, "-----BEGIN") {
			l.path(at)
		}
	}
}

// Portable returns a text of the file in a form that is the same in every folder and for every user: a path that has
// been made absolute as it was written, and any other as it is.
func (c *Cluster) Portable(text string) string {
	if !filepath.IsAbs(text) {
		return text
	}
	const knownHosts = "~/.ssh/known_hosts"
	if written, ok := c.written[text]; ok {
		return written
	} else if byDefault, _ := c.LocalPath(knownHosts); text == byDefault {
		return knownHosts
	}
	return text
}

// read returns the content of the local file that is named at a location, or nil after reporting why it cannot.
func (l *loader) read(at location) *string {
	path := l.path(at)
	if content := l.files[path]; content != nil || path == "" {
		return content
	}
	content, err := l.ReadLocal(path)
	if err != nil {
		at.fail("%s %v", at.name, err)
		return nil
	}
	l.files[path] = &content
	return &content
}
