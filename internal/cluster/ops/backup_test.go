package ops

import (
	"slices"
	"testing"

	"filippo.io/age"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestBackupsAreEncryptedWheneverTheStateIs(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	other, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	ours, theirs := []string{key.Recipient().String()}, []string{other.Recipient().String()}
	both := slices.Sorted(slices.Values(slices.Concat(ours, theirs)))
	for name, test := range map[string]struct{ stored, inFile, forBackups, asked, automatic []string }{
		"nothing is encrypted":        {},
		"the state is":                {stored: ours, inFile: ours, asked: ours, automatic: ours},
		"the file lacks the line":     {stored: ours, asked: ours, automatic: ours},
		"the state is yet to be":      {inFile: ours, asked: ours, automatic: ours},
		"backups have their own too":  {stored: ours, inFile: ours, forBackups: theirs, asked: theirs, automatic: both},
		"backups have the same":       {stored: ours, inFile: ours, forBackups: ours, asked: ours, automatic: ours},
		"only backups have their own": {forBackups: theirs, asked: theirs, automatic: theirs},
	} {
		backend := &state.Sealed{Backend: state.Folder(t.TempDir()), Recipients: test.stored, Identities: []age.Identity{key}}
		testenv.Must(t, state.Memory().SaveTo(backend, true))
		store, err := state.Read(backend)
		testenv.Must(t, err)
		file := &config.Cluster{}
		file.State.Recipients, file.Backup.Recipients = test.inFile, test.forBackups
		if asked, automatic := BackupRecipients(file, store, nil), automaticBackupRecipients(file, store); !slices.Equal(asked, test.asked) || !slices.Equal(automatic, test.automatic) {
			t.Errorf("%s: `strake backup` encrypts for %q, and an upgrade for %q", name, asked, automatic)
		}
	}
}
