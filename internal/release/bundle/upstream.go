package bundle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/release/bundle/checksum"
)

const (
	checksumsLimit    = 64 << 10
	parallelDownloads = 4
	// downloadTimeout ends one download from a server that has stalled.
	downloadTimeout = 30 * time.Minute
)

// download fills b from the releases of Kubernetes and of the runtime.
func (s Servers) download(ctx context.Context, w *workspace, b *Bundle, note func(string)) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	start := func(what, setting string, get func(context.Context) error) {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			mu.Lock()
			note("downloading " + what)
			mu.Unlock()
			limited, cancel := context.WithTimeout(ctx, downloadTimeout)
			defer cancel()
			if err := get(limited); err != nil {
				return fmt.Errorf("%w; %s", err, advice(err, setting))
			}
			return nil
		})
	}
	startFile := func(what, setting string, from Download, into map[string]Blob, key string) {
		start(what, setting, func(ctx context.Context) error {
			blob, err := downloadFile(ctx, w, from)
			mu.Lock()
			defer mu.Unlock()
			into[key] = blob
			return err
		})
	}
	for _, binary := range b.Profile.Binaries() {
		setting := binariesSetting
		if binary == Crictl {
			setting = runtimeSetting
		}
		startFile(binary, setting, s.Binary(binary, b.Profile, b.Arch), b.Binaries, binary)
	}
	b.Runtime = map[string]Blob{}
	for _, component := range b.Profile.Runtime.Components() {
		startFile(component.String(), runtimeSetting, s.Component(component, b.Arch), b.Runtime, component.Name)
	}
	for _, image := range b.Profile.Images {
		registry, setting := s.RegistryOf(image.Ref)
		start(image.Ref, setting, func(ctx context.Context) error {
			from := registry.Ref(image.Ref)
			files, err := registry.pull(ctx, w, from, b.Arch)
			if err != nil && image.Builtin != "" {
				return fmt.Errorf("pull %s, which `kubernetes.%s: false` does without: %w", from, image.Builtin, err)
			}
			if err != nil {
				return fmt.Errorf("pull %s: %w", from, err)
			}
			mu.Lock()
			defer mu.Unlock()
			b.Images[image.Ref] = files
			return nil
		})
	}
	return group.Wait()
}

// statusError is a server's answer other than 200.
type statusError struct {
	code int
	text string
}

func (e statusError) Error() string { return "the server answered " + e.text }

// advice says what to do about a failed download from the server that setting can replace.
func advice(err error, setting string) string {
	var status int
	if answer, ok := errors.AsType[statusError](err); ok {
		status = answer.code
	} else if answer, ok := errors.AsType[*transport.Error](err); ok {
		status = answer.StatusCode
	}
	_, altered := errors.AsType[checksumError](err)
	mirror, refused := setting+" or "+MirrorVariable, status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case refused && (setting == imagesSetting || setting == otherImagesSetting):
		return "log in to the registry with `docker login`, or check the user and password in " + MirrorVariable
	case refused:
		return "check the user and password in " + mirror
	// The registry's client has no type for this error.
	case altered || strings.Contains(err.Error(), "error verifying sha256 checksum"):
		return "run the command again, and if it fails again, have the file corrected on that server or name another in " + mirror
	case status == http.StatusNotFound && (setting == runtimeSetting || setting == otherImagesSetting):
		return "name a server that has it in " + mirror
	case status == http.StatusNotFound:
		return "check kubernetes.version, and any mirror in " + mirror
	}
	return "run the command again, or name a server that this computer can use in " + mirror
}

func downloadFile(ctx context.Context, w *workspace, from Download) (Blob, error) {
	var blob Blob
	err := get(ctx, from.ChecksumURL, from.User, func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, checksumsLimit))
		if blob.SHA256 = checksum.Find(string(text), path.Base(from.URL)); err == nil && blob.SHA256 == "" {
			return fmt.Errorf("it holds no SHA-256 checksum of %s", path.Base(from.URL))
		}
		return err
	})
	if err != nil {
		return Blob{}, err
	}
	if kept, ok := w.find(blob.SHA256); ok {
		return kept, nil
	}
	err = get(ctx, from.URL, from.User, func(body io.Reader) error {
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
		return fmt.Errorf("download %s: %w", address, statusError{response.StatusCode, response.Status})
	}
	if err := read(response.Body); err != nil {
		return fmt.Errorf("download %s: %w", address, err)
	}
	return nil
}

// pull stores one architecture of an image, byte for byte as the registry has it.
func (r Registry) pull(ctx context.Context, w *workspace, from, arch string) (ImageFiles, error) {
	var options []name.Option
	if r.PlainHTTP {
		options = append(options, name.Insecure)
	}
	login := remote.WithAuthFromKeychain(authn.DefaultKeychain)
	if r.User != nil {
		password, _ := r.User.Password()
		login = remote.WithAuth(&authn.Basic{Username: r.User.Username(), Password: password})
	}
	ref, err := name.NewTag(from, options...)
	if err != nil {
		return ImageFiles{}, err
	}
	image, err := remote.Image(ref, remote.WithContext(ctx), login, remote.WithPlatform(oci.Platform{OS: "linux", Architecture: arch}))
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
