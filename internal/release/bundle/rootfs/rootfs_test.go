package rootfs_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/release/bundle/rootfs"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestProgramsRunAloneInTheirLayer(t *testing.T) {
	testenv.Root(t)
	libc, _ := filepath.Glob("/usr/lib/*-linux-gnu/libc.so.6")
	if len(libc) != 1 {
		testenv.Skip(t, "it needs Debian's layout of libraries")
	}
	build := func() []byte {
		tree := rootfs.New("/", filepath.Dir(libc[0]))
		tree.Program("/bin/bash", testenv.Program(t, "bash"))
		// conda-forge's build has a section table that debug/elf cannot read.
		tree.Program("/usr/local/bin/kubectl", testenv.Program(t, "kubectl"))
		tree.Link("/bin/sh", "bash")
		tree.Text("/hello", "#!/bin/sh\n/usr/local/bin/kubectl version --client\n", 0o755)
		var layer bytes.Buffer
		if err := tree.Write(&layer); err != nil {
			t.Fatal(err)
		}
		return layer.Bytes()
	}
	layer := build()
	if !bytes.Equal(layer, build()) {
		t.Error("two builds differ")
	}
	run := exec.CommandContext(t.Context(), "sh", "-c", `tar -xC "$0" && chroot "$0" /hello`, t.TempDir())
	run.Stdin = bytes.NewReader(layer)
	if out, err := run.CombinedOutput(); err != nil || !strings.Contains(string(out), "Client Version") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestWhatCannotRunIsAnError(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(script, []byte("#!/bin/sh\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for source, want := range map[string]string{script: "not a 64-bit", testenv.Program(t, "bash"): "no such file"} {
		tree := rootfs.New(t.TempDir(), "/lib")
		tree.Program("/program", source)
		if err := tree.Write(&bytes.Buffer{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", source, err)
		}
	}
}
