package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/secret"
)

const (
	dialTimeout = 10 * time.Second
	// maxHandshakes keeps each handshake short, so that none runs into its deadline behind thousands of others.
	maxHandshakes = 64
	// handshakeTries spans about six seconds of a server that is at its MaxStartups.
	handshakeTries = 8
)

// DialFunc makes a TCP connection.
type DialFunc = func(ctx context.Context, network, address string) (net.Conn, error)

// Options configure a Dialer.
type Options struct {
	// Dial makes every TCP connection that leaves this computer.
	Dial     DialFunc
	Redactor *secret.Redactor
	// KeepAlive is the time between keep-alives, 10 s by default. A peer that is silent for four is dead.
	KeepAlive time.Duration
	// HandshakeTimeout is 30 s by default.
	HandshakeTimeout time.Duration
	// MaxIdle is how many connections stay open with no command or tunnel, 256 by default.
	MaxIdle int
}

// Target says whom to connect to, and how.
type Target struct {
	// Name stands for the host in errors.
	Name string
	// Address is HOST:PORT.
	Address  string
	User     string
	Identity Identity
	Trust    Trust
	// Via is the bastion, if there is one.
	Via *Conn
}

// Identity is what Strake logs in with.
type Identity struct {
	// Name says in errors where the keys come from.
	Name    string
	Signers func() ([]ssh.Signer, error)
}

// Trust decides on a host's key. It is asked anew for each connection.
type Trust interface {
	// Expected returns what is known of the host, so that it is asked for a key of the same type.
	Expected() (HostKeys, error)
	// Verify refuses a key with a HostKeyError, whose Host, Address and Offered the caller fills in.
	Verify(key ssh.PublicKey) error
	// Accept is called once the host with that key has let Strake in.
	Accept(key ssh.PublicKey) error
}

// HostKeys is what is known of one host.
type HostKeys struct {
	Keys []ssh.PublicKey
	// Authorities may certify its key.
	Authorities []ssh.PublicKey
	// Revoked keys are refused, whatever else speaks for them.
	Revoked []ssh.PublicKey
}

// Empty reports whether the host is unknown.
func (h HostKeys) Empty() bool { return len(h.Keys)+len(h.Authorities) == 0 }

// Has reports whether key is one of the host's own.
func (h HostKeys) Has(key ssh.PublicKey) bool {
	return slices.ContainsFunc(h.Keys, func(known ssh.PublicKey) bool { return sameKey(known, key) })
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

// algorithms asks for the known types first. The others follow, so that a host with none of them shows its key and
// the error can give its fingerprint.
func (h HostKeys) algorithms() []string {
	var certified, known, rest []string
	for _, algorithm := range ssh.SupportedAlgorithms().HostKeys {
		keyType := algorithm
		if algorithm == ssh.KeyAlgoRSASHA256 || algorithm == ssh.KeyAlgoRSASHA512 {
			keyType = ssh.KeyAlgoRSA
		}
		switch {
		case strings.Contains(algorithm, "-cert-"):
			if len(h.Authorities) > 0 {
				certified = append(certified, algorithm)
			}
		case slices.ContainsFunc(h.Keys, func(key ssh.PublicKey) bool { return key.Type() == keyType }):
			known = append(known, algorithm)
		case algorithm == ssh.KeyAlgoED25519:
			rest = slices.Insert(rest, 0, algorithm)
		default:
			rest = append(rest, algorithm)
		}
	}
	return slices.Concat(certified, known, rest)
}

// Dialer makes connections that share one cap on handshakes, and one on those that are idle.
type Dialer struct {
	options    Options
	handshakes chan struct{}

	// mu is taken before a Conn's own.
	mu sync.Mutex
	// idle has the longest unused first.
	idle []*Conn
}

// NewDialer returns a Dialer.
func NewDialer(options Options) *Dialer {
	options.Redactor = cmp.Or(options.Redactor, &secret.Redactor{})
	options.KeepAlive = cmp.Or(options.KeepAlive, 10*time.Second)
	options.HandshakeTimeout = cmp.Or(options.HandshakeTimeout, 30*time.Second)
	options.MaxIdle = cmp.Or(options.MaxIdle, 256)
	return &Dialer{options: options, handshakes: make(chan struct{}, maxHandshakes)}
}

// Conn returns a connection to target. It contacts nothing yet.
func (d *Dialer) Conn(target Target) *Conn {
	c := &Conn{dialer: d, target: target, sessions: make(chan struct{}, maxSessions)}
	c.life, c.end = context.WithCancelCause(context.Background())
	return c
}

// Probe reports whether target's address takes a TCP connection. It needs no User, Identity or Trust.
func (d *Dialer) Probe(ctx context.Context, target Target) error {
	conn, err := d.reach(ctx, target)
	if err != nil {
		return err
	}
	return conn.Close()
}

func (t Target) unreachable(err error) error {
	return &UnreachableError{Host: t.Name, Address: t.Address, Err: err}
}

// reach makes the TCP connection, directly or through the bastion.
func (d *Dialer) reach(ctx context.Context, target Target) (net.Conn, error) {
	if target.Via == nil {
		limited, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		conn, err := d.options.Dial(limited, "tcp", target.Address)
		if err != nil {
			return nil, target.unreachable(err)
		}
		return conn, nil
	}
	conn, err := target.Via.Dial(ctx, "tcp", target.Address)
	if err == nil {
		return conn, nil
	}
	if down, ok := errors.AsType[*UnreachableError](err); ok {
		return nil, &BastionError{Host: target.Name, Bastion: down}
	}
	if _, ok := errors.AsType[*tunnelError](err); ok {
		return nil, target.unreachable(err)
	}
	return nil, fmt.Errorf("%s: %w", target.Name, err)
}

var errDropped = errors.New("it closes the connection during the SSH handshake: " +
	"check that sshd listens there, and its MaxStartups and log")

// dial returns a link that lasts until it breaks or ctx ends.
func (d *Dialer) dial(ctx context.Context, target Target) (*link, error) {
	pause := 100 * time.Millisecond
	for try := 1; ; {
		made, err := d.try(ctx, target)
		// The passphrase is asked for between two handshakes, since no deadline should hurry the user.
		if locked, ok := errors.AsType[*lockedKey](err); ok {
			if _, err := locked.unlock(); err != nil {
				return nil, fmt.Errorf("%s: %w", target.Name, err)
			}
			continue
		}
		if !errors.Is(err, errDropped) || try == handshakeTries {
			return made, err
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return nil, err
		}
		try, pause = try+1, min(2*pause, 1500*time.Millisecond)
	}
}

func (d *Dialer) try(ctx context.Context, target Target) (*link, error) {
	expected, err := target.Trust.Expected()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", target.Name, err)
	}
	signers, err := target.Identity.Signers()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", target.Name, err)
	}
	conn, err := d.reach(ctx, target)
	if err != nil {
		return nil, err
	}
	d.handshakes <- struct{}{}
	defer func() { <-d.handshakes }()

	limited, cancel := context.WithTimeoutCause(ctx, d.options.HandshakeTimeout,
		fmt.Errorf("no SSH handshake within %s", d.options.HandshakeTimeout))
	defer cancel()
	keep := context.AfterFunc(limited, func() { conn.Close() })
	check := &keyCheck{target: target}
	watched := &wire{Conn: conn}
	// The library's defaults put AES-GCM first, which is the fastest cipher on both sides.
	transport, channels, requests, err := ssh.NewClientConn(watched, target.Address, &ssh.ClientConfig{
		User:              target.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(signers...)},
		HostKeyAlgorithms: expected.algorithms(),
		HostKeyCallback:   check.verify,
	})
	if !keep() {
		return nil, target.unreachable(context.Cause(limited))
	}
	if err != nil {
		return nil, target.explain(err)
	}
	made := newLink(ctx, ssh.NewClient(transport, channels, requests), watched, d.options.KeepAlive)
	if err := target.Trust.Accept(plain(check.first)); err != nil {
		made.fail(err)
		return nil, fmt.Errorf("%s: %w", target.Name, err)
	}
	return made, nil
}

// keyCheck verifies the host key at each key exchange of one connection.
type keyCheck struct {
	target Target
	first  ssh.PublicKey
}

func (k *keyCheck) verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	// sshd keeps a connection's key to its end, even once that key is replaced and no longer trusted for new ones.
	if k.first != nil && sameKey(k.first, key) {
		return nil
	}
	err := k.target.Trust.Verify(key)
	if refusal, ok := errors.AsType[*HostKeyError](err); ok {
		refusal.Host, refusal.Address, refusal.Offered = k.target.Name, k.target.Address, key
	}
	if err == nil && k.first == nil {
		k.first = key
	}
	return err
}

// explain sorts the failure of a handshake. The library has no types for a failed login.
func (t Target) explain(err error) error {
	if refusal, ok := errors.AsType[*HostKeyError](err); ok {
		return refusal
	}
	_, network := errors.AsType[*net.OpError](err)
	exhausted := strings.Contains(strings.ToLower(err.Error()), "too many authentication failures")
	switch {
	case exhausted, strings.Contains(err.Error(), "unable to authenticate"):
		return &AuthError{Host: t.Name, Address: t.Address, User: t.User, Keys: t.Identity.Name, Exhausted: exhausted}
	case network, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrClosedPipe):
		return t.unreachable(errDropped)
	case strings.Contains(err.Error(), "version string"):
		return t.unreachable(errors.New("what listens there is not sshd"))
	}
	return fmt.Errorf("%s at %s: %w", t.Name, t.Address, err)
}
