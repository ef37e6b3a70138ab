package host

import (
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
)

func TestObserve(t *testing.T) {
	w := newMachine(t)
	w.Write("/etc/machine-id", "abc\n")
	w.Sh("mkdir -p /etc/kubernetes/{manifests,pki}; rm -f /usr/{bin,sbin}/{ip,curl,python3,ps,sysctl}; mount -o remount,bind,ro /")
	run := &counter{Caller: w}
	f, err := Observe(t.Context(), run, needsFile.With("/etc"))
	if err != nil {
		t.Fatal(err)
	}
	if run.calls.Load() != 1 || f.Sections[needsFile.Name] != "{}" {
		t.Errorf("%d calls gave the sections %q", run.calls.Load(), f.Sections)
	}
	if f.System != "debian" || f.Release != "12" || f.Arch != runtime.GOARCH || f.Container || f.Hostname != "sandbox" ||
		f.MachineID != "abc" || f.Skew != 0 || f.cores == 0 || f.Memory < 1<<27 || len(f.kubernetesFiles) > 0 {
		t.Errorf("got %+v", f)
	}
	_, err = Observe(t.Context(), w, needsFile.With("/no/such"))
	failsWith(t, err, "/no/such", "cannot read the facts of test.needsFile")
	_, err = Observe(t.Context(), w, touch.With("/run/changed"))
	failsWith(t, err, "this call may only read")
}

func TestOtherSystemsAreRefusedByName(t *testing.T) {
	w := newMachine(t)
	w.Write("/etc/os-release", "ID=\"rocky\"\nVERSION_ID=\"9.4\"\n")
	w.Sh("rm -r /var/lib/dpkg/status /run/systemd/system /usr/bin/{systemctl,dpkg-query}")
	failsWith(t, Check(w.spec.Cluster, []Candidate{{Node: w.spec.Node, Facts: w.facts()}}), "n1: it runs rocky 9.4")
}

func TestSkew(t *testing.T) {
	began := time.Unix(1000, 0)
	for clock, want := range map[int64]time.Duration{1002: 0, 1065: time.Minute, 940: -time.Minute} {
		if got := skew(time.Unix(clock, 0), began, began.Add(5*time.Second)); got != want {
			t.Errorf("a clock at %d is off by %s, want %s", clock, got, want)
		}
	}
}

// link adds a device with addresses to the machine's own network namespace.
func (w *machine) link(device string, addresses ...string) {
	w.t.Helper()
	w.Sh("ip link add " + device + " type bridge; ip link set " + device + " up")
	for _, address := range addresses {
		w.Sh("ip address add " + address + " dev " + device)
	}
}

func TestOneAddressFromTheDeclaredNetwork(t *testing.T) {
	w := newMachine(t)
	w.link("eth0", "10.77.0.11/24", "fd00::11/64")
	w.link("docker0", "172.17.0.1/16")
	w.link("cni0", "10.244.1.1/24")
	choose := func(private string, m provider.Machine, cidr string) string {
		ip, err := NodeAddress(config.Node{Name: "n1", Node: v1.Node{PrivateAddress: private}}, m, cidr, w.facts())
		if err != nil {
			return err.Error()
		}
		return ip.String()
	}
	var none provider.Machine

	if got := choose("", none, ""); got != "10.77.0.11" {
		t.Errorf("beside bridges and IPv6: %s", got)
	}
	w.link("strake.vx", "10.244.1.0/32")
	w.link("eth1", "10.0.2.15/24")
	w.Sh("ip route add default dev eth1")
	for _, c := range []struct {
		private string
		machine provider.Machine
		cidr    string
		want    string
	}{
		{"", none, "", "n1: cannot tell which address is the node's: the host has 10.0.2.15 on eth1, 10.77.0.11 on eth0; set privateAddress or network.cidr"},
		{"", provider.Machine{Address: "10.0.2.15"}, "10.77.0.0/16", "10.77.0.11"},
		{"", provider.Machine{Address: "10.77.0.11"}, "", "10.77.0.11"},
		{"", provider.Machine{Address: "127.0.0.1"}, "", "n1: cannot tell"},
		{"", provider.Machine{PrivateAddress: netip.MustParseAddr("10.0.2.15")}, "", "10.0.2.15"},
		{"10.77.0.11", provider.Machine{PrivateAddress: netip.MustParseAddr("10.0.2.15")}, "", "10.77.0.11"},
		{"10.77.0.12", none, "", "n1: the host does not have the address 10.77.0.12; it has 10.0.2.15 on eth1"},
		{"", none, "fd00::/64", "fd00::11"},
		{"", none, "192.168.0.0/16", "n1: none of the host's addresses is in network.cidr 192.168.0.0/16"},
	} {
		if got := choose(c.private, c.machine, c.cidr); !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}

	w.apply()
	w.Sh("ip address add 10.77.0.5/32 dev eth0")
	if got := choose("", none, "10.77.0.0/16"); got != "10.77.0.11" {
		t.Errorf("with a floating address the node's became %s", got)
	}
}

func TestHostRouteInsideARange(t *testing.T) {
	w := newMachine(t)
	c := testSpec(true).Cluster
	check := func() error { return Check(c, []Candidate{{w.spec.Node, w.facts(), w.spec.Address}}) }
	w.link("eth0", "10.77.0.11/24")
	w.link("cni0", "10.244.1.1/24")
	w.Sh("for to in default 10.0.0.0/8 10.245.0.0/16; do ip route add $to via 10.77.0.1; done; ip route add 10.96.0.0/16 dev eth0")
	if err := check(); err != nil {
		t.Fatal(err)
	}
	w.Sh("ip route add 10.244.7.0/24 via 10.77.0.1; ip route add 10.96.3.4 dev eth0; ip route add fd00:1:2::/48 dev eth0")
	failsWith(t, check(), "n1: its route to 10.244.7.0/24 on eth0 is inside kubernetes.podCIDR 10.244.0.0/16", "10.96.3.4/32")
	c.Kubernetes.PodCIDR = "fd00:1::/32"
	failsWith(t, check(), "its route to fd00:1:2::/48 on eth0")
	if err := Claim(t.Context(), w, Owner{Cluster: "demo", Node: "n1"}); err != nil {
		t.Fatal(err)
	}
	if err := check(); err != nil {
		t.Errorf("on a host of the cluster: %v", err)
	}
}

func TestPortsAndOtherClustersAreSeen(t *testing.T) {
	w := newMachine(t)
	w.Write("/etc/kubernetes/kubelet.conf", "")
	w.Sh(`setsid --fork perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:10250", Listen => 1) or die;
		open H, ">/listening"; sleep' &>/dev/null </dev/null`)
	w.await("/listening")
	failsWith(t, Check(testSpec(true).Cluster, []Candidate{{Node: w.spec.Node, Facts: w.facts()}}),
		"port 10250 is in use", "/etc/kubernetes/kubelet.conf, from a cluster that Strake did not make")
}

func TestCheckReportsEverythingAtOnce(t *testing.T) {
	c := testSpec(true).Cluster
	var hosts []Candidate
	var want []string
	add := func(name string, change func(*Candidate), objections ...string) {
		h := Candidate{Node: config.Node{Name: name, Role: v1.RoleControlPlane}, Facts: &Facts{
			System: "ubuntu", Release: "24.04", Arch: "arm64", MachineID: name, Memory: 2 << 30, cores: 2,
			paths: newNameSet("/run/systemd/system"),
		}}
		change(&h)
		hosts = append(hosts, h)
		for _, objection := range objections {
			want = append(want, name+": "+objection)
		}
	}
	add("good", func(*Candidate) {})
	add("newest", func(h *Candidate) { h.Facts.Release = "26.04" })
	add("unread", func(h *Candidate) { h.Facts = nil })
	add("old", func(h *Candidate) { h.Facts.Release, h.Facts.Arch = "20.04", "riscv64" }, "it runs ubuntu 20.04", "its architecture is riscv64")
	add("small", func(h *Candidate) { h.Facts.Memory, h.Facts.cores = 1<<30, 1 }, "it has 1 core", "it has 1024 MiB")
	add("worker", func(h *Candidate) {
		h.Node.Role, h.Facts.cores, h.Facts.listening = v1.RoleWorker, 1, []int{2379}
	})
	add("busy", func(h *Candidate) { h.Facts.listening = []int{2379} }, "port 2379 is in use")
	add("ours", func(h *Candidate) {
		h.Facts.listening, h.Facts.Owner = []int{2379}, Owner{Cluster: "demo", Node: "ours"}
	})
	add("clone", func(h *Candidate) { h.Facts.MachineID, h.Node.Hostname = "good", "Good" },
		"its host name good is also that of good", "its machine id good is also that of good")
	add("taken", func(h *Candidate) { h.Facts.Owner = Owner{Cluster: "prod", Node: "x"} }, "the host is node x of the cluster prod")
	add("twice", func(h *Candidate) { h.Facts.Owner = Owner{Cluster: "demo", Node: "x"} }, "the host is already this cluster's node x")
	add("astray", func(h *Candidate) { h.Address = netip.MustParseAddr("fd00::1") },
		"the host does not have the address fd00::1", "its address fd00::1 and kubernetes.serviceCIDR")
	add("boxed", func(h *Candidate) {
		h.Facts.Container, h.Facts.paths = true, newNameSet("/run/systemd/system", "/sys/module/ip_vs")
		h.Node.Modules, h.Node.Sysctls = []string{"ip-vs"}, map[string]string{"vm.swappiness": "1", "net.core.somaxconn": "1"}
	}, "it is a container and cannot load the module br_netfilter", "it is a container, and vm.swappiness is shared")

	err := Check(c, hosts)
	failsWith(t, err, want...)
	if got := strings.Count(err.Error(), "\n") + 1; got != len(want) {
		t.Errorf("%d objections, want %d:\n%v", got, len(want), err)
	}
	c.Kubernetes.Kubeadm.Init = v1.Object{"nodeRegistration": map[string]any{"ignorePreflightErrors": []any{"NumCPU", "mem"}}}
	lacks(t, Check(c, hosts).Error(), "small")
}
