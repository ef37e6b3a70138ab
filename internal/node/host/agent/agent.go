// Package agent is what strake-node does for package host: it reads facts, and applies and removes parts.
package agent

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

// Sections runs read-only methods, and returns their responses by name.
var Sections = rpc.Method[[]rpc.Invocation, map[string]json.RawMessage]{Name: "host.sections", Step: "read facts", ReadOnly: true}

// Handlers serves this package's methods.
func Handlers(_ system.Systemd) []rpc.Handler {
	return []rpc.Handler{Sections.Handle(readSections)}
}

func readSections(ctx context.Context, call *rpc.Call, sections []rpc.Invocation) (map[string]json.RawMessage, error) {
	results := map[string]json.RawMessage{}
	for _, section := range sections {
		result, err := call.Invoke(ctx, section)
		if err != nil {
			return nil, fmt.Errorf("cannot read the facts of %s: %w", section.Method, err)
		}
		results[section.Method] = result
	}
	return results, nil
}
