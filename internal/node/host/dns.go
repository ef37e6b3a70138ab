package host

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/host/agent"
)

const (
	resolvedUnit = agent.ResolvedUnit
	dnsKey       = "dns%2F"
)

// resolver is the content of a resolv.conf.
type resolver struct{ servers, search, options []string }

// resolvers are a host's resolver settings.
type resolvers struct {
	// resolved means that /etc/resolv.conf is in the hands of systemd-resolved.
	resolved bool
	// own is /etc/resolv.conf, or the one that Strake's displaced. upstream is what systemd-resolved forwards to.
	own, upstream resolver
}

func parseResolver(text string) resolver {
	var r resolver
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			r.servers = append(r.servers, words[1])
		case "search", "domain":
			r.search = without(words[1:], []string{"."})
		case "options":
			r.options = append(r.options, words[1:]...)
		}
	}
	return r
}

func parseResolvers(files agent.Resolvers, resolved agent.UnitState) resolvers {
	r := resolvers{own: parseResolver(files.Current), upstream: parseResolver(files.Upstream)}
	r.resolved = (resolved.Active || resolved.Enabled) && (files.LinksUpstream || slices.Contains(r.own.servers, "127.0.0.53"))
	if files.Displaced != nil {
		r.own = parseResolver(*files.Displaced)
	}
	return r
}

func (r resolver) text() []byte {
	text := managed
	for _, server := range r.servers {
		text += "nameserver " + server + "\n"
	}
	if len(r.search) > 0 {
		text += "search " + strings.Join(r.search, " ") + "\n"
	}
	if len(r.options) > 0 {
		text += "options " + strings.Join(r.options, " ") + "\n"
	}
	return []byte(text)
}

func (s Spec) searchDomains() []string {
	return distinct(append([]string{s.Node.DNS.Domain}, s.Node.DNS.Search...))
}

func firstFilled(lists ...[]string) []string {
	for _, list := range lists {
		if len(list) > 0 {
			return list
		}
	}
	return nil
}

// podResolver has no loopback server, which in CoreDNS's pod would be CoreDNS itself.
func (s Spec) podResolver(f *Facts) resolver {
	reachable := func(servers []string) []string {
		return slices.DeleteFunc(slices.Clone(servers), func(server string) bool {
			ip, err := netip.ParseAddr(server)
			return err != nil || ip.IsLoopback() || ip.IsUnspecified() || ip.Zone() != ""
		})
	}
	own := f.resolvers.own
	if f.resolvers.resolved {
		// What an earlier apply gave systemd-resolved is not the host's own.
		given := f.record(dnsKey).Fields
		own = f.resolvers.upstream
		own.servers = without(own.servers, strings.Fields(given["servers"]))
		own.search = without(own.search, strings.Fields(given["search"]))
	}
	// CoreDNS does not start with no server at all. A resolver that the host runs may listen on the node's address.
	servers := firstFilled(reachable(s.Node.DNS.Servers), reachable(own.servers), []string{s.Address.String()})
	return resolver{servers: servers[:min(len(servers), 3)], search: firstFilled(s.searchDomains(), own.search)}
}

func dnsPart(s Spec, f *Facts) Part {
	servers, search := s.Node.DNS.Servers, s.searchDomains()
	p := Part{Address: s.at("dns"), Fields: map[string]string{"servers": strings.Join(servers, " "), "search": strings.Join(search, " ")}}
	if f.resolvers.resolved {
		text := managed + "[Resolve]\n"
		if len(servers) > 0 {
			// ~. sends every name to these servers, and not to those that a link got by DHCP.
			text += "DNS=\nDNS=" + p.Fields["servers"] + "\n"
			search = append(search, "~.")
		}
		text += "Domains=" + strings.Join(search, " ") + "\n"
		p.Files = []File{{Path: "/etc/systemd/resolved.conf.d/strake.conf", Content: []byte(text)}}
		p.Units = []string{resolvedUnit}
		return p
	}

	own := f.resolvers.own
	p.Files = []File{{Path: "/etc/resolv.conf", Content: resolver{firstFilled(servers, own.servers), firstFilled(search, own.search), own.options}.text()}}
	// Each DHCP client would write the file again with its next lease.
	if dir := "/etc/dhcp/dhclient-enter-hooks.d"; f.paths.has(dir) {
		p.Files = append(p.Files, File{Path: dir + "/zz-strake", Content: []byte(managed + "make_resolv_conf() { :; }\n")})
	}
	p.Setup, p.Teardown = steps(agent.HoldResolver.With(true)), steps(agent.HoldResolver.With(false))
	if dir := "/etc/NetworkManager/conf.d"; f.paths.has(dir) {
		p.Files = append(p.Files, File{Path: dir + "/strake.conf", Content: []byte(managed + "[main]\ndns=none\n")})
	}
	return p
}
