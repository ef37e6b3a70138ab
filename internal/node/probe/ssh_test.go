package probe

import (
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

// anyKey trusts the test's own server.
type anyKey struct{}

func (anyKey) Expected() (remote.HostKeys, error) { return remote.HostKeys{}, nil }
func (anyKey) Accept(ssh.PublicKey) error         { return nil }
func (anyKey) Verify(ssh.PublicKey) error         { return nil }

// overSSH has the test's own program serve each call.
type overSSH struct{ conn *remote.Conn }

func (s overSSH) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return program.Exchange(ctx, s.conn, call, rpc.NewExchange(call), remote.Call("exec", self, "call"))
}

// The two ends converse while they run, so neither sudo nor a login shell's greeting may hold up their streams.
func TestBetweenThroughSSHAndSudo(t *testing.T) {
	server := sshd.Start(t, sshd.Options{})
	node := func(user, address string) Node {
		conn := remote.NewDialer(remote.Options{Dial: new(sshd.Network).Dial}).Conn(remote.Target{
			Name: user, Address: server.Address(), User: user, Trust: anyKey{},
			Identity: remote.Identity{Signers: func() ([]ssh.Signer, error) { return []ssh.Signer{server.Key}, nil }},
		})
		t.Cleanup(func() { conn.Close() })
		return Node{user, netip.MustParseAddr(address), overSSH{conn}, []Port{{Number: server.Port, Listening: true}, {Number: server.Port, Tunnel: true}}}
	}
	if err := Between(t.Context(), node(sshd.Admin, "127.0.0.1"), node(sshd.Chatty, "127.0.0.2"), Options{}); err != nil {
		t.Error(err)
	}
}
