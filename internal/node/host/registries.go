package host

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
)

const registriesDir = "/etc/containerd/certs.d/"

// useRegistries adds the node's mirrors, logins and CAs to the runtime's part, whose first file is containerd's configuration.
func (s Spec) useRegistries(p *Part) {
	node := s.Node
	plugin := "io.containerd.grpc.v1.cri"
	if s.Runtime.Bundled() {
		plugin = "io.containerd.cri.v1.images"
	}
	for _, name := range sortedSet(slices.Collect(maps.Keys(node.RegistryMirrors)), slices.Collect(maps.Keys(node.Registries))) {
		mirrors, mirrored := node.RegistryMirrors[name]
		mirrors, registry := distinct(mirrors), node.Registries[name]
		if mirrored || registry.CACertificate != "" {
			p.Files = append(p.Files, s.hostsFile(name, mirrors))
		}
		if mirrored {
			for i, mirror := range mirrors {
				mirrors[i] = shownURL(mirror)
			}
			p.Fields["registryMirrors."+name] = strings.Join(mirrors, " ")
		}
		if registry.CACertificate != "" {
			p.Files = append(p.Files, File{Path: caPath(name), Content: []byte(registry.CACertificate)})
			p.Fields["registries."+name+".caCertificate"] = "sha256:" + sum([]byte(registry.CACertificate))[:16]
		}
		// hosts.toml can hold only a fixed header, which a registry that hands out tokens does not take.
		if registry.Username != "" {
			config := &p.Files[0]
			config.Content = fmt.Appendf(config.Content, "\n[plugins.%q.registry.configs.%s.auth]\n  username = %s\n  password = %s\n",
				plugin, tomlString(pullHost(name)), tomlString(registry.Username), tomlString(registry.Password))
			config.Mode, p.Fields["registries."+name+".login"] = 0o600, "set"
		}
	}
}

// pullHost returns the host that containerd calls for a registry's images.
func pullHost(registry string) string {
	if registry == "docker.io" {
		return "registry-1.docker.io"
	}
	return registry
}

func caPath(registry string) string { return registriesDir + registry + "/ca.crt" }

// hostsFile names no server, so containerd falls back on the registry itself.
func (s Spec) hostsFile(name string, mirrors []string) File {
	ca := func(indent, registry string) string {
		if s.Node.Registries[registry].CACertificate == "" {
			return ""
		}
		return indent + "ca = " + tomlString(caPath(registry)) + "\n"
	}
	text := managed + ca("", name)
	if len(mirrors) == 0 {
		// containerd 1 reads no file without this table.
		text += "\n[host]\n"
	}
	for _, mirror := range mirrors {
		text += "\n[host." + tomlString(mirror) + "]\n  capabilities = [\"pull\", \"resolve\"]\n"
		u, err := url.Parse(mirror)
		if err != nil {
			continue
		}
		// containerd appends /v2 to a path unless it is told that the path is complete.
		if text += ca("  ", u.Host); strings.HasPrefix(u.Path, "/v2/") {
			text += "  override_path = true\n"
		}
	}
	return File{Path: registriesDir + name + "/hosts.toml", Content: []byte(text), Mode: modeFor(mirrors...)}
}
