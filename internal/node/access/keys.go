package access

import (
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

// SecretsTable holds every secret that this package keeps in state. Whoever shows state masks its values.
const SecretsTable state.Table[string] = "secret"

const (
	// clientKeyRow is the cluster's client key, as an OpenSSH private key.
	clientKeyRow = "ssh-client-key"
	// seedRow is what the one-time host keys are derived from.
	seedRow = "ssh-host-key-seed"
)

const recoverAdvice = "if the state was lost, run `strake state recover`"

// Boot returns what a new machine needs to let Strake in. The first call makes the cluster's secrets.
func (a *Access) Boot(node config.Node) (provider.Boot, error) {
	if a.options.ExistingHosts {
		return provider.Boot{}, nil
	}
	seed, err := a.makeSecrets(node.SSH.PrivateKey == "")
	if err != nil {
		return provider.Boot{}, err
	}
	// A key that cannot be used fails here, before there is a machine that nobody could log in to.
	signers, err := a.identity(node.SSH.PrivateKey).Signers()
	if err != nil {
		return provider.Boot{}, err
	}
	return provider.Boot{
		AuthorizedKey: keyLine(signers[0].PublicKey()),
		HostKey:       func(token string) []byte { return marshalKey(oneTimeKey(seed, token), "strake-one-time") },
	}, nil
}

// MakeSecrets saves those that a new machine of the node will need, unless the state has them.
func (a *Access) MakeSecrets(node config.Node) (err error) {
	if !a.options.ExistingHosts {
		_, err = a.makeSecrets(node.SSH.PrivateKey == "")
	}
	return err
}

func (a *Access) makeSecrets(withClientKey bool) (seed string, err error) {
	a.keys.Lock()
	defer a.keys.Unlock()
	seed, ok := SecretsTable.Get(a.options.Store, seedRow)
	if !ok {
		seed = rand.Text() + rand.Text()
		if err := a.keepSecret(seedRow, seed); err != nil {
			return "", err
		}
	}
	if !withClientKey || a.copied {
		return seed, nil
	}
	key, ok := SecretsTable.Get(a.options.Store, clientKeyRow)
	if !ok {
		key = string(marshalKey(newKey(), "strake-"+a.options.Cluster))
		if err := a.keepSecret(clientKeyRow, key); err != nil {
			return "", err
		}
	}
	if a.options.KeyDir != "" {
		if err := atomicfile.Write(a.copyPath(key), []byte(key), 0o600); err != nil {
			return "", fmt.Errorf("keep a copy of the cluster's SSH key: %w", err)
		}
	}
	a.copied = true
	return seed, nil
}

func (a *Access) keepSecret(row, value string) error {
	a.options.Redactor.Add(value)
	return SecretsTable.Put(a.options.Store, row, value)
}

func (a *Access) clientSigners() ([]ssh.Signer, error) {
	a.keys.Lock()
	defer a.keys.Unlock()
	if a.client == nil {
		key, ok := SecretsTable.Get(a.options.Store, clientKeyRow)
		if !ok {
			return nil, errors.New("the state holds no SSH key for this cluster: set ssh.privateKey or, " + recoverAdvice)
		}
		signer, err := ssh.ParsePrivateKey([]byte(key))
		if err != nil {
			return nil, fmt.Errorf("%w: the cluster's SSH key: %w", state.ErrDamaged, err)
		}
		a.client = signer
	}
	return []ssh.Signer{a.client}, nil
}

func (a *Access) copyDir() string { return filepath.Join(a.options.KeyDir, a.options.Cluster) }

// copyPath names a copy after its content, so that two clusters of one name each keep theirs.
func (a *Access) copyPath(key string) string {
	sum := sha256.Sum256([]byte(key))
	return filepath.Join(a.copyDir(), fmt.Sprintf("%x.key", sum[:8]))
}

// Erase drops the copy of the client key and the secrets, once no machine is left. It finds the copy through the
// state, so it comes before that is erased.
func (a *Access) Erase() error {
	a.keys.Lock()
	defer a.keys.Unlock()
	if key, ok := SecretsTable.Get(a.options.Store, clientKeyRow); ok && a.options.KeyDir != "" {
		if err := os.Remove(a.copyPath(key)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("remove the copy of the cluster's SSH key: %w", err)
		}
		// This fails, as it should, while another cluster of the same name has its key there.
		os.Remove(a.copyDir())
	}
	a.client, a.copied = nil, false
	return errors.Join(SecretsTable.Delete(a.options.Store, clientKeyRow), SecretsTable.Delete(a.options.Store, seedRow))
}

func newKey() ed25519.PrivateKey {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed)
}

func oneTimeKey(seed, token string) ed25519.PrivateKey {
	mac := hmac.New(sha256.New, []byte(seed))
	mac.Write([]byte("one-time host key " + token))
	return ed25519.NewKeyFromSeed(mac.Sum(nil))
}

func publicKey(key ed25519.PrivateKey) ssh.PublicKey {
	public, _ := ssh.NewPublicKey(key.Public()) // It fails only for other types.
	return public
}

// keyLine returns a key as authorized_keys has it.
func keyLine(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// marshalKey writes OpenSSH's private key format. ssh.MarshalPrivateKey would give other bytes each time, since it
// draws the two check numbers at random. They only serve to tell a wrong passphrase, and here they are zero.
func marshalKey(key ed25519.PrivateKey, comment string) []byte {
	private := ssh.Marshal(struct {
		Check1, Check2  uint32
		Type            string
		Public, Private []byte
		Comment         string
	}{Type: ssh.KeyAlgoED25519, Public: key[ed25519.SeedSize:], Private: key, Comment: comment})
	for pad := byte(1); len(private)%8 != 0; pad++ {
		private = append(private, pad)
	}
	body := ssh.Marshal(struct {
		Cipher, KDF, KDFOptions string
		Keys                    uint32
		Public, Private         []byte
	}{Cipher: "none", KDF: "none", Keys: 1, Public: publicKey(key).Marshal(), Private: private})
	return pem.EncodeToMemory(&pem.Block{Type: "OPENSSH PRIVATE KEY", Bytes: append([]byte("openssh-key-v1\x00"), body...)})
}
