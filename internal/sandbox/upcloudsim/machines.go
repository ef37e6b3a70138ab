package upcloudsim

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// publish describes a server to the machine behind it.
func (s *Sim) publish(one *server) {
	if !s.sb.Machines.Real() {
		return
	}
	machine := sandbox.Server{
		ID: one.uuid, Running: one.next == started && one.booted, Hostname: one.hostname, User: one.user, Keys: one.keys, UserData: []byte(one.userData),
	}
	for _, l := range one.links {
		switch {
		case l.kind == "private":
			machine.Interfaces = append(machine.Interfaces, sandbox.Interface{Network: l.network, Address: l.address})
		case l.kind == "public" && l.address.Addr().Is4():
			machine.Interfaces = append(machine.Interfaces, sandbox.Interface{Network: sandbox.Internet, Address: l.address, Firewall: one.filter()})
		}
	}
	for _, disk := range s.disksOf(one) {
		if !disk.cloned {
			serial := strings.ReplaceAll(disk.uuid, "-", "")
			machine.Disks = append(machine.Disks, sandbox.Disk{ID: disk.uuid, Link: "virtio-" + serial[:20], Bytes: int64(disk.size) << 30})
		}
	}
	s.sb.Machines.SetServer(machine)
}

// dnsName is the real one's, but under a domain that leads nowhere.
func (b *balancer) dnsName(i int) string {
	return fmt.Sprintf("lb-%s-%d.upcloudlb.invalid", strings.ReplaceAll(b.uuid, "-", ""), i+1)
}

// publishBalancer has it forward from its public address, once it runs.
func (s *Sim) publishBalancer(b *balancer) {
	if !s.sb.Machines.Real() {
		return
	}
	forwarder := sandbox.Balancer{
		ID: b.uuid, Listeners: map[uint16][]netip.AddrPort{},
		Interface: sandbox.Interface{Network: b.network.uuid, Address: b.private[0], Public: b.public},
	}
	public := ""
	for i, n := range b.networks {
		if n.Type == "public" {
			forwarder.Hostname, public = b.dnsName(i), n.Name
		}
	}
	for _, f := range b.frontends {
		if b.state != running || b.status != started || !f.listensOn(public) {
			continue
		}
		port := uint16(f.Port)
		forwarder.Listeners[port] = nil
		for _, m := range b.backends[index(b.backends, f.Backend)].Members {
			if m.Enabled {
				forwarder.Listeners[port] = append(forwarder.Listeners[port], netip.AddrPortFrom(parseAddress(m.IP), uint16(m.Port)))
			}
		}
		forwarder.Interface.Firewall.In = append(forwarder.Interface.Firewall.In, f.filter()...)
	}
	s.sb.Machines.SetBalancer(forwarder)
}

// filter does with packets what the frontend's first rule does with connections.
func (f *frontend) filter() (rules []sandbox.Rule) {
	to := sandbox.Rule{Protocol: 6, DestinationPorts: sandbox.Ports{First: uint16(f.Port), Last: uint16(f.Port)}}
	for _, r := range f.Rules {
		for _, m := range r.Matchers {
			spared := to
			spared.Source = sandbox.Within(m.prefix())
			rules = append(rules, spared)
		}
		to.Drop = true
		rules = append(rules, to)
	}
	return rules
}
