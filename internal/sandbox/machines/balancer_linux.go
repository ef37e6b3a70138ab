package machines

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/sandbox"
)

const checkInterval = time.Second

// balancer is a TCP proxy in this process, whose sockets are in a namespace on the targets' network.
type balancer struct {
	host      *Host
	namespace mounts.Namespace
	cables    []cable
	hostname  string
	listeners map[uint16]net.Listener
	// life ends its checks and connections.
	life context.Context
	end  context.CancelFunc
	work sync.WaitGroup

	mu      sync.Mutex
	targets map[uint16][]netip.AddrPort
	healthy map[netip.AddrPort]bool
	turn    int
}

func (h *Host) newBalancer(string) *balancer {
	return &balancer{
		host: h, namespace: mounts.Namespace(filepath.Join(h.folder, "balancer-"+rand.Text())),
		listeners: map[uint16]net.Listener{}, healthy: map[netip.AddrPort]bool{},
	}
}

func (b *balancer) Become(ctx context.Context, want sandbox.Balancer) error {
	b.mu.Lock()
	b.targets = want.Listeners
	b.mu.Unlock()
	if err := b.connect(ctx, want); err != nil {
		return err
	}
	maps.DeleteFunc(b.listeners, func(port uint16, listener net.Listener) bool {
		_, wanted := want.Listeners[port]
		if !wanted {
			listener.Close()
		}
		return !wanted
	})
	for port := range want.Listeners {
		if b.listeners[port] != nil {
			continue
		}
		err := b.namespace.Do(func() error {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", netip.AddrPortFrom(netip.IPv4Unspecified(), port).String())
			if err == nil {
				b.listeners[port] = listener
				b.work.Go(func() { b.accept(port, listener) })
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *balancer) connect(ctx context.Context, want sandbox.Balancer) (err error) {
	if err := b.namespace.Ensure(); err != nil {
		return err
	}
	if b.life == nil {
		b.life, b.end = context.WithCancel(ctx)
		b.work.Go(b.check)
	}
	if b.cables, err = b.host.fabric.wire(b.namespace, b.cables, []sandbox.Interface{want.Interface}); err != nil {
		return err
	}
	b.hostname = want.Hostname
	b.host.fabric.balancers.Store(strings.ToLower(want.Hostname), want.Interface)
	return b.host.names.set(want.Hostname, public(want.Interface))
}

func (b *balancer) Remove(context.Context) error {
	if b.life == nil {
		return nil
	}
	b.end()
	for listener := range maps.Values(b.listeners) {
		listener.Close()
	}
	b.work.Wait()
	b.host.fabric.balancers.Delete(strings.ToLower(b.hostname))
	cables := b.cables
	b.life, b.cables, b.listeners = nil, nil, map[uint16]net.Listener{}
	return errors.Join(b.host.names.set(b.hostname, netip.Addr{}), b.host.fabric.unplug(cables), b.namespace.Remove())
}

func (b *balancer) dial(target netip.AddrPort) (conn net.Conn, err error) {
	err = b.namespace.Do(func() error {
		conn, err = (&net.Dialer{Timeout: 2 * checkInterval}).DialContext(b.life, "tcp4", target.String())
		return err
	})
	return conn, err
}

func (b *balancer) check() {
	for {
		b.mu.Lock()
		targets := slices.Concat(slices.Collect(maps.Values(b.targets))...)
		b.mu.Unlock()
		var round sync.WaitGroup
		for _, target := range targets {
			round.Go(func() {
				conn, err := b.dial(target)
				if err == nil {
					conn.Close()
				}
				b.mu.Lock()
				defer b.mu.Unlock()
				b.healthy[target] = err == nil
			})
		}
		round.Wait()
		select {
		case <-b.life.Done():
			return
		case <-time.After(checkInterval):
		}
	}
}

func (b *balancer) isHealthy(target netip.AddrPort) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.healthy[target]
}

// order returns a port's targets in the order to try them: the healthy ones in turn, and then the others.
func (b *balancer) order(port uint16) []netip.AddrPort {
	b.mu.Lock()
	defer b.mu.Unlock()
	var healthy, others []netip.AddrPort
	for _, target := range b.targets[port] {
		if b.healthy[target] {
			healthy = append(healthy, target)
		} else {
			others = append(others, target)
		}
	}
	b.turn++
	first := b.turn % max(len(healthy), 1)
	return slices.Concat(healthy[first:], healthy[:first], others)
}

func (b *balancer) accept(port uint16, listener net.Listener) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		b.work.Go(func() {
			defer client.Close()
			for _, target := range b.order(port) {
				if backend, err := b.dial(target); err == nil {
					b.join(client, backend)
					return
				}
			}
		})
	}
}

// join copies both ways until both have ended.
func (b *balancer) join(client, backend net.Conn) {
	defer backend.Close()
	defer context.AfterFunc(b.life, func() {
		client.Close()
		backend.Close()
	})()
	var both sync.WaitGroup
	for to, from := range map[net.Conn]net.Conn{client: backend, backend: client} {
		both.Go(func() {
			// Either end sees a failure as the end of its connection.
			_, _ = io.Copy(to, from)
			_ = to.(*net.TCPConn).CloseWrite()
		})
	}
	both.Wait()
}
