package remote

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
	"github.com/strake-k8s/strake/internal/wait"
)

// patience is far more than anything here takes, even on a loaded machine.
const patience = 2 * time.Minute

type pinned HostKeys

func pin(keys ...ssh.PublicKey) pinned       { return pinned{Keys: keys} }
func (p pinned) Expected() (HostKeys, error) { return HostKeys(p), nil }
func (pinned) Accept(ssh.PublicKey) error    { return nil }

func (p pinned) Verify(key ssh.PublicKey) error {
	if HostKeys(p).Vouches("127.0.0.1:22", key) {
		return nil
	}
	return &HostKeyError{Expected: p.Keys, Advice: "Look into it."}
}

func holding(signers ...ssh.Signer) Identity {
	return Identity{Name: "the test's key", Signers: func() ([]ssh.Signer, error) { return signers, nil }}
}

func targetOf(server *sshd.Server, user string) Target {
	return Target{Name: "node1", Address: server.Address(), User: user, Identity: holding(server.Key), Trust: pin(server.HostKey)}
}

func open(t *testing.T, options Options, target Target) *Conn {
	t.Helper()
	if options.Dial == nil {
		options.Dial = new(sshd.Network).Dial
	}
	conn := NewDialer(options).Conn(target)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func run(t *testing.T, conn *Conn, script string) string {
	t.Helper()
	out, err := conn.Run(t.Context(), Command{Step: "test", Script: script})
	testenv.Must(t, err)
	return string(out)
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}

func as[E error](t *testing.T, err error) E {
	t.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("want a %T, got: %v", typed, err)
	}
	return typed
}

func is[E error](t *testing.T, err error) {
	t.Helper()
	_ = as[E](t, err)
}

func isNot[E error](t *testing.T, err error) {
	t.Helper()
	if typed, ok := errors.AsType[E](err); ok {
		t.Errorf("want no %T, got: %v", typed, err)
	}
}

func eventually(t *testing.T, try func(context.Context) error) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), patience, 20*time.Millisecond, try))
}

func absent(t *testing.T, path string) {
	t.Helper()
	if _, err := os.Stat(path); err == nil {
		t.Errorf("%s exists", path)
	}
}
