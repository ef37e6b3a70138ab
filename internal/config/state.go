package config

import (
	"cmp"
	"path"
	"strings"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
)

var (
	bucketRule = pattern(`[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]`, "is not the name of a bucket, with no s3:// and no path")
	regionRule = pattern(`[a-z0-9][a-z0-9-]*`, "is not a region, such as eu-west-1")
	roleRule   = pattern(`arn:[a-z-]+:iam::[0-9]{12}:role/\S+`, "is not the ARN of a role, such as arn:aws:iam::123456789012:role/deploy")
)

func prefixRule(text string) string {
	inner := "/" + strings.Trim(text, "/")
	return unless(path.Clean(inner) == inner && len(text) <= 512, "is not a plain path, such as clusters/production")
}

func leaseRule(text string) string {
	lease := v1.Duration(text).Value()
	return unless(lease >= 3*time.Second && lease <= time.Hour, "is not a length of time from 3s to 1h")
}

func checkBucket(at location) {
	at.at("bucket").must(bucketRule)
	at.at("region").must(regionRule)
	at.at("role").must(roleRule)
	at.at("endpoint").must(webURLRule)
}

func (l *loader) state() {
	l.root.at("state", "recipients").mustEach(recipientRule)
	at, s3 := l.root.at("state", "s3"), l.State.S3
	// A key with nothing under it would otherwise silently mean local state.
	if l.root.at("state").entry("s3") != nil && !at.written() {
		at.failKey("s3 needs a bucket and a region")
	}
	if s3 == nil {
		return
	}
	checkBucket(at)
	at.at("prefix").must(prefixRule)
	at.at("lease").must(leaseRule)
	s3.Prefix = strings.Trim(cmp.Or(s3.Prefix, "strake"), "/")
	s3.Lease = cmp.Or(s3.Lease, "1m")
}
