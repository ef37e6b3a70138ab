package awssim

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// whenConverged runs then once an instance's machine is as it was last described, unless the instance has left a
// state by then. A machine that cannot start ends its instance, as a failed launch does on AWS.
func (r *Region) whenConverged(i *Instance, state string, then func()) {
	if state != "" && !i.in(state) {
		return
	}
	var err error
	if i.user != "" {
		err = r.Sandbox.Machines.Converged(i.ID)
	}
	switch {
	case errors.Is(err, sandbox.ErrPending):
		r.schedule(100*time.Millisecond, func() { r.whenConverged(i, state, then) })
	case err != nil && state == pending:
		i.Reason = &reason{"Server.InternalError", "Server.InternalError: " + err.Error()}
		r.Terminate(i.ID)
	default:
		then()
	}
}

// describeMachines tells the sandbox how every machine and load balancer should be.
func (r *Region) describeMachines() {
	for i := range r.instances.all() {
		if i.user != "" && !i.in(shuttingDown, terminated) {
			r.Sandbox.Machines.SetServer(r.server(i))
		}
	}
	for b := range r.loadBalancers.all() {
		if b.Type == "network" {
			r.Sandbox.Machines.SetBalancer(r.balancer(b))
		}
	}
	for b := range r.classics.all() {
		r.Sandbox.Machines.SetBalancer(r.classicMachine(b))
	}
}

func (r *Region) server(i *Instance) sandbox.Server {
	s := sandbox.Server{ID: i.ID, Running: i.in(pending, running), Hostname: i.hostname, User: i.user, UserData: i.userData}
	if i.key != "" {
		s.Keys = []string{i.key}
	}
	for _, n := range i.Interfaces {
		s.Interfaces = append(s.Interfaces, r.machineInterface(n))
	}
	for _, m := range i.disks {
		if v := r.volumes.byID[m.EBS.Volume]; m.Device != i.RootDevice && m.EBS.Status != "detaching" {
			link := "nvme-Amazon_Elastic_Block_Store_" + strings.Replace(v.ID, "-", "", 1)
			s.Disks = append(s.Disks, sandbox.Disk{ID: v.ID, Link: link, Bytes: int64(v.Size) << 30})
		}
	}
	return s
}

// machineInterface gives a public address effect only where the subnet routes to an internet gateway.
func (r *Region) machineInterface(n *Interface) sandbox.Interface {
	m := sandbox.Interface{Network: n.VPC}
	for _, b := range r.VPC(n.VPC).Blocks {
		if b.CIDR.Contains(n.Address) {
			m.Address = netip.PrefixFrom(n.Address, b.CIDR.Bits())
		}
	}
	if n.Public != nil && r.Public(r.Subnet(n.Subnet)) {
		m.Public = n.Public.Address
	}
	if n.Groups == nil {
		return m // a load balancer without groups
	}
	f := sandbox.Firewall{Stateful: true}
	for _, g := range n.Groups {
		for _, rule := range r.SecurityGroup(g.ID).rules {
			for _, peers := range r.peers(rule) {
				if allow := rule.allowing(); rule.Egress {
					allow.Destination = peers
					f.Out = append(f.Out, allow)
				} else {
					allow.Source = peers
					f.In = append(f.In, allow)
				}
			}
		}
	}
	f.In, f.Out = append(f.In, sandbox.Rule{Drop: true}), append(f.Out, sandbox.Rule{Drop: true})
	m.Firewall = f
	return m
}

// peers returns the IPv4 addresses at a rule's other end. A group stands for its members' private addresses.
func (r *Region) peers(rule *rule) (all []sandbox.Addresses) {
	if cidr, err := netip.ParsePrefix(rule.IPv4); err == nil {
		return []sandbox.Addresses{sandbox.Within(cidr)}
	}
	for _, n := range r.interfaces.where(func(n *Interface) bool { return n.in(rule.peer()) }) {
		all = append(all, sandbox.Addresses{First: n.Address, Last: n.Address})
	}
	return all
}

// allowing returns a firewall rule for its protocol and ports.
func (r *rule) allowing() sandbox.Rule {
	number, _ := strconv.Atoi(r.Protocol)
	allow := sandbox.Rule{Protocol: uint8(max(number, 0)) + map[string]uint8{"icmp": 1, "tcp": 6, "udp": 17, "icmpv6": 58}[r.Protocol]}
	if r.Protocol == "tcp" || r.Protocol == "udp" {
		allow.DestinationPorts = sandbox.Ports{First: uint16(r.From), Last: uint16(r.To)}
	}
	return allow
}

// balancer stands in the first of a load balancer's zones for all of them.
func (r *Region) balancer(b *loadBalancer) sandbox.Balancer {
	m := sandbox.Balancer{ID: b.machine(), Hostname: b.DNS, Interface: r.machineInterface(b.interfaces[0]), Listeners: map[uint16][]netip.AddrPort{}}
	for _, l := range r.listenersOf(b) {
		for _, t := range r.targetGroups.byID[l.Group].targets {
			if zone, to := r.locate(t); l.Protocol != "UDP" && t.state != "draining" && b.reaches(zone, to) {
				m.Listeners[uint16(l.Port)] = append(m.Listeners[uint16(l.Port)], to)
			}
		}
	}
	return m
}
