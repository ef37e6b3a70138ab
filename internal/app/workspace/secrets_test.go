package workspace_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func (u user) hold(do func(*workspace.Locked) error) error {
	return u.WithLock(u.t.Context(), "strake state recover", func(_ context.Context, locked *workspace.Locked) error { return do(locked) })
}

func (u user) putSecret(key, value string) error {
	return u.hold(func(locked *workspace.Locked) error {
		store, err := locked.Open()
		if err != nil {
			return err
		}
		return errors.Join(rows.Put(store, key, ""), access.SecretsTable.Put(store, key, value), store.Close())
	})
}

func TestTheWriteRefusesANewSecretForAClearBucket(t *testing.T) {
	s := newServer(t, startSimulator(t).Sandbox.URL)
	ann := newUser(t, s.settings("1m"))
	s.write("state.json", `{"formatVersion":1,"journal":"j","snapshot":{"formatVersion":1,"tables":{"secret":{"old":"known"}}}}`)
	testenv.Must(t, ann.putSecret("old", "known"))
	testenv.WantError(t, ann.putSecret("old", "planted"), "in the clear", "recipients: [")
	testenv.WantError(t, ann.putSecret("new", "planted"), "in the clear", "recipients: [")
	testenv.WantError(t, ann.hold(func(locked *workspace.Locked) error {
		draft, err := locked.Draft()
		testenv.Must(t, err)
		testenv.Must(t, access.SecretsTable.Put(draft.Store, "new", "planted"))
		return draft.Save()
	}), "in the clear")
	if all := fmt.Sprint(s.objects()); strings.Contains(all, "planted") {
		t.Errorf("the bucket holds %s", all)
	}
}

func TestDamagedStateIsSetAsideWithNoSecretInTheClear(t *testing.T) {
	s := newServer(t, startSimulator(t).Sandbox.URL)
	s.write("state.json", `{"formatVersion":1,"journal":"j","snapshot":{"formatVersion":1,"tables":{"secret":{"key":"planted`)
	before := s.objects()
	testenv.WantError(t, newUser(t, s.settings("1m")).hold((*workspace.Locked).SetAside), "recipients: [")
	if !maps.Equal(before, s.objects()) {
		t.Fatalf("the bucket holds %v", s.objects())
	}
	_, recipients := newKey(t)
	testenv.Must(t, newUser(t, recipients+s.settings("1m")).hold((*workspace.Locked).SetAside))
	if all := fmt.Sprint(s.objects()); strings.Contains(all, "planted") || !strings.Contains(all, "state.json.age:age-encryption.org") {
		t.Errorf("the bucket holds %s", all)
	}
}

func TestDamagedEncryptedStateIsNotRebuiltInTheClear(t *testing.T) {
	onlyCredentials(t)
	key, recipients := newKey(t)
	t.Setenv("STRAKE_AGE_KEY", key)
	ann := newUser(t, recipients)
	testenv.Must(t, ann.put("a"))
	testenv.Must(t, os.Truncate(ann.Folder.Path("state.json"), 150))
	testenv.WantError(t, ann.with("").hold((*workspace.Locked).SetAside), "was encrypted", "recipients: [")
	testenv.Must(t, ann.with(recipients).hold((*workspace.Locked).SetAside))
}

func TestEncryptedStateOfTheFirstReleaseKeepsItsRecipients(t *testing.T) {
	onlyCredentials(t)
	key, recipients := newKey(t)
	t.Setenv("STRAKE_AGE_KEY", key)
	recipient := strings.Trim(strings.TrimPrefix(recipients, "recipients:"), " [],")
	sealed, err := state.Encrypt([]byte(`{"formatVersion":1,"tables":{"row":{"a":""}}}`), []string{recipient})
	testenv.Must(t, err)
	ann := newUser(t, "")
	testenv.Must(t, os.MkdirAll(string(ann.Folder), 0o700))
	envelope := fmt.Appendf(nil, `{"formatVersion":2,"recipients":[%q],"age":%q}`, recipient, base64.StdEncoding.EncodeToString(sealed))
	testenv.Must(t, os.WriteFile(ann.Folder.Path("state.json"), envelope, 0o600))
	testenv.Must(t, ann.putSecret("b", "planted"))
	ann.sees("a b")
	t.Setenv("STRAKE_AGE_KEY", "")
	_, err = ann.Read(t.Context())
	testenv.WantError(t, err, "is encrypted")
}
