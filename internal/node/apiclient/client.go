// Package apiclient is how strake-node's daemons call the Kubernetes API. It stands in for client-go, which would double
// the program's size.
package apiclient

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Client calls one server as one user. Credentials expire, so make a new one every few minutes.
type Client struct {
	server string
	http   http.Client
}

// Connect makes a client. It sends nothing yet.
type Connect func() (*Client, error)

func newClient(server string, config *tls.Config) *Client {
	return &Client{server: server, http: http.Client{Transport: &http.Transport{
		TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 30 * time.Second,
		// Without pings, a dead connection looks like a watch with nothing to tell.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}}}
}

// Close drops the client's connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// StatusError is a refusal by the API server.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%d %s: %s", e.Code, http.StatusText(e.Code), e.Message)
}

// Is reports whether err is a refusal with that HTTP status.
func Is(err error, code int) bool {
	refusal, ok := errors.AsType[*StatusError](err)
	return ok && refusal.Code == code
}

// Get reads one object.
func Get[T any](ctx context.Context, c *Client, path string) (object T, err error) {
	err = c.do(ctx, http.MethodGet, path, nil, func(body *json.Decoder) error { return body.Decode(&object) })
	return object, err
}

// Send posts or puts an object, or sends it as a merge patch.
func Send[T any](ctx context.Context, c *Client, method, path string, object T) error {
	body, err := json.Marshal(object)
	if err != nil {
		return err
	}
	return c.do(ctx, method, path, body, func(*json.Decoder) error { return nil })
}

// do hands the body of a successful response to read.
func (c *Client) do(ctx context.Context, method, path string, body []byte, read func(*json.Decoder) error) error {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "strake-node")
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		var status struct{ Message string }
		_ = json.NewDecoder(io.LimitReader(response.Body, 4096)).Decode(&status) // The code may have to do.
		return &StatusError{Code: response.StatusCode, Message: status.Message}
	}
	return read(json.NewDecoder(response.Body))
}
