package etcd

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// SecretsKeys returns the names of the keys that the values under prefix are encrypted with, as of one moment. The name is
// empty for values in the clear, and begins with the provider's for any but secretbox.
func (c *Client) SecretsKeys(ctx context.Context, prefix string) ([]string, error) {
	// A Secret may have a megabyte.
	const page = 100
	names := map[string]bool{}
	for from, revision := prefix, int64(0); ; {
		found, err := c.api.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithLimit(page), clientv3.WithRev(revision))
		if err != nil {
			return nil, fmt.Errorf("read how etcd stores the Secrets: %w", err)
		}
		for _, pair := range found.Kvs {
			names[keyOf(pair.Value)], from = true, string(pair.Key)+"\x00"
		}
		if !found.More {
			return slices.Sorted(maps.Keys(names)), nil
		}
		if revision == 0 {
			revision = found.Header.Revision
		}
	}
}

// keyOf reads the start of a stored value, which is k8s:enc:PROVIDER:VERSION:KEY: if it is encrypted.
func keyOf(value []byte) string {
	rest, encrypted := bytes.CutPrefix(value, []byte("k8s:enc:"))
	if !encrypted {
		return ""
	}
	parts := bytes.SplitN(rest, []byte(":"), 4)
	return strings.TrimPrefix(string(bytes.Join(parts[:min(3, len(parts))], []byte(":"))), "secretbox:v1:")
}
