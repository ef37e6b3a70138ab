package agent

import (
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/net/http/httpproxy"
)

// S3 makes its few calls by hand, since the SDK's client would add to what is sent to every host. Names are below the
// bucket's Prefix.
type S3 struct {
	Bucket
	Credentials aws.CredentialsProvider
}

// refusal is an answer of S3's that is no success.
type refusal struct {
	status        int
	Code, Message string
}

func (r *refusal) Error() string {
	return fmt.Sprintf("%s: %s", cmp.Or(r.Code, http.StatusText(r.status)), r.Message)
}

func statusOf(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.status
	}
	return 0
}

func (b Bucket) url(key string) string {
	domain := "s3." + b.Region + ".amazonaws.com"
	if strings.HasPrefix(b.Region, "cn-") {
		domain += ".cn"
	}
	path := "/" + httpbinding.EscapePath(key, false)
	// Other stores seldom have a host name for each bucket, and AWS's certificate covers no name with a dot.
	if b.Endpoint != "" || strings.Contains(b.Name, ".") {
		return strings.TrimSuffix(cmp.Or(b.Endpoint, "https://"+domain), "/") + "/" + b.Name + strings.TrimSuffix(path, "/")
	}
	return "https://" + b.Name + "." + domain + path
}

func (b Bucket) proxy(request *http.Request) (*url.URL, error) {
	if b.Proxy == (httpproxy.Config{}) {
		return http.ProxyFromEnvironment(request)
	}
	return b.Proxy.ProxyFunc()(request.URL)
}

// call is one request. S3 refuses a body that does not match the signed sum.
type call struct {
	method, url string
	header      http.Header
	body        *io.SectionReader
	sum         []byte
}

func (s S3) send(ctx context.Context, c call) (io.ReadCloser, error) {
	credentials, err := s.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, c.method, c.url, nil)
	if err != nil {
		return nil, err
	}
	if c.body == nil {
		c.header, c.sum = http.Header{}, sha256.New().Sum(nil)
	} else {
		request.Body, request.ContentLength = io.NopCloser(c.body), c.body.Size()
	}
	sum := hex.EncodeToString(c.sum)
	request.Header = c.header
	request.Header.Set("X-Amz-Content-Sha256", sum)
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	if err := signer.SignHTTP(ctx, credentials, request, sum, "s3", s.Region, time.Now()); err != nil {
		return nil, err
	}
	// A transport follows no redirect, for which the signature would not hold.
	reply, err := (&http.Transport{
		Proxy: s.proxy, DialContext: (&net.Dialer{Timeout: 20 * time.Second}).DialContext, TLSHandshakeTimeout: 20 * time.Second,
		ResponseHeaderTimeout: 2 * time.Minute, DisableKeepAlives: true, DisableCompression: true,
	}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode < http.StatusMultipleChoices {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	failure := &refusal{status: reply.StatusCode}
	_ = xml.NewDecoder(io.LimitReader(reply.Body, 4096)).Decode(failure) // The status may have to do.
	if region := reply.Header.Get("X-Amz-Bucket-Region"); region != "" && region != s.Region {
		failure.Message = "the bucket is in the region " + region
	}
	return nil, failure
}

func (s S3) do(ctx context.Context, c call) error {
	body, err := s.send(ctx, c)
	if err != nil {
		return err
	}
	return body.Close()
}

// Page lists up to a thousand objects from the one after a name on, and reports whether there are more.
func (s S3) Page(ctx context.Context, prefix, after string) (objects []Object, more bool, err error) {
	query := url.Values{"list-type": {"2"}, "prefix": {s.Prefix + prefix}}
	if after != "" {
		query.Set("start-after", s.Prefix+after)
	}
	var page struct {
		IsTruncated bool
		Contents    []struct {
			Key          string
			Size         int64
			LastModified time.Time
		}
	}
	body, err := s.send(ctx, call{method: http.MethodGet, url: s.url("") + "?" + query.Encode()})
	if err == nil {
		defer body.Close()
		err = xml.NewDecoder(body).Decode(&page)
	}
	if err != nil {
		return nil, false, fmt.Errorf("list %s%s: %w", s, prefix, err)
	}
	for _, o := range page.Contents {
		objects = append(objects, Object{strings.TrimPrefix(o.Key, s.Prefix), o.Size, o.LastModified.UTC()})
	}
	return objects, page.IsTruncated && len(objects) > 0, nil
}

// List returns the objects whose names begin with prefix, by name.
func (s S3) List(ctx context.Context, prefix string) (all []Object, _ error) {
	for after := ""; ; after = all[len(all)-1].Name {
		objects, more, err := s.Page(ctx, prefix, after)
		if all = append(all, objects...); err != nil || !more {
			return all, err
		}
	}
}

// Get opens an object.
func (s S3) Get(ctx context.Context, name string) (io.ReadCloser, error) {
	body, err := s.send(ctx, call{method: http.MethodGet, url: s.url(s.Prefix + name)})
	if err != nil {
		return nil, fmt.Errorf("get %s%s: %w", s, name, err)
	}
	return body, nil
}

// Put uploads a file, unless the object exists.
func (s S3) Put(ctx context.Context, name, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	// Some stores check only the older sum, and a bucket with Object Lock demands it.
	sum, older := sha256.New(), md5.New()
	size, err := io.Copy(io.MultiWriter(sum, older), file)
	if err != nil {
		return err
	}
	err = s.do(ctx, call{
		method: http.MethodPut, url: s.url(s.Prefix + name), body: io.NewSectionReader(file, 0, size), sum: sum.Sum(nil),
		header: http.Header{"Content-Md5": {base64.StdEncoding.EncodeToString(older.Sum(nil))}, "If-None-Match": {"*"}},
	})
	if err != nil && statusOf(err) != http.StatusPreconditionFailed {
		return fmt.Errorf("put %s%s: %w", s, name, err)
	}
	return nil
}

// Delete removes an object, if it exists.
func (s S3) Delete(ctx context.Context, name string) error {
	if err := s.do(ctx, call{method: http.MethodDelete, url: s.url(s.Prefix + name)}); err != nil && statusOf(err) != http.StatusNotFound {
		return fmt.Errorf("delete %s%s: %w", s, name, err)
	}
	return nil
}
