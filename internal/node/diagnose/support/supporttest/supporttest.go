// Package supporttest opens support archives for tests.
package supporttest

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

// Files are the contents of an archive, by their names below its folder.
type Files map[string]string

// Read unpacks an archive.
func Read(t testing.TB, archive io.Reader) Files {
	t.Helper()
	unzipped, err := gzip.NewReader(archive)
	testenv.Must(t, err)
	files := Files{}
	for in := tar.NewReader(unzipped); ; {
		header, err := in.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.Must(t, err)
		content, err := io.ReadAll(in)
		testenv.Must(t, err)
		files[strings.TrimPrefix(header.Name, "strake-support/")] = string(content)
	}
}

// Have checks that a file has each of parts.
func (f Files) Have(t testing.TB, name string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(f[name], part) {
			t.Errorf("%s lacks %q:\n%.1500s", name, part, f[name])
		}
	}
}

// Lack checks that no file has any of values.
func (f Files) Lack(t testing.TB, values ...string) {
	t.Helper()
	for name, content := range f {
		for _, value := range values {
			if at := strings.Index(content, value); at >= 0 {
				t.Errorf("%s has %q: %q", name, value, content[max(0, at-80):min(len(content), at+80)])
			}
		}
	}
}
