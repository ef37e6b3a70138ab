package remote

import (
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
)

// ExitError means that a script ran and failed.
type ExitError struct {
	Host, Step string
	Status     int
	// Stderr holds the last lines, without secrets.
	Stderr string
}

func (e *ExitError) Error() string {
	return fmt.Sprintf("%s: %s: exit status %d%s", e.Host, e.Step, e.Status, indent(e.Stderr))
}

// LostError means that the connection broke during a command, which may or may not have ended.
type LostError struct{ Err error }

func (e *LostError) Error() string { return "the SSH connection was lost: " + e.Err.Error() }
func (e *LostError) Unwrap() error { return e.Err }

// UnreachableError means that there was no TCP connection to a host, or no sshd behind it.
type UnreachableError struct {
	Host, Address string
	Err           error
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach %s at %s: %v", e.Host, e.Address, e.Err)
}
func (e *UnreachableError) Unwrap() error { return e.Err }

// BastionError means that the bastion in front of a host is unreachable. It does not unwrap to an UnreachableError,
// since it says nothing about the host, which must not be taken for dead.
type BastionError struct {
	Host    string
	Bastion *UnreachableError
}

func (e *BastionError) Error() string { return e.Host + ": " + e.Bastion.Error() }

// AuthError means that a host let none of the keys in.
type AuthError struct {
	Host, Address, User string
	// Keys names the keys that were on offer.
	Keys string
	// Exhausted means that the host hung up before it had seen them all.
	Exhausted bool
}

func (e *AuthError) Error() string {
	advice := "check ssh.user, ssh.privateKey and that account's authorized_keys"
	if e.Exhausted {
		advice = "it allows only a few tries, so name the right key in ssh.privateKey"
	}
	return fmt.Sprintf("%s at %s refused user %q with %s: %s", e.Host, e.Address, e.User, e.Keys, advice)
}

// HostKeyError means that a host offered a key that is not trusted. Nothing was sent to it.
type HostKeyError struct {
	Host, Address string
	Offered       ssh.PublicKey
	// Expected is empty where the host is unknown.
	Expected []ssh.PublicKey
	// Advice says where the expected keys come from, and what to do.
	Advice string
}

func (e *HostKeyError) Error() string {
	verdict, lines := "is not trusted", ""
	for _, key := range e.Expected {
		verdict, lines = "has changed", lines+"expected "+Fingerprint(key)+"\n"
	}
	lines += "offered  " + Fingerprint(e.Offered) + "\n" + e.Advice
	return fmt.Sprintf("the host key of %s at %s %s%s", e.Host, e.Address, verdict, indent(lines))
}

// Fingerprint returns a key's type and the SHA256 fingerprint that `ssh-keygen -l` prints.
func Fingerprint(key ssh.PublicKey) string {
	key = plain(key)
	return key.Type() + " " + ssh.FingerprintSHA256(key)
}

// plain returns the key itself, or the one that a certificate certifies.
func plain(key ssh.PublicKey) ssh.PublicKey {
	if certificate, ok := key.(*ssh.Certificate); ok {
		return certificate.Key
	}
	return key
}

// ForwardingError means that a host's sshd does not allow a tunnel.
type ForwardingError struct{ Host, Address string }

func (e *ForwardingError) Error() string {
	return fmt.Sprintf("sshd on %s forbids forwarding to %s: allow it with AllowTcpForwarding and PermitOpen in "+
		"sshd_config, and check the key's options in authorized_keys", e.Host, e.Address)
}

// redactedError keeps an error's chain and replaces its text.
type redactedError struct {
	text string
	err  error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.err }

// indent puts lines below the first line of a message.
func indent(lines string) string {
	if lines == "" {
		return ""
	}
	return "\n  " + strings.ReplaceAll(lines, "\n", "\n  ")
}
