package stage

import (
	"context"
	"io"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Load is the change that gives one node the user's own images. It sends only the blobs that containerd lacks.
type Load struct {
	Images *imagearchive.Set
	// Sent is set by Apply.
	Sent Sent
}

// Sent is how much of the images a node lacked.
type Sent struct {
	// Bytes count manifests and configurations too.
	Bytes int64
	// Layers were sent, out of AllLayers.
	Layers, AllLayers int
}

// Apply implements host.Change.
func (l *Load) Apply(ctx context.Context, _ *engine.Step, node rpc.Caller) error {
	present, err := agent.FindBlobs.Call(ctx, node, agent.BlobsRequest{SHA256: l.Images.Checksums()})
	if err != nil {
		return err
	}
	images, err := l.Images.For(present.Arch)
	if err != nil {
		return err
	}
	var request agent.ImportRequest
	var lacking []bundle.Blob
	seen := map[bundle.Blob]bool{}
	l.Sent = Sent{}
	for _, image := range images {
		request.Images = append(request.Images, image.Ref)
		for _, blob := range image.Blobs() {
			if seen[blob] {
				continue
			}
			seen[blob] = true
			lacks := !slices.Contains(present.Names, blob.SHA256)
			if lacks {
				lacking = append(lacking, blob)
			}
			l.Sent.count(blob, slices.Contains(image.Layers, blob), lacks)
		}
	}
	stream, end := pipe(func(w io.Writer) error { return bundle.WriteLayout(w, images, lacking, l.Images.Copy) })
	defer end()
	_, err = agent.LoadImages.Call(ctx, node, request, rpc.Stream(stream))
	return err
}

func (s *Sent) count(blob bundle.Blob, layer, sent bool) {
	if layer {
		s.AllLayers++
	}
	if sent {
		s.Bytes += blob.Size
	}
	if layer && sent {
		s.Layers++
	}
}
