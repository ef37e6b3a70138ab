package machine

import (
	_ "embed"
	"maps"
	"os"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/provider/local/cgroup"
)

//go:embed init.sh
var initScript string

// wantedCapabilities are what systemd, the kubelet and ordinary privileged pods use. Those that reach the host's
// kernel, clock, hardware, console or log are left out. CAP_LINUX_IMMUTABLE is for guarding mount points.
func wantedCapabilities() map[string]uintptr {
	return map[string]uintptr{
		"CAP_AUDIT_WRITE": unix.CAP_AUDIT_WRITE, "CAP_BPF": unix.CAP_BPF, "CAP_CHOWN": unix.CAP_CHOWN,
		"CAP_DAC_OVERRIDE": unix.CAP_DAC_OVERRIDE, "CAP_DAC_READ_SEARCH": unix.CAP_DAC_READ_SEARCH,
		"CAP_FOWNER": unix.CAP_FOWNER, "CAP_FSETID": unix.CAP_FSETID, "CAP_IPC_LOCK": unix.CAP_IPC_LOCK,
		"CAP_IPC_OWNER": unix.CAP_IPC_OWNER, "CAP_KILL": unix.CAP_KILL, "CAP_LEASE": unix.CAP_LEASE,
		"CAP_LINUX_IMMUTABLE": unix.CAP_LINUX_IMMUTABLE, "CAP_MKNOD": unix.CAP_MKNOD, "CAP_NET_ADMIN": unix.CAP_NET_ADMIN,
		"CAP_NET_BIND_SERVICE": unix.CAP_NET_BIND_SERVICE, "CAP_NET_BROADCAST": unix.CAP_NET_BROADCAST,
		"CAP_NET_RAW": unix.CAP_NET_RAW, "CAP_PERFMON": unix.CAP_PERFMON, "CAP_SETFCAP": unix.CAP_SETFCAP,
		"CAP_SETGID": unix.CAP_SETGID, "CAP_SETPCAP": unix.CAP_SETPCAP, "CAP_SETUID": unix.CAP_SETUID,
		"CAP_SYS_ADMIN": unix.CAP_SYS_ADMIN, "CAP_SYS_CHROOT": unix.CAP_SYS_CHROOT, "CAP_SYS_NICE": unix.CAP_SYS_NICE,
		"CAP_SYS_PTRACE": unix.CAP_SYS_PTRACE, "CAP_SYS_RESOURCE": unix.CAP_SYS_RESOURCE,
	}
}

// host is what a machine's specification takes from this computer.
type host struct {
	unified      bool
	capabilities []string
	denied       []specs.LinuxDeviceCgroup
}

func readHost() (host, error) {
	denied, err := deniedDevices(os.DirFS("/"))
	found := host{unified: cgroup.Unified(), denied: denied}
	wanted := wantedCapabilities()
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if bounded, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, wanted[name], 0, 0, 0); bounded == 1 {
			found.capabilities = append(found.capabilities, name)
		}
	}
	return found, err
}

func (m Machine) spec(host host, limits cgroup.Limits, disks []disk) specs.Spec {
	mount := func(at, kind, source string, options ...string) specs.Mount {
		return specs.Mount{Destination: at, Type: kind, Source: source, Options: options}
	}
	spec := specs.Spec{
		Version: "1.0.2",
		Root:    &specs.Root{Path: rootFolder},
		// Until systemd reads /etc/hostname. Without it, the machine would begin with the host's.
		Hostname: "localhost",
		Process: &specs.Process{
			Cwd:  "/",
			Args: []string{"/bin/sh", "-c", initScript, "init"},
			// container is how systemd, and systemd-detect-virt, know where they are.
			Env: []string{searchPath, "container=strake"},
			Capabilities: &specs.LinuxCapabilities{
				Bounding: host.capabilities, Effective: host.capabilities, Permitted: host.capabilities,
			},
		},
		Mounts: []specs.Mount{
			mount("/proc", "proc", "proc", "nosuid", "nodev", "noexec"),
			mount("/dev", "tmpfs", "tmpfs", "nosuid", "mode=755"),
			mount("/dev/pts", "devpts", "devpts", "nosuid", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
			mount("/dev/shm", "tmpfs", "shm", "nosuid", "nodev", "mode=1777"),
			// That /sys is read-only also tells systemd not to wait for udev.
			mount("/sys", "sysfs", "sysfs", "nosuid", "nodev", "noexec", "ro"),
			mount("/sys/fs/cgroup", "cgroup", "cgroup", "nosuid", "nodev", "noexec", "rw"),
			mount("/run", "tmpfs", "tmpfs", "nosuid", "nodev", "mode=755"),
			mount("/var", "bind", m.path(varFolder), "bind"),
		},
		Linux: &specs.Linux{
			CgroupsPath: cgroup.Path(m.ID, host.unified),
			Namespaces: []specs.LinuxNamespace{
				{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace},
				{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace},
				{Type: specs.NetworkNamespace, Path: string(m.namespace())},
			},
			// A privileged pod asks for every device, which a cgroup grants only if its parent allows by default.
			Resources: &specs.LinuxResources{
				Devices: append([]specs.LinuxDeviceCgroup{{Allow: true, Access: "rwm"}}, host.denied...),
			},
			MaskedPaths: []string{"/proc/kcore", "/proc/sysrq-trigger"},
		},
	}
	if limits.MilliCPU > 0 {
		spec.Linux.Resources.CPU = &specs.LinuxCPU{Quota: new(limits.Quota()), Period: new(uint64(cgroup.Period))}
	}
	if limits.Memory > 0 {
		spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: &limits.Memory}
	}
	for _, d := range disks {
		spec.Process.Args = append(spec.Process.Args, m.link(d.name)+"="+d.device.Name())
		spec.Linux.Devices = append(spec.Linux.Devices, specs.LinuxDevice{
			Path: "/dev/" + d.device.Name(), Type: "b", FileMode: new(os.FileMode(0o600)),
			Major: int64(unix.Major(d.number)), Minor: int64(unix.Minor(d.number)),
		})
	}
	return spec
}
