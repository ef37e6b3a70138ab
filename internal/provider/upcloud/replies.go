package upcloud

import (
	"encoding/json"
	"maps"
	"net/url"
	"os"
	"slices"
	"strconv"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

var (
	// replyPorts are those that replies may come to.
	replyPorts = ports{32768, 65535}
	// outgoingPorts are those that Linux and each of Strake's pod networks give to a call that goes out.
	outgoingPorts = ports{32768, 60999}
)

const nodePortsComment = "NodePorts"

// filtersReplies reports whether a reply gets in only by a rule of its own.
func filtersReplies(settings *v1.UpCloud) bool {
	return *settings.Firewall.Enabled && *settings.Firewall.DenyInbound
}

// replies is the traffic that a server and its pods begin, and what IP itself needs.
func replies(c *config.Cluster, node config.Node) []flow {
	// UpCloud's resolvers.
	resolvers := append([]string{"94.237.127.9", "94.237.40.9", "2a04:3540:53::1", "2a04:3544:53::1"}, node.DNS.Servers...)
	flows := []flow{
		// A resolver picks its own source ports.
		{comment: "DNS", protocol: udp, local: ports{1024, 65535}, remote: port(53), peers: resolvers},
		{comment: "NTP", protocol: udp, local: port(123), remote: port(123)},
		{comment: "DHCP", protocol: udp, local: port(68), remote: port(67), family: client.IPv4},
		{comment: "path MTU", protocol: icmp, icmpType: "3", family: client.IPv4},
		{comment: "neighbours and path MTU", protocol: icmp, family: client.IPv6},
	}
	if !c.Provider.UpCloud.Firewall.DenyOutbound {
		return append(flows,
			flow{comment: "replies", protocol: tcp, local: replyPorts},
			flow{comment: "replies", protocol: udp, local: replyPorts},
			flow{comment: "replies to ping", protocol: icmp, icmpType: "0", family: client.IPv4},
			flow{comment: "replies to traceroute", protocol: icmp, icmpType: "11", family: client.IPv4})
	}
	flows = append(flows,
		flow{comment: "DNS", protocol: tcp, local: replyPorts, remote: port(53), peers: resolvers},
		flow{comment: "NTP", protocol: udp, local: replyPorts, remote: port(123)})
	for _, n := range downloadPorts(c, node) {
		flows = append(flows, flow{comment: downloadsComment, protocol: tcp, local: replyPorts, remote: port(n)})
	}
	return flows
}

// downloadPorts are those of HTTP and HTTPS, and of each server that the file has a node call.
func downloadPorts(c *config.Cluster, node config.Node) []int {
	urls := []string{node.Proxy.HTTP, node.Proxy.HTTPS, c.Bundle.Mirrors.Binaries, c.Bundle.Mirrors.Runtime}
	for _, registry := range slices.AppendSeq([]string{c.Bundle.Mirrors.Images, c.Bundle.Mirrors.OtherImages}, maps.Keys(node.Registries)) {
		urls = append(urls, "//"+registry)
	}
	if c.Bundle.Transfer == v1.TransferDownload {
		urls = append(urls, os.Getenv(bundle.MirrorVariable))
	}
	for _, mirrors := range node.RegistryMirrors {
		urls = append(urls, mirrors...)
	}
	if oidc := c.Kubernetes.APIServer.OIDC; oidc != nil && node.ControlPlane() {
		urls = append(urls, oidc.IssuerURL)
	}
	numbers := []int{80, 443}
	for _, text := range urls {
		if parsed, err := url.Parse(text); err == nil {
			if n, err := strconv.Atoi(parsed.Port()); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(numbers)))
}

// listening is where the file shows that something listens, and a rule for replies might let others in.
func listening(c *config.Cluster, node config.Node) []flow {
	local := nodePorts(c)
	flows := []flow{{comment: nodePortsComment, protocol: tcp, local: local}, {comment: nodePortsComment, protocol: udp, local: local}}
	for _, f := range served(c, node) {
		// A rule for all of these ports trusts its sources, and names no service.
		if part, ok := f.local.within(replyPorts); ok && !f.local.covers(outgoingPorts) {
			flows = append(flows, flow{comment: f.comment, protocol: f.protocol, local: part})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.LoadBalancers)) {
		if b := c.LoadBalancers[name]; selects(b.Pools, b.Nodes, node) && replyPorts.covers(port(b.TargetPort)) {
			flows = append(flows, flow{comment: "loadBalancers." + name, protocol: tcp, local: port(b.TargetPort)})
		}
	}
	return flows
}

// closedOutgoing returns the outgoing ports that are closed for a service's sake, and so hear no reply.
func closedOutgoing(c *config.Cluster, node config.Node) (closed []flow) {
	for _, f := range listening(c, node) {
		part, ok := f.local.within(outgoingPorts)
		if ok && !slices.ContainsFunc(served(c, node), func(open flow) bool {
			return open.reaches(f.protocol, part) && provider.SourceSet(open.peers).ContainsPrefix(allIPv4)
		}) {
			closed = append(closed, flow{comment: f.comment, protocol: f.protocol, local: part})
		}
	}
	return closed
}

// nodePorts is the range that the API server is given, or else its default.
func nodePorts(c *config.Cluster) ports {
	var apiServer struct {
		ExtraArgs []struct{ Name, Value string }
	}
	// The check of the file reports settings of another shape.
	data, _ := json.Marshal(c.Kubernetes.Kubeadm.Cluster["apiServer"])
	_ = json.Unmarshal(data, &apiServer)
	found := ports{30000, 32767}
	for _, arg := range apiServer.ExtraArgs {
		if given, err := utilnet.ParsePortRange(arg.Value); arg.Name == "service-node-port-range" && err == nil && given.Size > 0 {
			found = ports{max(given.Base, 1), given.Base + given.Size - 1}
		}
	}
	return found
}
