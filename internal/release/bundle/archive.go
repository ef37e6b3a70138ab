package bundle

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

// An archive is a plain tar: the manifest, the manifest's checksum, and then each blob in the manifest's order.
const (
	manifestEntry = "strake-bundle.json"
	checksumEntry = manifestEntry + ".sha256"
	blobEntries   = "blobs/"

	manifestLimit = 16 << 20
	makeAgain     = "make it again with `strake bundle create -o FILE`"
)

// archive is an open file whose manifest is valid and whose blobs are all there. unpack checks their contents.
type archive struct {
	manifest
	file *os.File
	// stamp changes with the file.
	stamp    string
	contents map[Blob]*io.SectionReader
}

func openArchive(path string) (*archive, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("bundle.path: %w; `strake bundle create -o FILE` makes the archive", err)
	}
	a := &archive{file: file, contents: map[Blob]*io.SectionReader{}}
	if err := a.read(); err != nil {
		a.close()
		return nil, err
	}
	return a, nil
}

func (a *archive) close() { _ = a.file.Close() }

func (a *archive) read() error {
	info, err := a.file.Stat()
	if err != nil {
		return err
	}
	in := tar.NewReader(a.file)
	if header, err := in.Next(); err != nil || header.Name != manifestEntry {
		return fmt.Errorf("%s is not a bundle archive: `strake bundle create -o FILE` makes one", a.file.Name())
	}
	data, err := io.ReadAll(io.LimitReader(in, manifestLimit))
	if err != nil {
		return a.damaged(err)
	}
	// A newer format may differ in all but this field.
	var version struct{ Format int }
	if json.Unmarshal(data, &version) == nil && version.Format > crictlFormat {
		return fmt.Errorf("%s has format %d, and this Strake reads formats up to %d: upgrade Strake, or %s",
			a.file.Name(), version.Format, crictlFormat, makeAgain)
	}
	if err := a.readManifest(in, data); err != nil {
		return a.damaged(err)
	}
	a.stamp = hexSum(fmt.Appendf(data, "%s %d %d", a.file.Name(), info.Size(), info.ModTime().UnixNano()))
	for _, blob := range a.blobs() {
		// The names in the tar are only compared. Where a blob goes is decided by its contents.
		header, err := in.Next()
		if err != nil {
			return a.damaged(err)
		}
		if header.Typeflag != tar.TypeReg || header.Name != blobEntries+blob.SHA256 || header.Size != blob.Size {
			return a.damaged(fmt.Errorf("its manifest does not match the entry %q", header.Name))
		}
		offset, err := a.file.Seek(0, io.SeekCurrent)
		if err != nil {
			return err
		}
		a.contents[blob] = io.NewSectionReader(a.file, offset, blob.Size)
	}
	header, err := in.Next()
	if err == nil {
		err = fmt.Errorf("its manifest does not match the entry %q", header.Name)
	}
	if !errors.Is(err, io.EOF) {
		return a.damaged(err)
	}
	return nil
}

func (a *archive) readManifest(in *tar.Reader, data []byte) error {
	if _, err := in.Next(); err != nil {
		return err
	}
	line, err := io.ReadAll(io.LimitReader(in, 1024))
	if err != nil {
		return err
	}
	if string(line) != checksumLine(data) {
		return errors.New("its manifest has a wrong checksum")
	}
	if err := json.Unmarshal(data, &a.manifest); err != nil {
		return err
	}
	return a.validate()
}

func (a *archive) damaged(cause error) error {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s is truncated: copy it again, or %s", a.file.Name(), makeAgain)
	}
	return fmt.Errorf("%s is damaged or was altered (%w): copy it again, or %s", a.file.Name(), cause, makeAgain)
}

func (a *archive) profile(version string) (Profile, error) {
	if len(a.Bundles) == 0 {
		return Profile{}, fmt.Errorf("%s holds no Kubernetes, and the file asks for %s: %s", a.file.Name(), version, makeAgain)
	}
	profile := a.Bundles[0].Profile
	if profile.Version != version {
		return Profile{}, fmt.Errorf("%s holds Kubernetes %s, and the file asks for %s: %s",
			a.file.Name(), profile.Version, version, makeAgain)
	}
	return profile, nil
}

func (a *archive) bundle(version, arch string) (*Bundle, error) {
	if _, err := a.profile(version); err != nil {
		return nil, err
	}
	var held []string
	for _, b := range a.Bundles {
		if b.Arch == arch {
			return &b, nil
		}
		held = append(held, b.Arch)
	}
	return nil, fmt.Errorf("%s holds Kubernetes for %s, not for %s: %s for that architecture",
		a.file.Name(), strings.Join(held, " and "), arch, makeAgain)
}

func (a *archive) repository(system, arch string) (*Repository, error) {
	var held []string
	for _, r := range a.Repositories {
		if r.System == system && r.Arch == arch {
			return &r, nil
		}
		held = append(held, r.System+" on "+r.Arch)
	}
	return nil, fmt.Errorf("%s holds packages for %s, not for %s on %s: %s for that system and architecture",
		a.file.Name(), strings.Join(held, ", "), system, arch, makeAgain)
}

// unpack checks every blob of an archive and puts it in the cache, once for as long as the file stays the same.
func (s *Store) unpack(ctx context.Context, a *archive, note func(string)) error {
	current := func(manifest) bool { return true }
	_, err := s.entry(ctx, "archive-"+a.stamp, note, current, func(w *workspace) (manifest, error) {
		note("checking " + a.file.Name())
		for blob, content := range a.contents {
			if ctx.Err() != nil {
				return manifest{}, context.Cause(ctx)
			}
			_, err := w.put(content, blob.SHA256)
			if _, wrong := errors.AsType[checksumError](err); wrong {
				return manifest{}, a.damaged(fmt.Errorf("a file in it has a %w", err))
			}
			if err != nil {
				return manifest{}, fmt.Errorf("unpack %s into the cache: %w", a.file.Name(), err)
			}
		}
		return a.manifest, nil
	})
	return err
}

func hexSum(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// checksumLine is what sha256sum prints for the manifest.
func checksumLine(manifest []byte) string { return hexSum(manifest) + "  " + manifestEntry + "\n" }

// IsArchive reports whether r starts as a bundle archive does.
func IsArchive(r io.Reader) bool {
	first, err := tar.NewReader(r).Next()
	return err == nil && first.Name == manifestEntry
}
