package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/machine"
)

// A volume is a folder with a record and a data file. The machine that has it holds a hard link to that file, so the
// data never moves, and stays when the machine's folder goes.
const (
	volumesFolder = "volumes"
	volumeFile    = "volume.json"
	dataFile      = "data"
)

type volumeRecord struct {
	ClusterID string `json:"clusterID"`
	Node      string `json:"node"`
	Disk      string `json:"disk"`
	// Token is that of the machine that it was made for.
	Token string `json:"token"`
	// Machine is the id of the last machine that it was given to.
	Machine string `json:"machine"`
	Keep    bool   `json:"keep"`
}

// volume is a data disk as it was read.
type volume struct {
	volumeRecord

	folder string
	data   fs.FileInfo
	// attached says that Machine has it now.
	attached bool
	// unrecorded marks a disk that an earlier release made, and that is still only in its machine's folder.
	unrecorded bool
}

func (v *volume) String() string { return fmt.Sprintf("the volume %s of %s", v.folder, v.Node) }

func (v *volume) write() error {
	return writeRecord(filepath.Join(v.folder, volumeFile), &v.volumeRecord)
}

// newVolume describes a volume for a machine's disk. id tells it from the node's other volumes of that name.
func (l *local) newVolume(of *machineRecord, disk, id string, keep bool) *volume {
	return &volume{
		folder: filepath.Join(l.folder, volumesFolder, of.Node+"."+disk+"."+id),
		volumeRecord: volumeRecord{
			ClusterID: of.ClusterID, Node: of.Node, Disk: disk, Token: of.Token, Machine: of.ID, Keep: keep,
		},
	}
}

// readVolume returns nil for a volume whose record or data is missing.
func readVolume(folder string) (*volume, error) {
	record, err := readRecord[volumeRecord](filepath.Join(folder, volumeFile))
	if err != nil || record == nil {
		return nil, err
	}
	data, err := os.Stat(filepath.Join(folder, dataFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return &volume{volumeRecord: *record, folder: folder, data: data}, err
}

func (l *local) volumeFolders() ([]string, error) {
	parent := filepath.Join(l.folder, volumesFolder)
	entries, err := readFolder(parent)
	var folders []string
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(parent, entry.Name()))
		}
	}
	return folders, err
}

// readVolumes returns the recorded volumes, and the unrecorded disks of machines.
func (l *local) readVolumes(machines ...*machineRecord) ([]*volume, error) {
	folders, err := l.volumeFolders()
	if err != nil {
		return nil, err
	}
	var volumes []*volume
	for _, folder := range folders {
		v, err := readVolume(folder)
		if err != nil {
			return nil, err
		}
		if v != nil {
			held, err := os.Stat(l.machine(&machineRecord{ID: v.Machine}, nil).DiskFile(v.Disk))
			v.attached = err == nil && os.SameFile(held, v.data)
			volumes = append(volumes, v)
		}
	}
	for _, record := range machines {
		files, err := l.machine(record, nil).DiskFiles()
		if err != nil {
			return nil, err
		}
		recorded := attachedTo(record.ID, volumes)
		for _, file := range files {
			if recorded[file.Name()] == nil {
				// No record allows deleting its data, so it gets the default: keep.
				v := l.newVolume(record, file.Name(), record.ID, true)
				v.data, v.attached, v.unrecorded = file, true, true
				volumes = append(volumes, v)
			}
		}
	}
	slices.SortFunc(volumes, func(a, b *volume) int { return cmp.Compare(a.folder, b.folder) })
	return volumes, nil
}

// attachedTo returns the volumes that a machine has, by disk.
func attachedTo(machineID string, volumes []*volume) map[string]*volume {
	attached := map[string]*volume{}
	for _, v := range volumes {
		if v.attached && v.Machine == machineID {
			attached[v.Disk] = v
		}
	}
	return attached
}

// withVolumes runs work on the volumes of a held machine's node, under the lock, once each of its disks has a record.
func (l *local) withVolumes(ctx context.Context, held machine.Held, record *machineRecord, work func([]*volume) error) error {
	return lock.With(ctx, recordLock, func() error {
		volumes, err := l.readVolumes(record)
		if err != nil {
			return err
		}
		volumes = slices.DeleteFunc(volumes, func(v *volume) bool { return v.Node != record.Node || !l.ownsVolume(v) })
		for _, v := range volumes {
			if v.unrecorded {
				v.ClusterID = l.owner.ID
				if err := v.record(held); err != nil {
					return err
				}
			}
		}
		return work(volumes)
	})
}

// record makes a volume of a disk that is only in a machine's folder. A machine that is using it notices nothing.
func (v *volume) record(held machine.Held) error {
	switch other, err := readVolume(v.folder); {
	case err != nil:
		return err
	case other != nil:
		return fmt.Errorf("%s is a copy of %s, where it should be a hard link: move the folder %s away",
			filepath.Join(v.folder, dataFile), held.DiskFile(v.Disk), v.folder)
	}
	if err := v.write(); err != nil {
		return err
	}
	return os.Link(held.DiskFile(v.Disk), filepath.Join(v.folder, dataFile))
}

func wantsKeep(node config.Node, disk string) bool { return *node.Disks[disk].Keep }

func (l *local) retention(v *volume) provider.Retention {
	node, _ := findNode(l.cluster.Nodes, v.Node)
	return provider.RetentionOf(node, v.Disk, v.Keep)
}

func findNode(nodes []config.Node, name string) (config.Node, bool) {
	if i := slices.IndexFunc(nodes, func(n config.Node) bool { return n.Name == name }); i >= 0 {
		return nodes[i], true
	}
	return config.Node{}, false
}

// volumeFor returns the volume that a node's machine has or is to get as a disk, or nil if it needs a new one.
// machineID is "" for a machine that is yet to be made.
func (l *local) volumeFor(node, disk, machineID string, volumes []*volume) (*volume, error) {
	if v := attachedTo(machineID, volumes)[disk]; v != nil {
		return v, nil
	}
	var found *volume
	for _, v := range volumes {
		if v.Node != node || v.Disk != disk || v.Machine != machineID && !l.retention(v).OutlivesMachine() {
			continue
		}
		if found != nil {
			return nil, fmt.Errorf("%s and %s are both the disk %s of %s: move the one that it is not to get out of their folder",
				found.folder, v.folder, disk, node)
		}
		found = v
	}
	return found, nil
}

// attachVolumes gives a machine a volume for each disk of its node, with the mark that the file asks for.
func (l *local) attachVolumes(held machine.Held, record *machineRecord, node config.Node, volumes []*volume) error {
	for _, disk := range slices.Sorted(maps.Keys(node.Disks)) {
		v, err := l.volumeFor(node.Name, disk, record.ID, volumes)
		switch {
		case err != nil:
			return err
		case v == nil:
			v = l.newVolume(record, disk, newID(), false)
		case v.attached && v.Machine != record.ID:
			return fmt.Errorf("%s is still attached to the machine %s: apply again", v, v.Machine)
		case v.attached && v.Keep == wantsKeep(node, disk):
			continue
		}
		v.ClusterID, v.Machine, v.Keep = l.owner.ID, record.ID, wantsKeep(node, disk)
		if err := v.write(); err != nil {
			return err
		}
		if err := held.Lend(disk, filepath.Join(v.folder, dataFile)); err != nil {
			return fmt.Errorf("make the disk %s: %w", disk, err)
		}
	}
	return nil
}

// releaseVolumes deletes those volumes of a stopped machine that go with it, and marks the others as kept.
func (l *local) releaseVolumes(machineID string, volumes []*volume) error {
	var errs []error
	for _, v := range volumes {
		switch {
		case v.Machine != machineID || v.Keep:
		case l.retention(v).OutlivesMachine():
			v.Keep = true
			errs = append(errs, v.write())
		default:
			// The machine's link goes first: on its own, it would pass for an unrecorded disk, and be kept.
			if v.attached {
				if err := os.Remove(l.machine(&machineRecord{ID: machineID}, nil).DiskFile(v.Disk)); err != nil {
					return err
				}
			}
			errs = append(errs, removeVolume(v.folder))
		}
	}
	return errors.Join(errs...)
}

func removeVolume(folder string) error {
	if err := os.RemoveAll(filepath.Join(folder, dataFile)); err != nil {
		return err
	}
	return os.RemoveAll(folder)
}

// deleteVolume deletes an unattached volume, unless its owner has changed or it was marked keep since the plan.
func (l *local) deleteVolume(ctx context.Context, planned *volume) error {
	return lock.With(ctx, recordLock, func() error {
		volumes, err := l.readVolumes()
		if err != nil {
			return err
		}
		for _, v := range volumes {
			switch {
			case v.folder != planned.folder:
			case !l.ownsVolume(v) || v.Keep && !planned.Keep:
				return fmt.Errorf("%s has changed since the plan, so it was not deleted: plan again", v)
			case v.attached:
				return fmt.Errorf("%s is still attached to the machine %s: run the command again", v, v.Machine)
			default:
				if err := removeVolume(v.folder); err != nil {
					return err
				}
			}
		}
		l.removeEmptyFolders()
		return nil
	})
}

// removeUnfinishedVolumes removes the records that a kill left without data. The caller holds the lock.
func (l *local) removeUnfinishedVolumes() error {
	folders, err := l.volumeFolders()
	for _, folder := range folders {
		if _, missing := os.Lstat(filepath.Join(folder, dataFile)); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, removeVolume(folder))
		}
	}
	return err
}
