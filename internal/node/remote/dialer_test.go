package remote

import (
	"bufio"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func rsaKey(t *testing.T) *rsa.PrivateKey {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.Must(t, err)
	return key
}

func ecdsaKey(t *testing.T) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	return key
}

func TestAnyOnePinnedKeyTypeIsAccepted(t *testing.T) {
	t.Parallel()
	keys := []sshd.Key{sshd.NewKey(t), sshd.KeyOf(t, ecdsaKey(t)), sshd.KeyOf(t, rsaKey(t))}
	server := sshd.Start(t, sshd.Options{HostKeys: [][]byte{keys[0].PEM, keys[1].PEM, keys[2].PEM}})
	for _, key := range keys {
		target := targetOf(server, "root")
		target.Trust = pin(key.PublicKey())
		equal(t, run(t, open(t, Options{}, target), "echo in"), "in\n")
	}
}

func TestChangedKeyIsRefusedOnceWithBothFingerprints(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{})
	// The second is of a type that the server does not have at all.
	for _, old := range []ssh.PublicKey{sshd.NewKey(t).PublicKey(), sshd.KeyOf(t, ecdsaKey(t)).PublicKey()} {
		network := new(sshd.Network)
		target := targetOf(server, "root")
		target.Trust = pin(old)
		conn := open(t, Options{Dial: network.Dial}, target)
		for range 2 {
			_, err := conn.Run(t.Context(), Command{Script: "true"})
			is[*HostKeyError](t, err)
			testenv.WantError(t, err, "node1", "has changed", ssh.FingerprintSHA256(old), ssh.FingerprintSHA256(server.HostKey))
		}
		equal(t, network.Dials(server.Address()), 1)
	}
	equal(t, strings.Contains(server.Log(), "publickey"), false)
}

func TestParallelStepsFitMaxSessions2(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{Config: []string{"MaxSessions 2"}})
	network := new(sshd.Network)
	conn := open(t, Options{Dial: network.Dial}, targetOf(server, "root"))
	var group errgroup.Group
	for i := range 24 {
		group.Go(func() error {
			out, err := conn.Run(t.Context(), Command{Script: fmt.Sprintf("sleep 0.05; echo %d", i)})
			equal(t, string(out), fmt.Sprintln(i))
			return err
		})
	}
	testenv.Must(t, group.Wait())
	equal(t, network.Dials(server.Address()), 1)
	equal(t, strings.Contains(server.Log(), "no more sessions"), true)
}

func TestServerWithNoSessionsIsNamed(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{Config: []string{"MaxSessions 0"}}), "root"))
	_, err := conn.Run(t.Context(), Command{Script: "true"})
	testenv.WantError(t, err, "MaxSessions")
}

func TestDroppedHandshakeIsRetried(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{Config: []string{"MaxStartups 2"}})
	others, network := new(sshd.Network), new(sshd.Network)
	for range 2 {
		conn, err := others.Dial(t.Context(), "tcp", server.Address())
		testenv.Must(t, err)
		_, err = bufio.NewReader(conn).ReadString('\n')
		testenv.Must(t, err)
	}
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		if network.Dials(address) == 2 {
			others.Cut()
		}
		return network.Dial(ctx, "tcp", address)
	}
	equal(t, run(t, open(t, Options{Dial: dial}, targetOf(server, "root")), "echo in"), "in\n")
	equal(t, network.Dials(server.Address()) >= 3, true)
}

// listen serves each connection to a new loopback port with serve.
func listen(t *testing.T, serve func(net.Conn)) string {
	t.Helper()
	return testenv.Serve(t, serve).String()
}

func TestHandshakesAreCapped(t *testing.T) {
	t.Parallel()
	var begun atomic.Int32
	address := listen(t, func(conn net.Conn) {
		if _, err := bufio.NewReader(conn).ReadString('\n'); err == nil {
			begun.Add(1)
			_, _ = io.Copy(io.Discard, conn)
		}
	})
	network := new(sshd.Network)
	dialer := NewDialer(Options{Dial: network.Dial, HandshakeTimeout: time.Hour})
	for range 2 * maxHandshakes {
		conn := dialer.Conn(Target{Address: address, Identity: holding(), Trust: pin()})
		t.Cleanup(func() { conn.Close() })
		go func() { _ = conn.Connect(t.Context()) }()
	}
	eventually(t, func(context.Context) error {
		if network.Dials(address) < 2*maxHandshakes || begun.Load() < maxHandshakes {
			return fmt.Errorf("%d handshakes have begun", begun.Load())
		}
		return nil
	})
	equal(t, begun.Load(), maxHandshakes)
}

func TestNoSSHDIsUnreachable(t *testing.T) {
	t.Parallel()
	for want, address := range map[string]string{
		"connection refused":           fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t, "127.0.0.1")),
		"no SSH handshake within":      listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }),
		"closes the connection during": listen(t, func(net.Conn) {}),
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			target := Target{Name: "node1", Address: address, Identity: holding(), Trust: pin()}
			err := open(t, Options{HandshakeTimeout: 3 * time.Second}, target).Connect(t.Context())
			is[*UnreachableError](t, err)
			testenv.WantError(t, err, "node1", address, want)
		})
	}
}

func TestRefusedKeyIsNamedAndNotRetried(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{Config: []string{"MaxAuthTries 2"}})
	network := new(sshd.Network)
	target := targetOf(server, sshd.Admin)
	target.Identity = holding(sshd.NewKey(t))
	err := open(t, Options{Dial: network.Dial}, target).Connect(t.Context())
	is[*AuthError](t, err)
	testenv.WantError(t, err, "node1", `refused user "admin" with the test's key`, "authorized_keys")
	equal(t, network.Dials(server.Address()), 1)

	target.Identity = holding(sshd.NewKey(t), sshd.NewKey(t), sshd.NewKey(t), server.Key)
	err = open(t, Options{}, target).Connect(t.Context())
	testenv.WantError(t, err, "only a few tries")
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	server := sshd.Start(t, sshd.Options{Host: "::1"})
	conn := open(t, Options{}, targetOf(server, "root"))
	equal(t, run(t, conn, `echo "${SSH_CLIENT%% *}"`), "::1\n")
	testenv.Must(t, conn.Close())
	testenv.WantError(t, conn.Connect(t.Context()), "closed")
}
