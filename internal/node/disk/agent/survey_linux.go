package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

func survey(ctx context.Context, _ *rpc.Call, queries map[string]Query) (Inventory, error) {
	fstab, fstabErr := readTable(fstabFile)
	mounted, mountedErr := readTable(mountedFile)
	guarded, guardedErr := readTable(guardsFile)
	if err := errors.Join(fstabErr, mountedErr, guardedErr); err != nil {
		return Inventory{}, err
	}
	inventory := Inventory{Fstab: fstab.own(), Mounted: mounted.own(), Guarded: guarded.own(), Disks: map[string]Disk{}}
	var dataMounts []string
	for name, query := range queries {
		disk, err := probe(ctx, query, fstab)
		if err != nil {
			// The failure is this disk's alone, so that the host's other facts still arrive.
			disk = Disk{Failure: strings.ReplaceAll(err.Error(), "\n", " ")}
		}
		inventory.Disks[name] = disk
		for i, point := range disk.Points {
			if point.State == Mounted {
				dataMounts = append(dataMounts, query.Mounts[i])
			}
		}
	}
	slices.Sort(dataMounts)
	inventory.Spaces = measure(dataMounts)
	return inventory, nil
}

func probe(ctx context.Context, query Query, fstab table) (disk Disk, err error) {
	mounts, err := readMounts()
	if err != nil {
		return disk, err
	}
	if _, err := os.Stat(query.Path); !errors.Is(err, fs.ErrNotExist) {
		if disk, err = probeDevice(ctx, query.Path, mounts); err != nil {
			return disk, err
		}
	}
	for _, path := range query.Mounts {
		point, err := mounts.point(path)
		if err != nil {
			return disk, err
		}
		point.Guarded, point.Taken = guarded(path), fstab.taken(path)
		disk.Points = append(disk.Points, point)
	}
	disk.Probed = true
	return disk, nil
}

func probeDevice(ctx context.Context, path string, mounts mountTable) (disk Disk, err error) {
	d, err := findDevice(path)
	if err != nil || d.size == 0 {
		return disk, err
	}
	if disk.Identity, err = d.identify(ctx); err != nil {
		return disk, err
	}
	if disk.Usage, err = d.usage(ctx, disk.Identity, mounts); err != nil {
		return disk, err
	}
	// Without CAP_SYS_RESOURCE the kernel does not grow a mounted ext4.
	var capabilities [2]unix.CapUserData
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0])
	disk.GrowsOnline = capabilities[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0
	return disk, os.NewSyscallError("capget", err)
}

// usage finds who uses the disk and its partitions, and how much of each its file system spans.
func (d *device) usage(ctx context.Context, id Identity, mounts mountTable) (map[int]Usage, error) {
	swaps, swapsErr := readSwaps()
	kernel, kernelErr := d.kernelPartitions()
	if err := errors.Join(swapsErr, kernelErr); err != nil {
		return nil, err
	}
	usage, targets := map[int]Usage{}, map[int]string{}
	for _, p := range append(kernel, kernelPartition{Partition{Number: d.number}, d.sys}) {
		holders, err := os.ReadDir(p.sys + "/holders")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		var uses []string
		for _, holder := range holders {
			uses = append(uses, "held by "+holder.Name())
		}
		if swaps.has(p.Number) {
			uses = append(uses, ActiveSwap)
		}
		if i := slices.IndexFunc(mounts, func(m mount) bool { return m.device == p.Number }); i >= 0 {
			targets[p.N] = mounts[i].target
			// Quoting keeps control characters in someone else's path from the user's terminal.
			uses = append(uses, "mounted on "+strings.Trim(strconv.Quote(mounts[i].target), `"`))
		}
		usage[p.N] = Usage{Uses: uses}
	}
	for _, p := range append([]Partition{{}}, id.Entries...) {
		spans, err := d.spans(ctx, p.Start, id.Contents[p.N].Filesystem, targets[p.N])
		if err != nil {
			return nil, err
		}
		usage[p.N] = Usage{Uses: usage[p.N].Uses, Spans: spans}
	}
	return usage, nil
}
