package config

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// inherit returns near's settings, with far's where near has none.
func inherit(near, far v1.Settings) v1.Settings {
	return v1.Settings{
		Image:    cmp.Or(near.Image, far.Image),
		Machine:  inheritMachine(near.Machine, far.Machine),
		Tags:     inheritMap(near.Tags, far.Tags),
		Firewall: inheritMap(near.Firewall, far.Firewall),
		UserData: cmp.Or(near.UserData, far.UserData),
		EC2:      inheritEC2(near.EC2, far.EC2),
		SSH:      inheritSSH(near.SSH, far.SSH),
		Liveness: v1.Liveness{
			Address:  cmp.Or(near.Liveness.Address, far.Liveness.Address),
			Port:     cmp.Or(near.Liveness.Port, far.Liveness.Port),
			Interval: cmp.Or(near.Liveness.Interval, far.Liveness.Interval),
			Timeout:  cmp.Or(near.Liveness.Timeout, far.Liveness.Timeout),
		},
		Protect:     cmp.Or(near.Protect, far.Protect),
		Skip:        cmp.Or(near.Skip, far.Skip),
		Labels:      inheritMap(near.Labels, far.Labels),
		Annotations: inheritMap(near.Annotations, far.Annotations),
		Taints:      inheritList(near.Taints, far.Taints),
		TimeZone:    cmp.Or(near.TimeZone, far.TimeZone),
		DNS: v1.DNS{
			Servers: inheritList(near.DNS.Servers, far.DNS.Servers),
			Search:  inheritList(near.DNS.Search, far.DNS.Search),
			Domain:  cmp.Or(near.DNS.Domain, far.DNS.Domain),
		},
		Users:           inheritMap(near.Users, far.Users),
		Swap:            cmp.Or(near.Swap, far.Swap),
		Modules:         inheritList(near.Modules, far.Modules),
		Sysctls:         inheritMap(near.Sysctls, far.Sysctls),
		RegistryMirrors: inheritMap(near.RegistryMirrors, far.RegistryMirrors),
		Proxy: v1.Proxy{
			HTTP:    cmp.Or(near.Proxy.HTTP, far.Proxy.HTTP),
			HTTPS:   cmp.Or(near.Proxy.HTTPS, far.Proxy.HTTPS),
			NoProxy: inheritList(near.Proxy.NoProxy, far.Proxy.NoProxy),
		},
		Disks:    inheritMap(near.Disks, far.Disks),
		Services: inheritMap(near.Services, far.Services),
	}
}

// inheritMachine takes the way of sizing, by type or by cpu and memory, from the nearer level that has one.
func inheritMachine(near, far v1.Machine) v1.Machine {
	if near.Type != "" {
		far.CPU, far.Memory = "", ""
	} else if near.CPU != "" || near.Memory != "" {
		far.Type = ""
	}
	return v1.Machine{
		Type:     cmp.Or(near.Type, far.Type),
		CPU:      cmp.Or(near.CPU, far.CPU),
		Memory:   cmp.Or(near.Memory, far.Memory),
		Arch:     cmp.Or(near.Arch, far.Arch),
		RootDisk: cmp.Or(near.RootDisk, far.RootDisk),
		Spot:     cmp.Or(near.Spot, far.Spot),
	}
}

func inheritSSH(near, far v1.SSH) v1.SSH {
	bastion := cmp.Or(near.Bastion, far.Bastion)
	if near.Bastion != nil && far.Bastion != nil {
		bastion = &v1.Bastion{
			Address:    cmp.Or(near.Bastion.Address, far.Bastion.Address),
			User:       cmp.Or(near.Bastion.User, far.Bastion.User),
			Port:       cmp.Or(near.Bastion.Port, far.Bastion.Port),
			PrivateKey: cmp.Or(near.Bastion.PrivateKey, far.Bastion.PrivateKey),
		}
	}
	return v1.SSH{
		User:          cmp.Or(near.User, far.User),
		InstallerUser: cmp.Or(near.InstallerUser, far.InstallerUser),
		Port:          cmp.Or(near.Port, far.Port),
		PrivateKey:    cmp.Or(near.PrivateKey, far.PrivateKey),
		HostKeys:      cmp.Or(near.HostKeys, far.HostKeys),
		KnownHosts:    cmp.Or(near.KnownHosts, far.KnownHosts),
		Bastion:       bastion,
	}
}

func inheritMap[V any](near, far map[string]V) map[string]V {
	if len(near) == 0 {
		return far
	}
	if len(far) == 0 {
		return near
	}
	merged := maps.Clone(far)
	maps.Copy(merged, near)
	return merged
}

// inheritList tells an empty list, which overrides, from none. Its result is clipped, since nodes share it.
func inheritList(near, far []string) []string {
	if near == nil {
		return slices.Clip(far)
	}
	return slices.Clip(near)
}

// Systems lists the operating systems that a node may run, by the names of their images. The first is the default.
func Systems() []string { return []string{"debian-13", "debian-12", "ubuntu-22.04", "ubuntu-24.04"} }

// complete fills in the defaults of a node that has all that it inherits.
func (l *loader) complete(n Node) Node {
	if l.Managed {
		return n
	}
	// A type has its own architecture.
	if l.honours(FeatureArch) && n.Machine.Type == "" {
		n.Machine.Arch = cmp.Or(n.Machine.Arch, v1.X8664)
	}
	if l.honours(FeatureImage) && n.Image == "" {
		n.Image, n.DefaultImage = Systems()[0], true
	}
	n.Hostname = cmp.Or(n.Hostname, n.Name)
	n.SSH = l.completeSSH(n.SSH)
	n.Liveness.Port = cmp.Or(n.Liveness.Port, n.SSH.Port)
	n.Liveness.Interval = cmp.Or(n.Liveness.Interval, "100ms")
	n.Liveness.Timeout = cmp.Or(n.Liveness.Timeout, "5m")
	n.Swap = cmp.Or(n.Swap, v1.SwapOff)
	return n
}

func (l *loader) completeSSH(s v1.SSH) v1.SSH {
	s.User = cmp.Or(s.User, "root")
	s.Port = cmp.Or(s.Port, 22)
	s.HostKeys = cmp.Or(s.HostKeys, v1.HostKeysKnown)
	if home, err := os.UserHomeDir(); err == nil && s.KnownHosts == "" {
		s.KnownHosts = filepath.Join(home, ".ssh", "known_hosts")
	}
	if s.Bastion != nil {
		s.Bastion = &v1.Bastion{
			Address:    s.Bastion.Address,
			User:       cmp.Or(s.Bastion.User, s.User),
			Port:       cmp.Or(s.Bastion.Port, 22),
			PrivateKey: cmp.Or(s.Bastion.PrivateKey, s.PrivateKey),
		}
	}
	return s
}

// origin is where a node's settings come from. A node that a count made has its pool in place of itself.
type origin struct {
	node, pool, root spot
	named            bool
}

// locate returns where the value at a path of the node was written, or the node itself if it has only a default.
func (o origin) locate(path ...string) spot {
	if len(path) == 0 {
		return o.node.below(o.node.name, o.node.key, nil)
	}
	levels := []spot{o.node, o.pool, o.root.at("defaults")}
	switch path[0] {
	case "ssh":
		levels = append(levels, o.root)
	case "disks", "services", "users", "firewall":
		// Each is taken whole, so a level that has it hides the others.
		for _, level := range levels {
			if len(path) > 1 && level.at(path[0]).entry(path[1]) != nil {
				return level.at(path...)
			}
		}
	}
	for _, level := range levels {
		if at := level.at(path...); at.written() {
			return at
		}
	}
	return o.node.at(path...)
}
