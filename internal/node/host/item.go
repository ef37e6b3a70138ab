// Package host prepares a machine's operating system: it reads facts with one call to strake-node, and compares them with the file.
package host

import (
	"context"
	"encoding/json"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Item is one resource of a host, compared with that host's facts. Items are made by pure functions. For a host that
// cannot be read yet they are made with no facts, and made again, with the same addresses, once it answers.
type Item struct {
	Address engine.Address
	// Needs are other items of the same host.
	Needs []engine.Address
	engine.Diff
	// Change does what Diff says, a Delete too.
	Change Change
}

// Change is the work of an item: a struct of plain values, which makes calls to strake-node. It is safe to apply again
// after it was cut off at any point.
type Change interface {
	Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error
}

// SectionIn returns the response of a section. It is zero if the facts are nil or lack that section.
func SectionIn[Request, Response any](f *Facts, method rpc.Method[Request, Response]) (response Response, err error) {
	if f == nil || f.Sections[method.Name] == "" {
		return response, nil
	}
	return method.Decode([]byte(f.Sections[method.Name]))
}

// SetSection stores the response of a section, as Observe does.
func SetSection[Request, Response any](f *Facts, method rpc.Method[Request, Response], response Response) {
	if f.Sections == nil {
		f.Sections = map[string]string{}
	}
	data, _ := json.Marshal(response) // A response has a JSON form.
	f.Sections[method.Name] = shared(string(data))
}
