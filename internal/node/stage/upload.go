package stage

import (
	"context"
	"errors"
	"io"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// upload is the stream of a call that takes blobs from the cache.
type upload struct {
	step  string
	store *bundle.Store
	blobs []bundle.Blob
	// write wraps the blobs. If it is nil, they are sent one after another as they are.
	write func(io.Writer) error
}

// add appends a blob to the stream, and returns how the request describes it.
func (u *upload) add(name string, blob bundle.Blob) agent.File {
	u.blobs = append(u.blobs, blob)
	return agent.File{Name: name, SHA256: blob.SHA256, Size: blob.Size}
}

func send[Request, Response any](
	ctx context.Context, step *engine.Step, node rpc.Caller, method rpc.Method[Request, Response], request Request, u upload,
) (Response, error) {
	var size int64
	for _, blob := range u.blobs {
		size += blob.Size
	}
	step.Notef("%s (%.1f MiB)", u.step, float64(size)/(1<<20))

	reader, end := pipe(u.writeTo)
	response, err := method.Call(ctx, node, request, rpc.Step(u.step), rpc.Stream(reader))
	end()
	if err != nil && ctx.Err() == nil {
		// If the fault is in the cache, every later run would fail in the same way.
		err = errors.Join(err, u.store.Verify(u.blobs))
	}
	return response, err
}

// pipe returns what write writes. end stops it, and waits until it has returned.
func pipe(write func(io.Writer) error) (stream io.Reader, end func()) {
	reader, writer := io.Pipe()
	written := make(chan struct{})
	go func() {
		defer close(written)
		writer.CloseWithError(write(writer))
	}()
	return reader, func() { _ = reader.Close(); <-written }
}

func (u upload) writeTo(w io.Writer) error {
	if u.write != nil {
		return u.write(w)
	}
	for _, blob := range u.blobs {
		if err := u.store.Copy(w, blob); err != nil {
			return err
		}
	}
	return nil
}
