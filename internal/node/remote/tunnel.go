package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"golang.org/x/crypto/ssh"
)

// tunnelError means that a host could not connect onwards.
type tunnelError struct{ host, address, cause string }

func (e *tunnelError) Error() string {
	return fmt.Sprintf("%s cannot connect to %s: %s", e.host, e.address, e.cause)
}

// Dial connects from the machine to an address, through the SSH connection. The result supports deadlines, and
// outlives ctx.
func (c *Conn) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.tunnel(ctx, network, address)
	// A connection that broke while idle shows it only now.
	if _, lost := errors.AsType[*LostError](err); lost {
		return c.tunnel(ctx, network, address)
	}
	return conn, err
}

func (c *Conn) tunnel(ctx context.Context, network, address string) (net.Conn, error) {
	if _, _, err := net.SplitHostPort(address); err != nil && network != "unix" {
		return nil, err
	}
	defer c.use()()
	current, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	channel, err := current.client.DialContext(limited, network, address)
	if err == nil {
		return withDeadlines(channel, c.use()), nil
	}
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		if refusal.Reason == ssh.Prohibited {
			return nil, &ForwardingError{Host: c.target.Name, Address: address}
		}
		return nil, &tunnelError{c.target.Name, address, Printable(refusal.Message)}
	}
	// Silence comes from the address or from this link, and only an answer on the link tells which.
	if !current.ping(ctx) {
		return nil, fmt.Errorf("%s: connect to %s: %w", c.target.Name, address, context.Cause(ctx))
	}
	switch {
	case current.life.Err() != nil:
		return nil, fmt.Errorf("%s: %w", c.target.Name, current.lost())
	case limited.Err() != nil:
		return nil, &tunnelError{c.target.Name, address, fmt.Sprintf("no answer within %s", dialTimeout)}
	}
	return nil, fmt.Errorf("%s: connect to %s: %w", c.target.Name, address, err)
}

// withDeadlines puts a pipe in front of a channel, which has no deadlines and whose Close does not end a Read.
// It calls done once both are closed.
func withDeadlines(channel net.Conn, done func()) net.Conn {
	near, far := net.Pipe()
	// Each side learns of the other's failure as the end of its stream.
	go func() {
		defer done()
		_, _ = io.Copy(channel, far)
		channel.Close()
		// A writer must not block on a peer that has gone while its last words are still to be read.
		_, _ = io.Copy(io.Discard, far)
	}()
	go func() {
		_, _ = io.Copy(far, channel)
		far.Close()
	}()
	return near
}
