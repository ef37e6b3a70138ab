package stage

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// download has the node fetch what it lacks. Credentials are in the script and the environment, never in arguments.
func (s Spec) download(ctx context.Context, step *engine.Step, run remote.Runner, arch string, missing lack) error {
	servers, err := s.Store.Servers()
	if err != nil {
		return err
	}
	var binaries, images strings.Builder
	for _, name := range missing.binaries {
		binaries.WriteString(downloadCall("place", name, servers.Binary(name, s.Profile.Version, arch)))
	}
	for _, ref := range missing.images {
		images.WriteString(remote.Call("pull", servers.Images.Ref(ref), ref))
	}
	if len(missing.binaries) > 0 {
		what := "download " + strings.Join(missing.binaries, ", ") + " from " + servers.Binaries.URL
		if err := s.fetch(ctx, step, run, what, s.script(binaries.String())); err != nil {
			return err
		}
	}
	if len(missing.images) == 0 {
		return nil
	}
	return s.fetch(ctx, step, run, "pull images", s.script(registrySettings(servers.Images)+images.String()))
}

// fetch runs a script that reaches servers through the node's proxy.
func (s Spec) fetch(ctx context.Context, step *engine.Step, run remote.Runner, what, script string) error {
	step.Notef("%s", what)
	_, err := run.Run(ctx, remote.Command{Step: what, Script: proxyEnvironment(s.Node.Proxy) + script, Timeout: transferTimeout})
	return err
}

// downloadCall has the shell function place put a file on the node. See download in receive.sh.
func downloadCall(place, name string, from bundle.Download) string {
	var config string
	if from.User != nil {
		// curl keeps this header from other hosts.
		config = `header = "Authorization: ` + basicAuth(from.User) + `"`
	}
	return remote.Call("download", place, name, from.URL, from.ChecksumURL, config)
}

// registrySettings tells the shell function pull how to reach a registry.
func registrySettings(registry bundle.Registry) string {
	scheme, settings := "https", ""
	if registry.PlainHTTP {
		scheme, settings = "http", "pull_options=(--plain-http)\n"
	}
	if registry.User != nil {
		host, _, _ := strings.Cut(registry.Prefix, "/")
		settings += remote.Call("log_in", host,
			fmt.Sprintf("server = %q\n[header]\nauthorization = %q", scheme+"://"+host, basicAuth(registry.User)))
	}
	return settings
}

// basicAuth needs no quoting, whatever the password.
func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}

// proxyEnvironment sets both spellings of each variable: curl prefers the one, and ctr the other.
func proxyEnvironment(proxy v1.Proxy) string {
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return ""
	}
	direct := strings.Join(append([]string{"localhost", "127.0.0.1", "::1"}, proxy.NoProxy...), ",")
	return remote.Call("export",
		"http_proxy="+proxy.HTTP, "HTTP_PROXY="+proxy.HTTP,
		"https_proxy="+proxy.HTTPS, "HTTPS_PROXY="+proxy.HTTPS,
		"no_proxy="+direct, "NO_PROXY="+direct)
}
