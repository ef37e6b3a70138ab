package agent

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"path"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/strake-k8s/strake/internal/release/bundle/checksum"
)

const (
	connectTimeout = 30 * time.Second
	// stallTimeout ends a download in which nothing arrives.
	stallTimeout = 2 * time.Minute
)

// Download is where a node fetches a file.
type Download struct {
	URL, ChecksumURL string
	// Authorization is the value of that header, which goes to no other server.
	Authorization string
}

// Proxy is a node's. With the zero Proxy, the environment that SSH gives a command decides.
type Proxy struct{ HTTP, HTTPS, NoProxy string }

// environment has both spellings of each variable, since programs differ in which they prefer.
func (p Proxy) environment() []string {
	if p == (Proxy{}) {
		return nil
	}
	return []string{
		"http_proxy=" + p.HTTP, "HTTP_PROXY=" + p.HTTP, "https_proxy=" + p.HTTPS, "HTTPS_PROXY=" + p.HTTPS,
		"no_proxy=" + p.NoProxy, "NO_PROXY=" + p.NoProxy,
	}
}

func (p Proxy) client() *http.Client {
	settings := &httpproxy.Config{HTTPProxy: p.HTTP, HTTPSProxy: p.HTTPS, NoProxy: p.NoProxy}
	if p == (Proxy{}) {
		settings = httpproxy.FromEnvironment()
	}
	proxyFor := settings.ProxyFunc()
	return &http.Client{
		Transport: &http.Transport{
			Proxy:               func(r *http.Request) (*url.URL, error) { return proxyFor(r.URL) },
			DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
			TLSHandshakeTimeout: connectTimeout,
			// The checksum of a .tar.gz is that of its compressed bytes.
			DisableCompression: true,
		},
		CheckRedirect: func(next *http.Request, via []*http.Request) error {
			if len(via) >= 20 {
				return errors.New("too many redirects")
			}
			// net/http would still send it to a subdomain, to another port, or in plain text.
			if first := via[0].URL; next.URL.Scheme != first.Scheme || next.URL.Host != first.Host {
				next.Header.Del("Authorization")
			}
			return nil
		},
	}
}

// open returns the file's content, and the checksum that the server gives for it.
func (d Download) open(ctx context.Context, proxy Proxy) (body io.ReadCloser, sum string, err error) {
	client := proxy.client()
	list, err := d.get(ctx, client, d.ChecksumURL)
	if err != nil {
		return nil, "", err
	}
	defer list.Close()
	sums, err := io.ReadAll(io.LimitReader(list, 1<<20))
	if err != nil {
		return nil, "", err
	}
	name := path.Base(d.URL)
	if sum = checksum.Find(string(sums), name); sum == "" {
		return nil, "", fmt.Errorf("%s holds no SHA-256 checksum of %s", d.ChecksumURL, name)
	}
	body, err = d.get(ctx, client, d.URL)
	return body, sum, err
}

func (d Download) get(ctx context.Context, client *http.Client, address string) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	t := &transfer{address: address, cancel: cancel}
	t.stalled = time.AfterFunc(stallTimeout, func() { cancel(fmt.Errorf("nothing arrived for %s", stallTimeout)) })
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.Join(t.failed(err), t.Close())
	}
	if d.Authorization != "" {
		request.Header.Set("Authorization", d.Authorization)
	}
	response, err := client.Do(request) //nolint:bodyclose // transfer.Close closes it.
	if err != nil {
		return nil, errors.Join(t.failed(err), t.Close())
	}
	if t.body = response.Body; response.StatusCode != http.StatusOK {
		return nil, errors.Join(t.failed(errors.New(response.Status)), t.Close())
	}
	return t, nil
}

// transfer is the body of a response, which fails if it stalls.
type transfer struct {
	address string
	body    io.ReadCloser
	stalled *time.Timer
	cancel  context.CancelCauseFunc
}

func (t *transfer) Read(p []byte) (int, error) {
	t.stalled.Reset(stallTimeout)
	n, err := t.body.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = t.failed(err)
	}
	return n, err
}

func (t *transfer) Close() error {
	defer t.cancel(nil)
	t.stalled.Stop()
	if t.body == nil {
		return nil
	}
	return t.body.Close()
}

func (t *transfer) failed(err error) error {
	// That error quotes the URL of the last redirect, which may be signed.
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		err = wrapper.Err
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		err = fmt.Errorf("%w: install ca-certificates or the server's CA on the node, or set bundle.transfer to push", err)
	}
	return fmt.Errorf("could not download %s: %w", t.address, err)
}
