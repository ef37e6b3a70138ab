package kubeadm

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
)

const (
	encryptionFlag = "encryption-provider-config"
	// KeysFile is the name of the Secrets' keys in a PKI, and so in a backup.
	KeysFile = agent.KeysFile
)

type (
	// Key is one way to store Secrets.
	Key = agent.Key
	// Keyring has the keys of one API server.
	Keyring = agent.Keyring
)

// KeyringIn returns the keys among a PKI's files. There may be none.
func KeyringIn(pki PKI) (Keyring, error) { return agent.ParseKeyring(pki[agent.KeysFile]) }

// Keys are a control plane's keys to the Secrets. Its API server runs with Written or with Loaded, which differ only
// after a change that was cut off or made by hand.
type Keys struct {
	Written, Loaded Keyring
	// Err says that someone else has written the file.
	Err error
}

func keysOf(files agent.KeyFiles) Keys {
	written, loaded, err := files.Parse()
	keys := Keys{Written: written, Loaded: loaded}
	if err != nil {
		keys.Err = fmt.Errorf("%s was changed by hand, and Strake overwrites no key that it cannot read. %s has what it last wrote there",
			agent.KeysPath, agent.LoadedKeysPath)
	}
	return keys
}

// All returns every key that the API server may have.
func (k Keys) All() Keyring { return k.Loaded.With(k.Written...) }

// Surely reports whether something holds for the API server, whichever keyring it runs with.
func (k Keys) Surely(holds func(Keyring) bool) bool { return holds(k.Written) && holds(k.Loaded) }

// Encrypts reports whether an API server with these values reads Strake's keys.
func (v Values) Encrypts() bool { return v[pathServerArgs+encryptionFlag] == agent.KeysPath }

// HasOwnEncryption reports whether it reads a configuration of the user's instead.
func (v Values) HasOwnEncryption() bool {
	return v[pathServerArgs+encryptionFlag] != "" && !v.Encrypts()
}

// SecretsPrefix returns the start of the Secrets' keys in etcd.
func (v Values) SecretsPrefix() string {
	return path.Join("/", cmp.Or(v[pathServerArgs+"etcd-prefix"], "registry"), "secrets") + "/"
}

// HasOwnEncryption reports whether a file gives the API servers an encryption configuration of the user's.
func HasOwnEncryption(file *config.Cluster) bool { return hasServerFlag(file, encryptionFlag) }

func hasServerFlag(file *config.Cluster, name string) bool {
	return slices.ContainsFunc(lookup[[]any](file.Kubernetes.Kubeadm.Cluster, "apiServer", "extraArgs"), func(item any) bool { return nameOf(item) == name })
}

// SetKeys gives this control plane a keyring. With restart, it returns once the old API server has exited.
func (m Machine) SetKeys(ctx context.Context, keyring Keyring, restart bool) error {
	return do(ctx, m, agent.SetKeys, agent.KeysRequest{Keys: keyring.Config(), Restart: restart})
}
