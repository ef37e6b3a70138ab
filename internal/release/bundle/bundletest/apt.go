package bundletest

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
)

// AptSources serves real packages on loopback, and returns what Store.AptSources should be to use them. Each is given
// as its name, and then any lines of its control file. It holds one file, /usr/share/NAME.
func AptSources(t testing.TB, packages ...string) func(system, arch string) (string, error) {
	t.Helper()
	testenv.Program(t, "apt-get")
	served := t.TempDir()
	var index strings.Builder
	for _, text := range packages {
		name, _, _ := strings.Cut(text, "\n")
		control := "Package: " + text + "\nArchitecture: all\nMaintainer: Test <test@strake.invalid>\nDescription: a test\n"
		if !strings.Contains(text, "\nVersion:") {
			control += "Version: 1:1.0+b1\n"
		}
		root := t.TempDir()
		WriteFile(t, filepath.Join(root, "DEBIAN/control"), control)
		WriteFile(t, filepath.Join(root, "usr/share", name), name)
		deb := filepath.Join(served, name+".deb")
		build := exec.CommandContext(t.Context(), testenv.Program(t, "dpkg-deb"), "--root-owner-group", "-Znone", "--build", root, deb)
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		data := Must(os.ReadFile(deb))
		fmt.Fprintf(&index, "%sFilename: %s.deb\nSize: %d\nSHA256: %x\n\n", control, name, len(data), sha256.Sum256(data))
	}
	WriteFile(t, filepath.Join(served, "Packages"), index.String())
	server := httptest.NewServer(http.FileServer(http.Dir(served)))
	t.Cleanup(server.Close)
	return func(string, string) (string, error) { return "deb [trusted=yes] " + server.URL + " ./\n", nil }
}

// WriteFile makes an executable file, and the folders above it.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o755); err != nil {
		t.Fatal(err)
	}
}
