package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/cluster"
)

// statusPause is the time between two readings of a wait.
const statusPause = 2 * time.Second

// AwaitHealthy reads the status until it is healthy, and tells waiting what it waits for. When the time is up, it returns
// the last status with an error that lists the problems.
func (a *App) AwaitHealthy(ctx context.Context, timeout time.Duration, waiting func(problem string)) (*cluster.Status, error) {
	keys := passphrases{ask: a.Passphrase, given: map[string][]byte{}}
	// Each reading opens the cluster anew, since an apply may be adding nodes to the state.
	return awaitHealthy(ctx, timeout, waiting, func(ctx context.Context) (*cluster.Status, error) {
		reader := *a
		if a.Passphrase != nil {
			reader.Passphrase = keys.forOneReading()
		}
		return reader.Status(ctx)
	})
}

// awaitHealthy lets every reading run to its end, so that the time limit is never what the last one reports.
func awaitHealthy(ctx context.Context, timeout time.Duration, waiting func(string), read func(context.Context) (*cluster.Status, error)) (*cluster.Status, error) {
	deadline := time.Now().Add(timeout)
	status, err := read(ctx)
	// A mistake in the file, or a cluster that was never made, does not pass.
	if err != nil {
		return nil, err
	}
	for err != nil || !status.Healthy {
		if err == nil {
			err = errors.New(strings.Join(status.Problems, "\n"))
		}
		if time.Until(deadline) <= 0 {
			return status, fmt.Errorf("%s is not healthy after %s:\n%w", status.Cluster, timeout, err)
		}
		first, _, _ := strings.Cut(err.Error(), "\n")
		waiting(first)
		select {
		case <-time.After(min(statusPause, time.Until(deadline))):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		var next *cluster.Status
		if next, err = read(ctx); err == nil {
			status = next
		}
	}
	return status, nil
}

// passphrases keeps a wait from asking for the same one at each reading.
type passphrases struct {
	ask func(keyFile string) ([]byte, error)

	mu    sync.Mutex
	given map[string][]byte
}

// forOneReading answers with each earlier passphrase once: a second question means that it was wrong.
func (p *passphrases) forOneReading() func(string) ([]byte, error) {
	untried := maps.Clone(p.given)
	return func(keyFile string) (passphrase []byte, err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if earlier, known := untried[keyFile]; known {
			delete(untried, keyFile)
			return earlier, nil
		}
		if passphrase, err = p.ask(keyFile); err == nil {
			p.given[keyFile] = passphrase
		}
		return passphrase, err
	}
}
