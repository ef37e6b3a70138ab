package local

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

func hardwareOf(node config.Node) machine.Hardware {
	whole := func(bytes int64) int64 { return (bytes + mebibyte - 1) / mebibyte * mebibyte }
	hardware := machine.Hardware{
		Limits: cgroup.Limits{MilliCPU: node.Machine.CPU.Milli(), Memory: whole(node.Machine.Memory.Value())},
		Disks:  map[string]int64{},
		Mounts: node.Mounts,
	}
	for name, disk := range node.Disks {
		hardware.Disks[name] = whole(disk.Size.Value())
	}
	return hardware
}

func (l *local) Compare(node config.Node, m provider.Machine) (engine.Diff, error) {
	seen := l.seen.Load()
	record := seen.machine(m.ID)
	if record == nil {
		return engine.Diff{}, fmt.Errorf("the machine %s of %s has not been observed", m.ID, m.Node)
	}
	if diff := compareImmutable(node, record); diff.Action != engine.None {
		return diff, nil
	}
	if want := hardwareOf(node).Memory; want != record.Memory && !l.cluster.Stopped {
		if err := cgroup.CheckMemory(want, seen.memory[record.ID]); err != nil {
			return engine.Diff{}, err
		}
	}
	return l.withMounts(compareHardware(node, record, attachedTo(record.ID, seen.volumes)), node, record, seen), nil
}

// withMounts adds a change of the shared folders, which a machine gets only as it starts.
func (l *local) withMounts(diff engine.Diff, node config.Node, have *machineRecord, seen *observed) engine.Diff {
	mounted, running := seen.mounted[have.ID]
	fields, reason := l.mountFields(have.Mounts, node.Mounts), "the mounts changed"
	if len(fields) == 0 && running {
		fields, reason = l.mountFields(mounted, node.Mounts), "a folder was unmounted, or made anew on this computer"
	}
	if len(fields) == 0 {
		return diff
	}
	if diff.Action != engine.None {
		reason = diff.Reason + "; " + reason
	}
	diff.Action, diff.Reason, diff.Fields = engine.Update, reason, append(diff.Fields, fields...)
	if running {
		diff.Disruption = "restarts the machine"
	}
	return diff
}

func diffOf(c engine.Comparison, action engine.Action) engine.Diff {
	if len(c.Fields) == 0 {
		return engine.Diff{}
	}
	return engine.Diff{
		Action: action, Reason: strings.Join(c.Subjects, " and ") + " changed", Fields: c.Fields,
		Destructive: action == engine.Replace,
	}
}

// compareImmutable compares what only a new machine can be given.
func compareImmutable(node config.Node, have *machineRecord) engine.Diff {
	if have.Erasing {
		return engine.Diff{Action: engine.Replace, Reason: "its deletion was cut off"}
	}
	var d engine.Comparison
	d.Compare("the image", "image", have.Image, provider.WantedImage(node, have.Image))
	// Only a new machine can be given an account that Strake can log in to.
	d.Compare("the SSH user", "ssh.user", have.User, userOf(node))
	if fixed := fixedAddress(node); fixed.IsValid() {
		d.Compare("the address", "privateAddress", have.Address.String(), fixed.String())
	}
	return diffOf(d, engine.Replace)
}

// compareHardware compares what changes in place. It loses no data: a volume is deleted by a resource of its own.
func compareHardware(node config.Node, have *machineRecord, attached map[string]*volume) engine.Diff {
	var d engine.Comparison
	want := hardwareOf(node)
	d.Compare("the size", "machine.cpu", showCPU(have.MilliCPU), showCPU(want.MilliCPU))
	d.Compare("the size", "machine.memory", showBytes(have.Memory), showBytes(want.Memory))
	names := slices.Concat(slices.Collect(maps.Keys(have.Disks)), slices.Collect(maps.Keys(attached)), slices.Collect(maps.Keys(want.Disks)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		// The record and the volumes disagree after a kill, or where a file was deleted. Either way it is planned again.
		v, from, to := attached[name], have.Disks[name], want.Disks[name]
		switch {
		case v == nil && to > 0:
			from = 0
		case v != nil && to == 0:
			from = cmp.Or(from, v.data.Size(), mebibyte)
		}
		d.Compare("the disks", "disks."+name+".size", showBytes(from), showBytes(to))
		if v != nil && to > 0 {
			d.Compare("the disks", "disks."+name+".keep", strconv.FormatBool(v.Keep), strconv.FormatBool(wantsKeep(node, name)))
		}
	}
	return diffOf(d, engine.Update)
}

func showCPU(milli int64) string {
	if milli == 0 {
		return ""
	}
	return resource.NewMilliQuantity(milli, resource.DecimalSI).String()
}

func showBytes(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}
