// Package agent is the part of strake-node that reads and changes data disks. Package disk decides what to change.
//
// Running clusters have what it writes, so these stay as they are: its lines in /etc/fstab, its lists of what it has
// mounted and guarded, and the mark in the last MiB of a volume that it is formatting.
package agent

import (
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
)

const (
	fstabFile = "/etc/fstab"
	// mountedFile lists what Strake mounted since the machine started, in fstab's format. It is how a mount with no
	// line in fstab is known.
	mountedFile = "/run/strake/disks"
	// guardsFile lists the mount points that have a guard, in the same format. It outlasts a restart, as they do.
	guardsFile = "/etc/strake/guarded-mounts"

	// lockFile makes a call wait for other disks, which share fstab, and for a call that outlived its connection.
	lockFile = mountedFile + ".lock"
	// changeTimeout allows for checking and growing a large file system.
	changeTimeout = 2 * time.Hour

	// GuardCommand is the subcommand of strake-node that runs RestoreGuards.
	GuardCommand = "guard-mounts"
)

var (
	// Survey reads Strake's lines, and the disks with these names.
	Survey = rpc.Method[map[string]Query, Inventory]{Name: "disk.survey", Step: "read disks", ReadOnly: true}
	// SurveyLocked is Survey once any change that is under way has ended, and udev has caught up.
	SurveyLocked = rpc.Method[map[string]Query, Inventory]{Name: "disk.survey-locked", Lock: lockFile, Timeout: changeTimeout}
	// Change runs steps in order until one fails. It sends a note before each write.
	Change = rpc.Method[ChangeRequest, rpc.None]{Name: "disk.change", Lock: lockFile, Timeout: changeTimeout}
	// LiftGuards makes every guarded mount point writable again, and removes the list of them.
	LiftGuards = rpc.Method[rpc.None, rpc.None]{
		Name: "disk.lift-guards", Step: "lift the guards of mount points", Lock: lockFile, Timeout: changeTimeout,
	}
)

// ChangeRequest is all that one disk needs.
type ChangeRequest struct {
	// Path is the disk, which must still have this Identity, or else no step runs. With no Path, only the steps that
	// need no disk can run.
	Path     string
	Identity Identity
	Steps    []Step
}

// Step is one action with its arguments.
type Step struct {
	Action Action
	// Partition is a volume's number, or 0 for the whole disk.
	Partition int `json:",omitempty"`
	// Offset and Size are a range of the disk, in bytes.
	Offset, Size int64 `json:",omitempty"`
	// UUID and Filesystem are those of a volume, and Target is its mount point.
	UUID, Filesystem, Target string `json:",omitempty"`
	// Name is that of a program or of a disk. Text is whole lines.
	Name, Text string `json:",omitempty"`
}

// Action is what a Step does.
type Action string

// These actions need no disk.
const (
	// RequireProgram fails unless the program Name is installed.
	RequireProgram Action = "require-program"
	// Unmount unmounts Target, unless another file system than UUID is mounted there.
	Unmount Action = "unmount"
	// SwapOff turns off the swap that has this UUID.
	SwapOff Action = "swap-off"
	// Unguard makes the folder Target writable again.
	Unguard Action = "unguard"
	// RecordMounted makes Text the lines of the disk Name in the list of what Strake has mounted.
	RecordMounted Action = "record-mounted"
	// RecordGuards does the same in the list of guarded mount points.
	RecordGuards Action = "record-guards"
	// RecordFstab does the same in /etc/fstab.
	RecordFstab Action = "record-fstab"
)

// These actions are on the disk as a whole.
const (
	// RequireFree fails if a range has a signature, as a partition that lost its entry and kept its data does.
	RequireFree Action = "require-free"
	// ZeroEnds makes a range blank, by zeroing its first and its last MiB.
	ZeroEnds Action = "zero-ends"
	// MarkRange marks the range of a future partition with UUID, so that it is known for Strake's whatever lay there.
	MarkRange Action = "mark-range"
	// WriteTable writes all partitions at once, from Text in sfdisk's format. It does not tell the kernel.
	WriteTable Action = "write-table"
	// DeleteInKernel takes Partition out of the kernel, which works while others are mounted.
	DeleteInKernel Action = "delete-in-kernel"
	// UpdateInKernel adds Partition to the kernel or resizes it there, which works while others are mounted.
	UpdateInKernel Action = "update-in-kernel"
)

// These actions are on the volume Partition.
const (
	// RequireUnused fails if anything uses the volume, in whichever mount namespace.
	RequireUnused Action = "require-unused"
	// Wipe marks the volume with UUID, and then takes its signatures off.
	Wipe Action = "wipe"
	// Unmark removes the mark.
	Unmark Action = "unmark"
	// Format is Wipe, a new Filesystem with this UUID, and Unmark.
	Format Action = "format"
	// Grow makes Filesystem fill the volume, whether or not it is mounted anywhere.
	Grow Action = "grow"
	// GrowUnmounted grows the ext4 with this UUID where the kernel will not. It unmounts Target, if any, meanwhile.
	GrowUnmounted Action = "grow-unmounted"
	// Mount guards Target, and mounts Filesystem there unless it is so already.
	Mount Action = "mount"
	// SwapOn turns the volume on as swap, unless it is on.
	SwapOn Action = "swap-on"
)
