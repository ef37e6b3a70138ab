package sshd

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// Network dials loopback only, counts connections and breaks them on request. The zero value is ready.
type Network struct {
	mu    sync.Mutex
	conns []*conn
	dials map[string]int
}

type conn struct {
	net.Conn
	silent atomic.Bool
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(p); err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

// Dial stands for a provider's.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if parsed, err := netip.ParseAddrPort(address); err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("a test may not dial %s", address)
	}
	made, err := new(net.Dialer).DialContext(ctx, network, address)
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.dials == nil {
		n.dials = map[string]int{}
	}
	n.dials[address]++
	if err != nil {
		return nil, err
	}
	n.conns = append(n.conns, &conn{Conn: made})
	return n.conns[len(n.conns)-1], nil
}

// Dials returns how often an address was dialled.
func (n *Network) Dials(address string) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.dials[address]
}

// Cut closes the connections made so far.
func (n *Network) Cut() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.Close()
	}
}

// Silence drops all that arrives on the connections made so far, as if their peers had lost power.
func (n *Network) Silence() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.conns {
		c.silent.Store(true)
	}
}
