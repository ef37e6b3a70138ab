// Package guest builds and boots a Debian 13 virtual machine, for the tests that need a kernel of their own.
package guest

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/test/lab"
)

// The two ends of the guest's link.
const (
	Address     = "10.89.0.2"
	hostAddress = "10.89.0.1"
)

// Image is the folder with a guest's disk, kernel, initrd and SSH key.
type Image string

func (i Image) path(name string) string { return filepath.Join(string(i), name) }

// Key returns the path of the private key that root logs in with.
func (i Image) Key() string { return i.path("key") }

// packages has all that the tests install, since the guest reaches no Debian mirror.
func packages() []string {
	const (
		system = "linux-image-cloud-amd64 initramfs-tools systemd-sysv udev dbus kmod procps iproute2 openssh-server sudo"
		disks  = "fdisk e2fsprogs xfsprogs"
		// What `make demo` installs.
		demo = "runc nftables mmdebstrap debian-archive-keyring"
	)
	var file config.Cluster
	file.Bundle.From = v1.FromUpstream
	all := slices.Concat(strings.Fields(system+" "+disks+" "+demo), host.RequiredPackages(&file))
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// files are written over Debian's. None loads a module or sets a sysctl: the tests need a stock system.
func files() map[string]string {
	return map[string]string{
		"etc/hostname":    "guest\n",
		"etc/hosts":       "127.0.0.1 localhost\n127.0.1.1 guest\n",
		"etc/fstab":       "LABEL=root / ext4 defaults 0 0\n",
		"etc/resolv.conf": "nameserver " + hostAddress + "\n",
		"etc/systemd/network/eth0.network": "[Match]\nName=eth0\n[Network]\nAddress=" + Address + "/24\nGateway=" + hostAddress +
			"\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n",
	}
}

// An initrd with only the root disk's modules is quick to build, and to unpack under emulation.
const (
	setupHook = `mkdir -p "$1/etc/initramfs-tools/conf.d" "$1/usr/share/initramfs-tools/modules.d"
printf 'MODULES=list\nRESUME=none\n' >"$1/etc/initramfs-tools/conf.d/guest"
printf '%s\n' virtio_pci virtio_blk ext4 >"$1/usr/share/initramfs-tools/modules.d/guest"`
	customizeHook = `chroot "$1" systemctl enable systemd-networkd.service
chroot "$1" systemctl mask apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service`
)

func bootstrapArguments() []string {
	return []string{
		"--mode=root", "--format=directory", "--variant=apt", "--keyring=" + image.Keyring, "--dpkgopt=force-unsafe-io",
		"--setup-hook=" + setupHook, "--customize-hook=" + customizeHook, "--include=" + strings.Join(packages(), ","), "trixie",
	}
}

// location returns where the image is kept. A changed recipe gets another folder.
func location() (Image, error) {
	tools := os.Getenv("STRAKE_TOOLS")
	if tools == "" {
		return "", errors.New("STRAKE_TOOLS is not set: run this with `make test-vm`")
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q", bootstrapArguments(), files()))
	return Image(filepath.Join(tools, "vm", fmt.Sprintf("debian-13-%x", digest[:6]))), nil
}

// Find returns the image that Build has made.
func Find() (Image, error) {
	built, err := location()
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(string(built)); err != nil {
		return "", fmt.Errorf("the guest is not built, which `make test-vm` does first: %w", err)
	}
	return built, nil
}

// Build makes the image unless it is there. It needs root, and reaches deb.debian.org.
func Build(ctx context.Context, note func(string)) error {
	if _, err := Find(); err == nil {
		return nil
	}
	if runtime.GOARCH != "amd64" || os.Geteuid() != 0 {
		return errors.New("building the guest takes root on amd64")
	}
	built, err := location()
	if err != nil {
		return err
	}
	note("Building the guest in " + string(built))
	scratch := built + ".unfinished"
	if err := errors.Join(os.RemoveAll(string(scratch)), os.MkdirAll(string(scratch), 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(string(scratch))
	if err := scratch.fill(ctx); err != nil {
		return err
	}
	return os.Rename(string(scratch), string(built))
}

func (i Image) fill(ctx context.Context) error {
	root := i.path("root")
	bootstrap := exec.CommandContext(ctx, "mmdebstrap", append(bootstrapArguments(), root)...)
	// Its mounts and children end with it, so that removing the root can never reach this computer's /dev.
	bootstrap.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if _, err := lab.Output(bootstrap); err != nil {
		return err
	}
	for name, content := range files() {
		// One that is a link must not be followed out of the root.
		path := filepath.Join(root, name)
		if err := errors.Join(os.RemoveAll(path), os.WriteFile(path, []byte(content), 0o644)); err != nil {
			return err
		}
	}
	for _, command := range [][]string{
		{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", i.Key()},
		{"install", "-D", "-m", "600", i.Key() + ".pub", filepath.Join(root, "root/.ssh/authorized_keys")},
		{"cp", filepath.Join(root, "vmlinuz"), filepath.Join(root, "initrd.img"), string(i)},
		{"chmod", "755", root},
	} {
		if err := run(ctx, command...); err != nil {
			return err
		}
	}
	return errors.Join(MakeDisk(ctx, i.path("disk"), "root", root), os.RemoveAll(root))
}

// MakeDisk writes a sparse disk with an ext4 file system that holds a copy of a folder.
func MakeDisk(ctx context.Context, path, label, folder string) error {
	// The guest would otherwise spend emulated time on zeroing what is zero already.
	return run(ctx, "mkfs.ext4", "-q", "-L", label, "-E", "lazy_itable_init=0,lazy_journal_init=1", "-d", folder, path, "16G")
}

func run(ctx context.Context, command ...string) error {
	_, err := lab.Output(exec.CommandContext(ctx, command[0], command[1:]...))
	return err
}
