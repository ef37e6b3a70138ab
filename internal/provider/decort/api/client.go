// Package api is a client of the tenant API of a DECORT platform. It logs nothing, and its errors quote no request.
package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/strake-k8s/strake/internal/engine/verbose"
	"github.com/strake-k8s/strake/internal/secret"
)

const (
	formType = "application/x-www-form-urlencoded"
	// statusSessionExpired is what the legacy mode has in place of 401.
	statusSessionExpired = 419
	largestReply         = 32 << 20
	pageSize             = 100
)

// Client calls one platform. It is safe for concurrent use.
type Client struct {
	controller    string
	reads, writes *retryablehttp.Client
	session       *session
	redactor      *secret.Redactor
}

// New returns a client, and contacts nothing. Retries begin after pause.
func New(settings Settings, redactor *secret.Redactor, pause time.Duration) (*Client, error) {
	if err := settings.complete(); err != nil {
		return nil, err
	}
	for _, value := range []string{settings.AppSecret, settings.Password, settings.JWT, settings.BVSPassword} {
		redactor.Add(value)
	}
	trust := &tls.Config{InsecureSkipVerify: settings.Unverified}
	if settings.CA != "" {
		var err error
		if trust.RootCAs, err = x509.SystemCertPool(); err != nil {
			return nil, err
		}
		if !trust.RootCAs.AppendCertsFromPEM([]byte(settings.CA)) {
			return nil, errors.New("the CA for DECORT holds no PEM certificate")
		}
	}
	plain := &http.Client{
		Transport: verbose.Transport(&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, IdleConnTimeout: 30 * time.Second}),
		// A redirect would take the credentials elsewhere, or turn a write into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	retrying := func(policy retryablehttp.CheckRetry) *retryablehttp.Client {
		return &retryablehttp.Client{
			HTTPClient: plain, RetryWaitMin: pause, RetryWaitMax: 30 * pause, RetryMax: 4, CheckRetry: policy,
			Backoff: retryablehttp.DefaultBackoff, ErrorHandler: retryablehttp.PassthroughErrorHandler,
		}
	}
	c := &Client{
		controller: settings.ControllerURL, redactor: redactor,
		reads: retrying(retryablehttp.DefaultRetryPolicy), writes: retrying(retryUnprocessed),
	}
	c.session = &session{Settings: settings, client: c}
	return c, nil
}

// retryUnprocessed repeats a write only if the platform did not take it up.
func retryUnprocessed(_ context.Context, response *http.Response, _ error) (bool, error) {
	return response != nil && rejectedUnprocessed(response.StatusCode), nil
}

func rejectedUnprocessed(status int) bool {
	return status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests
}

// Controller returns the platform's URL.
func (c *Client) Controller() string { return c.controller }

func (c *Client) url(method string) string { return c.controller + "/restmachine/cloudapi/" + method }

// encoder turns parameters into a body and its type.
type encoder func(url.Values) (body []byte, contentType string, err error)

func asForm(values url.Values) ([]byte, string, error) { return []byte(values.Encode()), formType, nil }

// asMultipart makes a text part of each value, and a file of the OIDC certificate.
func asMultipart(values url.Values) ([]byte, string, error) {
	var body bytes.Buffer
	parts := multipart.NewWriter(&body)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		create := parts.CreateFormField
		if name == "oidcCertificate" {
			create = func(name string) (io.Writer, error) { return parts.CreateFormFile(name, "ca.crt") }
		}
		for _, value := range values[name] {
			part, err := create(name)
			if err == nil {
				_, err = io.WriteString(part, value)
			}
			if err != nil {
				return nil, "", err
			}
		}
	}
	err := parts.Close()
	return body.Bytes(), parts.FormDataContentType(), err
}

// call sends one call, and once more after a new login if the platform no longer takes the credential.
func (c *Client) call(ctx context.Context, via *retryablehttp.Client, method string, values url.Values, encode encoder) ([]byte, error) {
	var rejected string
	for {
		credential, err := c.session.credential(ctx, rejected)
		if err != nil {
			return nil, err
		}
		bearer, sent := credential, url.Values{}
		maps.Copy(sent, values)
		if c.session.Mode == Legacy {
			bearer = ""
			sent.Set("authkey", credential)
		}
		body, contentType, err := encode(sent)
		if err != nil {
			return nil, err
		}
		reply, err := c.post(ctx, via, method, c.url(method), bearer, contentType, body)
		if !Is(err, http.StatusUnauthorized, statusSessionExpired) {
			return reply, err
		}
		if rejected != "" || c.session.Mode == JWT {
			return nil, fmt.Errorf("%w. %s", err, c.session.advice())
		}
		rejected = credential
	}
}

func (c *Client) post(ctx context.Context, via *retryablehttp.Client, what, address, bearer, contentType string, body []byte) ([]byte, error) {
	request, err := retryablehttp.NewRequestWithContext(ctx, http.MethodPost, address, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", contentType)
	if bearer != "" {
		request.Header.Set("Authorization", "bearer "+bearer)
	}
	response, err := via.Do(request)
	if err != nil {
		return nil, &Error{Call: what, cause: err}
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, largestReply))
	if err != nil {
		return nil, &Error{Call: what, cause: err}
	}
	if response.StatusCode != http.StatusOK || isPage(reply) {
		return nil, &Error{Call: what, Status: response.StatusCode, Text: summarize(c.redactor.Redact(string(reply)))}
	}
	return bytes.TrimSpace(reply), nil
}

func decode[T any](method string, reply []byte) (value T, err error) {
	// The reply is not quoted: some hold passwords.
	if err := json.Unmarshal(reply, &value); err != nil {
		return value, fmt.Errorf("DECORT's answer to %s is not the JSON that was expected: %w", method, err)
	}
	return value, nil
}

func get[T any](ctx context.Context, c *Client, method string, values url.Values) (value T, err error) {
	reply, err := c.call(ctx, c.reads, method, values, asForm)
	if err != nil {
		return value, err
	}
	return decode[T](method, reply)
}

// list reads all pages, in the shape of any release. Older ones ignore filters, so callers filter again.
func list[T any](ctx context.Context, c *Client, method string, filter url.Values) ([]T, error) {
	var all []T
	var previous []byte
	values := url.Values{"size": {strconv.Itoa(pageSize)}}
	maps.Copy(values, filter)
	for n := 1; ; n++ {
		values.Set("page", strconv.Itoa(n))
		reply, err := c.call(ctx, c.reads, method, values, asForm)
		// A platform without paging returns the same page again.
		if err != nil || n > 1 && bytes.Equal(reply, previous) {
			return all, err
		}
		var page listPage[T]
		if bytes.HasPrefix(reply, []byte("[")) {
			page.Data, err = decode[[]T](method, reply)
		} else {
			page, err = decode[listPage[T]](method, reply)
		}
		if err != nil {
			return nil, err
		}
		all, previous = append(all, page.Data...), reply
		if len(page.Data) == 0 || len(page.Data) < pageSize && len(all) >= page.EntryCount {
			return all, nil
		}
	}
}

type listPage[T any] struct {
	Data       []T `json:"data"`
	EntryCount int `json:"entryCount"`
}

// secretParameters can hold tokens and passwords, and the platform's errors may quote a parameter.
const secretParameters = "userData initConfiguration clusterConfiguration joinConfiguration"

// conceal has a value redacted, also where it is inside a JSON string.
func (c *Client) conceal(value string) {
	c.redactor.Add(value)
	quoted := strconv.Quote(value)
	c.redactor.Add(quoted[1 : len(quoted)-1])
}

// write returns the task that the platform answered with, if it did.
func (c *Client) write(ctx context.Context, method string, values url.Values, encode encoder) (TaskID, error) {
	for name := range strings.FieldsSeq(secretParameters) {
		c.conceal(values.Get(name))
	}
	reply, err := c.call(ctx, c.writes, method, values, encode)
	if err != nil {
		return "", err
	}
	text := unquote(reply)
	if number := strings.Trim(text, "0123456789") == ""; !number && taskShape.MatchString(text) && (!json.Valid(reply) || reply[0] == '"') {
		return TaskID(text), nil
	}
	return "", nil
}

// unquote reads a reply that is a JSON string, or bare text.
func unquote(reply []byte) string {
	var text string
	if json.Unmarshal(reply, &text) != nil {
		text = string(reply)
	}
	return strings.TrimSpace(text)
}
