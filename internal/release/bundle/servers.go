package bundle

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host"
)

// MirrorVariable names one server that replaces every upstream server for which the file has no mirror.
const MirrorVariable = "STRAKE_MIRROR"

const (
	upstreamBinaries = "https://dl.k8s.io"
	upstreamRuntime  = "https://github.com"

	binariesSetting    = "bundle.mirrors.binaries"
	runtimeSetting     = "bundle.mirrors.runtime"
	imagesSetting      = "bundle.mirrors.images"
	otherImagesSetting = "bundle.mirrors.otherImages"
)

// Server is a place to download from. Its credentials are kept apart from its URL, so that the URL can be shown.
type Server struct {
	URL  string
	User *url.Userinfo
}

// Registry is a place to pull upstream's images from.
type Registry struct {
	// Prefix takes the place of the registry's host in a reference.
	Prefix    string
	PlainHTTP bool
	// User is nil where credentials come from `docker login`.
	User *url.Userinfo
}

// Servers are where an upstream bundle comes from.
type Servers struct {
	Binaries, Runtime Server
	// Images stands for registry.k8s.io, and OtherImages, unless it is zero, for all other registries.
	Images, OtherImages Registry
}

// Download is one file of a release, with the file that holds its checksum.
type Download struct {
	URL, ChecksumURL string
	User             *url.Userinfo
}

// Servers returns where this store's upstream bundle comes from.
func (s *Store) Servers() (Servers, error) { return chooseServers(s.cluster.Bundle.Mirrors) }

// chooseServers takes each server from the file, or else from the environment, or else uses upstream's own.
func chooseServers(mirrors v1.Mirrors) (Servers, error) {
	servers := Servers{
		Binaries: Server{URL: upstreamBinaries}, Runtime: Server{URL: upstreamRuntime}, Images: Registry{Prefix: upstreamRegistry},
	}
	var err error
	if text := os.Getenv(MirrorVariable); text != "" {
		if servers, err = oneServer(text); err != nil {
			return Servers{}, err
		}
	}
	if mirrors.Binaries != "" {
		if servers.Binaries, err = parseServer(binariesSetting, mirrors.Binaries); err != nil {
			return Servers{}, err
		}
	}
	if mirrors.Runtime != "" {
		if servers.Runtime, err = parseServer(runtimeSetting, mirrors.Runtime); err != nil {
			return Servers{}, err
		}
	}
	for _, mirror := range []struct {
		setting, prefix string
		registry        *Registry
	}{{imagesSetting, mirrors.Images, &servers.Images}, {otherImagesSetting, mirrors.OtherImages, &servers.OtherImages}} {
		if mirror.prefix == "" {
			continue
		}
		if *mirror.registry = (Registry{Prefix: strings.TrimSuffix(mirror.prefix, "/")}); !mirror.registry.valid() {
			return Servers{}, errors.New(mirror.setting + " must be a registry's host with an optional port and path, such as " +
				"mirror.example.com/k8s; credentials come from `docker login`")
		}
	}
	return servers, nil
}

func oneServer(text string) (Servers, error) {
	const setting = "the environment variable " + MirrorVariable
	server, err := parseServer(setting, text)
	if err != nil {
		return Servers{}, err
	}
	scheme, prefix, _ := strings.Cut(server.URL, "://")
	images := Registry{Prefix: prefix, PlainHTTP: scheme == "http", User: server.User}
	if !images.valid() {
		return Servers{}, errors.New(setting + " also names a registry, so its host needs a dot or a port, and its path must be " +
			"in lower case, as in https://mirror.example.com/k8s")
	}
	return Servers{Binaries: server, Runtime: server, Images: images, OtherImages: images}, nil
}

func parseServer(setting, text string) (Server, error) {
	if !strings.Contains(text, "://") {
		return Server{}, errors.New(setting + " has no scheme: begin it with https:// or http://")
	}
	base, err := url.Parse(text)
	// url's own error would quote the password.
	if err != nil || base.Hostname() == "" || (base.Scheme != "http" && base.Scheme != "https") || base.RawQuery != "" ||
		strings.Contains(base.Path+base.Fragment, "@") {
		return Server{}, errors.New(setting + " must be an http or https URL with no query; percent-encode a password in it")
	}
	user := base.User
	base.User, base.Fragment, base.ForceQuery = nil, "", false
	return Server{URL: strings.TrimRight(base.String(), "/"), User: user}, nil
}

// valid uses strict validation, which keeps a bare word from meaning Docker Hub. Its error would quote a password.
func (r Registry) valid() bool {
	_, err := name.NewTag(r.Prefix+"/pause:1", name.StrictValidation)
	return err == nil && !strings.Contains(r.Prefix, "@")
}

// Ref returns where an upstream image is pulled from. On a node it has the name ref, mirror or not.
func (r Registry) Ref(ref string) string {
	_, path, _ := strings.Cut(ref, "/")
	return r.Prefix + "/" + path
}

// RegistryOf returns the registry that an image is pulled from, and the setting that can replace it.
func (s Servers) RegistryOf(ref string) (registry Registry, setting string) {
	switch host, _, _ := strings.Cut(ref, "/"); {
	case host == upstreamRegistry:
		return s.Images, imagesSetting
	case s.OtherImages.Prefix == "":
		return Registry{Prefix: host}, otherImagesSetting
	}
	return s.OtherImages, otherImagesSetting
}

// Binary returns where one of a bundle's programs is.
func (s Servers) Binary(program string, p Profile, arch string) Download {
	if program == Crictl {
		address := fmt.Sprintf("%s/kubernetes-sigs/cri-tools/releases/download/v%s/crictl-v%[2]s-linux-%s.tar.gz", s.Runtime.URL, p.Crictl, arch)
		return Download{URL: address, ChecksumURL: address + ".sha256", User: s.Runtime.User}
	}
	address := fmt.Sprintf("%s/release/v%s/bin/linux/%s/%s", s.Binaries.URL, p.Version, arch, program)
	return Download{URL: address, ChecksumURL: address + ".sha256", User: s.Binaries.User}
}

// Component returns where the release file of a part of the runtime is.
func (s Servers) Component(c host.Component, arch string) Download {
	folder := func(repository string) string {
		return s.Runtime.URL + "/" + repository + "/releases/download/v" + c.Version + "/"
	}
	d := Download{User: s.Runtime.User}
	switch c.Name {
	case host.Containerd:
		// The other build needs a recent glibc.
		d.URL = folder("containerd/containerd") + "containerd-static-" + c.Version + "-linux-" + arch + ".tar.gz"
		d.ChecksumURL = d.URL + ".sha256sum"
	case host.Runc:
		d.URL, d.ChecksumURL = folder("opencontainers/runc")+"runc."+arch, folder("opencontainers/runc")+"runc.sha256sum"
	case host.CNIPlugins:
		d.URL = folder("containernetworking/plugins") + "cni-plugins-linux-" + arch + "-v" + c.Version + ".tgz"
		d.ChecksumURL = d.URL + ".sha256"
	}
	return d
}
