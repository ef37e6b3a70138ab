package stage

import (
	"context"
	"encoding/base64"
	"net/url"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// download has the node fetch what it lacks.
func (s Spec) download(ctx context.Context, step *engine.Step, node rpc.Caller, arch string, lacks missing) error {
	servers, err := s.Store.Servers()
	if err != nil {
		return err
	}
	if len(lacks.binaries) > 0 {
		request := agent.BinariesRequest{Release: s.release(), Proxy: s.proxy()}
		for _, name := range lacks.binaries {
			request.Files = append(request.Files, downloaded(name, servers.Binary(name, s.Profile, arch)))
		}
		what := "download " + strings.Join(lacks.binaries, ", ")
		if err := fetch(ctx, step, node, agent.InstallBinaries, request, what); err != nil {
			return err
		}
	}
	byRegistry := map[bundle.Registry][]agent.Image{}
	for _, ref := range lacks.images {
		registry, _ := servers.RegistryOf(ref)
		byRegistry[registry] = append(byRegistry[registry], agent.Image{From: registry.Ref(ref), Ref: ref})
	}
	for registry, images := range byRegistry {
		name, _, _ := strings.Cut(registry.Prefix, "/")
		request := agent.PullRequest{
			Images: images, Proxy: s.proxy(),
			Registry: agent.Registry{Host: name, PlainHTTP: registry.PlainHTTP, Authorization: basicAuth(registry.User)},
		}
		if err := fetch(ctx, step, node, agent.PullImages, request, "pull images"); err != nil {
			return err
		}
	}
	return nil
}

// fetch makes a call in which the node downloads something.
func fetch[Request any](
	ctx context.Context, step *engine.Step, node rpc.Caller, method rpc.Method[Request, rpc.None], request Request, what string,
) error {
	step.Notef("%s", what)
	_, err := method.Call(ctx, node, request, rpc.Step(what))
	return err
}

func downloaded(name string, from bundle.Download) agent.File {
	return agent.File{Name: name, Download: &agent.Download{URL: from.URL, ChecksumURL: from.ChecksumURL, Authorization: basicAuth(from.User)}}
}

// basicAuth returns the value of an Authorization header, or "" for no user.
func basicAuth(user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

func (s Spec) proxy() agent.Proxy {
	proxy := s.Node.Proxy
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return agent.Proxy{}
	}
	direct := append([]string{"localhost", "127.0.0.1", "::1"}, proxy.NoProxy...)
	return agent.Proxy{HTTP: proxy.HTTP, HTTPS: proxy.HTTPS, NoProxy: strings.Join(direct, ",")}
}
