package host

import (
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/host/agent"
)

func (s Spec) proxied() bool { return s.Node.Proxy.HTTP != "" || s.Node.Proxy.HTTPS != "" }

func (s Spec) noProxy() []string {
	return distinct(slices.Concat([]string{"localhost", "127.0.0.1", "::1"}, s.NoProxy, s.Node.Proxy.NoProxy))
}

// proxyEnvironment returns NAME=VALUE in both cases, since programs differ in which they read.
func (s Spec) proxyEnvironment() []string {
	if !s.proxied() {
		return nil
	}
	var variables []string
	for _, v := range [][2]string{
		{"http_proxy", s.Node.Proxy.HTTP}, {"https_proxy", s.Node.Proxy.HTTPS}, {"no_proxy", strings.Join(s.noProxy(), ",")},
	} {
		if v[1] != "" {
			variables = append(variables, v[0]+"="+v[1], strings.ToUpper(v[0])+"="+v[1])
		}
	}
	return variables
}

// proxyEnvironmentFile reads the same to a shell, to systemd and to strake-node.
func (s Spec) proxyEnvironmentFile(path string) File {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`")
	text := managed
	for _, variable := range s.proxyEnvironment() {
		name, value, _ := strings.Cut(variable, "=")
		text += name + `="` + escape.Replace(value) + "\"\n"
	}
	return File{Path: path, Content: []byte(text), Mode: 0o600}
}

// shownURL leaves out the user too, since that may be a token.
func shownURL(text string) string {
	u, err := url.Parse(text)
	if at := strings.LastIndex(text, "@"); at >= 0 && (err != nil || u.User == nil) {
		return "***" + text[at:]
	}
	if err != nil || u.User == nil {
		return text
	}
	u.User = nil
	return strings.Replace(u.String(), "//", "//***@", 1)
}

// modeFor keeps a file from other users if one of its URLs has a password.
func modeFor(urls ...string) fs.FileMode {
	if strings.Contains(strings.Join(urls, " "), "@") {
		return 0o600
	}
	return 0o644
}

func proxyPart(s Spec, _ *Facts) Part {
	proxy := s.Node.Proxy
	apt := managed
	for _, scheme := range [][2]string{{"http", proxy.HTTP}, {"https", proxy.HTTPS}} {
		if scheme[1] == "" {
			continue
		}
		apt += fmt.Sprintf("Acquire::%s::Proxy \"%s\";\n", scheme[0], scheme[1])
		for _, name := range s.noProxy() {
			// apt's configuration knows whole names only. Strake's own runs of it get no_proxy as well.
			if plainName.MatchString(name) && !strings.Contains(name, ":") {
				apt += fmt.Sprintf("Acquire::%s::Proxy::%s \"DIRECT\";\n", scheme[0], name)
			}
		}
	}
	return Part{
		Address: s.at("proxy"),
		Fields:  map[string]string{"http": shownURL(proxy.HTTP), "https": shownURL(proxy.HTTPS), "noProxy": strings.Join(s.noProxy(), ",")},
		Files: []File{
			{Path: "/etc/apt/apt.conf.d/90strake-proxy", Content: []byte(apt), Mode: modeFor(proxy.HTTP, proxy.HTTPS)},
			s.proxyEnvironmentFile(agent.ProxyFile),
		},
	}
}
