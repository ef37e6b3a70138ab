package host

import (
	"maps"
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
)

func (s Spec) disks() []engine.Address {
	var disks []engine.Address
	for _, name := range slices.Sorted(maps.Keys(s.Node.Disks)) {
		disks = append(disks, s.at("disk", name))
	}
	return disks
}

// waitForDisks keeps a part from writing into a mount point before its disk is mounted there.
func (s Spec) waitForDisks(p *Part, f *Facts) {
	switch p.Address {
	case s.at("users"):
		// An account's home may be anywhere.
		p.Needs = append(p.Needs, s.disks()...)
	case s.at("packages"):
		// Disks need the packages, and installing containerd would start it.
		if len(s.Node.Disks) > 0 && slices.Contains(f.missing(p.Packages), "containerd") && !f.recorded(key(s.at("runtime"), s.Node.Name)) {
			p.Prepare = append(p.Prepare, agent.HoldContainerd.With(true))
		}
	case s.at("runtime"):
		// This part comes after the disks, and has systemd reload before it starts containerd.
		p.Prepare = append(p.Prepare, agent.HoldContainerd.With(false))
	}
}
