package access

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
)

// keysPerLogin stays below sshd's default MaxAuthTries of 6.
const keysPerLogin = 5

// Recover gets back into a machine after the state was lost. It finds the client key among the copies, unless the
// node has ssh.privateKey, takes the host key on trust, and stores both. The user must confirm the fingerprint that
// it returns. An existing host is verified as always. Nothing on the machine changes.
func (a *Access) Recover(ctx context.Context, node config.Node, m provider.Machine) (fingerprint string, err error) {
	h := a.workHop(a.settings(node, m), m)
	if h.host == "" {
		return "", fmt.Errorf("%s: %w", node.Name, errNoAddress)
	}
	seen := &keyRecorder{}
	if a.options.ExistingHosts {
		seen.Trust = a.machineTrust(m, h)
	}
	conn, err := a.connectWithAnyKey(ctx, a.target(node.Name, h, seen), h.keyFile == "" && !a.options.ExistingHosts)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if !a.options.ExistingHosts {
		pinned, err := learnPin(ctx, conn, seen.key)
		if err != nil {
			return "", err
		}
		if err := machinePins.Put(a.options.Store, m.ID, pinned); err != nil {
			return "", err
		}
	}
	// A connection that has refused this key would never try again.
	a.Disconnect(m)
	return remote.Fingerprint(seen.key), logins.Put(a.options.Store, m.ID, a.settings(node, m))
}

// learnPin tells a machine whose key was rotated from one that still serves its one-time key, which RotateHostKey then replaces.
func learnPin(ctx context.Context, conn *remote.Conn, served ssh.PublicKey) (pin, error) {
	line, err := conn.Run(ctx, remote.Command{
		Step: "read the host key", Script: "ssh-keygen -y -f " + remote.Quote(provider.HostKeyPath),
	})
	if err != nil {
		return pin{}, err
	}
	installed, comment, _, _, err := ssh.ParseAuthorizedKey(line)
	switch {
	case err != nil:
		return pin{}, fmt.Errorf("read %s: %w", provider.HostKeyPath, err)
	case comment != rotatedComment:
		return pin{OneTime: keyLine(served)}, nil
	case keyLine(installed) != keyLine(served):
		return pin{Keys: []string{keyLine(installed)}, OneTime: keyLine(served)}, nil
	}
	return pin{Keys: []string{keyLine(served)}, HostKeyRotated: true}, nil
}

// connectWithAnyKey connects to target. If it takes the cluster's key, and the state has none or another cluster's, it tries the
// copies and keeps the one that fits.
func (a *Access) connectWithAnyKey(ctx context.Context, target remote.Target, clusterKey bool) (*remote.Conn, error) {
	if _, ok := SecretsTable.Get(a.options.Store, clientKeyRow); ok || !clusterKey {
		if conn, err := a.open(ctx, target); !clusterKey || !refusesKey(err) {
			return conn, err
		}
	}
	copies, err := a.readCopies()
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(copies, keysPerLogin) {
		var used string
		signers := make([]ssh.Signer, len(batch))
		for i, key := range batch {
			key.used = &used
			signers[i] = key
		}
		target.Identity.Signers = func() ([]ssh.Signer, error) { return signers, nil }
		conn, err := a.open(ctx, target)
		if refusesKey(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if err := a.keepSecret(clientKeyRow, used); err != nil {
			conn.Close()
			return nil, err
		}
		a.keys.Lock()
		a.client = nil
		a.keys.Unlock()
		return conn, nil
	}
	return nil, fmt.Errorf("%s: no key in %s lets user %q in: copy that folder from the computer that made the "+
		"cluster, or set ssh.privateKey", target.Name, a.copyDir(), target.User)
}

func refusesKey(err error) bool {
	auth, ok := errors.AsType[*remote.AuthError](err)
	return ok && auth.Host != bastionName
}

func (a *Access) open(ctx context.Context, target remote.Target) (*remote.Conn, error) {
	conn := a.dialer.Conn(target)
	if err := conn.Connect(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (a *Access) readCopies() ([]keyCopy, error) {
	entries, err := os.ReadDir(a.copyDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("look for the cluster's SSH key: %w", err)
	}
	var copies []keyCopy
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".key" {
			continue
		}
		text, err := os.ReadFile(filepath.Join(a.copyDir(), entry.Name()))
		if err != nil {
			return nil, fmt.Errorf("look for the cluster's SSH key: %w", err)
		}
		// A damaged copy may be another cluster's, and must not stand in the way of this one's.
		if signer, err := ssh.ParsePrivateKey(text); err == nil {
			copies = append(copies, keyCopy{Signer: signer, text: string(text)})
		}
	}
	return copies, nil
}

// keyCopy notes that it was used: a key signs only once the host has said that it would take it.
type keyCopy struct {
	ssh.Signer
	text string
	used *string
}

func (k keyCopy) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	*k.used = k.text
	return k.Signer.Sign(random, data)
}

// keyRecorder notes a host's key. With no Trust of its own, it takes the first that it meets.
type keyRecorder struct {
	remote.Trust
	key ssh.PublicKey
}

func (w *keyRecorder) Expected() (remote.HostKeys, error) {
	if w.Trust == nil {
		return remote.HostKeys{}, nil
	}
	return w.Trust.Expected()
}

func (w *keyRecorder) Verify(key ssh.PublicKey) error {
	if w.Trust != nil {
		return w.Trust.Verify(key)
	}
	if w.key != nil && keyLine(w.key) != keyLine(key) {
		return &remote.HostKeyError{Expected: []ssh.PublicKey{w.key}, Advice: "It changed during the recovery."}
	}
	return nil
}

func (w *keyRecorder) Accept(key ssh.PublicKey) error {
	w.key = key
	if w.Trust == nil {
		return nil
	}
	return w.Trust.Accept(key)
}
