package config

import (
	"cmp"
	"os"
	"path/filepath"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// Systems lists the operating systems that a node may run, by the names of their images. The first is the default.
func Systems() []string {
	return []string{"debian-13", "debian-12", "ubuntu-22.04", "ubuntu-24.04", "ubuntu-26.04"}
}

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
	node, pool, root location
	named            bool
}

// locate returns where the value at a path of the node was written, or the node itself if it has only a default.
func (o origin) locate(path ...string) location {
	if len(path) == 0 {
		return o.node.below(o.node.name, o.node.key, nil)
	}
	levels := []location{o.node, o.pool, o.root.at("defaults")}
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
