package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// volumeRecords has a row, at NODE/DISK, for each data disk that has had a volume, so that one which is gone is not
// taken for a new one. It holds the volume's id once a listing has shown that.
const volumeRecords state.Table[string] = "volume"

func volumeKey(node, disk string) string { return node + "/" + disk }

func volumesByNode(volumes []provider.Volume) map[string][]provider.Volume {
	byNode := map[string][]provider.Volume{}
	for _, v := range slices.SortedFunc(slices.Values(volumes), func(a, b provider.Volume) int {
		return cmp.Or(strings.Compare(a.Disk, b.Disk), strings.Compare(a.ID, b.ID))
	}) {
		byNode[v.Node] = append(byNode[v.Node], v)
	}
	return byNode
}

// volumesOf returns those of one of a node's disks. There are two while its machine is being replaced.
func (w *world) volumesOf(node, disk string) []provider.Volume {
	return filter(w.volumes[node], func(v provider.Volume) bool { return v.Disk == disk })
}

// keeps reports whether a volume outlives its machine: as the file says of that very disk, or else as its mark says.
func (w *world) keeps(v provider.Volume) bool {
	if m := w.member(v.Node); m != nil && m.Disks[v.Disk].Keep != nil {
		return *m.Disks[v.Disk].Keep
	}
	return v.Keep
}

// volumeFields says which of a node's disks come with data from before, and which have lost theirs.
func (p *planner) volumeFields(m *member) (fields []engine.Field) {
	machine := m.site.get().machine.ID
	for _, disk := range slices.Sorted(maps.Keys(m.Disks)) {
		path, volumes := "disks."+disk+".volume", p.volumesOf(m.Name, disk)
		if slices.ContainsFunc(volumes, func(v provider.Volume) bool { return v.Machine != "" && v.Machine == machine }) {
			continue
		}
		if i := slices.IndexFunc(volumes, p.passesOn); i >= 0 {
			fields = append(fields, engine.Field{Path: path, To: volumes[i].ID + ", inherited with its data"})
		} else if id, had := volumeRecords.Get(p.Store, volumeKey(m.Name, disk)); had && len(volumes) == 0 {
			fields = append(fields, engine.Field{Path: path, From: strings.TrimSpace(id + " (lost)"), To: "a new, empty one"})
			p.warnf("%s has lost the volume of its disk %s, and the data on it: it gets an empty one. "+
				"If you have a snapshot, restore the data from it", m.Name, disk)
		}
	}
	return fields
}

// newlyKept returns a disk of a node that has left its pool, whose volume lacks the keep that the pool now asks for.
func (p *planner) newlyKept(m *member) string {
	if p.File.Pools[m.Pool].Count == nil {
		return ""
	}
	for _, v := range p.volumes[m.Name] {
		if disk, inPool := p.File.PoolSettings(m.Pool).Disks[v.Disk]; inPool && !v.Keep && (disk.Keep == nil || *disk.Keep) {
			return v.Disk
		}
	}
	return ""
}

// outgoingVolumeFields says what becomes of the volumes of machines that are deleted, but for those that are inherited.
func (p *planner) outgoingVolumeFields(m *member) (fields []engine.Field) {
	for _, v := range p.volumes[m.Name] {
		_, inFile := m.Disks[v.Disk]
		switch field := (engine.Field{Path: "disks." + v.Disk + ".volume", From: v.ID, To: "(deleted)"}); {
		case !slices.ContainsFunc(m.outgoing, func(s *site) bool { return s.get().machine.ID == v.Machine }):
		case m.site != nil && inFile && p.passesOn(v):
		case p.keeps(v):
			field.To = "(kept)"
			fallthrough
		default:
			fields = append(fields, field)
		}
	}
	return fields
}

// passesOn reports whether a volume goes to the next machine of its node. A marked one is never deleted by a replacement.
func (w *world) passesOn(v provider.Volume) bool { return v.Machine == "" || v.Keep || w.keeps(v) }

// inheritsDisk reports whether a node's next machine takes a volume from its present one, which then has to go first.
func (w *world) inheritsDisk(m *member) bool {
	return m.KeepsDisk() || slices.ContainsFunc(w.volumes[m.Name], func(v provider.Volume) bool { return v.Keep && m.Disks[v.Disk].Size != "" })
}

// fates says what becomes of volumes that no disk of the file takes.
func (w *world) fates(volumes []provider.Volume) string {
	var list []string
	for _, v := range volumes {
		fate := "is deleted"
		if w.keeps(v) {
			fate = "is detached and kept"
		}
		list = append(list, fmt.Sprintf("%s of %s %s", v.ID, v.Node, fate))
	}
	return firstFew(list)
}

// warnOfRenamedDisks tells of nodes that lose one disk and gain another, which is what a rename looks like.
func (p *planner) warnOfRenamedDisks() {
	type rename struct{ from, to string }
	var order []rename
	left := map[rename][]provider.Volume{}
	for _, m := range p.active() {
		added := filter(slices.Sorted(maps.Keys(m.Disks)), func(disk string) bool { return len(p.volumesOf(m.Name, disk)) == 0 })
		for _, v := range p.volumes[m.Name] {
			if _, inFile := m.Disks[v.Disk]; inFile || v.Machine == "" || len(added) == 0 {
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

// rememberVolumes records the volumes that a node will use or that are kept, and forgets those that go.
func (w *world) rememberVolumes() error {
	rows := map[string]string{}
	wanted := func(node, disk string) bool {
		m := w.member(node)
		return m != nil && m.site != nil && m.Disks[disk].Size != ""
	}
	for node, volumes := range w.volumes {
		for _, v := range volumes {
			if wanted(node, v.Disk) || w.keeps(v) {
				rows[volumeKey(node, v.Disk)] = v.ID
			}
		}
	}
	gone := filter(volumeRecords.Keys(w.Store), func(key string) bool {
		node, disk, _ := strings.Cut(key, "/")
		return rows[key] == "" && !wanted(node, disk)
	})
	return errors.Join(volumeRecords.PutAll(w.Store, rows), volumeRecords.Delete(w.Store, gone...))
}

// rememberNewVolumes records the disks that a step has just given a machine.
func (w *world) rememberNewVolumes(machine provider.Machine) error {
	if w.Provider.Adopts {
		return nil
	}
	rows := map[string]string{}
	for disk := range machine.Disks {
		if len(w.volumesOf(machine.Node, disk)) == 0 {
			rows[volumeKey(machine.Node, disk)] = ""
		}
	}
	return volumeRecords.PutAll(w.Store, rows)
}
