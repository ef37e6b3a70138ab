package agent

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/ctr"
)

// BlobsRequest asks which of some blobs containerd has. The answer names those.
type BlobsRequest struct{ SHA256 []string }

func findBlobs(ctx context.Context, _ *rpc.Call, r BlobsRequest) (Present, error) {
	if _, running := ctr.ImagesIfRunning(ctx); !running {
		return Present{}, errors.New("containerd does not answer: run `strake apply`")
	}
	have, err := ctr.Blobs(ctx)
	return Present{Arch: runtime.GOARCH, Names: slices.DeleteFunc(r.SHA256, func(sum string) bool { return !slices.Contains(have, "sha256:"+sum) })}, err
}

// loadImages pins the images, which no registry may have. One whose name passes to another image loses the pin.
func loadImages(ctx context.Context, r ImportRequest, archive io.Reader) error {
	failure := ctr.Import(ctx, archive)
	if err := checkComplete(ctx, failure, r.Images...); err != nil {
		return err
	}
	// After a failure, a name may be complete because it is still that of an earlier image.
	if failure != nil {
		return failure
	}
	for _, ref := range r.Images {
		if err := ctr.Pin(ctx, ref); err != nil {
			return err
		}
	}
	return nil
}
