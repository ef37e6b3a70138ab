package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/strake-k8s/strake/internal/state/atomicfile"
	"github.com/strake-k8s/strake/internal/wait"
)

// CacheDir returns the folder that holds all that Strake downloads.
func CacheDir() (string, error) {
	if dir := os.Getenv("STRAKE_CACHE_DIR"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find the cache folder: %w; set STRAKE_CACHE_DIR", err)
	}
	return filepath.Join(dir, "strake"), nil
}

// cache holds blobs by checksum, and manifests by key. Both appear by rename only, so readers take no lock.
type cache struct{ dir string }

func (c cache) path(blob Blob) string { return filepath.Join(c.dir, "blobs", blob.SHA256) }

func (c cache) manifestPath(key string) string {
	return filepath.Join(c.dir, "manifests", key+".v1.json")
}

func (c cache) has(blob Blob) bool {
	info, err := os.Stat(c.path(blob))
	return err == nil && info.Size() == blob.Size
}

// find returns the blob with a checksum, if an earlier run left it intact.
func (c cache) find(sum string) (Blob, bool) {
	file, err := os.Open(c.path(Blob{SHA256: sum}))
	if err != nil {
		return Blob{}, false
	}
	defer file.Close()
	blob, err := copyHashed(io.Discard, file)
	return blob, err == nil && blob.SHA256 == sum
}

// load returns the manifest at key, if all of its blobs are there. An incomplete entry is built again.
func (c cache) load(key string) (manifest, bool) {
	var m manifest
	data, err := os.ReadFile(c.manifestPath(key))
	if err != nil || json.Unmarshal(data, &m) != nil || m.validate() != nil {
		return manifest{}, false
	}
	for _, blob := range m.blobs() {
		if !c.has(blob) {
			return manifest{}, false
		}
	}
	return m, true
}

// copy writes a blob to w. One that fails its checksum is dropped, so that the next run gets it again.
func (c cache) copy(w io.Writer, blob Blob) error {
	file, err := os.Open(c.path(blob))
	if err != nil {
		return err
	}
	defer file.Close()
	got, err := copyHashed(w, file)
	if err != nil || got == blob {
		return err
	}
	return errors.Join(
		fmt.Errorf("%s has a wrong checksum, so it leaves the cache: run the command again to replace it", file.Name()),
		os.Remove(file.Name()))
}

// copyHashed copies r to w and describes what passed.
func copyHashed(w io.Writer, r io.Reader) (Blob, error) {
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(w, hash), r)
	return Blob{SHA256: hex.EncodeToString(hash.Sum(nil)), Size: size}, err
}

// workspace holds the lock on one key of the cache, and an empty folder to work in.
type workspace struct {
	cache
	key, scratch string
	lock         *flock.Flock
}

func (c cache) acquire(ctx context.Context, key string, note func(string)) (*workspace, error) {
	for _, name := range []string{"blobs", "manifests", "work"} {
		if err := os.MkdirAll(filepath.Join(c.dir, name), 0o755); err != nil {
			return nil, fmt.Errorf("make the cache: %w; STRAKE_CACHE_DIR chooses another folder", err)
		}
	}
	w := &workspace{cache: c, key: key, scratch: filepath.Join(c.dir, "work", key)}
	w.lock = flock.New(w.scratch + ".lock")
	locked, err := w.lock.TryLock()
	if err == nil && !locked {
		note("waiting for another run that fills the cache")
		_, err = w.lock.TryLockContext(ctx, wait.Interval)
	}
	if err != nil {
		return nil, fmt.Errorf("lock the cache: %w", err)
	}
	// A run that was killed leaves its work behind.
	if err := errors.Join(os.RemoveAll(w.scratch), os.Mkdir(w.scratch, 0o755)); err != nil {
		w.release()
		return nil, err
	}
	return w, nil
}

func (w *workspace) release() {
	_ = os.RemoveAll(w.scratch) // The next holder tries again, and reports it.
	_ = w.lock.Close()
}

// put stores what r holds. A checksum that is not empty must match.
func (w *workspace) put(r io.Reader, want string) (Blob, error) {
	var blob Blob
	err := atomicfile.Fill(w.scratch, 0o644, func(file io.Writer) (string, error) {
		var err error
		blob, err = copyHashed(file, r)
		if err == nil && want != "" && blob.SHA256 != want {
			err = checksumError{got: blob.SHA256, want: want}
		}
		return w.path(blob), err
	})
	return blob, err
}

func (w *workspace) putFile(path string) (Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return Blob{}, err
	}
	defer file.Close()
	return w.put(file, "")
}

func (w *workspace) save(m manifest) error {
	return atomicfile.Fill(w.scratch, 0o644, func(file io.Writer) (string, error) {
		return w.manifestPath(w.key), json.NewEncoder(file).Encode(m)
	})
}

type checksumError struct{ got, want string }

func (e checksumError) Error() string {
	return fmt.Sprintf("wrong checksum: its SHA-256 is %s and should be %s", e.got, e.want)
}
