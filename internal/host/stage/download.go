package stage

import (
	"context"
	"encoding/base64"
	"net/url"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/remote"
)

// download has the node fetch what it lacks. Credentials are in the script and the environment, never in arguments.
func (s Spec) download(ctx context.Context, step *engine.Step, run remote.Runner, arch string, missing lack) error {
	folder, user, err := s.Store.BinaryFolder(s.Profile.Version, arch)
	if err != nil {
		return err
	}
	fetch := func(what, calls string) error {
		if calls == "" {
			return nil
		}
		step.Notef("%s", what)
		script := s.script(proxyEnvironment(s.Node.Proxy) + calls)
		_, err := run.Run(ctx, remote.Command{Step: what, Script: script, Timeout: transferTimeout})
		return err
	}
	var binaries, images strings.Builder
	for _, name := range missing.binaries {
		binaries.WriteString(remote.Call("download", name, folder+"/"+name, curlLogin(user)))
	}
	for _, ref := range missing.images {
		from, err := s.Store.PullRef(ref)
		if err != nil {
			return err
		}
		images.WriteString(remote.Call("pull", from, ref))
	}
	if err := fetch("download "+strings.Join(missing.binaries, ", ")+" from "+folder, binaries.String()); err != nil {
		return err
	}
	return fetch("pull images", images.String())
}

// curlLogin is a line of curl's configuration. Base64 needs no quoting, and curl keeps this header from other hosts.
func curlLogin(user *url.Userinfo) string {
	if user == nil {
		return ""
	}
	password, _ := user.Password()
	return `header = "Authorization: Basic ` + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + `"`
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
