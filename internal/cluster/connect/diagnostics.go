package connect

import (
	"context"
	"io"
)

// Diagnostics is what a support archive asks of the API.
type Diagnostics interface {
	// OpenPath makes one GET of a path with its query. It does not wait for an API server that is away.
	OpenPath(ctx context.Context, uri string) (io.ReadCloser, error)
}

func (c apiClient) OpenPath(ctx context.Context, uri string) (io.ReadCloser, error) {
	return c.Discovery().RESTClient().Get().RequestURI(uri).SetHeader("Accept", "application/json, */*").MaxRetries(0).Stream(ctx)
}
