package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// silences is how many keep-alives in a row may pass without a byte from the peer.
const silences = 4

// link is one SSH connection, from its handshake to its end.
type link struct {
	client *ssh.Client
	wire   *wire
	// life ends when the link does, and its cause says why.
	life context.Context
	end  context.CancelCauseFunc
	// open counts the sessions in use.
	open atomic.Int32
}

// wire notes that bytes arrive. Any byte shows life: the answer to a keep-alive may be queued behind a transfer.
type wire struct {
	net.Conn
	heard atomic.Bool
}

func (w *wire) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if n > 0 {
		w.heard.Store(true)
	}
	return n, err
}

// newLink watches client until it breaks or ctx ends.
func newLink(ctx context.Context, client *ssh.Client, wire *wire, keepAlive time.Duration) *link {
	l := &link{client: client, wire: wire}
	l.life, l.end = context.WithCancelCause(ctx)
	go func() { l.fail(client.Wait()) }()
	go l.watch(keepAlive)
	return l
}

// fail ends the link. The first cause stands.
func (l *link) fail(cause error) {
	if cause == nil || errors.Is(cause, io.EOF) {
		cause = errors.New("the other side closed it")
	}
	l.end(cause)
	l.wire.Close()
}

func (l *link) lost() error { return &LostError{Err: context.Cause(l.life)} }

// ping waits until the peer has answered or the link has ended, and reports whether that was before ctx ended.
func (l *link) ping(ctx context.Context) bool {
	if ctx.Err() != nil {
		return false
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if _, _, err := l.client.SendRequest("keepalive@openssh.com", true, nil); err != nil {
			l.fail(err)
		}
	}()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *link) watch(interval time.Duration) {
	defer l.wire.Close()
	tick := time.NewTicker(interval)
	defer tick.Stop()
	silent := 0
	for {
		select {
		case <-l.life.Done():
			return
		case <-tick.C:
		}
		if l.wire.heard.Swap(false) {
			silent = 0
			continue
		}
		switch silent++; silent {
		case 1:
			go l.ping(l.life)
		case silences:
			l.fail(fmt.Errorf("no answer for %s", silences*interval))
		}
	}
}
