// Package program carries strake-node inside Strake, puts it on hosts, and calls it there.
package program

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/strake-k8s/strake/internal/node/system"
)

//go:embed linux
var embedded embed.FS

// builtIn is the strake-node that this Strake was built with. Nothing reads it until a host is called.
var builtIn = sync.OnceValue(func() *build { return newBuild(embedded) })

// build is one version of strake-node, for all architectures.
type build struct {
	files fs.FS
	// path is where a host keeps it. It ends in a checksum, which is the same on all architectures.
	path string
}

func newBuild(files fs.FS) *build {
	b, sum := &build{files: files}, sha256.New()
	for _, arch := range []string{"amd64", "arm64"} {
		// The call that needs a missing program reports it.
		if file, _, err := b.open(arch); err == nil {
			_, _ = io.Copy(sum, file) // It is in memory.
			file.Close()
		}
	}
	b.path = system.Program + "-" + hex.EncodeToString(sum.Sum(nil))[:32]
	return b
}

// open returns the program for an architecture, compressed with gzip, and its compressed size.
func (b *build) open(arch string) (io.ReadCloser, int64, error) {
	name := "linux/" + arch + ".gz"
	info, err := fs.Stat(b.files, name)
	if err != nil {
		return nil, 0, fmt.Errorf("this build of Strake has no strake-node for %s: "+
			"`go build` alone leaves it out, so build with `make build` or `make provider`", arch)
	}
	file, err := b.files.Open(name)
	return file, info.Size(), err
}
