package agent

import (
	"context"
	"crypto/tls"
	"errors"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	connectTimeout  = time.Second
	connectAttempts = 6
	// retryDelay comes before another attempt at the server that has just failed.
	retryDelay = time.Second

	checkInterval, recheckInterval = time.Second, 500 * time.Millisecond
	checkTimeout                   = connectTimeout + 3*time.Second
	// A server is down after this many failed checks in a row, and ready after one that passes.
	failuresUntilDown = 2

	// drainTime is how long connections may stay with a server that is no longer listed. It is not checked any more, so
	// it must not keep watches for long.
	drainTime = 30 * time.Second
)

// server is an API server. The pool's mutex guards its fields.
type server struct {
	address      netip.AddrPort
	stopChecking context.CancelFunc
	ready        bool
	// up ends when the server goes down, and with it the connections that were made until then.
	up       context.Context
	markDown context.CancelFunc
}

// pool chooses among the API servers.
type pool struct {
	mu      sync.Mutex
	servers []*server
	turn    atomic.Uint32
}

// set replaces the list of servers. Those that stay keep their state and their connections.
func (p *pool) set(ctx context.Context, addresses []netip.AddrPort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.servers = slices.DeleteFunc(p.servers, func(s *server) bool {
		if slices.Contains(addresses, s.address) {
			return false
		}
		s.stopChecking()
		time.AfterFunc(drainTime, s.markDown)
		return true
	})
	for _, address := range addresses {
		if p.find(address) == nil {
			checking, stop := context.WithCancel(ctx)
			s := &server{address: address, stopChecking: stop}
			s.up, s.markDown = context.WithCancel(context.Background())
			p.servers = append(p.servers, s)
			go p.monitor(checking, s)
		}
	}
}

func (p *pool) find(address netip.AddrPort) *server {
	if i := slices.IndexFunc(p.servers, func(s *server) bool { return s.address == address }); i >= 0 {
		return p.servers[i]
	}
	return nil
}

// closeWhenDown calls closeConnection when the server at address goes down, unless stop is called first.
func (p *pool) closeWhenDown(address netip.AddrPort, closeConnection func()) (stop func() bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.find(address); s != nil {
		return context.AfterFunc(s.up, closeConnection)
	}
	return time.AfterFunc(drainTime, closeConnection).Stop
}

func (p *pool) monitor(ctx context.Context, s *server) {
	for failures := 0; ; {
		err := checkReady(ctx, s.address)
		if ctx.Err() != nil {
			return
		}
		interval := checkInterval
		switch failures++; {
		case err == nil:
			failures = 0
			p.mark(s, nil)
		case failures < failuresUntilDown:
			interval = recheckInterval
		case failures == failuresUntilDown:
			p.mark(s, err)
		default:
			p.releaseClients(s)
		}
		if system.Sleep(ctx, interval) != nil {
			return
		}
	}
}

// mark records that a server is ready, or why it has gone down.
func (p *pool) mark(s *server, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cause != nil {
		log.Printf("%s is down: %v", s.address, cause)
		s.closeConnections()
	} else if !s.ready {
		log.Printf("%s is ready", s.address)
	}
	s.ready = cause == nil
}

// releaseClients closes the connections that a server got while none was ready, once they have a better one to go to.
func (p *pool) releaseClients(s *server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.servers, func(other *server) bool { return other.ready }) {
		s.closeConnections()
	}
}

func (s *server) closeConnections() {
	s.markDown()
	s.up, s.markDown = context.WithCancel(context.Background())
}

func checkReady(ctx context.Context, address netip.AddrPort) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+address.String()+"/readyz", nil)
	if err != nil {
		return err
	}
	transport := http.Transport{
		DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext, TLSHandshakeTimeout: checkTimeout, DisableKeepAlives: true,
		// The check carries no credential and the clients verify the server, so the proxy need not.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	// 401 is the answer of a server that allows no anonymous request.
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusUnauthorized {
		return errors.New("/readyz answers " + response.Status)
	}
	return nil
}

// awaitReady gives the first checks a moment, so that a restart sends no connection to a server that is not ready.
func (p *pool) awaitReady(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for _, ready := p.candidates(); !ready && system.Sleep(ctx, 5*time.Millisecond) == nil; {
		_, ready = p.candidates()
	}
}

// candidates returns the ready servers. While none is ready it returns all: any that listens is better than none.
func (p *pool) candidates() (addresses []netip.AddrPort, ready bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	ready = slices.ContainsFunc(p.servers, func(s *server) bool { return s.ready })
	for _, s := range p.servers {
		if s.ready == ready {
			addresses = append(addresses, s.address)
		}
	}
	return addresses, ready
}

// dial takes the servers in turn, and tries the next after a failure. It returns nil if none accepts.
func (p *pool) dial(ctx context.Context) *net.TCPConn {
	var failed netip.AddrPort
	turn := int(p.turn.Add(1))
	for attempt := range connectAttempts {
		addresses, _ := p.candidates()
		if len(addresses) == 0 {
			break
		}
		address := addresses[(turn+attempt)%len(addresses)]
		if address == failed && system.Sleep(ctx, retryDelay) != nil {
			break
		}
		if conn, err := (&net.Dialer{Timeout: connectTimeout}).DialTCP(ctx, "tcp", netip.AddrPort{}, address); err == nil {
			return conn
		}
		failed = address
	}
	return nil
}
