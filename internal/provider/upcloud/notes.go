package upcloud

import (
	"fmt"
	"net"
	"net/netip"
	"slices"

	"go4.org/netipx"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// placeholder is what the starter file has for the user's address.
const placeholder = "192.0.2.1"

func (u *upcloud) warnings(nodes []config.Node, services map[string]service) (warnings []string) {
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	for _, s := range u.sortedServers() {
		switch s.State {
		case client.Maintenance:
			warnf("UpCloud has the server of %s in maintenance. Whatever changes it waits for that to end", s.label(nodeLabel))
		case client.Faulty:
			warnf("UpCloud reports a fault in the server of %s, and allows no change until it has repaired that", s.label(nodeLabel))
		}
	}
	if len(nodes) == 0 {
		return warnings
	}
	// This rule is known only from users' reports, so it is a warning.
	if names := u.overlapped(); len(names) > 0 {
		warnf("%s overlaps the private network %s in %s, which UpCloud is known to refuse: set another network.cidr",
			u.Cluster.Network.CIDR, phrase(names), u.settings.Zone)
	}
	warnings = slices.Concat(warnings, u.volumeWarnings(nodes), balancerWarnings(services), u.replyWarnings(nodes))
	if !*u.settings.Firewall.Enabled {
		warnf("the firewall is not enabled, so every port of every server is open to the world, whatever access and firewall say")
		return warnings
	}
	warnings = append(warnings, u.exposureWarnings(nodes)...)
	if warning := u.lockout(nodes); warning != "" {
		warnf("%s. To get back in, correct access.ssh and run `strake apply --until infrastructure`", warning)
	} else if len(u.servers) == 0 {
		warnings = append(warnings, provider.ExampleWarnings(u.Cluster.Access.SSH)...)
	}
	return warnings
}

func (u *upcloud) volumeWarnings(nodes []config.Node) (warnings []string) {
	for _, storage := range u.unownedStorages() {
		if node, stays := nodeOf(storage, nodes); !u.needsDeleteStep(storage, true, nodes) && (!stays || !u.passesOn(storage, node)) {
			warnings = append(warnings, describeVolume(storage)+" is on no server and is still billed. If its data is not needed, delete it in UpCloud")
		}
	}
	for _, storage := range u.storages {
		if u.retention(storage).Lifted() {
			warnings = append(warnings, describeVolume(storage)+" was kept, and the file now lifts that with `keep: false`: "+
				"the node has it with its data after this apply, and loses it when its server is next deleted")
		}
	}
	return warnings
}

func balancerWarnings(services map[string]service) (warnings []string) {
	for _, r := range services[fileService] {
		if len(r.sources) == 0 && len(r.nodes) > 0 {
			warnings = append(warnings, fmt.Sprintf("the load balancer %s admits nobody: give its nodes a firewall rule for port %d, "+
				"whose IPv4 sources it then admits", r.name, r.targetPort))
		}
	}
	return warnings
}

// replyWarnings say where the rules of this plan keep replies from calls that go out.
func (u *upcloud) replyWarnings(nodes []config.Node) (warnings []string) {
	if !filtersReplies(u.settings) {
		return nil
	}
	for _, node := range nodes {
		for _, f := range closedOutgoing(u.Cluster, node) {
			warning := fmt.Sprintf("%s is closed to others on a port from %d to %d, so an outbound connection that happens to use that port gets no reply: "+
				"move it to a port outside that range", f.comment, outgoingPorts.first, outgoingPorts.last)
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
			}
		}
	}
	lowReplies := func(r client.Rule) bool { return r.Comment == downloadsComment && r.DestinationPortFirst == 1024 }
	if !slices.ContainsFunc(u.sortedServers(), func(s *server) bool { return slices.ContainsFunc(s.rules, lowReplies) }) {
		return warnings
	}
	narrows := fmt.Sprintf("the firewall stops admitting replies to ports below %d", replyPorts.first)
	switch u.Cluster.Kubernetes.CNI {
	case v1.CNICalico, v1.CNIFlannel:
		warnings = append(warnings, narrows+". Pods' connections to the internet may time out until addon/pod-network has been updated too, so apply all layers")
	case v1.CNINone:
		warnings = append(warnings, narrows+". Your pod network has to masquerade to ports from there up, or pods' connections to the internet time out")
	}
	return warnings
}

func (u *upcloud) kept() (kept []string) {
	for _, storage := range u.storages {
		if u.retention(storage).Keep() {
			kept = append(kept, describeVolume(storage)+", which has keep")
		}
	}
	for _, volume := range u.foreignVolumes() {
		kept = append(kept, volume+", which Strake did not make")
	}
	return kept
}

// foreignVolumes names those on the cluster's servers that neither Strake nor Kubernetes made.
func (u *upcloud) foreignVolumes() (names []string) {
	made := map[string]bool{}
	for _, volume := range slices.Concat(u.storages, u.left.volumes) {
		made[volume.UUID] = true
	}
	for _, s := range u.sortedServers() {
		for _, device := range s.Storage.Devices {
			if device.Type == "disk" && !made[device.Storage] {
				names = append(names, fmt.Sprintf("the volume %s (%s on %s)", device.Storage, device.Title, s.label(nodeLabel)))
			}
		}
	}
	return names
}

func isPublic(a netip.Addr) bool {
	carriers := netip.MustParsePrefix("100.64.0.0/10")
	return a.Is4() && a.IsGlobalUnicast() && !a.IsPrivate() && !carriers.Contains(a)
}

// publicAddresses returns this computer's. Behind NAT it has none, and Strake asks nobody outside what it is seen as.
func publicAddresses() (public []netip.Addr, err error) {
	all, err := net.InterfaceAddrs()
	for _, address := range all {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && isPublic(prefix.Addr()) {
			public = append(public, prefix.Addr())
		}
	}
	return public, err
}

// lockout says how the rules that this plan sets would keep Strake from the servers, or may.
func (u *upcloud) lockout(nodes []config.Node) string {
	allowed := provider.SourceSet(u.Cluster.Access.SSH)
	if !slices.ContainsFunc(allowed.Ranges(), func(r netipx.IPRange) bool {
		return isPublic(r.From()) || isPublic(r.To()) || r.From().Is4() && r.From().IsUnspecified()
	}) {
		return "access.ssh has no public IPv4 address, so the firewall locks Strake itself out"
	}
	for _, node := range nodes {
		before := admitted(u.serverOf(node.Name))
		if node.Skipped() || before != nil && before.Equal(allowed) {
			continue
		}
		who, from := "this computer's", u.here
		if bastion := node.SSH.Bastion; bastion != nil {
			who, from = "the bastion's", nil
			if address, err := netip.ParseAddr(bastion.Address); err == nil && isPublic(address) {
				from = []netip.Addr{address}
			}
		}
		if len(from) > 0 && !slices.ContainsFunc(from, allowed.Contains) {
			return fmt.Sprintf("access.ssh lacks %s address, %s, so this plan locks Strake itself out", who, from[0])
		}
		if len(from) == 0 && slices.Equal(u.Cluster.Access.SSH, []string{placeholder}) {
			return "access.ssh has only the starter file's " + placeholder + ", so this plan locks Strake itself out"
		}
		if lost := without(before, allowed); len(from) == 0 && len(lost) > 0 {
			return fmt.Sprintf("access.ssh no longer has %s. If Strake connects from there, this plan locks it out", phrase(lost))
		}
	}
	return ""
}

// admitted returns who can reach a server's sshd now, or nil if it has no rules yet.
func admitted(s *server) *netipx.IPSet {
	switch {
	case s == nil || len(s.rules) == 0:
		return nil
	case s.Firewall == client.Off:
		return provider.SourceSet([]string{"0.0.0.0/0"})
	}
	var sources []string
	for _, rule := range s.rules {
		if rule.Direction == in && rule.Comment == sshComment {
			sources = append(sources, rule.SourceFirst+"-"+rule.SourceLast)
		}
	}
	return provider.SourceSet(sources)
}

// without lists the IPv4 ranges that are in a and not in b.
func without(a, b *netipx.IPSet) (ranges []string) {
	var builder netipx.IPSetBuilder
	builder.AddSet(a)
	builder.RemoveSet(b)
	rest, _ := builder.IPSet() // Both are valid.
	for _, r := range rest.Ranges() {
		switch {
		case !r.From().Is4():
		case r.From() == r.To():
			ranges = append(ranges, r.From().String())
		default:
			ranges = append(ranges, r.String())
		}
	}
	return ranges
}
