package agent

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	maxConnections = 2000
	idleTimeout    = 4 * time.Hour
	// flushTime is how long a proxy that stops waits for a receiver to take the bytes that it has already read.
	flushTime = 3 * time.Second
)

// connection is a client's, with its counterpart to a server once there is one. Go turns TCP keep-alives on for both.
type connection struct{ client, server *net.TCPConn }

func (c connection) close() {
	c.client.Close()
	if c.server != nil {
		c.server.Close()
	}
}

// serve relays connections until ctx ends. It returns those that are still open, with no byte of theirs in this process.
func serve(ctx context.Context, listener *net.TCPListener, servers *pool, inherited []connection) (open []connection) {
	var mu sync.Mutex
	var relays sync.WaitGroup
	slots := make(chan struct{}, max(maxConnections, len(inherited)))
	start := func(c connection) {
		slots <- struct{}{}
		relays.Go(func() {
			defer func() { <-slots }()
			if !c.relay(ctx, servers) {
				c.close()
				return
			}
			mu.Lock()
			defer mu.Unlock()
			open = append(open, c)
		})
	}
	for _, c := range inherited {
		start(c)
	}
	servers.awaitReady(ctx)
	context.AfterFunc(ctx, func() { listener.Close() })
	for ctx.Err() == nil {
		if client, err := listener.AcceptTCP(); err == nil {
			start(connection{client: client})
		} else if system.Sleep(ctx, 100*time.Millisecond) == nil {
			log.Print(err)
		}
	}
	relays.Wait()
	return open
}

// relay passes bytes both ways. It reports whether ctx paused the connection, so that another process can resume it.
func (c *connection) relay(ctx context.Context, servers *pool) (paused bool) {
	if c.server == nil {
		if c.server = servers.dial(ctx); c.server == nil {
			return ctx.Err() != nil
		}
	}
	var address netip.AddrPort
	if remote, ok := c.server.RemoteAddr().(*net.TCPAddr); ok {
		address = netip.AddrPortFrom(remote.AddrPort().Addr().Unmap(), remote.AddrPort().Port())
	}
	defer servers.closeWhenDown(address, c.close)()
	idle := time.AfterFunc(idleTimeout, c.close)
	defer idle.Stop()
	defer context.AfterFunc(ctx, func() {
		for _, end := range []*net.TCPConn{c.client, c.server} {
			// This fails only on a connection that has been closed.
			_ = errors.Join(end.SetReadDeadline(time.Now()), end.SetWriteDeadline(time.Now().Add(flushTime)))
		}
	})()

	upstream := make(chan outcome)
	go func() { upstream <- c.pump(c.server, c.client, idle) }()
	return max(c.pump(c.client, c.server, idle), <-upstream) == outcomePaused
}

// outcome is how one direction of a connection stopped. The greater of the two is that of the connection.
type outcome int

const (
	outcomeEnded outcome = iota
	outcomePaused
	outcomeBroken
)

// pump is not io.Copy, which cannot be interrupted without losing what it has read.
func (c connection) pump(to, from *net.TCPConn, idle *time.Timer) outcome {
	buffer := make([]byte, 16<<10)
	for {
		n, err := from.Read(buffer)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return outcomePaused
		case errors.Is(err, io.EOF):
			// The other direction may go on. If it cannot, its own Read says so.
			_ = to.CloseWrite()
			return outcomeEnded
		case err != nil:
			c.close()
			return outcomeBroken
		}
		idle.Reset(idleTimeout)
		// The other direction is left to deliver what the receiver sent before it went.
		if _, err := to.Write(buffer[:n]); err != nil {
			return outcomeBroken
		}
	}
}
