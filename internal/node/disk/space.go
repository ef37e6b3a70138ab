package disk

import (
	"slices"

	"github.com/strake-k8s/strake/internal/node/disk/agent"
	"github.com/strake-k8s/strake/internal/node/host"
)

// Space is how much room one file system has.
type Space = agent.Space

// Spaces returns that of the host's root, of Kubernetes' folders, and of each mounted data disk.
func Spaces(f *host.Facts) []Space {
	// The section was written by this release's own strake-node.
	found, _ := host.SectionIn(f, agent.Survey)
	return found.Spaces
}

// FreeForEtcd returns the bytes that are free beside etcd's data, if the host has that.
func FreeForEtcd(f *host.Facts) (free int64, known bool) {
	for _, space := range Spaces(f) {
		if slices.Contains(space.Paths, agent.EtcdDir) {
			return space.Bytes.Free, true
		}
	}
	return 0, false
}

// Level says how full a file system is.
type Level int

// The levels, from good to bad.
const (
	Roomy Level = iota
	// Filling has under 15% free, where a kubelet deletes images and has little left before it evicts pods.
	Filling
	// Full has under 2% free, and little by any measure.
	Full
)

// BytesLevel judges a file system's bytes. Of a shared one, most is others' data, so a small share of it can be plenty.
func BytesLevel(space Space, shared bool) Level { return level(space.Bytes, gib, shared) }

// InodesLevel is BytesLevel for inodes. A file system that has no fixed number of them reports none, and is Roomy.
func InodesLevel(space Space, shared bool) Level { return level(space.Inodes, 10_000, shared) }

func level(room agent.Room, little int64, shared bool) Level {
	// As in df, what only root may use counts as neither.
	total := float64(room.Used) + float64(room.Free)
	switch free := float64(room.Free); {
	case free < 0.02*total && room.Free < little:
		return Full
	case free < 0.15*total && (!shared || room.Free < 5*little):
		return Filling
	}
	return Roomy
}
