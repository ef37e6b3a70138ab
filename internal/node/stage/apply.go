package stage

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
)

// stageBundle is the change that gives a node the binaries and images that it lacks.
type stageBundle struct{ Spec }

// missing is what a node does not have.
type missing struct{ binaries, images []string }

func (s Spec) release() agent.Release {
	return agent.Release{Version: s.Profile.Version, Source: string(s.Profile.From)}
}

// Apply asks the node afresh, since containerd may have been installed or started after the plan.
func (s stageBundle) Apply(ctx context.Context, step *engine.Step, node rpc.Caller) error {
	if s.Transfer == v1.TransferDownload && s.Profile.From != v1.FromUpstream {
		return fmt.Errorf("nodes cannot download a %s bundle: set bundle.transfer to push, or bundle.from to upstream", s.Profile.From)
	}
	present, err := agent.Begin.Call(ctx, node, agent.BeginRequest{Release: s.release(), Binaries: s.Profile.Binaries()})
	if err != nil {
		return err
	}
	has := func(name string) bool { return slices.Contains(present.Names, name) }
	lacks := missing{slices.DeleteFunc(s.Profile.Binaries(), has), slices.DeleteFunc(s.refs(), has)}

	switch {
	case len(lacks.binaries)+len(lacks.images) == 0:
	case s.Transfer == v1.TransferDownload:
		err = s.download(ctx, step, node, present.Arch, lacks)
	default:
		err = s.push(ctx, step, node, present.Arch, lacks)
	}
	if err != nil {
		return err
	}
	_, err = agent.Finish.Call(ctx, node, agent.FinishRequest{Release: s.release(), Images: s.refs()})
	return err
}

func (s Spec) push(ctx context.Context, step *engine.Step, node rpc.Caller, arch string, lacks missing) error {
	b, err := s.Store.Ensure(ctx, arch, notes(step))
	if err != nil {
		return err
	}
	if len(lacks.binaries) > 0 {
		binaries := upload{step: "send " + strings.Join(lacks.binaries, ", "), store: s.Store}
		request := agent.BinariesRequest{Release: s.release()}
		for _, name := range lacks.binaries {
			request.Files = append(request.Files, binaries.add(name, b.Binaries[name]))
		}
		if _, err := send(ctx, step, node, agent.InstallBinaries, request, binaries); err != nil {
			return err
		}
	}
	if len(lacks.images) == 0 {
		return nil
	}
	_, err = send(ctx, step, node, agent.ImportImages, agent.ImportRequest{Images: lacks.images}, upload{
		step: "send images to containerd", store: s.Store, blobs: b.ImageBlobs(lacks.images),
		write: func(w io.Writer) error { return s.Store.WriteImages(w, b, lacks.images) },
	})
	return err
}

func notes(step *engine.Step) func(string) {
	return func(text string) { step.Notef("%s", text) }
}
