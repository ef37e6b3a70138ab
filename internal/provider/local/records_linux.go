package local

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/strake-k8s/strake/internal/provider/local/machine"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
)

const (
	// FolderVariable names the environment variable that moves the machines of all clusters elsewhere.
	FolderVariable = "STRAKE_LOCAL_DIR"
	defaultFolder  = "/var/lib/strake-local"

	networkFile    = "network.json"
	machinesFolder = "machines"
	// recordLock is held, across the host, to change a network's or a volume's record, and from choosing a machine's
	// address until its record is written. Whoever also holds a machine, or the turn to tear down, takes that first.
	recordLock = "/run/strake-address.lock"
)

// Records stand for a cloud's tags. Each is written before anything that it describes is made, and removed after all
// of that is gone, so nothing on the host is ever without one.

type networkRecord struct {
	ID string `json:"id"`
	// ClusterID is empty, here and in a machine's record, if an earlier release wrote it.
	ClusterID string       `json:"clusterID"`
	Token     string       `json:"token"`
	Subnet    netip.Prefix `json:"subnet"`
	Egress    bool         `json:"egress"`
	// File is the cluster file that was applied last.
	File string `json:"file,omitempty"`
}

func (r *networkRecord) folder() string {
	if r == nil || r.File == "" {
		return ""
	}
	return filepath.Dir(r.File)
}

type machineRecord struct {
	ID           string     `json:"id"`
	Cluster      string     `json:"cluster"`
	ClusterID    string     `json:"clusterID"`
	Node         string     `json:"node"`
	Pool         string     `json:"pool"`
	ControlPlane bool       `json:"controlPlane"`
	Token        string     `json:"token"`
	Address      netip.Addr `json:"address"`
	Image        string     `json:"image"`
	ImageRoot    string     `json:"imageRoot"`
	User         string     `json:"user"`
	Protected    bool       `json:"protected,omitempty"`

	// Hardware is written after the change is complete, so that an interrupted change is planned again.
	machine.Hardware

	// FirstBoot is here until the machine's root has it, so that any later run can finish the machine.
	FirstBoot *machine.FirstBoot `json:"firstBoot,omitempty"`
	// Erasing marks a machine whose files are no longer whole.
	Erasing bool `json:"erasing,omitempty"`
}

func newID() string {
	id := make([]byte, 6)
	rand.Read(id)
	return hex.EncodeToString(id)
}

// rootFolder returns the folder of all clusters, by the path that the kernel reports for what is in it.
func rootFolder() (string, error) {
	folder, err := filepath.Abs(cmp.Or(os.Getenv(FolderVariable), defaultFolder))
	return resolve(folder), err
}

// resolve follows the symbolic links in as much of a path as exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// readRecord returns nil for a record that is not there.
func readRecord[T any](file string) (*T, error) {
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	record := new(T)
	if err := json.Unmarshal(data, record); err != nil {
		return nil, fmt.Errorf("the record %s is damaged: repair it, or restart this computer and remove its cluster's folder: %w", file, err)
	}
	return record, nil
}

// writeRecord replaces a record atomically and durably. The caller holds a lock that covers it.
func writeRecord[T any](file string, record *T) error {
	data, err := json.MarshalIndent(record, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(file, append(data, '\n'), 0o600)
}

func (l *local) networkFile() string { return filepath.Join(l.folder, networkFile) }

func (l *local) machineFolder(id string) string { return filepath.Join(l.folder, machinesFolder, id) }

func (l *local) machineFile(id string) string { return l.machineFolder(id) + ".json" }

// readFolder returns nothing for a folder that is not there.
func readFolder(folder string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return entries, err
}

// removeEmptyFolders removes the cluster's folder once nothing is left in it. The caller holds the lock.
func (l *local) removeEmptyFolders() {
	// Each fails, as it should, while something is in it.
	_ = os.Remove(filepath.Join(l.folder, volumesFolder))
	_ = os.Remove(l.folder)
	if root := filepath.Dir(l.folder); root == defaultFolder {
		_ = os.Remove(root)
	}
}

func (l *local) readMachines() ([]*machineRecord, error) {
	entries, err := readFolder(filepath.Join(l.folder, machinesFolder))
	if err != nil {
		return nil, err
	}
	var records []*machineRecord
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord {
			continue
		}
		record, err := readRecord[machineRecord](l.machineFile(id))
		if err != nil {
			return nil, err
		}
		if record == nil {
			continue
		}
		// The id becomes the name of folders that are later removed.
		if id == "" || record.ID != id || !record.Address.Is4() {
			return nil, fmt.Errorf("%s is not the record of a machine with the id %q: move it away", l.machineFile(id), id)
		}
		records = append(records, record)
	}
	return records, nil
}
