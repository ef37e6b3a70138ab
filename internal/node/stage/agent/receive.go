package agent

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
)

// File is one to put on the node. It is the next Size bytes of the call's stream, unless it has a Download.
type File struct {
	Name     string
	SHA256   string
	Size     int64
	Download *Download
}

// receiver gets the files of one call.
type receiver struct {
	stream io.Reader
	proxy  Proxy
}

// receive puts a file in dir under a temporary name. Only if its checksum is right does it call use, which may move it.
func (r receiver) receive(ctx context.Context, dir string, file File, use func(path, sum string) error) error {
	content, want := io.LimitReader(r.stream, file.Size), file.SHA256
	if file.Download != nil {
		body, sum, err := file.Download.open(ctx, r.proxy)
		if err != nil {
			return err
		}
		defer body.Close()
		content, want = body, sum
	}
	partial, err := os.CreateTemp(dir, partialPrefix)
	if err != nil {
		return fmt.Errorf("could not put %s in %s: %w", file.Name, dir, err)
	}
	defer os.Remove(partial.Name())
	hash := sha256.New()
	size, err := io.CopyBuffer(io.MultiWriter(partial, hash), content, make([]byte, 1<<20))
	if err := errors.Join(err, partial.Close()); err != nil {
		return fmt.Errorf("could not put %s in %s: %w", file.Name, dir, err)
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != want {
		return fmt.Errorf("%s has a wrong checksum: the SHA-256 of its %d bytes is %s and should be %s", file.Name, size, got, want)
	}
	return use(partial.Name(), want)
}
