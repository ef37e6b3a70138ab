package plan

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// lostVolumeFields names the PersistentVolumes whose data goes with a node's old machine, and warns of them.
func (p *planner) lostVolumeFields(n *model.Node) (fields []engine.Field) {
	var claims []string
	for _, volume := range p.LocalVolumes[n.Name] {
		if p.outlivesMachine(n, volume.Path) {
			continue
		}
		fate := "(lost)"
		if p.ExistingHosts {
			fate = "(lost to the cluster; the data stays in " + volume.Path + ")"
		}
		claims = append(claims, volume.Claim)
		fields = append(fields, engine.Field{Path: "claim " + volume.Claim, From: volume.Name, To: fate})
	}
	if len(claims) > 0 {
		p.warnf("%s holds the local volumes of the claims %s, which are lost with it. Copy what you need first", n.Name, model.FirstFew(claims))
	}
	return fields
}

// outlivesMachine reports whether what is under a path will be there again on the node's next machine.
func (p *planner) outlivesMachine(n *model.Node, path string) bool {
	// An existing host is its own successor.
	if n.Current == nil || p.ExistingHosts {
		return n.Current != nil
	}
	for name, disk := range n.Disks {
		if disk.Mount != "" && strings.HasPrefix(path+"/", disk.Mount+"/") && slices.ContainsFunc(p.VolumesOf(n.Name, name), p.passesOn) {
			return true
		}
	}
	return false
}
