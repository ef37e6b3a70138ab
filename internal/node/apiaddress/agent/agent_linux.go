package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/node/apiclient"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	user = "strake:api-address"
	// holdFor is counted from before a renewal is sent. The kernel may take a second longer to remove the address, which
	// still leaves one before the Lease runs out.
	holdFor                      = leaseDuration - 2*time.Second
	renewInterval, watchInterval = time.Second, 400 * time.Millisecond
	requestTimeout               = 2 * time.Second
	// clientLife is well within that of a client's certificate.
	clientLife = 10 * time.Minute
	// announcements is how many renewals in a row announce the address, in case a packet is lost.
	announcements = 5
)

// Handlers serves this package's methods.
func Handlers(system.Systemd) []rpc.Handler {
	return []rpc.Handler{rpc.Do(Check, func(_ context.Context, c Config) error { _, err := c.link(); return err })}
}

type agent struct {
	Config
	candidate
	api       *apiclient.Client
	connected time.Time
	// renewals counts those since this node last got the address, and until is when it loses that without another.
	renewals int
	until    time.Time
}

// Run is the agent. It gives the address up as it ends.
func Run(ctx context.Context, _ []string) error {
	var a agent
	text, err := os.ReadFile(ConfigPath)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &a.Config); err != nil {
		return fmt.Errorf("%s: %w", ConfigPath, err)
	}
	a.node = a.Node
	for last := ""; ctx.Err() == nil; {
		status, interval := "another control plane has the address", watchInterval
		if err := a.round(ctx); err != nil {
			status = "cannot compete for the address: " + err.Error()
		} else if a.renewals > 0 {
			status, interval = "this control plane has the address "+a.Address.String(), renewInterval
		}
		if status != last && ctx.Err() == nil {
			log.Print(status)
		}
		last = status
		_ = system.Sleep(ctx, interval)
	}
	return a.handOver(context.WithoutCancel(ctx))
}

func (a *agent) round(ctx context.Context) error {
	began := time.Now()
	if began.After(a.until) {
		a.renewals = 0
	}
	held, err := a.compete(ctx)
	switch left := holdFor - time.Since(began); {
	case held && left > time.Second:
		a.renewals, a.until = a.renewals+1, began.Add(holdFor)
		return a.hold(left, a.renewals <= announcements)
	case errors.Is(err, syscall.ECONNREFUSED) && a.renewals > 0:
		// This API server is restarting or has died, and the others need not wait for the Lease to run out.
		return errors.Join(err, a.handOver(ctx))
	case err == nil && a.renewals > 0:
		a.renewals = 0
		return a.drop()
	}
	return err
}

func (a *agent) compete(ctx context.Context) (held bool, err error) {
	if a.api == nil {
		if a.api, err = apiclient.AsUser(user, apiclient.OwnServer)(); err != nil {
			return false, err
		}
		a.connected = time.Now()
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// After a failure the node may be in another cluster, with another CA.
	if held, err = a.try(ctx, a.api); err != nil || time.Since(a.connected) > clientLife {
		a.api.Close()
		a.api = nil
	}
	return held, err
}

// handOver drops the address, and then releases the Lease through any API server. If none answers, the Lease runs out.
func (a *agent) handOver(ctx context.Context) error {
	a.renewals = 0
	if err := a.drop(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if api, err := apiclient.AsUser(user, apiclient.AnyServer)(); err == nil {
		_ = a.release(ctx, api)
		api.Close()
	}
	return nil
}
