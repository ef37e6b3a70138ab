package remote

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// maxSessions stays below sshd's default MaxSessions of 10.
	maxSessions = 8
	// idleRefusals is how often sshd may refuse a session while none is in use. It frees one a little after its end.
	idleRefusals = 50
)

// session is a channel for one command.
type session struct {
	*ssh.Session
	conn *Conn
	link *link
	// done ends its use of conn.
	done func()
}

// release closes it and makes room for the next.
func (s *session) release() {
	// Close blocks while the peer takes no data.
	go s.Close()
	s.link.open.Add(-1)
	<-s.conn.sessions
	s.done()
}

// session waits for room within the server's MaxSessions. The wait needs no deadline: those who fill it have theirs.
func (c *Conn) session(ctx context.Context) (*session, error) {
	select {
	case c.sessions <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := c.use()
	var made *session
	refusals, redialled := 0, false
	err := wait.Until(ctx, math.MaxInt64, wait.Interval, func(ctx context.Context) error {
		for {
			current, err := c.connect(ctx)
			if err != nil {
				return wait.Final(err)
			}
			made, err = c.open(ctx, current)
			_, refused := errors.AsType[*ssh.OpenChannelError](err)
			switch {
			case err == nil:
				return nil
			case ctx.Err() != nil:
				return wait.Final(context.Cause(ctx))
			case refused && current.open.Load() > 0:
				refusals = 0
				return err
			case refused:
				if refusals++; refusals < idleRefusals {
					return err
				}
				return wait.Final(fmt.Errorf("sshd gives no session, so check its MaxSessions: %w", err))
			}
			// A connection that broke while idle shows it only now, and nothing has run on it.
			if current.fail(err); redialled {
				return wait.Final(current.lost())
			}
			redialled = true
		}
	})
	if err != nil {
		<-c.sessions
		done()
		return nil, err
	}
	made.done = done
	return made, nil
}

func (c *Conn) open(ctx context.Context, current *link) (*session, error) {
	type result struct {
		channel *ssh.Session
		err     error
	}
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	opened := make(chan result)
	go func() {
		channel, err := current.client.NewSession()
		select {
		case opened <- result{channel, err}:
		case <-limited.Done():
			if err == nil {
				channel.Close()
			}
		}
	}()
	select {
	case <-limited.Done():
		return nil, errors.New("sshd did not open a session within a minute")
	case got := <-opened:
		if got.err != nil {
			return nil, got.err
		}
		current.open.Add(1)
		return &session{Session: got.channel, conn: c, link: current}, nil
	}
}

// status sorts the result of a session into an exit status, or the reason why there is none.
func (s *session) status(ctx context.Context, err error) (int, error) {
	if err == nil {
		return 0, nil
	}
	if exit, ok := errors.AsType[*ssh.ExitError](err); ok {
		return exit.ExitStatus(), nil
	}
	// A session ends a moment before its link is seen to.
	if s.link.ping(ctx); s.link.life.Err() != nil {
		return 0, s.link.lost()
	}
	return 0, err
}
