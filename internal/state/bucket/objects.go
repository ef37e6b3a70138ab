// Package bucket keeps state in S3, under a lock with a lease. Both rest on conditional writes.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// callTimeout bounds one call with its retries.
const callTimeout = time.Minute

// Place is where one cluster's state is.
type Place struct {
	Client *s3.Client
	// Prefix ends in a slash.
	Bucket, Prefix string
	Lease          time.Duration
}

func (p Place) String() string { return "s3://" + p.Bucket + "/" + p.Prefix }

// Neighbours returns the places of the other clusters that have state under the same prefix, by name.
func (p Place) Neighbours(ctx context.Context) (map[string]Place, error) {
	parent := p
	parent.Prefix, _ = path.Split(strings.TrimSuffix(p.Prefix, "/"))
	keys, err := parent.list(ctx, "")
	places := map[string]Place{}
	for _, key := range keys {
		name, rest, _ := strings.Cut(key, "/")
		other := p
		if other.Prefix = parent.Prefix + name + "/"; rest == SnapshotName && other.Prefix != p.Prefix {
			places[name] = other
		}
	}
	return places, err
}

// object is an object that was read. A missing one has no etag.
type object struct {
	body []byte
	etag string
	// age is by S3's clock, so that the clocks of those who share the state need not agree.
	age time.Duration
}

// errChanged means that an object is not as it was read.
var errChanged = errors.New("another Strake has written to the state meanwhile")

func code(err error) string {
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return refusal.ErrorCode()
	}
	return ""
}

func (p Place) explain(permission string, err error) error {
	switch code(err) {
	case "PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey":
		return errChanged
	case "NoSuchBucket":
		return fmt.Errorf("there is no bucket %s: create it, or correct state.s3.bucket", p.Bucket)
	case "AccessDenied":
		return fmt.Errorf("access is denied: the credentials need %s and s3:ListBucket there: %w", permission, err)
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		return fmt.Errorf("the bucket %s is in another region: correct state.s3.region: %w", p.Bucket, err)
	}
	return err
}

func (p Place) get(ctx context.Context, name string) (object, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	out, err := p.Client.GetObject(ctx, &s3.GetObjectInput{Bucket: &p.Bucket, Key: new(p.Prefix + name)})
	if code(err) == "NoSuchKey" {
		return object{}, nil
	}
	if err != nil {
		return object{}, p.explain("s3:GetObject", err)
	}
	defer out.Body.Close()
	found := object{etag: aws.ToString(out.ETag)}
	if now, ok := middleware.GetServerTime(out.ResultMetadata); ok && out.LastModified != nil {
		found.age = now.Sub(*out.LastModified)
	}
	found.body, err = io.ReadAll(out.Body)
	return found, err
}

// swap writes an object if it still has the etag or, with an empty etag, if it does not exist. No two writes have the
// same body.
func (p Place) swap(ctx context.Context, name, etag string, body []byte) (newTag string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	in := &s3.PutObjectInput{Bucket: &p.Bucket, Key: new(p.Prefix + name), Body: bytes.NewReader(body), IfMatch: &etag}
	if etag == "" {
		in.IfMatch, in.IfNoneMatch = nil, new("*")
	}
	out, err := p.Client.PutObject(ctx, in)
	if err == nil {
		return aws.ToString(out.ETag), nil
	}
	if err = p.explain("s3:PutObject", err); !errors.Is(err, errChanged) {
		return "", err
	}
	// After a lost reply, the repeated request fails on what the first one wrote.
	now, err := p.get(ctx, name)
	if err == nil && !bytes.Equal(now.body, body) {
		return "", errChanged
	}
	return now.etag, err
}

// remove deletes an object if it still has the etag.
func (p Place) remove(ctx context.Context, name, etag string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err := p.Client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &p.Bucket, Key: new(p.Prefix + name), IfMatch: &etag})
	if code(err) == "NoSuchKey" {
		return nil
	}
	return p.explain("s3:DeleteObject", err)
}

// list returns the names that start with prefix, in order.
func (p Place) list(ctx context.Context, prefix string) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pages := s3.NewListObjectsV2Paginator(p.Client, &s3.ListObjectsV2Input{Bucket: &p.Bucket, Prefix: new(p.Prefix + prefix)})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, p.explain("s3:GetObject", err)
		}
		for _, item := range page.Contents {
			names = append(names, aws.ToString(item.Key)[len(p.Prefix):])
		}
	}
	return names, nil
}

func (p Place) removeAll(ctx context.Context, names []string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	const mostInACall = 1000
	for some := range slices.Chunk(names, mostInACall) {
		doomed := &types.Delete{Quiet: new(true)}
		for _, name := range some {
			doomed.Objects = append(doomed.Objects, types.ObjectIdentifier{Key: new(p.Prefix + name)})
		}
		out, err := p.Client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &p.Bucket, Delete: doomed})
		if err != nil {
			return p.explain("s3:DeleteObject", err)
		}
		if len(out.Errors) > 0 {
			return fmt.Errorf("delete %s: %s", aws.ToString(out.Errors[0].Key), aws.ToString(out.Errors[0].Message))
		}
	}
	return nil
}
