package upcloud

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

// newServerFields shows what a short name or a default comes to, who can reach a new server, and its disks.
func (u *upcloud) newServerFields(node config.Node) []engine.Field {
	if u.catalog == nil || u.serverOf(node.Name) != nil {
		return nil
	}
	template, _ := u.catalog.template(node.Image) // Plan has refused one that is unknown.
	fields := append(sizeFields(&server{}, node), field("image", "", template.Title), field("publicAddress", "", "IPv4, IPv6"))
	for i := range fields {
		fields[i].From = ""
	}
	for _, rule := range u.openPorts(node) {
		fields = append(fields, field("rule", "", rule))
	}
	disks := u.wantedDisks(node)
	for _, name := range slices.Sorted(maps.Keys(disks)) {
		disk, kept := disks[name], name != rootDisk && *node.Disks[name].Keep
		fields = append(fields, field(diskPath(name), "", provider.DiskText(int(disk.Size), disk.Tier, disk.Encrypted == client.Yes, kept)))
	}
	return fields
}

// openPorts says who can open a connection to a server. It leaves out the many rules for replies.
func (u *upcloud) openPorts(node config.Node) (rules []string) {
	if !*u.settings.Firewall.Enabled {
		return []string{"all from everyone"}
	}
	for _, f := range served(u.Cluster, node) {
		what := cmp.Or(f.protocol, "all")
		if f.local != (ports{}) {
			what += " " + span(strconv.Itoa(f.local.first), strconv.Itoa(f.local.last))
		}
		rules = append(rules, what+" from "+strings.Join(f.peers, ", "))
	}
	if !*u.settings.Firewall.DenyInbound {
		rules = append(rules, "all but the ports of SSH and Kubernetes from everyone")
	}
	return rules
}

// sourcesOf returns whom rules let reach a TCP port. The first rule that matches decides, and with none all is let in.
func sourcesOf(rules []client.Rule, number int) (sources []string) {
	everyone := map[string]string{client.IPv4: "0.0.0.0/0", client.IPv6: "::/0"}
	for _, r := range rules {
		local := ports{int(r.DestinationPortFirst), int(r.DestinationPortLast)}
		if r.Direction != in || !(flow{protocol: r.Protocol, local: local}).reaches(tcp, port(number)) {
			continue
		}
		for _, family := range []string{client.IPv4, client.IPv6} {
			if everyone[family] == "" || cmp.Or(r.Family, family) != family {
				continue
			}
			if r.SourceFirst == "" && r.Action == accept {
				sources = append(sources, everyone[family])
			} else if r.Action == accept {
				sources = append(sources, r.SourceFirst+"-"+r.SourceLast)
			}
			if r.SourceFirst == "" && r.SourcePortLast == 0 {
				delete(everyone, family)
			}
		}
	}
	return slices.AppendSeq(sources, maps.Values(everyone))
}

// exposureWarnings compares whom each server's firewall admits now and after the plan.
func (u *upcloud) exposureWarnings(nodes []config.Node) []string {
	var exposure provider.Exposure
	for _, node := range nodes {
		if node.Skipped() {
			continue
		}
		s, rules := u.serverOf(node.Name), rulesOf(u.Cluster, node)
		compare := func(service provider.Service, port int) {
			var before []string
			if s != nil && s.Firewall == client.Off {
				before = provider.Everyone()
			} else if s != nil && !s.unbooted() {
				before = sourcesOf(s.rules, port)
			}
			exposure.Compare(service, node.Name, before, sourcesOf(rules, port))
		}
		if compare(provider.SSH, sshPort); node.ControlPlane() && u.Cluster.InstallsKubernetes() {
			compare(provider.API, config.APIPort)
		}
	}
	return exposure.Warnings()
}
