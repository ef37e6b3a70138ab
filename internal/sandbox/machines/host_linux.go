package machines

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/provider/local/lock"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/converge"
)

// The contents of a sandbox's folder, beside its namespaces.
const (
	serverFolder = "servers"
	lockFile     = "lock"
)

// Host is this computer, as the sandbox.Machines of one sandbox.
type Host struct {
	folder, image string
	held          *flock.Flock
	report        func(error)
	fabric        *fabric
	names         *names
	servers       *converge.Set[sandbox.Server, *server]
	balancers     *converge.Set[sandbox.Balancer, *balancer]
}

// Prepare checks what machines need of this computer, and builds their image unless the cache has it.
func Prepare(ctx context.Context, cacheDir string, note func(string)) (root string, err error) {
	if os.Geteuid() != 0 {
		return "", errors.New("machines need root: run strake-sandbox with sudo")
	}
	for _, program := range []string{"runc", "ip", "nft"} {
		if _, err := exec.LookPath(program); err != nil {
			return "", fmt.Errorf("machines need %s on PATH: install the packages runc, iproute2 and nftables", program)
		}
	}
	return image.Ensure(ctx, cacheDir, image.Cloud, note)
}

// Isolate has a command start in the namespaces that Open needs, and be told to end when its caller's thread does.
func Isolate(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGTERM}
}

// apart keeps Ctrl-C from a program.
func apart() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// isolated guards the computer's own network and hosts file.
func isolated() bool {
	links, err := net.Interfaces()
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	parents, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/mnt", os.Getppid()))
	up := slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 })
	return err == nil && !up && parents != "" && ours != parents
}

// Open takes over the namespaces of a process that Isolate started. It tells report of what fails in the background.
func Open(ctx context.Context, cacheDir string, report func(error)) (h *Host, err error) {
	if !isolated() {
		return nil, errors.New("machines need new network and mount namespaces, which `strake-sandbox run --machines` makes")
	}
	h = &Host{report: report}
	if h.image, err = Prepare(ctx, cacheDir, func(string) {}); err != nil {
		return nil, err
	}
	if err := h.claim(ctx, filepath.Join(cacheDir, "sandbox")); err != nil {
		return nil, err
	}
	if h.fabric, err = newFabric(h.folder); err != nil {
		return nil, err
	}
	if h.names, err = newNames(h.folder); err != nil {
		return nil, err
	}
	h.servers = converge.New[sandbox.Server](ctx, h.newServer, report)
	h.balancers = converge.New[sandbox.Balancer](ctx, h.newBalancer, report)
	return h, nil
}

// claim makes the sandbox's folder, and clears away those of sandboxes that were killed.
func (h *Host) claim(ctx context.Context, parent string) (err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	if parent, err = filepath.Abs(parent); err != nil {
		return err
	}
	if parent, err = filepath.EvalSymlinks(parent); err != nil {
		return err
	}
	return lock.With(ctx, filepath.Join(parent, lockFile), func() (err error) {
		entries, _ := os.ReadDir(parent)
		for _, entry := range entries {
			if entry.IsDir() {
				if err := sweep(ctx, filepath.Join(parent, entry.Name())); err != nil {
					return fmt.Errorf("clear away an earlier sandbox: %w", err)
				}
			}
		}
		if h.folder, err = os.MkdirTemp(parent, ""); err != nil {
			return err
		}
		h.held = flock.New(filepath.Join(h.folder, lockFile))
		return h.held.Lock()
	})
}

// sweep removes a sandbox's folder and ends its machines, unless the sandbox lives.
func sweep(ctx context.Context, folder string) error {
	held := flock.New(filepath.Join(folder, lockFile))
	if free, err := held.TryLock(); !free {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	defer held.Close()
	dead := &Host{fabric: &fabric{}}
	servers, _ := fs.Glob(os.DirFS(folder), serverFolder+"/*/netns")
	nodes, _ := fs.Glob(os.DirFS(folder), "*/machines/*/machines/*/netns")
	for _, namespace := range append(servers, nodes...) {
		if err := dead.serverIn(filepath.Join(folder, filepath.Dir(namespace))).Remove(ctx); err != nil {
			return err
		}
	}
	return mounts.RemoveAll(folder)
}

// Close takes everything down, one thing at a time. What it cannot is left for the next Open.
func (h *Host) Close() error {
	defer h.held.Close()
	if err := errors.Join(h.balancers.Close(), h.servers.Close(), h.fabric.close()); err != nil {
		return err
	}
	return mounts.RemoveAll(h.folder)
}

// Folder is where local clusters can keep their machines, so that those of a killed sandbox are cleared away too.
func (h *Host) Folder() string { return h.folder }

func (h *Host) diskFile(id string) string { return filepath.Join(h.folder, "disk-"+id) }

// Real is true.
func (h *Host) Real() bool { return true }

// SetServer makes or changes a machine.
func (h *Host) SetServer(want sandbox.Server) { h.servers.Put(want.ID, want) }

// RemoveServer deletes a machine.
func (h *Host) RemoveServer(id string) { h.servers.Remove(id) }

// RemoveDisk erases a disk. A machine that has yet to let go of it has a link of its own to the file.
func (h *Host) RemoveDisk(id string) {
	if err := os.RemoveAll(h.diskFile(id)); err != nil {
		h.report(err)
	}
}

// Converged reports on a machine.
func (h *Host) Converged(id string) error {
	_, _, err := h.servers.Get(id)
	return err
}

// SetBalancer makes or changes a load balancer.
func (h *Host) SetBalancer(want sandbox.Balancer) { h.balancers.Put(want.ID, want) }

// RemoveBalancer deletes a load balancer.
func (h *Host) RemoveBalancer(id string) { h.balancers.Remove(id) }

// Healthy reports on a load balancer's target.
func (h *Host) Healthy(id string, target netip.AddrPort) bool {
	b, found, _ := h.balancers.Get(id)
	return found && b.isHealthy(target)
}
