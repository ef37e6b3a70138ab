// Package bundletest serves small stand-ins for what bundles are made from.
package bundletest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Fault is a way for a download to go wrong.
type Fault int

// The faults.
const (
	NoFault Fault = iota
	Altered
	Cut
	Missing
)

// Upstream is a mirror of dl.k8s.io, github.com and the registries, on loopback. As a handler it serves all three
// under /k8s.
type Upstream struct {
	Mirrors v1.Mirrors
	// Login, as USER:PASSWORD, is required by the handler if it is set before the first request.
	Login string
	// Requests counts those for binaries and images.
	Requests atomic.Int64

	faults sync.Map
	images http.Handler
}

// NewUpstream serves every release's binaries, and the images of some, for amd64 and arm64.
func NewUpstream(t testing.TB, versions ...string) *Upstream {
	t.Helper()
	u := &Upstream{}
	images := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	u.images = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		images.ServeHTTP(answer, r)
		for key, values := range answer.Header() {
			w.Header()[key] = values
		}
		u.answer(w, r, answer.Code, answer.Body.Bytes())
	})
	imageServer := httptest.NewServer(u.images)
	binaryServer := httptest.NewServer(u)
	t.Cleanup(imageServer.Close)
	t.Cleanup(binaryServer.Close)
	u.Mirrors = v1.Mirrors{
		Binaries: binaryServer.URL + "/k8s", Runtime: binaryServer.URL + "/k8s", Images: imageServer.Listener.Addr().String() + "/k8s",
	}
	u.Mirrors.OtherImages = u.Mirrors.Images

	for _, version := range versions {
		profile := Must(bundle.Describe(u.Cluster(version)))
		for _, ref := range profile.Refs(true) {
			var index oci.ImageIndex = empty.Index
			for _, arch := range []string{"amd64", "arm64"} {
				index = mutate.AppendManifests(index, mutate.IndexAddendum{
					Add:        Image(ref, arch),
					Descriptor: oci.Descriptor{Platform: &oci.Platform{OS: "linux", Architecture: arch}},
				})
			}
			if err := remote.WriteIndex(u.Tag(ref), index); err != nil {
				t.Fatal(err)
			}
		}
	}
	u.Requests.Store(0)
	return u
}

// Cluster returns a file with one control plane that takes a version from these mirrors.
func (u *Upstream) Cluster(version string) *config.Cluster {
	c := &config.Cluster{Nodes: []config.Node{{Name: "n1", Role: v1.RoleControlPlane}}}
	c.Kubernetes.Version = version
	c.Bundle = v1.Bundle{From: v1.FromUpstream, Mirrors: u.Mirrors}
	return c
}

// Tag returns where the mirror has an upstream image.
func (u *Upstream) Tag(ref string) name.Tag {
	_, repository, _ := strings.Cut(ref, "/")
	return Must(name.NewTag(u.Mirrors.Images + "/" + repository))
}

// Break makes downloads go wrong whose path ends in last: a binary's name, or a layer's digest.
func (u *Upstream) Break(last string, fault Fault) { u.faults.Store(last, fault) }

func (u *Upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); u.Login != "" && user+":"+password != u.Login {
		w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
		u.answer(w, r, http.StatusUnauthorized, nil)
		return
	}
	if strings.HasPrefix(r.URL.Path, "/v2/") {
		u.images.ServeHTTP(w, r)
		return
	}
	if body, ok := runtimeFile(strings.TrimPrefix(r.URL.Path, "/k8s/")); ok {
		u.answer(w, r, http.StatusOK, body)
		return
	}
	var version, arch, file string
	if _, err := fmt.Sscanf(strings.ReplaceAll(r.URL.Path, "/", " "), " k8s release v%s bin linux %s %s", &version, &arch, &file); err != nil {
		u.answer(w, r, http.StatusNotFound, nil)
		return
	}
	binary, wantsSum := strings.CutSuffix(file, ".sha256")
	body := []byte(Binary(binary, version, arch))
	if wantsSum {
		body = fmt.Appendf(nil, "%x", sha256.Sum256(body))
	}
	u.answer(w, r, http.StatusOK, body)
}

func (u *Upstream) answer(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	u.Requests.Add(1)
	switch fault, _ := u.faults.Load(path.Base(r.URL.Path)); fault {
	case Altered:
		body[len(body)/2] ^= 1
	case Cut:
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		body = body[:len(body)/2]
	case Missing:
		status = http.StatusNotFound
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// Binary returns the mirror's content for a binary: a script that says what it is, too long for one pipe buffer.
func Binary(name, version, arch string) string {
	return fmt.Sprintf("#!/bin/sh\necho %s %s %s\nexit\n%s", name, version, arch, strings.Repeat("#", 200_000))
}

// Image returns the mirror's content for an image: a layer that all share, and one of its own.
func Image(ref, arch string) oci.Image {
	base := Must(mutate.ConfigFile(empty.Image, &oci.ConfigFile{OS: "linux", Architecture: arch}))
	return Must(mutate.AppendLayers(base,
		static.NewLayer([]byte(strings.Repeat("base for "+arch, 1000)), types.DockerLayer),
		static.NewLayer([]byte(strings.Repeat(ref+" for "+arch, 1000)), types.DockerLayer)))
}

// Must returns a value that a test cannot go on without.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
