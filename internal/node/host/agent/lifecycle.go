package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
)

var (
	// AwaitBoot waits, for at most that long, until systemd has finished booting and cloud-init has ended. It changes
	// nothing, but is not ReadOnly: it is an apply's first call to a new host, and so installs strake-node for the rest.
	AwaitBoot = rpc.Method[time.Duration, rpc.None]{Name: "host.awaitBoot", Step: "wait for the boot to end"}
	// InstallSelf is the call for a host that needs nothing but this strake-node.
	InstallSelf = rpc.Method[rpc.None, rpc.None]{Name: "host.installSelf", Step: "install strake-node"}
	// Claim marks a host as a cluster's, and fails on a host of another cluster.
	Claim = rpc.Method[Owner, rpc.None]{Name: "host.claim", Step: "claim the host", Lock: runDir + "/part-owner.lock"}
	// Clean removes Strake's own folders and strake-node, once every part has been undone.
	Clean = rpc.Method[rpc.None, rpc.None]{Name: "host.clean", Step: "remove Strake's files"}
)

const ownerFile = Dir + "/owner"

// Owner is the mark of the cluster that a host belongs to.
type Owner struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// ID tells clusters of one name apart. A host that was claimed before clusters had ids has none.
	ID string `json:"id,omitempty"`
	// Protect keeps the host in its cluster, whatever the state says.
	Protect bool `json:"protect,omitempty"`
}

func readOwner() (owner Owner, err error) {
	content, err := os.ReadFile(ownerFile)
	if errors.Is(err, fs.ErrNotExist) {
		return owner, nil
	}
	if err != nil {
		return owner, err
	}
	if err := json.Unmarshal(content, &owner); err != nil {
		return owner, fmt.Errorf("%s is damaged; remove it if the host belongs to no cluster: %w", ownerFile, err)
	}
	return owner, nil
}

// claim lets a node of the same cluster take a new name.
func claim(_ context.Context, owner Owner) error {
	current, err := readOwner()
	if err != nil {
		return err
	}
	if current != (Owner{}) && (current.Cluster != owner.Cluster || current.ID != "" && current.ID != owner.ID) {
		return errors.New("another cluster has claimed this host: " + line(ownerFile))
	}
	mark, err := json.Marshal(owner)
	if err != nil {
		return err
	}
	return system.WriteFile(ownerFile, append(mark, '\n'), 0o644)
}

func (a agent) awaitBoot(ctx context.Context, call *rpc.Call, limit time.Duration) (rpc.None, error) {
	var noted string
	return rpc.None{}, retry(ctx, limit, 100*time.Millisecond, func() error {
		err := a.stillBooting(ctx)
		if err != nil && err.Error() != noted {
			noted = err.Error()
			call.Notef("%s", noted)
		}
		return err
	})
}

func (a agent) stillBooting(ctx context.Context) error {
	// Strake refuses a host that has no systemd once it has the facts.
	if !hasSystemd() {
		return nil
	}
	switch state, busy, err := a.systemd.State(ctx); {
	case err != nil:
		return fmt.Errorf("systemd is still starting: %w", err)
	case state == "initializing" || state == "starting":
		slices.Sort(busy)
		return errors.New(strings.TrimSuffix("systemd is still starting: "+strings.Join(busy, " "), ": "))
	case state == "stopping":
		return errors.New("the host is shutting down")
	}
	// Asking cloud-init takes most of a second, so it is asked only while it has left no result.
	if resolves("/run/cloud-init/result.json") || resolves("/run/cloud-init/disabled") {
		return nil
	}
	if status, _ := system.Run(ctx, "cloud-init", "status"); strings.Contains(string(status), "running") {
		return errors.New("cloud-init is still running: see /var/log/cloud-init-output.log")
	}
	return nil
}

// deletedSuffix follows the path that /proc shows for a file which has been removed or replaced.
const deletedSuffix = " (deleted)"

// programMissing reports whether this is a temporary copy of strake-node, which runs from a file that has no name.
func programMissing() bool {
	path, _ := os.Readlink("/proc/self/exe")
	// An installed one loses its name too when a call beside this one installs it again.
	return strings.HasSuffix(path, deletedSuffix) && !sameFile(filepath.Dir(path), system.ProgramDir)
}

// installSelf has nothing left to do: any call that is not read-only installs the program before it begins.
func installSelf(context.Context, rpc.None) error { return nil }

// clean removes the owner's mark last, so that one which was cut off can be finished.
func clean(context.Context, rpc.None) error {
	links := errors.Join(removeLinks("/usr/local/bin", "/opt/strake/", ""), removeLinks("/etc", "/opt/strake/", ""))
	if err := errors.Join(links, empty("/opt/strake"), empty(Dir)); err != nil {
		return err
	}
	err := system.Remove(append(glob(runDir+"/part-*", runDir+"/script.*", runDir+"/apt.??????"), ownerFile)...)
	removeEmpty(Dir)
	return err
}

// empty removes a folder, apart from the owner's mark and any disk that is mounted below it.
func empty(root string) error {
	top, err := os.Stat(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var folders []string
	err = filepath.Walk(root+"/", func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil || path == ownerFile:
			return err
		case !info.IsDir():
			return os.Remove(path)
		case statOf(info).Dev != statOf(top).Dev:
			return filepath.SkipDir
		}
		folders = append(folders, path)
		return nil
	})
	slices.Reverse(folders)
	removeEmpty(folders...)
	return err
}

// removeEmpty removes those of the folders that are empty.
func removeEmpty(folders ...string) {
	for _, folder := range folders {
		_ = syscall.Rmdir(folder)
	}
}

// removeLinks removes a folder's links whose targets begin with prefix, unless they are in the folder kept.
func removeLinks(dir, prefix, kept string) error {
	return system.Remove(slices.DeleteFunc(glob(dir+"/*"), func(link string) bool {
		target, _ := os.Readlink(link)
		return !strings.HasPrefix(target, prefix) || filepath.Dir(target) == kept
	})...)
}
