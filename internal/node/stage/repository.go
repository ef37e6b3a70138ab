package stage

import (
	"context"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Repository serves a host's packages from the archive in bundle.path. It sends only the files that apt asks for.
func Repository(store *bundle.Store) host.Repository {
	return func(ctx context.Context, step *engine.Step, node rpc.Caller, f *host.Facts, packages []string) ([]string, error) {
		r, err := store.Packages(ctx, f.System+"-"+f.Release, f.Arch, notes(step))
		if err != nil {
			return nil, err
		}
		question := agent.AptRequest{Packages: packages, IndexSHA256: r.Index.SHA256, IndexSize: r.Index.Size}
		answer, err := agent.AskApt.Call(ctx, node, question)
		if err == nil && answer.NeedsIndex {
			question.WithIndex = true
			index := upload{step: "send the index of packages", store: store, blobs: []bundle.Blob{r.Index}}
			answer, err = send(ctx, step, node, agent.AskApt, question, index)
		}
		if err != nil {
			return nil, err
		}

		var request agent.PackagesRequest
		debs := upload{step: "send packages", store: store}
		for _, deb := range r.Debs {
			if slices.Contains(answer.Missing, deb.SHA256) {
				request.Files = append(request.Files, debs.add(deb.SHA256+".deb", deb))
			}
		}
		if len(request.Files) > 0 {
			if _, err := send(ctx, step, node, agent.AddPackages, request, debs); err != nil {
				return nil, err
			}
		}
		return agent.AptOptions(), nil
	}
}
