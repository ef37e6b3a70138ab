package stage_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive/archivetest"
	"github.com/strake-k8s/strake/internal/release/bundle/bundletest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (n *node) load(arch string, layers ...[]byte) (stage.Sent, error) {
	n.t.Helper()
	path := filepath.Join(n.t.TempDir(), "app.tar")
	testenv.Must(n.t, os.WriteFile(path, archivetest.Docker("app:v1", arch, layers...), 0o600))
	file := bundletest.Must(os.Open(path))
	defer file.Close()
	load := stage.Load{Images: new(imagearchive.Set)}
	testenv.Must(n.t, load.Images.Add(n.t.Context(), file))
	err := load.Apply(n.t.Context(), nil, n)
	return load.Sent, err
}

func TestLoadSendsOnlyWhatTheNodeLacks(t *testing.T) {
	const name, target = "docker.io/library/app:v1", "cat /var/lib/containerd/images/*app:v1"
	base := bytes.Repeat([]byte("base"), 1<<16)
	n := newNode(t)
	_, err := n.load(runtime.GOARCH, base)
	testenv.WantError(t, err, "containerd does not answer")
	_, err = n.withContainerd().load("s390x", base)
	testenv.WantError(t, err, name+" is for linux/s390x")

	var stream bytes.Buffer
	n.tamper = func(_ string, in io.Reader) io.Reader { stream.Reset(); return io.TeeReader(in, &stream) }
	var targets []string
	for _, c := range []struct {
		code   string
		layers int
	}{{"first", 2}, {"second", 1}, {"second", 0}} {
		sent, err := n.load(runtime.GOARCH, base, []byte(c.code))
		testenv.Must(t, err)
		if sent.Layers != c.layers || sent.AllLayers != 2 || bytes.Contains(stream.Bytes(), base) != (c.layers == 2) ||
			strings.Contains(stream.String(), c.code) != (c.layers > 0) {
			t.Errorf("%+v: it counts %+v, and %d bytes were sent", c, sent, stream.Len())
		}
		targets = append(targets, n.Sh(target))
	}
	if targets[0] == targets[1] || targets[1] != targets[2] {
		t.Errorf("the name has stood for %q", targets)
	}
	n.wantImages("pinned", name)

	// The name is then that of a complete image, but of the wrong one.
	n.tamper = func(_ string, in io.Reader) io.Reader { return io.LimitReader(in, 2048) }
	_, err = n.load(runtime.GOARCH, base, []byte("third"))
	testenv.WantError(t, err, "load the images")
	if n.Sh(target) != targets[2] {
		t.Error("a load that was cut off has changed the image")
	}
}
