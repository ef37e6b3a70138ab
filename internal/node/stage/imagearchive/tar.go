package imagearchive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"

	"github.com/strake-k8s/strake/internal/release/bundle"
)

const (
	bufferSize = 1 << 20
	// largestDocument bounds an index, a manifest or a configuration, which is read into memory.
	largestDocument = 16 << 20

	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("it is damaged, so save it again: "+format, args...)
}

func startsWith(content io.ReaderAt, magic string) bool {
	start := make([]byte, len(magic))
	_, err := content.ReadAt(start, 0)
	return err == nil && string(start) == magic
}

// seekable returns the input as a plain tar. Its list of images may come last, so it cannot be read as a stream.
func (s *Set) seekable(ctx context.Context, input *os.File) (*io.SectionReader, error) {
	info, err := input.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder: pack an OCI layout with `tar -C FOLDER -c . | strake load -`")
	case info.Mode().IsRegular() && !startsWith(input, gzipMagic):
		return io.NewSectionReader(input, 0, info.Size()), nil
	}
	if err := os.MkdirAll(s.TempDir, 0o700); err != nil {
		return nil, err
	}
	copied, err := os.CreateTemp(s.TempDir, "load")
	if err != nil {
		return nil, err
	}
	s.copies = append(s.copies, copied)
	// Without a name, the copy is gone however the process ends.
	if err := os.Remove(copied.Name()); err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { copied.Close() })()
	size, err := decompress(copied, bufio.NewReaderSize(input, bufferSize))
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return io.NewSectionReader(copied, 0, size), err
}

func decompress(to io.Writer, from *bufio.Reader) (size int64, err error) {
	if start, _ := from.Peek(len(gzipMagic)); string(start) != gzipMagic {
		return io.Copy(to, from)
	}
	unzipped, err := gzip.NewReader(from)
	if err == nil {
		size, err = io.Copy(to, unzipped)
	}
	if _, ofFile := errors.AsType[*os.PathError](err); err != nil && !ofFile {
		return 0, damaged("%w", err)
	}
	return size, err
}

// archive is the files of one tar.
type archive struct {
	files map[string]*io.SectionReader
	// links are hard and symbolic ones, which stand for a layer that occurs twice.
	links  map[string]string
	hashed map[*io.SectionReader]bundle.Blob
	// blobs takes each file that has been hashed, by its checksum.
	blobs map[string]*io.SectionReader
}

func readTar(plain *io.SectionReader, blobs map[string]*io.SectionReader) (*archive, error) {
	if plain.Size() == 0 {
		return nil, errors.New("it is empty")
	}
	a := &archive{files: map[string]*io.SectionReader{}, links: map[string]string{}, hashed: map[*io.SectionReader]bundle.Blob{}, blobs: blobs}
	reader := tar.NewReader(plain)
	for first := true; ; first = false {
		header, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return a, nil
		case err != nil && first:
			return nil, errors.New("it is not a tar archive, plain or compressed with gzip")
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, damaged("it is cut short")
		case err != nil:
			return nil, damaged("%w", err)
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			offset, _ := plain.Seek(0, io.SeekCurrent) // This seek cannot fail.
			a.files[name] = io.NewSectionReader(plain, offset, header.Size)
		case tar.TypeSymlink:
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			a.links[name] = path.Clean(header.Linkname)
		}
	}
}

// errMissing is for a file that an archive names and does not hold.
var errMissing = errors.New("it lacks")

func (a *archive) open(name string) (*io.SectionReader, error) {
	for _, candidate := range []string{path.Clean(name), a.links[path.Clean(name)]} {
		if file := a.files[candidate]; file != nil {
			return file, nil
		}
	}
	return nil, damaged("%w %q", errMissing, name)
}

func (a *archive) decode(name string, into any) error {
	file, err := a.open(name)
	if err != nil {
		return err
	}
	if err := json.NewDecoder(io.NewSectionReader(file, 0, min(file.Size(), largestDocument))).Decode(into); err != nil {
		return damaged("%q cannot be read: %w", name, err)
	}
	return nil
}

// blob hashes a file. want is the checksum that it must have, if that is known.
func (a *archive) blob(name, want string) (bundle.Blob, error) {
	file, err := a.open(name)
	if err != nil {
		return bundle.Blob{}, err
	}
	blob, known := a.hashed[file]
	if !known {
		hash := sha256.New()
		if blob.Size, err = io.CopyBuffer(hash, io.NewSectionReader(file, 0, file.Size()), make([]byte, bufferSize)); err != nil {
			return blob, err
		}
		blob.SHA256 = fmt.Sprintf("%x", hash.Sum(nil))
		a.hashed[file], a.blobs[blob.SHA256] = blob, file
	}
	if want != "" && blob.SHA256 != want {
		return blob, damaged("%q has a wrong checksum", name)
	}
	return blob, nil
}

// put adds a blob that the archive does not hold.
func (a *archive) put(content []byte) bundle.Blob {
	blob := bundle.Blob{SHA256: fmt.Sprintf("%x", sha256.Sum256(content)), Size: int64(len(content))}
	a.blobs[blob.SHA256] = io.NewSectionReader(bytes.NewReader(content), 0, blob.Size)
	return blob
}
