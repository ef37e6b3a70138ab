// Package kube talks to a cluster's API server: nodes, drains, join tokens and health.
package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/engine/verbose"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// prefix starts the keys of Strake's own labels and annotations.
	prefix = "strake.dev/"
	// tryTimeout bounds one attempt, and retryTimeout all attempts: long enough for an API server to restart.
	tryTimeout   = 30 * time.Second
	retryTimeout = 2 * time.Minute
	pingTimeout  = 5 * time.Second
	// listInterval paces waits that read whole lists.
	listInterval = 250 * time.Millisecond
	pageSize     = 500
)

// client-go logs through a global that would write across the progress display. What matters also comes as an error.
func init() { klog.SetSlogLogger(slog.New(slog.DiscardHandler)) }

// Dial opens a connection as seen from a control plane.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Client is safe for concurrent use. Its own methods outlast a restart of the API server, except for Ping.
type Client struct {
	kubernetes.Interface
	Config *rest.Config

	http *http.Client
	// evicting holds a *sync.Mutex for each controller, so that parallel drains cannot together evict all of its Ready
	// pods.
	evicting sync.Map
	// patience is how long a drain waits for a replacement pod that is unschedulable. The scheduler retries within 10 s
	// of a change. It is also how long Verify retries a kubelet.
	patience time.Duration
}

// Connect makes a client and sends nothing yet. With a nil dial it connects directly.
func Connect(kubeconfig []byte, dial Dial) (*Client, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	if dial != nil {
		config.Dial = dial
		// This computer's HTTPS_PROXY means nothing at the far end of a tunnel.
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	}
	return ConnectTo(config)
}

// ConnectTo is Connect for a configuration that is already read.
func ConnectTo(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	config.UserAgent, config.QPS, config.WarningHandler = "strake", -1, rest.NoWarnings{}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fullEtcdNamer{next} })
	config.Wrap(verbose.Transport)
	c := &Client{Config: config, patience: 15 * time.Second}
	var err error
	if c.http, err = rest.HTTPClientFor(config); err == nil {
		c.Interface, err = kubernetes.NewForConfigAndClient(config, c.http)
	}
	if err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return c, nil
}

// Dynamic returns a client of any kind, on the same connections.
func (c *Client) Dynamic() (dynamic.Interface, error) {
	return dynamic.NewForConfigAndClient(c.Config, c.http)
}

// Close drops the connections that are not in use.
func (c *Client) Close() { utilnet.CloseIdleConnectionsFor(c.http.Transport) }

// Ping asks once whether the API server is ready.
func (c *Client) Ping(ctx context.Context) error { return c.PingWithin(ctx, pingTimeout) }

// PingWithin is Ping with another time limit.
func (c *Client) PingWithin(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).DoRaw(ctx)
	if err == nil {
		return nil
	}
	var failed []string
	for line := range strings.Lines(string(body)) {
		if check, ok := strings.CutPrefix(line, "[-]"); ok {
			name, _, _ := strings.Cut(check, " ")
			failed = append(failed, name)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("the API server is not ready: it waits for %s", some(failed, ", "))
	}
	return fmt.Errorf("the API server is not ready: %w", err)
}

// call retries an idempotent request until it succeeds or fails permanently.
func (c *Client) call(ctx context.Context, what string, try func(context.Context) error) error {
	return c.until(ctx, nil, what, retryTimeout, wait.Interval, try)
}

// until is wait.Until for the API: it bounds each try, stops at an answer that will not change, and tells the step
// what is missing whenever that changes.
func (c *Client) until(ctx context.Context, step *engine.Step, what string, timeout, interval time.Duration, try func(context.Context) error) error {
	var last error
	ready := false
	err := wait.Until(ctx, timeout, interval, func(ctx context.Context) error {
		limited, cancel := context.WithTimeout(ctx, tryTimeout)
		defer cancel()
		err := try(limited)
		switch {
		case err == nil || ctx.Err() != nil || errors.Is(err, ErrEtcdFull):
			return err
		case apierrors.IsForbidden(err) && !ready:
			// An API server that is starting forbids everything until it has read the RBAC rules.
			ready = c.Ping(ctx) == nil
		case lasting(err):
			return wait.Final(err)
		default:
			ready = false
		}
		if last == nil || last.Error() != err.Error() {
			step.Notef("waiting: %v", err)
		}
		last = err
		return err
	})
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded) && last != nil:
		return fmt.Errorf("%s: %w: %w", what, err, last)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func lasting(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return untrusted || apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// some joins the first few items, so that a message about a big cluster stays readable.
func some(items []string, separator string) string {
	const most = 6
	if len(items) > most {
		return fmt.Sprintf("%s%sand %d more", strings.Join(items[:most], separator), separator, len(items)-most)
	}
	return strings.Join(items, separator)
}

// missing returns one error that lists what a wait is still waiting for, or nil if there is nothing.
func missing(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return errors.New(some(problems, "; "))
}
