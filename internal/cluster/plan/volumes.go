package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
)

// volumeFields says which of a node's disks come with data from before, and which have lost theirs.
func (p *planner) volumeFields(n *model.Node) (fields []engine.Field) {
	machine := n.Current.Observed.Instance.ID
	for _, disk := range slices.Sorted(maps.Keys(n.Disks)) {
		path, volumes := "disks."+disk+".volume", p.VolumesOf(n.Name, disk)
		if slices.ContainsFunc(volumes, func(v provider.Volume) bool { return v.Machine != "" && v.Machine == machine }) {
			continue
		}
		if i := slices.IndexFunc(volumes, p.passesOn); i >= 0 {
			fields = append(fields, engine.Field{Path: path, To: volumes[i].ID + ", inherited with its data"})
		} else if id, had := p.Records.Volumes[model.VolumeKey(n.Name, disk)]; had && len(volumes) == 0 {
			fields = append(fields, engine.Field{Path: path, From: strings.TrimSpace(id + " (lost)"), To: "a new, empty one"})
			p.warnf("%s has lost the volume of its disk %s, and the data on it: it gets an empty one. "+
				"If you have a snapshot, restore the data from it", n.Name, disk)
		}
	}
	return fields
}

// newlyKept returns a disk of a node that has left its pool, whose volume lacks the keep that the pool now asks for.
func (p *planner) newlyKept(n *model.Node) string {
	if p.File.Pools[n.Pool].Count == nil {
		return ""
	}
	for _, v := range p.Volumes[n.Name] {
		if disk, inPool := p.File.PoolSettings(n.Pool).Disks[v.Disk]; inPool && !v.Keep && (disk.Keep == nil || *disk.Keep) {
			return v.Disk
		}
	}
	return ""
}

// outgoingVolumeFields says what becomes of the volumes of machines that are deleted, but for those that are inherited.
func (p *planner) outgoingVolumeFields(n *model.Node) (fields []engine.Field) {
	for _, v := range p.Volumes[n.Name] {
		_, inFile := n.Disks[v.Disk]
		switch field := (engine.Field{Path: "disks." + v.Disk + ".volume", From: v.ID, To: "(deleted)"}); {
		case !slices.ContainsFunc(n.Outgoing, func(m *model.Machine) bool { return m.Observed.Instance.ID == v.Machine }):
		case n.Current != nil && inFile && p.passesOn(v):
		case p.Keeps(v):
			field.To = "(kept)"
			fallthrough
		default:
			fields = append(fields, field)
		}
	}
	return fields
}

// passesOn reports whether a volume goes to the next machine of its node. A marked one is never deleted by a replacement.
func (p *planner) passesOn(v provider.Volume) bool { return v.Machine == "" || v.Keep || p.Keeps(v) }

// inheritsDisk reports whether a node's next machine takes a volume from its present one, which then has to go first.
func (p *planner) inheritsDisk(n *model.Node) bool {
	return n.KeepsDisk() || slices.ContainsFunc(p.Volumes[n.Name], func(v provider.Volume) bool { return v.Keep && n.Disks[v.Disk].Size != "" })
}

// fates says what becomes of volumes that no disk of the file takes.
func (p *planner) fates(volumes []provider.Volume) string {
	var list []string
	for _, v := range volumes {
		fate := "is deleted"
		if p.Keeps(v) {
			fate = "is detached and kept"
		}
		list = append(list, fmt.Sprintf("%s of %s %s", v.ID, v.Node, fate))
	}
	return model.FirstFew(list)
}

// warnOfRenamedDisks tells of nodes that lose one disk and gain another, which is what a rename looks like.
func (p *planner) warnOfRenamedDisks() {
	type rename struct{ from, to string }
	var order []rename
	left := map[rename][]provider.Volume{}
	for _, n := range p.active() {
		added := model.Filter(slices.Sorted(maps.Keys(n.Disks)), func(disk string) bool { return len(p.VolumesOf(n.Name, disk)) == 0 })
		for _, v := range p.Volumes[n.Name] {
			if _, inFile := n.Disks[v.Disk]; inFile || v.Machine == "" || len(added) == 0 {
				continue
			}
			r := rename{v.Disk, strings.Join(added, " and ")}
			if left[r] = append(left[r], v); len(left[r]) == 1 {
				order = append(order, r)
			}
		}
	}
	for _, r := range order {
		p.warnf("a disk cannot be renamed: %s starts empty, and of the disk %s, %s. To go on with the data, put the name %[2]s back; "+
			"its `mount` can change", r.to, r.from, p.fates(left[r]))
	}
}
