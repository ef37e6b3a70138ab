package remote

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// KnownHosts is a known_hosts file, read once.
type KnownHosts struct {
	check ssh.HostKeyCallback // nil where there is no file
	// authority holds the numbers of the @cert-authority lines, which the library reports like any other.
	authority map[int]bool
	revoked   []ssh.PublicKey
}

// ReadKnownHosts reads a file. One that is missing knows no host.
func ReadKnownHosts(path string) (*KnownHosts, error) {
	known := &KnownHosts{authority: map[int]bool{}}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return known, nil
	}
	if err == nil {
		known.check, err = knownhosts.New(path)
	}
	if err != nil {
		return nil, fmt.Errorf("read ssh.knownHosts: %w", err)
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		fields := bytes.Fields(line)
		if len(fields) < 4 {
			continue
		}
		switch string(fields[0]) {
		case "@cert-authority":
			known.authority[i+1] = true
		case "@revoked":
			if key, _, _, _, err := ssh.ParseAuthorizedKey(bytes.Join(fields[2:4], []byte(" "))); err == nil {
				known.revoked = append(known.revoked, key)
			}
		}
	}
	return known, nil
}

// Lookup returns what the file says of HOST:PORT.
func (k *KnownHosts) Lookup(address string) HostKeys {
	found := HostKeys{Revoked: k.revoked}
	if k.check == nil {
		return found
	}
	// The library lists a host's keys only when it refuses one, so it is shown a key that no host has.
	nobody, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(strings.ToLower(address), &net.TCPAddr{}, nobody))
	if !ok {
		return found
	}
	for _, entry := range refusal.Want {
		if k.authority[entry.Line] {
			found.Authorities = append(found.Authorities, entry.Key)
		} else {
			found.Keys = append(found.Keys, entry.Key)
		}
	}
	return found
}

// Revokes reports whether key, or the authority that certified it, is revoked.
func (h HostKeys) Revokes(key ssh.PublicKey) bool {
	certificate, certified := key.(*ssh.Certificate)
	return slices.ContainsFunc(h.Revoked, func(revoked ssh.PublicKey) bool {
		return sameKey(plain(revoked), plain(key)) || certified && sameKey(revoked, certificate.SignatureKey)
	})
}

// Vouches reports whether key is one of the host's own, or is certified for HOST:PORT by one of its authorities.
func (h HostKeys) Vouches(address string, key ssh.PublicKey) bool {
	if h.Revokes(key) {
		return false
	}
	checker := ssh.CertChecker{IsHostAuthority: func(authority ssh.PublicKey, _ string) bool {
		return HostKeys{Keys: h.Authorities}.Has(authority)
	}}
	return h.Has(plain(key)) || checker.CheckHostKey(strings.ToLower(address), nil, key) == nil
}
