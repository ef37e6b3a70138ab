package stage

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

//go:embed install.sh
var installScript string

// lack is what a node does not have.
type lack struct{ binaries, images []string }

// script puts the functions of install.sh before calls.
func (s Spec) script(calls string) string {
	return fmt.Sprintf("version=%s source=%s\n", remote.Quote(s.Profile.Version), remote.Quote(string(s.Profile.From))) +
		surveyScript + receiveScript + installScript + calls
}

// apply asks the node afresh, since containerd may have been installed or started after the plan.
func (s Spec) apply(ctx context.Context, step *engine.Step, run remote.Runner) error {
	if s.Transfer == v1.TransferDownload && s.Profile.From != v1.FromUpstream {
		return fmt.Errorf("nodes cannot download a %s bundle: set bundle.transfer to push, or bundle.from to upstream", s.Profile.From)
	}
	arch, sound, err := look(ctx, run, "look for the bundle", s.script("uname -m\n"+remote.Call("begin", bundle.Binaries()...)))
	if err != nil {
		return err
	}
	has := func(name string) bool { return slices.Contains(sound, name) }
	missing := lack{slices.DeleteFunc(bundle.Binaries(), has), slices.DeleteFunc(s.refs(), has)}

	switch {
	case len(missing.binaries)+len(missing.images) == 0:
	case s.Transfer == v1.TransferDownload:
		err = s.download(ctx, step, run, arch, missing)
	default:
		err = s.push(ctx, step, run, arch, missing)
	}
	if err != nil {
		return err
	}
	_, err = run.Run(ctx, remote.Command{Step: "pin the images", Script: s.script(remote.Call("finish", s.refs()...))})
	return err
}

// look runs a script that prints `uname -m`, and then the names of what the node has whole.
func look(ctx context.Context, run remote.Runner, step, script string) (arch string, sound []string, err error) {
	out, err := run.Run(ctx, remote.Command{Step: step, Script: script})
	machine, rest, _ := strings.Cut(string(out), "\n")
	return strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(machine), strings.Fields(rest), err
}

func (s Spec) push(ctx context.Context, step *engine.Step, run remote.Runner, arch string, missing lack) error {
	b, err := s.Store.Ensure(ctx, arch, notes(step))
	if err != nil {
		return err
	}
	if len(missing.binaries) > 0 {
		binaries := shipment{step: "send " + strings.Join(missing.binaries, ", "), script: s.script("")}
		for _, name := range missing.binaries {
			blob := b.Binaries[name]
			binaries.blobs = append(binaries.blobs, blob)
			binaries.script += remote.Call("place", name, blob.SHA256, "take", strconv.FormatInt(blob.Size, 10))
		}
		if _, err := binaries.send(ctx, step, run, s.Store); err != nil {
			return err
		}
	}
	if len(missing.images) == 0 {
		return nil
	}
	_, err = shipment{
		step:   "send images to containerd",
		script: s.script(remote.Call("load", missing.images...)),
		blobs:  b.ImageBlobs(missing.images),
		write:  func(w io.Writer) error { return s.Store.WriteImages(w, b, missing.images) },
	}.send(ctx, step, run, s.Store)
	return err
}

func notes(step *engine.Step) func(string) {
	return func(text string) { step.Notef("%s", text) }
}
