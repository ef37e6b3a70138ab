package access

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	defaultLiveness = 5 * time.Minute
	// OpenSSH 9.8 and later count 5 s against an address for each failed login, and shut it out once 15 s have piled
	// up. Pauses that double from the first to the longest stay below that.
	firstLoginPause   = time.Second
	longestLoginPause = 6 * time.Second
)

// Await waits, as node.Liveness says, until a machine lets Strake in, and returns the connection.
func (a *Access) Await(ctx context.Context, step *engine.Step, node config.Node, m provider.Machine) (*remote.Conn, error) {
	h := a.workHop(a.settings(node, m), m)
	conn, err := a.conn(node, m, h)
	if err != nil {
		return nil, err
	}
	probe := hop{host: cmp.Or(node.Liveness.Address, h.host), port: cmp.Or(node.Liveness.Port, h.port)}
	// sshd's own port needs no probe, and sshd would hold a connection with no login against this address.
	alive := probe.address() == h.address()
	step.Notef("waiting for %s", probe.address())

	var refusal error
	var retryAt time.Time
	pause := firstLoginPause
	timeout := cmp.Or(node.Liveness.Timeout.Value(), defaultLiveness)
	err = wait.Until(ctx, timeout, cmp.Or(node.Liveness.Interval.Value(), wait.Interval), func(ctx context.Context) error {
		if !alive {
			err := a.dialer.Probe(ctx, remote.Target{Name: node.Name, Address: probe.address(), Via: h.via})
			if err != nil {
				return finalUnlessDown(err)
			}
			alive = true
			step.Notef("waiting for SSH at %s", h.address())
		}
		if time.Now().Before(retryAt) {
			return refusal
		}
		err := conn.Ping(ctx)
		// A new machine's sshd may be up before its account is.
		if auth, ok := errors.AsType[*remote.AuthError](err); ok && !a.options.ExistingHosts && auth.Host != bastionName {
			step.Notef("waiting for the account %s", h.user)
			refusal, retryAt, pause = err, time.Now().Add(pause), min(2*pause, longestLoginPause)
			return err
		}
		return finalUnlessDown(err)
	})
	if err != nil {
		return nil, fmt.Errorf("wait for SSH: %w", err)
	}
	return a.Connect(ctx, node, m)
}

// finalUnlessDown lets the wait go on only while the machine or its bastion does not answer.
func finalUnlessDown(err error) error {
	_, unreachable := errors.AsType[*remote.UnreachableError](err)
	_, bastion := errors.AsType[*remote.BastionError](err)
	_, lost := errors.AsType[*remote.LostError](err)
	if err == nil || unreachable || bastion || lost || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return wait.Final(err)
}
