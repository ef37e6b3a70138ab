package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/kube/backup/archive"
	"github.com/strake-k8s/strake/internal/testenv"
)

func contents() archive.Contents {
	return archive.Contents{
		Cluster: "demo", KubernetesVersion: "1.34.3", Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Files: map[string][]byte{"pki/ca.key": []byte("the CA's key"), "pki/etcd/ca.crt": []byte("etcd's CA")},
	}
}

// pages has the shape of a snapshot.
func pages() []byte {
	db := bytes.Repeat([]byte("page"), 1024)
	sum := sha256.Sum256(db)
	return append(db, sum[:]...)
}

func stream(data []byte) func(context.Context, io.Writer) error {
	return func(_ context.Context, w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func save(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.Must(t, os.WriteFile(path, data, 0o600))
	return path
}

func written(t *testing.T, recipients ...string) []byte {
	path := filepath.Join(t.TempDir(), "backup")
	testenv.Must(t, archive.Write(t.Context(), path, contents(), recipients, stream(pages())))
	info, err := os.Stat(path)
	if testenv.Must(t, err); info.Mode() != 0o600 {
		t.Errorf("mode %s", info.Mode())
	}
	data, err := os.ReadFile(path)
	testenv.Must(t, err)
	return data
}

func newKey(t *testing.T) (recipient, identityFile string) {
	identity, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	return identity.Recipient().String(), save(t, []byte("# a comment\n"+identity.String()+"\n"))
}

// open opens a backup, and fails the test if it yields anything but what was written.
func open(t *testing.T, path string, identityFiles ...string) error {
	t.Helper()
	a, err := Open(path, identityFiles)
	if err != nil {
		return err
	}
	defer a.Close()
	snapshot, err := os.ReadFile(a.snapshotPath())
	if err != nil || !bytes.Equal(snapshot, pages()) || !reflect.DeepEqual(a.Contents, contents()) {
		t.Fatalf("opened %+v, %v", a.Contents, err)
	}
	return nil
}

func TestEncryption(t *testing.T) {
	alice, aliceFile := newKey(t)
	bob, bobFile := newKey(t)
	_, outsiderFile := newKey(t)
	sealed := save(t, written(t, alice, bob))
	testenv.Must(t, open(t, sealed, aliceFile))
	testenv.Must(t, open(t, sealed, outsiderFile, bobFile))
	testenv.Must(t, open(t, save(t, written(t)), aliceFile))
	if err := open(t, sealed); !errors.Is(err, ErrEncrypted) {
		t.Errorf("with no key: %v", err)
	}
	testenv.WantError(t, open(t, sealed, outsiderFile), "not encrypted to any key in "+outsiderFile)
	testenv.WantError(t, open(t, sealed, save(t, []byte(alice))), "not an age identity file")
	testenv.WantError(t, open(t, sealed, aliceFile+".missing"), "no such file")
}

func TestKeysFromTheEnvironmentOpenABackup(t *testing.T) {
	ours, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	outsider, outsiderFile := newKey(t)
	a, err := Open(save(t, written(t, outsider, ours.Recipient().String())), nil, ours)
	testenv.Must(t, err)
	if testenv.Must(t, a.Close()); a.Cluster != "demo" {
		t.Errorf("opened %+v", a.Contents)
	}
	theirs := save(t, written(t, outsider))
	if _, err := Open(theirs, nil, ours); !errors.Is(err, ErrEncrypted) {
		t.Errorf("with a key that does not fit: %v", err)
	}
	a, err = Open(theirs, []string{outsiderFile}, ours)
	testenv.Must(t, err)
	testenv.Must(t, a.Close())
}

func TestABackupIsToldFromOtherFiles(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	hybrid, err := age.GenerateHybridIdentity()
	testenv.Must(t, err)
	unmarked := func(data []byte) []byte {
		var sealed bytes.Buffer
		w, err := age.Encrypt(&sealed, key.Recipient())
		testenv.Must(t, err)
		_, err = w.Write(data)
		testenv.Must(t, errors.Join(err, w.Close()))
		return sealed.Bytes()
	}
	for name, c := range map[string]struct {
		data                []byte
		withoutKey, withKey bool
	}{
		"clear":              {written(t), true, true},
		"encrypted":          {written(t, key.Recipient().String()), true, true},
		"post-quantum":       {written(t, hybrid.Recipient().String()), true, true},
		"encrypted unmarked": {unmarked(written(t)), false, true},
		"another age file":   {unmarked([]byte("passwords")), false, false},
		"text":               {[]byte("notes"), false, false},
	} {
		if without, with := Is(bytes.NewReader(c.data)), Is(bytes.NewReader(c.data), key); without != c.withoutKey || with != c.withKey {
			t.Errorf("%s: %t without the key, and %t with it", name, without, with)
		}
	}
}

func TestExtendKeepsPostQuantumRecipientsApart(t *testing.T) {
	classic, _ := newKey(t)
	hybrid, err := age.GenerateHybridIdentity()
	testenv.Must(t, err)
	own := []string{hybrid.Recipient().String()}
	if got := archive.Extend(own, []string{classic}); !slices.Equal(got, own) {
		t.Errorf("got %q", got)
	}
}

func TestTruncatedOrAlteredBackupsAreDetected(t *testing.T) {
	recipient, identityFile := newKey(t)
	for _, whole := range [][]byte{written(t), written(t, recipient)} {
		path, temporary := save(t, whole), t.TempDir()
		t.Setenv("TMPDIR", temporary)
		for i := range whole {
			testenv.Must(t, os.WriteFile(path, whole[:i], 0o600))
			if open(t, path, identityFile) == nil {
				t.Fatalf("%d of %d bytes were accepted", i, len(whole))
			}
			changed := slices.Clone(whole)
			changed[i] ^= 0x10
			testenv.Must(t, os.WriteFile(path, changed, 0o600))
			// Some bytes, such as gzip's time stamp, mean nothing. open checks what it is given.
			_ = open(t, path, identityFile)
		}
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("%d temporary folders are left", len(left))
		}
	}
	testenv.WantError(t, open(t, save(t, written(t)[:400])), "cut short")
}

type entry struct{ name, data string }

func unpack(t *testing.T, data []byte) (entries []entry) {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	testenv.Must(t, err)
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		testenv.Must(t, err)
		content, err := io.ReadAll(archive)
		testenv.Must(t, err)
		entries = append(entries, entry{header.Name, string(content)})
	}
}

func repack(t *testing.T, entries ...entry) []byte {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	archive := tar.NewWriter(zipped)
	for _, e := range entries {
		testenv.Must(t, archive.WriteHeader(&tar.Header{Name: e.name, Size: int64(len(e.data))}))
		_, err := io.WriteString(archive, e.data)
		testenv.Must(t, err)
	}
	testenv.Must(t, errors.Join(archive.Close(), zipped.Close()))
	return out.Bytes()
}

func TestAlteredAndForeignFiles(t *testing.T) {
	e := unpack(t, written(t))
	listing, snapshot, key, ca := e[0], e[1], e[2], e[3]
	edited := func(from, to string) entry { return entry{listing.name, strings.Replace(listing.data, from, to, 1)} }
	sum := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	rotten := entry{snapshot.name, "X" + snapshot.data[1:]}
	outside := entry{"files/../../ca.key", key.data}

	testenv.Must(t, open(t, save(t, repack(t, e...))))
	for _, c := range []struct {
		want string
		data []byte
	}{
		{"it is empty", nil},
		{"not a Strake backup", []byte("apiVersion: strake/v1\n")},
		{"not a Strake backup", pages()},
		{"not a Strake backup", repack(t)},
		{"not a Strake backup", repack(t, entry{"README", "hello"})},
		{"not a Strake backup", repack(t, entry{"manifest.json", `{"formatVersion": 1}`})},
		{"use a newer Strake", repack(t, entry{"manifest.json", `{"format": "strake-backup", "formatVersion": 2, "cluster": {}}`})},
		{"lists no snapshot", repack(t, edited("snapshot.db", "other"), key, ca)},
		{`"files/pki/ca.key" does not match`, repack(t, listing, snapshot, entry{key.name, "another key"}, ca)},
		{`lacks ["files/pki/etcd/ca.crt"]`, repack(t, listing, snapshot, key)},
		{`"files/more" does not belong`, repack(t, listing, snapshot, key, ca, entry{"files/more", ""})},
		{"does not belong", repack(t, listing, snapshot, key, key, ca)},
		{"does not belong", repack(t, edited(key.name, outside.name), snapshot, outside, ca)},
		{"its own checksum", repack(t, edited(sum(pages()), sum([]byte(rotten.data))), rotten, key, ca)},
	} {
		testenv.WantError(t, open(t, save(t, c.data)), c.want)
	}
}

func TestFailedWriteKeepsTheOldBackup(t *testing.T) {
	path, ctx := save(t, written(t)), t.Context()
	_, identityFile := newKey(t)
	identity, err := os.ReadFile(identityFile)
	testenv.Must(t, err)
	secret := strings.Fields(string(identity))[3]

	cut := func(ctx context.Context, w io.Writer) error {
		return errors.Join(stream(pages()[:512])(ctx, w), errors.New("connection lost"))
	}
	testenv.WantError(t, archive.Write(ctx, path, contents(), nil, cut), "connection lost")
	testenv.WantError(t, archive.Write(ctx, path, contents(), nil, stream(pages()[:4096])), "incomplete")
	testenv.WantError(t, archive.Write(ctx, path, contents(), nil, stream(append([]byte("X"), pages()[1:]...))), "its own checksum")
	testenv.WantError(t, archive.Write(ctx, path, archive.Contents{Files: map[string][]byte{"/etc/ca.key": nil}}, nil, stream(pages())), "not a relative path")
	testenv.WantError(t, archive.Write(ctx, filepath.Dir(path), contents(), nil, stream(pages())), "not a regular file")
	err = archive.Write(ctx, path, contents(), []string{secret}, stream(pages()))
	if testenv.WantError(t, err, "must be age public keys"); strings.Contains(err.Error(), secret) {
		t.Errorf("a private key given by mistake is in the error")
	}

	testenv.Must(t, open(t, path))
	if files, _ := os.ReadDir(filepath.Dir(path)); len(files) != 1 {
		t.Errorf("the folder holds %v", files)
	}
}

func TestABackupStartsOverIfTheKeysChangeDuringItsSnapshot(t *testing.T) {
	path, rotations, snapshots := filepath.Join(t.TempDir(), "backup"), 1, 0
	source := archive.Source{
		Contents: func(context.Context) (archive.Contents, error) {
			return archive.Contents{Files: map[string][]byte{"key": fmt.Append(nil, min(snapshots, rotations))}}, nil
		},
		Snapshot: func(ctx context.Context, w io.Writer) error { snapshots++; return stream(pages())(ctx, w) },
	}
	testenv.Must(t, archive.Take(t.Context(), path, nil, source))
	a, err := Open(path, nil)
	testenv.Must(t, err)
	defer a.Close()
	if key := string(a.Files["key"]); key != "1" || snapshots != 2 {
		t.Errorf("the backup has the key %s after %d snapshots", key, snapshots)
	}
	rotations = 100
	testenv.WantError(t, archive.Take(t.Context(), path, nil, source), "keep changing")
}
