package bundle

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"
)

const (
	upstreamBinaries  = "https://dl.k8s.io"
	parallelDownloads = 4
	// downloadTimeout ends one download from a server that has stalled.
	downloadTimeout = 30 * time.Minute
)

// BinaryFolder returns the URL under which a release's binaries are, each with its .sha256 beside it. The mirror's
// credentials come apart from it, so that the URL can be shown.
func (s *Store) BinaryFolder(version, arch string) (string, *url.Userinfo, error) {
	base, err := url.Parse(cmp.Or(s.cluster.Bundle.Mirrors.Binaries, upstreamBinaries))
	// url's own error would quote the password.
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") || base.RawQuery != "" ||
		strings.Contains(base.Path+base.Fragment, "@") {
		return "", nil, errors.New("bundle.mirrors.binaries must be an http or https URL with no query; percent-encode a password in it")
	}
	user := base.User
	base.User, base.Fragment = nil, ""
	return base.JoinPath("release", "v"+version, "bin", "linux", arch).String(), user, nil
}

// PullRef returns where an upstream image is pulled from. On a node it has the name ref, mirror or not.
func (s *Store) PullRef(ref string) (string, error) {
	mirror := strings.TrimSuffix(cmp.Or(s.cluster.Bundle.Mirrors.Images, upstreamRegistry), "/")
	mirrored := mirror + strings.TrimPrefix(ref, upstreamRegistry)
	// Strict validation keeps a bare word from meaning Docker Hub. Its error would quote a password.
	if _, err := name.NewTag(mirrored, name.StrictValidation); err != nil || strings.Contains(mirror, "@") {
		return "", errors.New("bundle.mirrors.images must be a registry's host with an optional port and path, such as " +
			"mirror.example.com/k8s; credentials come from `docker login`")
	}
	return mirrored, nil
}

// download fills b from Kubernetes' own releases.
func (s *Store) download(ctx context.Context, w *workspace, b *Bundle, note func(string)) error {
	folder, user, err := s.BinaryFolder(b.Profile.Version, b.Arch)
	if err != nil {
		return err
	}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	start := func(what string, get func(context.Context) error) {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			mu.Lock()
			note("downloading " + what)
			mu.Unlock()
			limited, cancel := context.WithTimeout(ctx, downloadTimeout)
			defer cancel()
			return get(limited)
		})
	}
	for _, binary := range Binaries() {
		start(binary, func(ctx context.Context) error {
			blob, err := downloadBinary(ctx, w, folder+"/"+binary, user)
			mu.Lock()
			defer mu.Unlock()
			b.Binaries[binary] = blob
			return err
		})
	}
	for _, image := range b.Profile.Images {
		start(image.Ref, func(ctx context.Context) error {
			from, err := s.PullRef(image.Ref)
			if err != nil {
				return err
			}
			files, err := pull(ctx, w, from, b.Arch)
			if err != nil {
				return fmt.Errorf("pull %s: %w", from, err)
			}
			mu.Lock()
			defer mu.Unlock()
			b.Images[image.Ref] = files
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return fmt.Errorf("%w; check kubernetes.version and bundle.mirrors, and run the command again", err)
	}
	return nil
}

func downloadBinary(ctx context.Context, w *workspace, address string, user *url.Userinfo) (Blob, error) {
	var blob Blob
	err := get(ctx, address+".sha256", user, func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, 1024))
		if err != nil {
			return err
		}
		words := strings.Fields(string(text))
		if len(words) == 0 || !digestPattern.MatchString(words[0]) {
			return errors.New("it holds no SHA-256 checksum")
		}
		blob.SHA256 = words[0]
		return nil
	})
	if err != nil {
		return Blob{}, err
	}
	if kept, ok := w.find(blob.SHA256); ok {
		return kept, nil
	}
	err = get(ctx, address, user, func(body io.Reader) error {
		blob, err = w.put(body, blob.SHA256)
		return err
	})
	return blob, err
}

func get(ctx context.Context, address string, user *url.Userinfo, read func(io.Reader) error) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if user != nil {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: the server answered %s", address, response.Status)
	}
	if err := read(response.Body); err != nil {
		return fmt.Errorf("download %s: %w", address, err)
	}
	return nil
}

// pull stores one architecture of an image, byte for byte as the registry has it.
func pull(ctx context.Context, w *workspace, from, arch string) (ImageFiles, error) {
	ref, err := name.NewTag(from)
	if err != nil {
		return ImageFiles{}, err
	}
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(oci.Platform{OS: "linux", Architecture: arch}))
	if err != nil {
		return ImageFiles{}, err
	}
	// A mirror that was filled by `docker push` has one architecture, and serves it whichever is asked for.
	config, err := image.ConfigFile()
	if err != nil {
		return ImageFiles{}, err
	}
	if config.Architecture != arch {
		return ImageFiles{}, fmt.Errorf("the registry has it for %s, not for %s", config.Architecture, arch)
	}
	var files ImageFiles
	if files.MediaType, err = image.MediaType(); err != nil {
		return files, err
	}
	if files.Manifest, err = putRaw(w, image.RawManifest); err != nil {
		return files, err
	}
	if files.Config, err = putRaw(w, image.RawConfigFile); err != nil {
		return files, err
	}
	layers, err := image.Layers()
	if err != nil {
		return files, err
	}
	for _, layer := range layers {
		blob, err := pullLayer(w, layer)
		if err != nil {
			return files, err
		}
		files.Layers = append(files.Layers, blob)
	}
	return files, nil
}

func putRaw(w *workspace, raw func() ([]byte, error)) (Blob, error) {
	data, err := raw()
	if err != nil {
		return Blob{}, err
	}
	return w.put(bytes.NewReader(data), "")
}

func pullLayer(w *workspace, layer oci.Layer) (Blob, error) {
	digest, err := layer.Digest()
	if err != nil {
		return Blob{}, err
	}
	if kept, ok := w.find(digest.Hex); ok {
		return kept, nil
	}
	body, err := layer.Compressed()
	if err != nil {
		return Blob{}, err
	}
	defer body.Close()
	return w.put(body, digest.Hex)
}
