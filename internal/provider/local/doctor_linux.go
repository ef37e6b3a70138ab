package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/provider/local/kmod"
	"github.com/strake-k8s/strake/internal/provider/local/loop"
	"github.com/strake-k8s/strake/internal/provider/local/network"
)

const orNoEgress = ", or set `egress: false` under provider.local"

// finding says good if ok, and otherwise bad with its remedy.
func finding(subject string, ok bool, good, bad, remedy string) provider.Finding {
	if ok {
		return provider.Finding{Subject: subject, Detail: good}
	}
	return provider.Finding{Subject: subject, Detail: bad, Remedy: remedy}
}

func program(name string) provider.Finding {
	path, err := exec.LookPath(name)
	return finding(name, err == nil, path, "it is not on PATH", "install it, with `apt-get install "+name+"` on Debian or Ubuntu")
}

// module checks that a kernel module is loaded or can be. later says how it then comes to be loaded.
func module(ctx context.Context, name string, loaded bool, later string) provider.Finding {
	if loaded {
		return provider.Finding{Subject: name, Detail: "loaded"}
	}
	err := kmod.Available(ctx, name)
	return finding(name, err == nil, "not loaded yet: "+later, fmt.Sprintf("machines need this kernel module, and it cannot be loaded here (%v)", err),
		"install kmod and the running kernel's modules; in a container, run `modprobe "+name+"` on its host")
}

// essentials are the checks that also refuse a plan. c is nil where there is no file.
func essentials(ctx context.Context, c *config.Cluster) []provider.Finding {
	findings := []provider.Finding{program("runc")}
	if c == nil || c.InstallsKubernetes() {
		findings = append(findings, module(ctx, network.BridgeModule, network.FiltersBridges(), "apply loads it"))
	}
	if c == nil || wantsEgress(c) {
		findings = append(findings, finding("IP forwarding", network.Forwards(), "on",
			"egress needs it, and it would make this computer a router, which Strake leaves to you", "run `sysctl -w net.ipv4.ip_forward=1`"+orNoEgress))
	}
	return findings
}

func doctor(ctx context.Context, env provider.Env) []provider.Finding {
	c, root := env.Cluster, needRoot() == nil
	findings := []provider.Finding{finding("root", root, "yes", "the local provider needs it", "run Strake with sudo")}
	findings = append(findings, essentials(ctx, c)...)
	findings = append(findings, cgroups(), storage())
	filesystems, _ := os.ReadFile("/proc/filesystems")
	findings = append(findings, module(ctx, "overlay", slices.Contains(strings.Fields(string(filesystems)), "overlay"), "the kernel loads it on first use"))
	if c == nil || slices.ContainsFunc(imagesOf(c), func(name string) bool { _, built := image.Find(env.CacheDir, name); return !built }) {
		findings = append(findings, program("mmdebstrap"), finding("Debian's keys", exists(image.Keyring), image.Keyring,
			"an image cannot be verified without "+image.Keyring, "install the package debian-archive-keyring"))
	}
	if c != nil && slices.ContainsFunc(c.Nodes, func(node config.Node) bool { return len(node.Disks) > 0 }) {
		findings = append(findings, finding("loop devices", exists(loop.Control), loop.Control,
			"disks need "+loop.Control, "run `modprobe loop`"))
	}
	if !root {
		return findings
	}
	if c != nil {
		findings = append(findings, inotifyFinding(c))
	}
	findings = append(findings, kernelNetwork())
	if c == nil || wantsEgress(c) {
		resolvers := network.Resolvers(network.ResolverFiles())
		findings = append(findings, firewall(ctx), finding("resolvers", len(resolvers) > 0, strings.Trim(fmt.Sprint(resolvers), "[]"),
			"this computer names none that a machine could reach", "add an IPv4 one that is not on loopback to /etc/resolv.conf, or set dns.servers"+orNoEgress))
		if c != nil && !slices.ContainsFunc(c.Nodes, func(node config.Node) bool { return len(node.DNS.Servers) == 0 }) {
			findings[len(findings)-1] = provider.Finding{Subject: "resolvers", Detail: "from the file"}
		}
	}
	return findings
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func cgroups() provider.Finding {
	version, wanted := "version 1", []string{"cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids"}
	has := func(controller string) bool { return exists(filepath.Join(cgroup.Root, controller, "cgroup.procs")) }
	if cgroup.Unified() {
		list, _ := os.ReadFile(filepath.Join(cgroup.Root, "cgroup.controllers"))
		version, wanted = "version 2", []string{"cpu", "cpuset", "memory", "pids"}
		has = func(controller string) bool { return slices.Contains(strings.Fields(string(list)), controller) }
	}
	missing := slices.DeleteFunc(wanted, has)
	return finding("cgroups", len(missing) == 0, version, version+" lacks the controllers "+strings.Join(missing, ", "),
		"boot with cgroup_enable=NAME for each; in a container, have the host delegate them")
}

func storage() provider.Finding {
	const remedy = "set " + FolderVariable + " to a writable folder on ext4, xfs or btrfs"
	folder, err := rootFolder()
	if err != nil {
		return provider.Finding{Subject: "storage", Detail: err.Error(), Remedy: remedy}
	}
	var stat unix.Statfs_t
	for at := folder; unix.Statfs(at, &stat) != nil && at != "/"; {
		at = filepath.Dir(at)
	}
	if stat.Type == unix.OVERLAYFS_SUPER_MAGIC || stat.Type == unix.NFS_SUPER_MAGIC || stat.Flags&unix.ST_RDONLY != 0 {
		return provider.Finding{Subject: "storage", Detail: folder + " is on a file system that cannot hold an overlay's changes", Remedy: remedy}
	}
	const gibibyte = 1 << 30
	free := float64(stat.Bavail) * float64(stat.Bsize) / gibibyte
	detail := fmt.Sprintf("%s has %.1f GiB free", folder, free)
	return finding("storage", free >= 2, detail, detail, "free some space, or "+remedy)
}

func kernelNetwork() provider.Finding {
	const subject = "kernel networking"
	missing, err := network.Probe()
	if err != nil {
		return provider.Finding{Subject: subject, Detail: err.Error(), Remedy: "run Strake on the host itself, or in a privileged container"}
	}
	return finding(subject, len(missing) == 0, "bridge, veth, vxlan, nftables", "the kernel lacks "+strings.Join(missing, ", "),
		"run `modprobe -a "+strings.Join(missing, " ")+"`, or boot a kernel that has them")
}

func firewall(ctx context.Context) provider.Finding {
	const subject, links = "firewall", network.LinkPrefix
	dropping, err := network.Dropping()
	if err != nil {
		return provider.Finding{Subject: subject, Detail: err.Error(), Remedy: "run `modprobe nf_tables`"}
	}
	var chains, commands []string
	for _, chain := range dropping {
		chains = append(chains, chain)
		// Rules that nft puts into iptables' own table can make it unreadable to iptables.
		if chain == "ip filter FORWARD" {
			commands = append(commands, "iptables -I FORWARD -i "+links+"+ -j ACCEPT", "iptables -I FORWARD -o "+links+"+ -j ACCEPT")
		} else {
			commands = append(commands, "nft insert rule "+chain+` iifname '"`+links+`*"' accept`, "nft insert rule "+chain+` oifname '"`+links+`*"' accept`)
		}
	}
	// Asked only if its table is there, since asking would load it.
	if tables, _ := os.ReadFile("/proc/net/ip_tables_names"); strings.Contains(string(tables), "filter") {
		rules, _ := exec.CommandContext(ctx, "iptables-legacy", "-S", "FORWARD").Output()
		if strings.Contains(string(rules), "-P FORWARD DROP") && !strings.Contains(string(rules), links) {
			chains = append(chains, "FORWARD of iptables-legacy")
			commands = append(commands, "iptables-legacy -I FORWARD -i "+links+"+ -j ACCEPT", "iptables-legacy -I FORWARD -o "+links+"+ -j ACCEPT")
		}
	}
	return finding(subject, len(chains) == 0, "it forwards", "the machines' egress is dropped by the chain "+strings.Join(chains, " and "),
		"run `"+strings.Join(commands, "; ")+"`"+orNoEgress)
}
