package program

import (
	"context"
	"encoding/json"
	"io/fs"

	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// CallerWith is a Caller of a Strake that embeds other files.
func CallerWith(files fs.FS, run remote.Runner) rpc.Caller { return callerWith{newBuild(files), run} }

type callerWith struct {
	build *build
	run   remote.Runner
}

func (c callerWith) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return c.build.call(ctx, c.run, call)
}
