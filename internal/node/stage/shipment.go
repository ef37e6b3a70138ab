package stage

import (
	"context"
	_ "embed"
	"errors"
	"io"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// transferTimeout is generous because many nodes may share one slow link. SSH's keep-alives find a dead one.
const transferTimeout = 2 * time.Hour

//go:embed receive.sh
var receiveScript string

// shipment is a command that reads blobs from the cache on its stdin.
type shipment struct {
	step, script string
	blobs        []bundle.Blob
	// write wraps the blobs. If it is nil, they follow one another bare.
	write func(io.Writer) error
}

func (s shipment) send(ctx context.Context, step *engine.Step, run remote.Runner, store *bundle.Store) ([]byte, error) {
	var size int64
	for _, blob := range s.blobs {
		size += blob.Size
	}
	step.Notef("%s (%.1f MiB)", s.step, float64(size)/(1<<20))

	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		writer.CloseWithError(s.writeTo(writer, store))
	}()
	out, err := run.Run(ctx, remote.Command{Step: s.step, Script: s.script, Stdin: reader, Timeout: transferTimeout})
	_ = reader.Close()
	<-written
	if err != nil && ctx.Err() == nil {
		// If the fault is in the cache, every later run would fail in the same way.
		err = errors.Join(err, store.Verify(s.blobs))
	}
	return out, err
}

func (s shipment) writeTo(w io.Writer, store *bundle.Store) error {
	if s.write != nil {
		return s.write(w)
	}
	for _, blob := range s.blobs {
		if err := store.Copy(w, blob); err != nil {
			return err
		}
	}
	return nil
}
