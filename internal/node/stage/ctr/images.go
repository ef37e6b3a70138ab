package ctr

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

const pinLabel = "io.cri-containerd.pinned"

// Images lists the names of all images, complete or not.
func Images(ctx context.Context) ([]string, error) { return command{}.list(ctx, "images", "ls", "-q") }

// ImagesIfRunning is Images for a plan, which must not wait long for a containerd that is stopped or stuck.
func ImagesIfRunning(ctx context.Context) (images []string, running bool) {
	// With no socket, ctr would wait for one.
	if info, err := os.Stat(Socket); err != nil || info.Mode().Type() != os.ModeSocket {
		return nil, false
	}
	images, err := command{flags: []string{"--connect-timeout", "5s", "--timeout", "20s"}}.list(ctx, "images", "ls", "-q")
	if err != nil {
		return nil, false
	}
	return images, true
}

// CompleteImages lists the images that have all their blobs. containerd stores a blob under the checksum that it
// computes, so an image with an altered blob is not complete.
func CompleteImages(ctx context.Context) ([]string, error) {
	complete, err := command{}.list(ctx, "images", "check", "-q")
	if err != nil {
		// One broken image of someone else's fails the command, but leaves its list right.
		_, err = Images(ctx)
	}
	return complete, err
}

// Blobs lists the digests of all that is in the content store.
func Blobs(ctx context.Context) ([]string, error) { return command{}.list(ctx, "content", "ls", "-q") }

// local runs a subcommand of images in ctr's own process. ctr 2 would hand the work to the daemon, which sees neither
// our proxy nor all our options. ctr 1.6 never does, and lacks the flag that prevents it.
func (c command) local(ctx context.Context, verb string, args ...string) error {
	if help, _ := system.Run(ctx, "ctr", "images", verb, "--help"); strings.Contains(string(help), "--local") {
		args = slices.Insert(args, 0, "--local")
	}
	_, err := c.run(ctx, slices.Concat([]string{"images", verb}, args)...)
	return err
}

// Import adds the images of an OCI archive.
func Import(ctx context.Context, archive io.Reader) error {
	return command{stdin: archive}.local(ctx, "import", "-")
}

// PullOptions say how to reach a registry.
type PullOptions struct {
	HostsDir  string
	PlainHTTP bool
	// Env is added to ctr's environment. It carries the proxy, whose password any user could read in an argument.
	Env []string
}

// Pull fetches an image from its registry.
func Pull(ctx context.Context, ref string, options PullOptions) error {
	args := []string{"--hosts-dir", options.HostsDir}
	if options.PlainHTTP {
		args = append(args, "--plain-http")
	}
	return command{env: options.Env}.local(ctx, "pull", append(args, ref)...)
}

// Rename gives an image another name, in place of any image that had it.
func Rename(ctx context.Context, from, to string) error {
	if err := (command{}).local(ctx, "tag", "--force", from, to); err != nil {
		return err
	}
	return run(ctx, "images", "rm", from)
}

// Remove deletes images, and waits until the blobs that only they used are gone.
func Remove(ctx context.Context, refs ...string) error {
	return run(ctx, append([]string{"images", "rm", "--sync"}, refs...)...)
}

// Pin keeps the kubelet from collecting an image.
func Pin(ctx context.Context, ref string) error {
	return run(ctx, "images", "label", ref, pinLabel+"=pinned")
}

// Unpin undoes Pin.
func Unpin(ctx context.Context, ref string) error {
	return run(ctx, "images", "label", ref, pinLabel+"=")
}
