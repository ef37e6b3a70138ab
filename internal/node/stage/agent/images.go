package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/stage/ctr"
)

// ImportRequest names the images of the OCI archive that follows it.
type ImportRequest struct{ Images []string }

func importImages(ctx context.Context, r ImportRequest, archive io.Reader) error {
	return checkComplete(ctx, ctr.Import(ctx, archive), r.Images...)
}

// checkComplete fails if containerd lacks any part of the images, and then adds cause, which may be nil. It removes the
// incomplete ones, which the kubelet would take for present.
func checkComplete(ctx context.Context, cause error, refs ...string) error {
	complete, err := ctr.CompleteImages(ctx)
	if err != nil {
		return errors.Join(cause, err)
	}
	broken := slices.DeleteFunc(slices.Clone(refs), func(ref string) bool { return slices.Contains(complete, ref) })
	if len(broken) == 0 {
		return nil
	}
	// Some of them may never have been named.
	_ = ctr.Remove(ctx, broken...)
	return errors.Join(cause, fmt.Errorf("containerd does not have all of %s", strings.Join(broken, " ")))
}

// PullRequest has a node pull images from one registry.
type PullRequest struct {
	Images   []Image
	Registry Registry
	Proxy    Proxy
}

// Image is pulled as From, and has the name Ref on the node.
type Image struct{ From, Ref string }

// Registry says how to reach one.
type Registry struct {
	Host      string
	PlainHTTP bool
	// Authorization is the value of that header. Without it, the node's own settings for registries apply.
	Authorization string
}

// writeLogin puts the login in a folder for ctr's --hosts-dir. As an argument, any user could read it.
func (r Registry) writeLogin(hostsDir string) error {
	scheme, dir := "https", filepath.Join(hostsDir, r.Host)
	if r.PlainHTTP {
		scheme = "http"
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	settings := fmt.Appendf(nil, "server = %q\n[header]\nauthorization = %q\n", scheme+"://"+r.Host, r.Authorization)
	return os.WriteFile(filepath.Join(dir, "hosts.toml"), settings, 0o600)
}

func pullImages(ctx context.Context, r PullRequest) (err error) {
	options := ctr.PullOptions{HostsDir: ctr.HostsDir, PlainHTTP: r.Registry.PlainHTTP, Env: r.Proxy.environment()}
	if r.Registry.Authorization != "" {
		if options.HostsDir, err = os.MkdirTemp("/run", "strake-hosts."); err != nil {
			return err
		}
		defer os.RemoveAll(options.HostsDir)
		if err := r.Registry.writeLogin(options.HostsDir); err != nil {
			return err
		}
	}
	for _, image := range r.Images {
		err := ctr.Pull(ctx, image.From, options)
		if err == nil && image.From != image.Ref {
			err = ctr.Rename(ctx, image.From, image.Ref)
		}
		if err := checkComplete(ctx, err, image.Ref); err != nil {
			return err
		}
	}
	return nil
}
