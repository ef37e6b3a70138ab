package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/strake-k8s/strake/internal/engine/verbose"
)

var errClosed = errors.New("it was closed")

// Conn is the one connection to a machine. It connects when first used, and again at the next use after it broke or
// was closed as idle. It is safe for concurrent use.
type Conn struct {
	dialer *Dialer
	target Target
	// life ends with Close.
	life context.Context
	end  context.CancelCauseFunc
	// flight lets all who wait share one attempt, and its failure: a dead bastion costs one timeout, not one a node.
	flight   singleflight.Group
	sessions chan struct{}
	// users is guarded by the dialer's mu.
	users int

	mu      sync.Mutex
	link    *link
	refusal *HostKeyError
}

// Connect makes the connection, unless there is one.
func (c *Conn) Connect(ctx context.Context) error {
	_, err := c.connect(ctx)
	return err
}

// Ping is Connect for a machine that may have restarted: it does not trust a connection until the machine has
// answered on it.
func (c *Conn) Ping(ctx context.Context) error {
	if current, _ := c.current(); current != nil {
		current.ping(ctx)
	}
	return c.Connect(ctx)
}

// Close ends the connection for good, and with it all commands and tunnels.
func (c *Conn) Close() error {
	c.end(errClosed)
	c.hangUp(errClosed)
	return nil
}

func (c *Conn) hangUp(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.link != nil {
		c.link.fail(cause)
		c.link = nil
	}
}

// current returns the live link, or the reason never to make another, or neither.
func (c *Conn) current() (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.life.Err() != nil:
		return nil, fmt.Errorf("the connection to %s is closed", c.target.Name)
	case c.refusal != nil:
		return nil, c.refusal
	case c.link != nil && c.link.life.Err() == nil:
		return c.link, nil
	}
	return nil, nil
}

func (c *Conn) connect(ctx context.Context) (*link, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if current, err := c.current(); current != nil || err != nil {
		return current, err
	}
	select {
	case result := <-c.flight.DoChan("", func() (any, error) { return c.redial(ctx) }):
		return result.Val.(*link), result.Err
	case <-ctx.Done():
		return nil, fmt.Errorf("connect to %s at %s: %w", c.target.Name, c.target.Address, context.Cause(ctx))
	}
}

// redial takes ctx only to tell of the attempt, which others share and which so outlasts it.
func (c *Conn) redial(ctx context.Context) (*link, error) {
	defer c.use()()
	if current, err := c.current(); current != nil || err != nil {
		return current, err
	}
	end := verbose.Call(ctx, c.target.Name, "SSH to "+c.target.User+"@"+c.target.Address)
	made, err := c.dialer.dial(c.life, c.target)
	end(outcome(0, err))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.link = made
	c.refusal, _ = errors.AsType[*HostKeyError](err)
	return made, err
}
