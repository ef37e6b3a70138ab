package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"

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

// readKeys returns nothing on a node that has never had any.
func readKeys() ([]byte, error) {
	for _, path := range []string{KeysPath, LoadedKeysPath} {
		if keys, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
			return keys, err
		}
	}
	return nil, nil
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
	if len(first) == 0 || exists(KeysPath) {
		return nil
	}
	if exists(LoadedKeysPath) {
		return copyFile(LoadedKeysPath, KeysPath, 0o600)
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
