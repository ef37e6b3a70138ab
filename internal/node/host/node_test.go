package host

import (
	"os/exec"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/testenv"
)

func kubernetesMachine(t *testing.T) *machine {
	w := newMachine(t)
	w.withKubernetes()
	w.installed(testSpec(true).packages()...)
	w.Stub("apt-get", "exit 1")
	return w
}

func TestSwapIsOffNowAndAtBoot(t *testing.T) {
	w := kubernetesMachine(t)
	const fstab = "# swap none swap sw\n/dev/a / ext4 defaults 0 1\n/swap\\040file\tnone  swap  sw%  0 0\n/ours none swap nofail,x-strake.disk 0 0\n"
	w.Write("/etc/fstab", strings.ReplaceAll(fstab, "%", ""))
	w.Write("/run/strake/disks", "/ours-for-now none swap nofail,x-strake.disk 0 0\n")
	w.Stub("swapoff", `grep -vF "${2// /\\040} " /run/swaps >/run/left; cat /run/left >/run/swaps`)
	w.Sh(`touch /ours /ours-for-now
		printf '%s file 1 0 -2\n' '/swap\040file' /dev/zram0 /ours /ours-for-now >>/run/swaps
		mkdir -p /run/systemd/generator/swap.target.wants /etc/systemd/system/{swap,multi-user}.target.wants
		cd /run/systemd/generator; touch dev-zram0.swap; echo SourcePath=/etc/fstab >ours.swap; ln -s ../{dev-zram0,ours}.swap swap.target.wants/
		cd /etc/systemd/system; touch zramswap.service; ln -s ../zramswap.service multi-user.target.wants/`)
	w.apply()
	w.holds("/etc/fstab", strings.ReplaceAll(fstab, "%", ",noauto,x-strake.off"))
	w.holds("/proc/swaps", "Filename Type Size Used Priority\n/ours file 1 0 -2\n/ours-for-now file 1 0 -2\n")
	if got := w.Sh("cd /etc/systemd/system; grep -l 'ConditionPathExists=!/$' */*.conf"); got != "dev-zram0.swap.d/strake-off.conf\nzramswap.service.d/strake-off.conf\n" {
		t.Errorf("the units that are held off: %q", got)
	}

	w.Sh("echo /dev/b partition 1 0 -2 >>/run/swaps")
	w.repair("swap is on at /dev/b")
	w.Sh("printf '/dev/c none swap' >>/etc/fstab")
	w.repair("/etc/fstab turns on swap at /dev/c")
	w.Sh("cd /etc/systemd/system; touch late.swap; ln -s ../late.swap swap.target.wants/")
	w.repair("late.swap turns on swap at boot")

	w.spec.Node.Swap = v1.SwapKeep
	w.repair("delete swap/n1")
	w.holds("/etc/fstab", strings.ReplaceAll(fstab, "%", "")+"/dev/c none swap defaults\n")
	w.gone("/etc/systemd/system/late.swap.d")
}

func TestCgroupDriverIsReadBack(t *testing.T) {
	w := newMachine(t)
	runtime := w.withKubernetes()
	w.installed(testSpec(true).packages()...)
	w.Write("/etc/containerd/config.toml", "SystemdCgroup = false\n")
	w.apply()
	contains(t, w.Read("/etc/containerd/config.toml"), "SystemdCgroup = true", `sandbox_image = "registry.invalid/pause:3.10"`)

	runtime.cgroupfs.Store(true)
	contains(t, describe(w.plan()), "update runtime/n1: containerd runs without the systemd cgroup driver")
	w.fails("containerd runs without the systemd cgroup driver")
	runtime.cgroupfs.Store(false)
	w.apply()
	w.Sh("rm /run/containerd/containerd.sock")
	contains(t, describe(w.plan()), "containerd does not answer")
}

func TestRuntimeWaitsForContainerd(t *testing.T) {
	w := newMachine(t)
	runtime := w.withKubernetes()
	w.installed(w.spec.packages()...)
	runtime.refusals.Store(3)
	w.apply()
	if left := runtime.refusals.Load(); left > 0 {
		t.Errorf("containerd was asked %d times", 3-left)
	}
}

func TestPodsGetNoLoopbackResolver(t *testing.T) {
	w := kubernetesMachine(t)
	w.unit(resolvedUnit)
	w.Sh("systemctl enable --now " + resolvedUnit)
	w.Write("/etc/resolv.conf", "nameserver 127.0.0.53\n")
	w.Write("/run/systemd/resolve/resolv.conf", "nameserver 127.0.0.53\nnameserver 10.77.0.2\nnameserver ::1\nsearch dhcp.invalid\n")
	w.apply()
	w.holds(PodResolvConf, managed+"nameserver 10.77.0.2\nsearch dhcp.invalid\n")

	w.Write("/run/systemd/resolve/resolv.conf", "nameserver 127.0.0.53\nsearch .\n")
	w.repair(PodResolvConf)
	w.holds(PodResolvConf, managed+"nameserver 10.77.0.11\n")

	w.spec.Node.DNS = v1.DNS{Servers: []string{"127.0.0.1", "10.77.0.53"}, Search: []string{"b.invalid"}, Domain: "a.invalid"}
	w.apply()
	w.holds(PodResolvConf, managed+"nameserver 10.77.0.53\nsearch a.invalid b.invalid\n")
	contains(t, w.Read("/etc/systemd/resolved.conf.d/strake.conf"), "\nDNS=127.0.0.1 10.77.0.53\nDomains=a.invalid b.invalid ~.\n")
	w.holds("/etc/resolv.conf", "nameserver 127.0.0.53\n")

	w.spec.Node.DNS = v1.DNS{}
	w.repair("delete dns/n1")
	w.holds("/run/sandbox/active/"+resolvedUnit, "")
}

func TestDNSWithoutResolved(t *testing.T) {
	w := newMachine(t)
	w.Write("/run/resolvconf/resolv.conf", "nameserver 10.77.0.1\nsearch dhcp.invalid\noptions edns0\n")
	w.Write("/etc/dhcpcd.conf", "interface eth0\n")
	w.Sh("ln -sf ../run/resolvconf/resolv.conf /etc/resolv.conf; mkdir -p /etc/dhcp/dhclient-enter-hooks.d /etc/NetworkManager/conf.d")
	w.spec.Node.DNS.Servers = []string{"10.77.0.53"}
	w.apply()
	w.holds("/etc/resolv.conf", managed+"nameserver 10.77.0.53\nsearch dhcp.invalid\noptions edns0\n")
	contains(t, w.Sh("cat /etc/dhcpcd.conf /etc/dhcp/*/* /etc/NetworkManager/*/*"), "nohook resolv.conf", "make_resolv_conf", "dns=none")

	w.spec.Node.DNS = v1.DNS{Search: []string{"a.invalid"}}
	w.repair("servers: 10.77.0.53 -> ")
	w.holds("/etc/resolv.conf", managed+"nameserver 10.77.0.1\nsearch a.invalid\noptions edns0\n")

	w.spec.Node.DNS = v1.DNS{}
	w.apply()
	if got := w.Sh("readlink /etc/resolv.conf; cat /etc/dhcpcd.conf"); got != "../run/resolvconf/resolv.conf\ninterface eth0\n" {
		t.Errorf("after the removal: %q", got)
	}
}

func TestKernel(t *testing.T) {
	w := kubernetesMachine(t)
	w.Sh("mkdir /sys/module/overlay")
	w.spec.Node.Modules = []string{"nfs"}
	w.apply()
	calls := w.Calls()
	contains(t, calls, "modprobe -- vxlan", "modprobe -- nfs")
	lacks(t, calls, "modprobe -- overlay", "apt-get")
	w.holds("/etc/modules-load.d/strake.conf", managed+"overlay\nbr_netfilter\nvxlan\nnfs\n")
	w.Sh("echo 0 >/proc/sys/net/ipv4/ip_forward")
	w.repair("net.ipv4.ip_forward is 0, not 1")
	w.Sh("rmdir /sys/module/nfs")
	w.repair("the module nfs is not loaded")
}

func TestSysctlsReachTheKernel(t *testing.T) {
	w := newMachine(t)
	w.spec.Node.Sysctls = map[string]string{"net.ipv4.ip_local_port_range": "20000  30000"}
	w.apply()
	w.holds("/proc/sys/net/ipv4/ip_local_port_range", "20000\t30000\n")
	w.spec.Node.Sysctls = map[string]string{"net.ipv4.ip_forward": "$(touch /ran)"}
	w.fails("the kernel does not accept net.ipv4.ip_forward = $(touch /ran)")
	w.spec.Node.Sysctls = map[string]string{"net.no.such": "1"}
	w.fails("this kernel has no setting net.no.such")
	w.gone("/ran")
	if got := agent.SysctlPath("net.ipv4.conf.eth0/7.rp_filter"); got != agent.SysctlPath("net/ipv4/conf/eth0.7/rp_filter") {
		t.Errorf("a device with a dot gives %s", got)
	}
}

func TestContainerLeavesTheKernelAlone(t *testing.T) {
	w := kubernetesMachine(t)
	w.Write("/run/systemd/container", "strake\n")
	w.Write("/etc/fstab", "/dev/b none swap sw 0 0\n")
	w.Sh("echo /dev/b partition 1 0 -2 >>/run/swaps")
	w.spec.Node.Modules, w.spec.Node.Sysctls = []string{"nfs"}, map[string]string{"vm.swappiness": "1"}
	w.apply()
	lacks(t, w.Calls(), "modprobe", "swapoff")
	w.holds("/etc/fstab", "/dev/b none swap sw 0 0\n")
	w.holds(sysctlFile, managed+"net.bridge.bridge-nf-call-iptables = 1\nnet.ipv4.ip_forward = 1\n")
	w.holds("/run/sandbox/enabled/"+sysctlUnit, "")
	contains(t, w.Read("/etc/containerd/config.toml"), "restrict_oom_score_adj = true", "disable_apparmor = true")
	limit := strings.TrimSpace(w.Sh("awk '/open files/ { print $5 }' /proc/1/limits"))
	contains(t, w.Read("/etc/systemd/system/containerd.service.d/strake.conf"), "ExecStartPre=\n", "LimitNOFILE="+limit+"\n")

	testenv.Program(t, "systemd-analyze")
	if out := w.Sh("systemd-analyze verify --man=no /etc/systemd/system/{containerd.service," + sysctlUnit + "} 2>&1"); strings.Contains(out, "strake") {
		t.Errorf("systemd objects: %s", out)
	}
}

func TestProxyAndMirrors(t *testing.T) {
	w := kubernetesMachine(t)
	const proxy = "http://user:hunter2$(a)`b`'@proxy.invalid:3128"
	w.spec.Node.Proxy = v1.Proxy{HTTP: proxy, HTTPS: "http://user:hunter2@proxy.invalid", NoProxy: []string{"apt.invalid"}}
	w.spec.NoProxy = []string{"10.96.0.0/16"}
	w.spec.Node.RegistryMirrors = map[string][]string{"docker.io": {"https://a.invalid", "https://b.invalid/v2/hub"}}
	w.service("a", v1.Service{Script: `printf %s "$http_proxy $NO_PROXY" >/seen`})
	plan := describe(w.plan())
	contains(t, plan, "https:  -> http://***@proxy.invalid")
	lacks(t, plan, "hunter2")
	w.apply()
	w.holds("/seen", proxy+" localhost,127.0.0.1,::1,10.96.0.0/16,apt.invalid")
	contains(t, w.Sh("apt-config dump"), `Acquire::http::Proxy "`+proxy+`"`, `Acquire::https::Proxy::apt.invalid "DIRECT"`)
	if got := w.Sh("find /etc/apt /etc/containerd /etc/systemd/system /var/lib/strake -type f -perm -o=r -exec grep -l hunter2 {} + || true"); got != "" {
		t.Errorf("anyone can read the password in %s", got)
	}
	contains(t, w.Read("/etc/containerd/certs.d/docker.io/hosts.toml"),
		"[host.\"https://a.invalid\"]\n  capabilities = [\"pull\", \"resolve\"]\n\n", "override_path = true")

	w.spec.Node.Proxy, w.spec.Node.RegistryMirrors = v1.Proxy{}, nil
	w.repair("delete proxy/n1", "update runtime/n1")
	w.gone("/etc/containerd/certs.d", "/etc/containerd/proxy.env", "/etc/systemd/system/containerd.service.d")
}

// containerd only prints the configuration here, and does not serve.
func TestContainerdReadsItsConfiguration(t *testing.T) {
	containerd := testenv.Program(t, "containerd")
	for _, container := range []bool{false, true} {
		dump := exec.CommandContext(t.Context(), containerd, "--config", "/dev/stdin", "config", "dump")
		dump.Stdin = strings.NewReader(string(runtimePart(testSpec(true), &Facts{Container: container}).Files[0].Content))
		out, err := dump.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		contains(t, string(out), "SystemdCgroup = true", "registry.invalid/pause:3.10", "/opt/cni/bin", "/etc/containerd/certs.d")
		if got := strings.Contains(string(out), "restrict_oom_score_adj = true"); got != container {
			t.Errorf("in a container: %v, but restrict_oom_score_adj: %v", container, got)
		}
	}
}

func TestCleanLeavesTheHostAsItWas(t *testing.T) {
	w := kubernetesMachine(t)
	w.Write("/etc/fstab", "/dev/b none swap sw 0 0\nUUID=1 /data ext4 x-strake.disk 0 2\n")
	w.Write("/etc/containerd/config.toml", "theirs")
	w.Write("/opt/cni/bin/loopback", "theirs")
	w.Sh("mkdir -p /etc/sysctl.d /etc/modules-load.d; hostname before")
	const snapshot = `hostname; cd /; find etc opt usr/local/bin -printf '%p %y %m %u %l\n' | sort; cat etc/{hosts,hostname,fstab,resolv.conf,containerd/config.toml}`
	before := w.Sh(snapshot)

	owner := Owner{Cluster: "demo", Node: "n1"}
	if err := Claim(t.Context(), w, owner); err != nil || w.facts().Owner != owner {
		t.Fatalf("claim: %v", err)
	}
	failsWith(t, Claim(t.Context(), w, Owner{Cluster: "dem", Node: "n1"}), "another cluster has claimed this host", "demo")
	w.spec.Node.DNS.Servers = []string{"10.77.0.53"}
	w.spec.Extra = []Part{{Address: "agent/n1", Teardown: steps(needsFile.With("/may-go"))}}
	w.apply()
	if got := w.Sh("cat /opt/cni/bin/loopback; readlink /opt/cni/bin/bridge"); got != "theirs/usr/lib/cni/bridge\n" {
		t.Errorf("the plugins are %q", got)
	}
	w.Write("/opt/strake/kubernetes/kubelet", "")
	w.Sh("ln -s /opt/strake/kubernetes/kubelet /usr/local/bin/strake-test; ln -s /opt/strake/crictl.yaml /etc/strake-test")

	failsWith(t, Clean(t.Context(), nil, w), "remove agent/n1", "/may-go")
	if w.facts().Owner != owner {
		t.Error("a host that is not clean lost its owner")
	}
	w.Write("/may-go", "")
	for range 2 {
		if err := Clean(t.Context(), nil, w); err != nil {
			t.Fatal(err)
		}
	}
	w.gone(Dir)
	if after := w.Sh(snapshot); after != before {
		t.Errorf("gained %q, lost %q", without(strings.Split(after, "\n"), strings.Split(before, "\n")),
			without(strings.Split(before, "\n"), strings.Split(after, "\n")))
	}
}

func TestCleanSparesADiskBelowItsFolders(t *testing.T) {
	w := newMachine(t)
	w.Sh("mkdir -p /opt/strake/data; mount -t tmpfs disk /opt/strake/data; echo kept >/opt/strake/data/file; touch /opt/strake/ours")
	if err := Clean(t.Context(), nil, w); err != nil {
		t.Fatal(err)
	}
	w.holds("/opt/strake/data/file", "kept\n")
	w.gone("/opt/strake/ours")
}
