package upcloud

import (
	"fmt"
	"maps"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

// UpCloud's firewall has to admit anyone to the ports for replies, since it cannot tell a reply from a new connection.
// A filter on each node can, and drops the new connections there that the file does not allow.
const (
	filterService = "upcloud-replies"
	filterTable   = "inet strake_replies"
	filterFile    = "/etc/strake-replies.nft"
	filterUnit    = "strake-replies.service"
)

const filterUnitText = `[Unit]
Description=Drop new connections to the ports that UpCloud's firewall keeps open for replies
DefaultDependencies=no
After=local-fs.target nftables.service
Wants=network-pre.target
Before=network-pre.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/nft -f ` + filterFile + `
ExecStop=-/usr/sbin/nft delete table ` + filterTable + `

[Install]
WantedBy=multi-user.target
`

// addFilters gives each node the filter as one of its services, which plans then set up, check and remove like any other.
func (k *checker) addFilters() {
	if !filtersReplies(k.Provider.UpCloud) {
		return
	}
	for i, node := range k.Nodes {
		if _, taken := node.Services[filterService]; taken {
			k.Node(node.Name).At("services", filterService).Failf("%s is the name of a service that Strake adds on UpCloud: choose another", filterService)
		}
		// Nodes of one pool may share a map.
		services := map[string]v1.Service{filterService: {
			Packages: []string{"nftables"},
			Files: map[string]v1.File{
				filterFile:                          {Content: new(filterRules(k.Cluster, node))},
				"/etc/systemd/system/" + filterUnit: {Content: new(filterUnitText)},
			},
			Units: []string{filterUnit},
			Check: "nft list table " + filterTable + " >/dev/null",
		}}
		maps.Copy(services, node.Services)
		k.Nodes[i].Services = services
	}
}

// filterRules returns the input of nft that replaces the filter. It acts before addresses are translated, so it also
// covers NodePorts and pods' host ports.
func filterRules(c *config.Cluster, node config.Node) string {
	// None of these comes over a public interface.
	inside := flow{peers: []string{
		c.Network.CIDR, c.Kubernetes.PodCIDR, "10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fe80::/10",
	}}
	var accepts strings.Builder
	for _, f := range append([]flow{inside}, served(c, node)...) {
		match := ""
		if part, ok := f.local.within(replyPorts); ok {
			match = fmt.Sprintf("%s dport %s ", f.protocol, span(fmt.Sprint(part.first), fmt.Sprint(part.last)))
		} else if f.protocol != "" {
			continue
		}
		for _, r := range provider.SourceSet(f.peers).Ranges() {
			family := "ip"
			if r.From().Is6() {
				family = "ip6"
			}
			fmt.Fprintf(&accepts, "    %s saddr %s %saccept\n", family, span(r.From().String(), r.To().String()), match)
		}
	}
	return fmt.Sprintf(`add table %[1]s
delete table %[1]s
table %[1]s {
  chain prerouting {
    type filter hook prerouting priority mangle;
    iifname "lo" accept
%[2]s    tcp dport %[3]d-%[4]d tcp flags & (syn | ack) == syn drop
    udp dport %[3]d-%[4]d ct state new drop
  }
}
`, filterTable, &accepts, replyPorts.first, replyPorts.last)
}

// filterCommands load the filter at a server's first boot, before anything listens. The service takes over from there.
func filterCommands(node config.Node) [][]string {
	rules := node.Services[filterService].Files[filterFile].Content
	if rules == nil {
		return nil
	}
	// A template that lacks nft must still boot, so that the service can install it.
	const script = `if command -v nft >/dev/null; then printf %s "$1" | nft -f -; fi`
	return [][]string{once(filterService, script, *rules)}
}
