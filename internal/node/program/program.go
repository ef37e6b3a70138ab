// Package program carries strake-node inside Strake, puts it on hosts, and calls it there.
package program

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
)

// FolderVariable names a folder whose amd64.gz and arm64.gz replace the programs that Strake was built with.
const FolderVariable = "STRAKE_NODE_PROGRAMS"

//go:embed linux
var embedded embed.FS

// Open returns strake-node for an architecture, compressed with gzip, and the size of that.
func Open(arch string) (io.ReadCloser, int64, error) {
	folder, _ := fs.Sub(embedded, "linux") // The name is valid.
	if dir := os.Getenv(FolderVariable); dir != "" {
		folder = os.DirFS(dir)
	}
	info, err := fs.Stat(folder, arch+".gz")
	if err != nil {
		return nil, 0, fmt.Errorf("this build of Strake has no strake-node for %s: build it with `make build`", arch)
	}
	file, err := folder.Open(arch + ".gz")
	return file, info.Size(), err
}

// Checksum identifies this Strake's strake-node, on all architectures.
var Checksum = sync.OnceValue(func() string {
	sum := sha256.New()
	for _, arch := range []string{"amd64", "arm64"} {
		// Whoever needs a program that cannot be read reports that.
		if file, _, err := Open(arch); err == nil {
			_, _ = io.Copy(sum, file)
			file.Close()
		}
	}
	return hex.EncodeToString(sum.Sum(nil))[:32]
})
