package awssim

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// bucket is consistent at once, as on S3, and keeps no versions. It is addressed by path.
type bucket struct {
	region  string
	objects map[string]blob
	builtin bool
}

type blob struct {
	data     []byte
	etag     string
	modified time.Time
}

func s3Path(r *http.Request) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return bucket, key
}

func s3Action(r *http.Request) string {
	query := r.URL.Query()
	query.Del("x-id")
	switch _, key := s3Path(r); {
	case key != "" && len(query) == 0 && r.Header.Get("X-Amz-Copy-Source") == "":
		return map[string]string{"GET": "GetObject", "HEAD": "HeadObject", "PUT": "PutObject", "DELETE": "DeleteObject"}[r.Method]
	case len(query) == 0:
		return map[string]string{"HEAD": "HeadBucket", "PUT": "CreateBucket", "DELETE": "DeleteBucket"}[r.Method]
	case query.Has("list-type"):
		return "ListObjectsV2"
	case query.Has("delete"):
		return "DeleteObjects"
	}
	return ""
}

func (sim *Sim) s3Service() Service {
	on := func(do func(c *Call, b *bucket, key string) (any, error)) Action {
		return Action{Do: func(c *Call) (any, error) {
			name, key := s3Path(c.Request)
			switch b := c.buckets[name]; {
			case b == nil:
				return nil, Errorf(http.StatusNotFound, "NoSuchBucket", "The specified bucket does not exist")
			case b.region != c.Name:
				reply := RESTXML.encodeError(Errorf(http.StatusMovedPermanently, "PermanentRedirect",
					"The bucket you are attempting to access must be addressed using the specified endpoint."), "")
				reply.Header["X-Amz-Bucket-Region"] = b.region
				return reply, nil
			default:
				return do(c, b, key)
			}
		}}
	}
	return Service{Name: "s3", Protocol: RESTXML, Access: s3Access, Resources: sim.s3Resources, Actions: map[string]Action{
		"CreateBucket": {Do: (*Call).createBucket},
		"HeadBucket": on(func(_ *Call, b *bucket, _ string) (any, error) {
			return Raw{Status: http.StatusOK, Header: map[string]string{"X-Amz-Bucket-Region": b.region}}, nil
		}),
		"DeleteBucket": on((*Call).deleteBucket), "ListObjectsV2": on((*Call).listObjects), "DeleteObjects": on((*Call).deleteObjects),
		"GetObject": on((*Call).getObject), "HeadObject": on((*Call).getObject), "PutObject": on((*Call).putObject), "DeleteObject": on((*Call).deleteObject),
	}}
}

func s3Access(c *Call) []Access {
	name, key := s3Path(c.Request)
	arn := strings.TrimSuffix("arn:aws:s3:::"+name+"/"+key, "/")
	switch c.Action {
	case "ListObjectsV2", "HeadBucket":
		return []Access{{Action: "s3:ListBucket", Resource: arn, Keys: map[string][]string{"s3:prefix": c.Request.URL.Query()["prefix"]}}}
	case "HeadObject":
		return []Access{{Action: "s3:GetObject", Resource: arn}}
	case "DeleteObjects":
		var needed []Access
		for _, key := range c.keysToDelete() {
			needed = append(needed, Access{Action: "s3:DeleteObject", Resource: arn + "/" + key})
		}
		return needed
	}
	return []Access{{Resource: arn}}
}

func (sim *Sim) s3Resources() (all []sandbox.Resource) {
	for name, b := range sim.buckets {
		if !b.builtin {
			all = append(all, sandbox.Resource{Kind: "s3:bucket", ID: name, Name: name})
		}
		for key := range b.objects {
			all = append(all, sandbox.Resource{Kind: "s3:object", ID: name + "/" + key})
		}
	}
	return all
}

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

func (c *Call) createBucket() (any, error) {
	name, _ := s3Path(c.Request)
	var in struct{ LocationConstraint string }
	_ = xml.Unmarshal(c.Body, &in) // No body means us-east-1.
	switch {
	case !bucketName.MatchString(name):
		return nil, refuse("InvalidBucketName", "The specified bucket is not valid.")
	case cmp.Or(in.LocationConstraint, "us-east-1") != c.Name:
		return nil, refuse("IllegalLocationConstraintException", "The location constraint is incompatible for the region specific endpoint this request was sent to.")
	case c.buckets[name] != nil:
		return nil, Errorf(http.StatusConflict, "BucketAlreadyOwnedByYou", "Your previous request to create the named bucket succeeded and you already own it.")
	}
	c.buckets[name] = &bucket{region: c.Name, objects: map[string]blob{}}
	return Raw{Status: http.StatusOK}, nil
}

func (c *Call) deleteBucket(b *bucket, _ string) (any, error) {
	if len(b.objects) > 0 {
		return nil, Errorf(http.StatusConflict, "BucketNotEmpty", "The bucket you tried to delete is not empty")
	}
	name, _ := s3Path(c.Request)
	delete(c.buckets, name)
	return Raw{Status: http.StatusNoContent}, nil
}

func noSuchKey() error {
	return Errorf(http.StatusNotFound, "NoSuchKey", "The specified key does not exist.")
}

// condition applies If-Match, and a write's If-None-Match.
func (c *Call) condition(b *bucket, key string) error {
	o, exists := b.objects[key]
	match, none := c.Request.Header.Get("If-Match"), c.Request.Header.Get("If-None-Match")
	switch put := c.Action == "PutObject"; {
	case put && none != "" && none != "*":
		return Errorf(http.StatusNotImplemented, "NotImplemented", "A header you provided implies functionality that is not implemented")
	case match != "" && !exists:
		return noSuchKey()
	case put && none != "" && exists, match != "" && match != "*" && strings.Trim(match, `"`) != strings.Trim(o.etag, `"`):
		return Errorf(http.StatusPreconditionFailed, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold")
	}
	return nil
}

func (c *Call) getObject(b *bucket, key string) (any, error) {
	o, exists := b.objects[key]
	if !exists {
		return nil, noSuchKey()
	}
	if c.Request.Header.Get("If-None-Match") == o.etag {
		return Raw{Status: http.StatusNotModified}, nil
	}
	header := map[string]string{"ETag": o.etag, "Last-Modified": o.modified.UTC().Format(http.TimeFormat), "Content-Length": strconv.Itoa(len(o.data))}
	return Raw{Status: http.StatusOK, Header: header, Body: o.data}, c.condition(b, key)
}

// putObject gives the same bytes the same ETag, as S3 does.
func (c *Call) putObject(b *bucket, key string) (any, error) {
	if sum := c.Request.Header.Get("X-Amz-Content-Sha256"); sum != "UNSIGNED-PAYLOAD" && sum != digest(c.Body) {
		return nil, refuse("XAmzContentSHA256Mismatch", "The provided 'x-amz-content-sha256' header does not match what was computed.")
	}
	sum := md5.Sum(c.Body)
	if given := c.Request.Header.Get("Content-Md5"); given != "" && given != base64.StdEncoding.EncodeToString(sum[:]) {
		return nil, refuse("BadDigest", "The Content-MD5 you specified did not match what we received.")
	}
	if err := c.condition(b, key); err != nil {
		return nil, err
	}
	b.objects[key] = blob{c.Body, fmt.Sprintf(`"%x"`, sum), time.Now()}
	return Raw{Status: http.StatusOK, Header: map[string]string{"ETag": b.objects[key].etag}}, nil
}

func (c *Call) deleteObject(b *bucket, key string) (any, error) {
	if err := c.condition(b, key); err != nil {
		return nil, err
	}
	delete(b.objects, key)
	return Raw{Status: http.StatusNoContent}, nil
}

func (c *Call) keysToDelete() []string {
	var in struct {
		Keys []string `xml:"Object>Key"`
	}
	_ = xml.Unmarshal(c.Body, &in) // What is malformed names no keys.
	return in.Keys
}

func (c *Call) deleteObjects(b *bucket, _ string) (any, error) {
	keys := c.keysToDelete()
	if len(keys) < 1 || len(keys) > 1000 {
		return nil, refuse("MalformedXML", "The XML you provided was not well-formed or did not validate against our published schema")
	}
	var deleted []XML
	for _, key := range keys {
		delete(b.objects, key)
		deleted = append(deleted, XML{"Key": key})
	}
	return XML{"Deleted": deleted}, nil
}

func (c *Call) listObjects(b *bucket, _ string) (any, error) {
	query := NewParams(c.Request.URL.Query())
	after, size := cmp.Or(query.Str("continuation-token"), query.Str("start-after")), min(max(query.IntOr("max-keys", 1000), 1), 1000)
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(b.objects)), func(key string) bool { return key <= after || !strings.HasPrefix(key, query.Str("prefix")) })
	next := ""
	if len(keys) > size {
		keys, next = keys[:size], keys[size-1]
	}
	var contents []XML
	for _, key := range keys {
		o := b.objects[key]
		contents = append(contents, XML{"Key": key, "ETag": o.etag, "Size": len(o.data), "LastModified": Timestamp(o.modified)})
	}
	return XML{"Contents": contents, "KeyCount": len(keys), "IsTruncated": next != "", "NextContinuationToken": next}, nil
}
