// Package image builds the root file systems that local machines start from.
package image

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Keyring holds the keys that Debian's packages are verified with.
const Keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"

// Cloud is the image of the sandbox's simulated servers.
const Cloud = "debian-12-cloud"

//go:embed finish.sh
var finishScript string

type recipe struct {
	suite    string
	packages []string
}

func recipes() map[string]recipe {
	bare := []string{"systemd", "systemd-sysv", "openssh-server", "sudo"}
	full := slices.Concat(bare, strings.Fields(`containerd runc containernetworking-plugins iptables nftables
		iproute2 kmod procps mount ca-certificates tzdata dbus fdisk e2fsprogs xfsprogs btrfs-progs`))
	return map[string]recipe{
		"debian-12":      {"bookworm", full},
		"debian-12-bare": {"bookworm", bare},
		"debian-13":      {"trixie", full},
		"debian-13-bare": {"trixie", bare},
		Cloud:            {"bookworm", slices.Concat(full, []string{"cloud-init", "curl"})},
	}
}

// Names returns the images that a file can name, sorted.
func Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(recipes())), func(name string) bool { return name == Cloud })
}

func (r recipe) arguments() []string {
	return []string{
		"--mode=root", "--format=directory", "--variant=apt", "--keyring=" + Keyring,
		"--dpkgopt=force-unsafe-io",
		"--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-include=/usr/share/man/man[1-9]",
		"--dpkgopt=path-exclude=/usr/share/doc/*", "--dpkgopt=path-include=/usr/share/doc/*/copyright",
		"--dpkgopt=path-exclude=/usr/share/locale/*",
		"--include=" + strings.Join(r.packages, ","), r.suite,
	}
}

// Folder returns where an image is kept. A changed recipe gets another folder, and machines keep the old one.
func Folder(cacheDir, name string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", runtime.GOARCH, recipes()[name].arguments(), finishScript))
	return filepath.Join(cacheDir, "machines", fmt.Sprintf("%s-%x", name, digest[:6]))
}
