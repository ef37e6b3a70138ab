package remote

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// Keyring finds the user's keys. It reads each file, and learns its passphrase, once.
type Keyring struct {
	passphrase func(keyFile string) ([]byte, error)
	// asking keeps two questions off one terminal.
	asking sync.Mutex
	agent  func() []ssh.Signer
	usual  func() ([]ssh.Signer, error)

	mu     sync.Mutex
	files  map[string]func() (ssh.Signer, error)
	socket net.Conn
}

// NewKeyring returns a keyring that asks for passphrases with passphrase, which is nil where there is no terminal.
func NewKeyring(passphrase func(keyFile string) ([]byte, error)) *Keyring {
	k := &Keyring{passphrase: passphrase, files: map[string]func() (ssh.Signer, error){}}
	k.agent, k.usual = sync.OnceValue(k.listAgent), sync.OnceValues(k.findUsual)
	return k
}

// File is the key in one file.
func (k *Keyring) File(path string) Identity {
	return Identity{Name: "the key " + path, Signers: func() ([]ssh.Signer, error) {
		signer, err := k.load(path)
		if locked, ok := signer.(*lockedKey); ok {
			signer, err = locked.unlock()
		}
		if err != nil {
			return nil, err
		}
		return []ssh.Signer{signer}, nil
	}}
}

// Usual is the keys in ssh-agent and in the usual files of ~/.ssh. A file's passphrase is asked for only once a host
// has said that it would take that key.
func (k *Keyring) Usual() Identity {
	return Identity{Name: "the keys in ssh-agent and ~/.ssh", Signers: k.usual}
}

// Close lets go of ssh-agent.
func (k *Keyring) Close() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.socket == nil {
		return nil
	}
	socket := k.socket
	k.socket = nil
	return socket.Close()
}

// listAgent returns no keys where there is no agent: a stale SSH_AUTH_SOCK is common, and ssh passes over it too.
func (k *Keyring) listAgent() []ssh.Signer {
	socket, err := new(net.Dialer).DialContext(context.Background(), "unix", os.Getenv("SSH_AUTH_SOCK"))
	if err != nil {
		return nil
	}
	k.mu.Lock()
	k.socket = socket
	k.mu.Unlock()
	signers, _ := agent.NewClient(socket).Signers()
	return signers
}

func (k *Keyring) findUsual() ([]ssh.Signer, error) {
	ready := slices.Clone(k.agent())
	var locked []ssh.Signer
	var problems []error
	if home, err := os.UserHomeDir(); err == nil {
		for _, name := range []string{"id_ed25519", "id_ecdsa", "id_rsa"} {
			signer, err := k.load(filepath.Join(home, ".ssh", name))
			_, isLocked := signer.(*lockedKey)
			switch {
			case errors.Is(err, fs.ErrNotExist):
			case err != nil:
				problems = append(problems, err)
			case isLocked:
				locked = append(locked, signer)
			case signerFor(signer.PublicKey(), ready) == nil:
				ready = append(ready, signer)
			}
		}
	}
	if len(ready)+len(locked) == 0 {
		none := errors.New("there is no SSH key in ssh-agent or ~/.ssh: set ssh.privateKey, or add one with ssh-add")
		return nil, errors.Join(append([]error{none}, problems...)...)
	}
	return append(ready, locked...), nil
}

func signerFor(key ssh.PublicKey, signers []ssh.Signer) ssh.Signer {
	for _, signer := range signers {
		if sameKey(signer.PublicKey(), key) {
			return signer
		}
	}
	return nil
}

func (k *Keyring) load(path string) (ssh.Signer, error) {
	k.mu.Lock()
	load := k.files[path]
	if load == nil {
		load = sync.OnceValues(func() (ssh.Signer, error) { return k.read(path) })
		k.files[path] = load
	}
	k.mu.Unlock()
	return load()
}

func (k *Keyring) read(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the SSH key: %w", err)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return signer, nil
	}
	// The agent may hold what cannot be read here: a key with a passphrase, or one in a security key.
	encrypted, isEncrypted := errors.AsType[*ssh.PassphraseMissingError](err)
	public, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	if public != nil {
		err = errors.New("it is a public key, and ssh-agent does not hold its private half")
	} else if isEncrypted && encrypted.PublicKey != nil {
		public = encrypted.PublicKey
	} else if beside, err := os.ReadFile(path + ".pub"); err == nil {
		public, _, _, _, _ = ssh.ParseAuthorizedKey(beside)
	}
	if public != nil {
		if held := signerFor(public, k.agent()); held != nil {
			return held, nil
		}
	}
	if !isEncrypted {
		return nil, fmt.Errorf("cannot use %s as an SSH private key: %w", path, err)
	}
	if public == nil {
		return k.decrypt(path, data)
	}
	return &lockedKey{public: public, decrypt: func() (ssh.Signer, error) { return k.decrypt(path, data) }}, nil
}

func (k *Keyring) decrypt(path string, data []byte) (ssh.Signer, error) {
	if k.passphrase == nil {
		return nil, fmt.Errorf("the SSH key %s has a passphrase, and there is no terminal to ask on: "+
			"add the key to ssh-agent with ssh-add", path)
	}
	k.asking.Lock()
	defer k.asking.Unlock()
	const tries = 3
	for range tries {
		passphrase, err := k.passphrase(path)
		if err != nil {
			return nil, fmt.Errorf("read the passphrase of %s: %w", path, err)
		}
		// As with ssh, an empty answer gives up.
		if len(passphrase) == 0 {
			break
		}
		signer, err := ssh.ParsePrivateKeyWithPassphrase(data, passphrase)
		if err == nil {
			return signer, nil
		}
		if !errors.Is(err, x509.IncorrectPasswordError) {
			return nil, fmt.Errorf("decrypt the SSH key %s: %w", path, err)
		}
	}
	return nil, fmt.Errorf("wrong passphrase for the SSH key %s", path)
}

// lockedKey is a key with a passphrase. Until it is unlocked, signing fails with the key itself as the error.
type lockedKey struct {
	public  ssh.PublicKey
	decrypt func() (ssh.Signer, error)

	once   sync.Once
	signer atomic.Pointer[ssh.AlgorithmSigner]
	err    error
}

func (l *lockedKey) unlock() (ssh.Signer, error) {
	l.once.Do(func() {
		var signer ssh.Signer
		if signer, l.err = l.decrypt(); l.err == nil {
			// Every signer that the library parses is one.
			l.signer.Store(new(signer.(ssh.AlgorithmSigner)))
		}
	})
	if l.err != nil {
		return nil, l.err
	}
	return *l.signer.Load(), nil
}

func (l *lockedKey) Error() string            { return "the key needs its passphrase" }
func (l *lockedKey) PublicKey() ssh.PublicKey { return l.public }

func (l *lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return l.SignWithAlgorithm(random, data, "")
}

func (l *lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	signer := l.signer.Load()
	if signer == nil {
		return nil, l
	}
	return (*signer).SignWithAlgorithm(random, data, algorithm)
}
