package agent

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// KeysFile is the name, in a PKI, of the configuration that has the keys to the Secrets.
	KeysFile = "encryption.json"
	// KeysPath is where the API server reads that.
	KeysPath = PKIDir + "/" + KeysFile
	// LoadedKeysPath has a copy of it, which is written once no API server runs with an earlier one.
	LoadedKeysPath = stateDir + "/" + KeysFile
)

// KeyFiles has the content of KeysPath and of LoadedKeysPath. Both are secret.
type KeyFiles struct{ Written, Loaded []byte }

// Parse reads both. It fails if someone else has written the file, also if they changed only a key's secret.
func (f KeyFiles) Parse() (written, loaded Keyring, err error) {
	written, errWritten := ParseKeyring(f.Written)
	loaded, errLoaded := ParseKeyring(f.Loaded)
	for _, key := range written {
		if slices.ContainsFunc(loaded, func(known Key) bool { return known.Name == key.Name && !bytes.Equal(known.Secret, key.Secret) }) {
			return nil, loaded, ErrForeignKeys
		}
	}
	return written, loaded, cmp.Or(errWritten, errLoaded)
}

func readKeyFiles() KeyFiles {
	return KeyFiles{Written: readTrimmed(KeysPath), Loaded: readTrimmed(LoadedKeysPath)}
}

// readKeys returns every key that Strake has given the node, for a backup or a join, whatever has become of the file since.
func readKeys() ([]byte, error) {
	written, loaded, err := readKeyFiles().Parse()
	if all := written.With(loaded...); len(all) > 0 {
		return all.Config(), nil
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", KeysPath, err)
	}
	return nil, nil
}

// lostKeys reports whether the file is gone or empty, while its copy is there.
func lostKeys() bool {
	files := readKeyFiles()
	return len(files.Written) == 0 && len(files.Loaded) > 0
}

// writeKeys is for a node on which no API server reads the file yet.
func writeKeys(keys []byte) error {
	if len(keys) == 0 {
		return nil
	}
	if err := system.WriteFile(LoadedKeysPath, keys, 0o600); err != nil {
		return err
	}
	return system.WriteFile(KeysPath, keys, 0o600)
}

// ensureKeys never replaces a key, since Secrets may depend on it.
func ensureKeys(first []byte) error {
	if lostKeys() {
		return restoreCopies(KeysPath)
	}
	if exists(KeysPath) {
		return nil
	}
	return writeKeys(first)
}

// KeysRequest replaces a control plane's keys.
type KeysRequest struct {
	Keys []byte
	// Restart may be left out if the running API server reads all that the keys do, and writes with the same one.
	Restart bool
}

func (h handlers) setKeys(ctx context.Context, r KeysRequest) error {
	return h.inSession(Setup{}, func(*session) error {
		if err := system.WriteFile(KeysPath, r.Keys, 0o600); err != nil {
			return err
		}
		if r.Restart {
			if err := h.restartPod(ctx, apiServer); err != nil {
				return err
			}
		}
		return system.WriteFile(LoadedKeysPath, r.Keys, 0o600)
	})
}
