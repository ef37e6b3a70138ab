package local

import (
	"fmt"
	"maps"
	"slices"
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
	}
	for name, disk := range node.Disks {
		hardware.Disks[name] = whole(disk.Size.Value())
	}
	return hardware
}

func (l *local) Compare(node config.Node, m provider.Machine) (engine.Diff, error) {
	records := l.seen.Load().machines
	i := slices.IndexFunc(records, func(record *machineRecord) bool { return record.ID == m.ID })
	if i < 0 {
		return engine.Diff{}, fmt.Errorf("the machine %s of %s has not been observed", m.ID, m.Node)
	}
	return compare(node, records[i])
}

func compare(node config.Node, have *machineRecord) (engine.Diff, error) {
	if have.Erasing {
		return engine.Diff{Action: engine.Replace, Reason: "its deletion was cut off"}, nil
	}
	var diff engine.Diff
	var changed []string
	field := func(what, path, from, to string) {
		if from != to {
			diff.Fields, changed = append(diff.Fields, engine.Field{Path: path, From: from, To: to}), append(changed, what)
		}
	}
	conclude := func(action engine.Action) (engine.Diff, error) {
		diff.Action, diff.Reason = action, strings.Join(slices.Compact(changed), " and ")+" changed"
		return diff, nil
	}

	field("the image", "image", have.Image, node.Image)
	// Only a new machine can be given an account that Strake can log in to.
	field("the SSH user", "ssh.user", have.User, userOf(node))
	if fixed := fixedAddress(node); fixed.IsValid() {
		field("the address", "privateAddress", have.Address.String(), fixed.String())
	}
	if len(diff.Fields) > 0 {
		diff.Destructive = true
		return conclude(engine.Replace)
	}

	want := hardwareOf(node)
	field("the size", "machine.cpu", showCPU(have.MilliCPU), showCPU(want.MilliCPU))
	field("the size", "machine.memory", showBytes(have.Memory), showBytes(want.Memory))
	names := slices.AppendSeq(slices.Collect(maps.Keys(have.Disks)), maps.Keys(want.Disks))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		from, to := have.Disks[name], want.Disks[name]
		if to == 0 {
			diff.Destructive, diff.Disruption = true, "deletes a disk and its data"
		} else if to < from {
			return engine.Diff{}, fmt.Errorf("the disk %s of %s cannot shrink from %s to %s: put its size back, or give it a new name to start an empty one",
				name, node.Name, showBytes(from), showBytes(to))
		}
		field("the disks", "disks."+name+".size", showBytes(from), showBytes(to))
	}
	if len(diff.Fields) == 0 {
		return engine.Diff{}, nil
	}
	return conclude(engine.Update)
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
