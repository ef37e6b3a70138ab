// Package client calls the parts of UpCloud's API 1.3 that Strake uses.
package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/strake-k8s/strake/internal/engine/verbose"
)

// pageSize is the most that the API puts on a page.
const pageSize = 100

// Options say where the API is and who calls it. A Token takes the place of Username and Password.
type Options struct {
	// URL may end in the API's version.
	URL                       string
	Username, Password, Token string
	// Backoff is the first pause before a call is repeated. Each further one is twice as long.
	Backoff time.Duration
}

// Client is safe for concurrent use.
type Client struct {
	options Options
	// repeating is for idempotent calls, and careful for the others.
	repeating, careful *retryablehttp.Client
}

// New returns a client. It contacts nothing.
func New(options Options) *Client {
	options.URL = strings.TrimSuffix(strings.TrimRight(options.URL, "/"), "/1.3") + "/1.3"
	transport := func(retry retryablehttp.CheckRetry) *retryablehttp.Client {
		c := retryablehttp.NewClient()
		c.HTTPClient.Timeout, c.HTTPClient.Transport = 2*time.Minute, verbose.Transport(c.HTTPClient.Transport)
		c.Logger, c.ErrorHandler, c.CheckRetry = nil, retryablehttp.PassthroughErrorHandler, retry
		c.RetryMax, c.RetryWaitMin = 7, options.Backoff
		return c
	}
	throttled := func(_ context.Context, reply *http.Response, err error) (bool, error) {
		return err == nil && reply.StatusCode == http.StatusTooManyRequests, nil
	}
	return &Client{options: options, repeating: transport(retryablehttp.DefaultRetryPolicy), careful: transport(throttled)}
}

// envelope is how the legacy dialect wraps an object or a list: under its name.
type envelope[T any] map[string]T

// send makes one call, and returns the body of its reply. A nil request has no body.
func (c *Client) send(ctx context.Context, method, path string, request any) ([]byte, error) {
	var body any
	if request != nil {
		data, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		body = data
	}
	call, err := retryablehttp.NewRequestWithContext(ctx, method, c.options.URL+path, body)
	if err != nil {
		return nil, err
	}
	call.Header.Set("Accept", "application/json")
	call.Header.Set("Content-Type", "application/json")
	call.Header.Set("User-Agent", "strake")
	if c.options.Token != "" {
		call.Header.Set("Authorization", "Bearer "+c.options.Token)
	} else {
		call.SetBasicAuth(c.options.Username, c.options.Password)
	}
	transport := c.repeating
	if method == http.MethodPost {
		transport = c.careful
	}
	reply, err := transport.Do(call)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoReply, err)
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, fmt.Errorf("%w: %s %s: %w", ErrNoReply, method, path, err)
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		return nil, refusal(method, path, reply, data)
	}
	return data, nil
}

func (c *Client) do(ctx context.Context, method, path string, request any) error {
	_, err := c.send(ctx, method, path, request)
	return err
}

// remove succeeds for what is gone already, as it is when the reply to the first try was lost.
func (c *Client) remove(ctx context.Context, path string) error {
	if err := c.do(ctx, http.MethodDelete, path, nil); !NotFound(err) {
		return err
	}
	return nil
}

// plain makes a call whose reply is a T.
func plain[T any](ctx context.Context, c *Client, method, path string, request any) (T, error) {
	var reply T
	data, err := c.send(ctx, method, path, request)
	if err != nil {
		return reply, err
	}
	// The body stays out of the error: a server's has passwords.
	if err := json.Unmarshal(data, &reply); err != nil {
		return reply, fmt.Errorf("%w that can be read: %s %s: %w", ErrNoReply, method, path, err)
	}
	return reply, nil
}

// wrapped makes a call whose reply is a T under name.
func wrapped[T any](ctx context.Context, c *Client, method, path, name string, request any) (T, error) {
	reply, err := plain[envelope[T]](ctx, c, method, path, request)
	value, ok := reply[name]
	if err == nil && !ok {
		err = fmt.Errorf("%w that can be read: %s %s: it has no %s", ErrNoReply, method, path, name)
	}
	return value, err
}

// list reads a legacy list, which is {"servers": {"server": [...]}}.
func list[T any](ctx context.Context, c *Client, path, plural, singular string) ([]T, error) {
	reply, err := wrapped[envelope[[]T]](ctx, c, http.MethodGet, path, plural, nil)
	return reply[singular], err
}

// paged reads all pages. Nothing but a short page marks the end.
func paged[T any](path string, labels []Label, page func(path string) ([]T, error)) ([]T, error) {
	var all []T
	query := filter(labels)
	query.Set("limit", strconv.Itoa(pageSize))
	for {
		query.Set("offset", strconv.Itoa(len(all)))
		items, err := page(path + "?" + query.Encode())
		if err != nil {
			return nil, err
		}
		if all = append(all, items...); len(items) != pageSize {
			return all, nil
		}
	}
}

// filter selects what has all of labels. One without a value need only be present.
func filter(labels []Label) url.Values {
	query := url.Values{}
	for _, label := range labels {
		query.Add("label", strings.TrimSuffix(label.Key+"="+label.Value, "="))
	}
	return query
}
