package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// MemoryInUse returns the bytes that a lower limit could take from a running machine only by killing its processes.
// It is 0 under version 1, where the kernel refuses such a limit itself.
func MemoryInUse(id string) int64 { return unreclaimable(filepath.Join(Root, Path(id, true))) }

// unreclaimable is a version 2 cgroup's memory without the caches, which the kernel drops to meet a limit.
func unreclaimable(folder string) int64 {
	current, _ := os.ReadFile(filepath.Join(folder, "memory.current"))
	used, err := strconv.ParseInt(strings.TrimSpace(string(current)), 10, 64)
	if err != nil {
		return 0
	}
	stat, _ := os.ReadFile(filepath.Join(folder, "memory.stat"))
	for line := range strings.Lines(string(stat)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), " "); name {
		case "active_file", "inactive_file", "slab_reclaimable":
			cached, _ := strconv.ParseInt(value, 10, 64)
			used -= cached
		}
	}
	return max(used, 0)
}

// CheckMemory refuses a limit that is below what a machine has in use.
func CheckMemory(limit, inUse int64) error {
	if limit == 0 || limit >= inUse {
		return nil
	}
	const mebibyte = 1 << 20
	return fmt.Errorf("machine.memory cannot go below what the machine is using, or the kernel would kill its processes: "+
		"it uses %dMi, and the file says %dMi. Give it more, or apply `stopped: true` first", (inUse+mebibyte-1)/mebibyte, limit/mebibyte)
}
