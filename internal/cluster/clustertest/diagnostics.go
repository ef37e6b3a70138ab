package clustertest

import (
	"context"
	"io"

	"github.com/strake-k8s/strake/internal/node/diagnose/agent"
)

// The world in memory writes no logs.

func (fakeNode) Logs(context.Context, agent.LogsRequest, func(string)) error { return errUnsupported }

func (fakeNode) Collect(context.Context) ([]agent.File, error) { return nil, errUnsupported }

func (apiClient) OpenPath(context.Context, string) (io.ReadCloser, error) { return nil, errUnsupported }
