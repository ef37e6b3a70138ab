package access

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// pin is what state holds of a host's keys, each as a line of authorized_keys.
type pin struct {
	Keys []string `json:"keys,omitempty"`
	// HostKeyRotated means that a machine that Strake made no longer has its one-time key.
	HostKeyRotated bool `json:"settled,omitempty"`
	// OneTime is that key, where Recover met it and it can no longer be derived.
	OneTime string `json:"oneTime,omitempty"`
}

const (
	// machinePins are by machine ID, so that a new machine at an old address is no mismatch.
	machinePins state.Table[pin] = "host-key"
	// bastionPins are by HOST:PORT.
	bastionPins state.Table[pin] = "bastion-key"
)

// Pinned reports whether the state has a host key of this very machine.
func (a *Access) Pinned(m provider.Machine) bool {
	_, pinned := machinePins.Get(a.options.Store, m.ID)
	return pinned
}

// PinsAny reports whether the state has a host key of any machine.
func (a *Access) PinsAny() bool { return len(machinePins.Keys(a.options.Store)) > 0 }

func parseKeys(lines []string) (remote.HostKeys, error) {
	var parsed remote.HostKeys
	for _, line := range lines {
		key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line))
		if err != nil {
			return parsed, fmt.Errorf("%w: a pinned host key: %w", state.ErrDamaged, err)
		}
		parsed.Keys = append(parsed.Keys, key)
	}
	return parsed, nil
}

func (a *Access) machineTrust(m provider.Machine, h hop) remote.Trust {
	if a.options.ExistingHosts {
		return a.existingTrust(h, machinePins, m.ID)
	}
	return createdHost{store: a.options.Store, machine: m}
}

func (a *Access) bastionTrust(h hop) remote.Trust {
	return a.existingTrust(h, bastionPins, h.address())
}

// createdHost trusts a machine that Strake made: its one-time key until that is replaced, and the replacement.
type createdHost struct {
	store   *state.Store
	machine provider.Machine
}

func (t createdHost) Expected() (remote.HostKeys, error) {
	pinned, _ := machinePins.Get(t.store, t.machine.ID)
	switch {
	case pinned.HostKeyRotated:
	case pinned.OneTime != "":
		pinned.Keys = append(pinned.Keys, pinned.OneTime)
	default:
		seed, ok := SecretsTable.Get(t.store, seedRow)
		if !ok {
			return remote.HostKeys{}, errors.New("the state holds no host key for this machine: " + recoverAdvice)
		}
		pinned.Keys = append(pinned.Keys, keyLine(publicKey(oneTimeKey(seed, t.machine.BootToken))))
	}
	return parseKeys(pinned.Keys)
}

func (t createdHost) Verify(key ssh.PublicKey) error {
	expected, err := t.Expected()
	if err != nil || expected.Has(key) {
		return err
	}
	return &remote.HostKeyError{Expected: expected.Keys, Advice: fmt.Sprintf(
		"Strake gave the machine the expected key. Another machine may have its address, or someone is intercepting the connection. "+
			"To make a new one, run `strake apply --replace %s`.", t.machine.Node)}
}

func (createdHost) Accept(ssh.PublicKey) error { return nil }

// existingHost trusts a host with keys of its own. known_hosts has the last word, so that it can overrule a pin.
type existingHost struct {
	store *state.Store
	pins  state.Table[pin]
	row   string
	hop   hop
	// listed is what known_hosts says of it.
	listed func() (remote.HostKeys, error)
}

func (a *Access) existingTrust(h hop, pins state.Table[pin], row string) remote.Trust {
	if h.knownHosts == "" {
		home, _ := os.UserHomeDir()
		h.knownHosts = filepath.Join("/", home, ".ssh", "known_hosts")
	}
	return existingHost{store: a.options.Store, pins: pins, row: row, hop: h,
		listed: sync.OnceValues(func() (remote.HostKeys, error) {
			file, err := a.readKnownHosts(h.knownHosts)
			if err != nil {
				return remote.HostKeys{}, err
			}
			return file.Lookup(h.address()), nil
		})}
}

func (a *Access) readKnownHosts(path string) (*remote.KnownHosts, error) {
	a.mu.Lock()
	read := a.knownHosts[path]
	if read == nil {
		read = sync.OnceValues(func() (*remote.KnownHosts, error) { return remote.ReadKnownHosts(path) })
		a.knownHosts[path] = read
	}
	a.mu.Unlock()
	return read()
}

func (t existingHost) acceptsNew() bool { return t.hop.policy == v1.HostKeysAcceptNew }

func (t existingHost) Expected() (remote.HostKeys, error) {
	listed, err := t.listed()
	if err != nil || !listed.Empty() || !t.acceptsNew() {
		return listed, err
	}
	pinned, _ := t.pins.Get(t.store, t.row)
	expected, err := parseKeys(pinned.Keys)
	expected.Revoked = listed.Revoked
	return expected, err
}

func (t existingHost) Verify(key ssh.PublicKey) error {
	expected, err := t.Expected()
	if err != nil {
		return err
	}
	file := t.hop.knownHosts
	switch {
	case expected.Revokes(key):
		return &remote.HostKeyError{Advice: file + " marks that key as revoked."}
	case expected.Empty() && t.acceptsNew(), expected.Vouches(t.hop.address(), key):
		return nil
	case expected.Empty():
		return &remote.HostKeyError{Advice: "Check that fingerprint and add the key to " + file +
			", or set `ssh.hostKeys: accept-new`."}
	}
	source := "The expected key is from " + file
	if listed, _ := t.listed(); listed.Empty() {
		source = "The expected key was pinned on first use"
	}
	return &remote.HostKeyError{Expected: slices.Concat(expected.Keys, expected.Authorities), Advice: source +
		". Someone may be intercepting the connection. If the host has a new key, check its fingerprint and put it in " + file + "."}
}

// Accept pins only after a login, so that a mistyped address does not pin the key of some other host.
func (t existingHost) Accept(key ssh.PublicKey) error {
	if !t.acceptsNew() {
		return nil
	}
	return t.pins.Put(t.store, t.row, pin{Keys: []string{keyLine(key)}})
}
