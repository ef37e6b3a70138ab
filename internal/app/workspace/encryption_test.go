package workspace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func newKey(t *testing.T) (secret, recipients string) {
	t.Helper()
	key, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	return key.String(), "recipients: [" + key.Recipient().String() + "], "
}

func TestEncryptionInAFolder(t *testing.T) {
	onlyCredentials(t)
	ann := newUser(t, "")
	testEncryption(t, ann, "", func() string {
		snapshot, _ := os.ReadFile(ann.Folder.Path("state.json"))
		journal, _ := os.ReadFile(ann.Folder.Path("journal.jsonl"))
		return string(snapshot) + string(journal)
	})
}

func (s *server) testEncryption(t *testing.T) {
	t.Helper()
	testEncryption(t, newUser(t, s.settings("1m")), s.settings("1m"), func() (all string) {
		for _, body := range s.objects() {
			all += body
		}
		return all
	})
}

func testEncryption(t *testing.T, ann user, place string, stored func() string) {
	t.Helper()
	readable := func(want bool) {
		t.Helper()
		if strings.Contains(stored(), "planted") != want {
			t.Fatalf("this is stored: %s", stored())
		}
	}
	oldKey, forOld := newKey(t)
	key, forNew := newKey(t)
	testenv.Must(t, ann.put("a"))
	readable(true)

	// Recipients that would lock the user out are refused.
	ann = ann.with(forOld + place)
	testenv.WantError(t, ann.put("b"), "would be encrypted", "STRAKE_AGE_KEY")
	t.Setenv("STRAKE_AGE_KEY", oldKey+" \n")
	testenv.Must(t, change(t.Context(), ann.Workspace, func(_ context.Context, store *state.Store) error {
		readable(false)
		testenv.Must(t, rows.Put(store, "b", "planted"))
		readable(false)
		ann.sees("a b")
		return nil
	}))

	before := stored()
	for _, wrong := range []string{"", key} {
		t.Setenv("STRAKE_AGE_KEY", wrong)
		err := ann.put("c")
		if testenv.WantError(t, err, "is encrypted", "STRAKE_AGE_KEY_FILE"); errors.Is(err, state.ErrDamaged) || stored() != before {
			t.Fatalf("a wrong key is taken for damage, or changes the state: %v", err)
		}
	}
	t.Setenv("STRAKE_AGE_KEY", key[:40])
	if err := ann.put("c"); err == nil || strings.Contains(err.Error(), key[16:40]) {
		t.Fatalf("half a key gives %v", err)
	}

	file := filepath.Join(t.TempDir(), "age.key")
	testenv.Must(t, os.WriteFile(file, []byte("# both\n"+oldKey+"\n"+key+"\n"), 0o600))
	t.Setenv("STRAKE_AGE_KEY", "")
	t.Setenv("STRAKE_AGE_KEY_FILE", file)
	testenv.Must(t, ann.with(forNew+place).put())
	t.Setenv("STRAKE_AGE_KEY_FILE", "")
	t.Setenv("STRAKE_AGE_KEY", oldKey)
	testenv.WantError(t, ann.put(), "is encrypted")
	t.Setenv("STRAKE_AGE_KEY", key)
	ann.sees("a b")

	testenv.Must(t, ann.with(place).put())
	readable(true)
}
