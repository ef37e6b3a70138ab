package podnet_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/wait"
)

// rack is a throw-away root with a bridge. Its nodes and pods are network namespaces, and their API is a real one.
type rack struct {
	*sandboxed.Host
	t     *testing.T
	plane *cplane.Plane
}

func newRack(t *testing.T) rack {
	r := rack{Host: sandboxed.New(t), t: t, plane: cplane.Start(t)}
	testenv.Program(t, "/usr/lib/cni/bridge")
	admin, err := kube.Connect(r.plane.Kubeconfig(t, "admin", "system:masters"), nil)
	testenv.Must(t, err)
	testenv.Must(t, admin.EnsureNodeReader(t.Context()))

	// The root has a network of its own, so the API comes in through a socket.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", r.Socket("/run/api.sock"))
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go forward(t.Context(), listener, strings.TrimPrefix(r.plane.Config.Host, "https://"))
	r.Write("/run/haproxy.cfg", "global\n maxconn 100\nlisten api\n bind :6443\n server api /run/api.sock\n")
	r.Sh(`ip link add rack type bridge; ip address add 10.77.0.1/24 dev rack; ip link set rack up
haproxy -D -f /run/haproxy.cfg >/dev/null 2>&1`)
	r.Bring("kubectl", "/usr/local/bin/kubectl")
	return r
}

func forward(ctx context.Context, listener net.Listener, to string) {
	for {
		in, err := listener.Accept()
		if err != nil {
			return
		}
		out, err := new(net.Dialer).DialContext(ctx, "tcp", to)
		if err != nil {
			in.Close()
			continue
		}
		for _, ends := range [][2]net.Conn{{in, out}, {out, in}} {
			go func() { _, _ = io.Copy(ends[0], ends[1]); ends[0].Close() }()
		}
	}
}

func (r rack) register(name, block, address string) {
	r.t.Helper()
	_, err := r.plane.Client.CoreV1().Nodes().Create(r.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: block},
		Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalIP, Address: address},
		}},
	}, metav1.CreateOptions{})
	testenv.Must(r.t, err)
}

func (r rack) unregister(name string) {
	r.t.Helper()
	testenv.Must(r.t, r.plane.Client.CoreV1().Nodes().Delete(r.t.Context(), name, metav1.DeleteOptions{}))
}

// start runs the agent as its unit would. `ip netns exec` lays /etc/netns/NAME over /etc.
func (r rack) start(name, address string) {
	r.t.Helper()
	r.addNode(name, address)
	r.runAgent(name, address, v1.VXLAN{})
}

func (r rack) addNode(name, address string) {
	r.t.Helper()
	config, err := clientcmd.Load(r.plane.Kubeconfig(r.t, "system:node:"+name, "system:nodes"))
	testenv.Must(r.t, err)
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName = "https://10.77.0.1:6443", "localhost"
	}
	kubeconfig, err := clientcmd.Write(*config)
	testenv.Must(r.t, err)
	r.Write("/etc/netns/"+name+"/kubernetes/kubelet.conf", string(kubeconfig))
	r.Sh(fmt.Sprintf(`mkdir -p /etc/{cni,kubernetes} /etc/netns/%[1]s/cni
ip netns add %[1]s; ip link add %[1]s master rack up type veth peer name eth0 netns %[1]s
ip -n %[1]s address add %[2]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up
ip netns exec %[1]s unshare --mount sh -c 'mount -t proc proc /proc; echo 1 >/proc/sys/net/ipv4/ip_forward'`, name, address))
}

func part(name, address string, settings v1.VXLAN) host.Part {
	return podnet.Part(name, netip.MustParseAddr(address), v1.Kubernetes{PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/16", VXLAN: settings})
}

// inNode returns a command that runs script with the node's own network, runtime folder and list of PCI drivers.
func inNode(name, script string) string {
	return fmt.Sprintf("ip netns exec %s bash -c %s", name, remote.Quote(fmt.Sprintf(`mkdir -p /run/strake-pod-network /run/%[1]s/{agent,bus}
mount --bind /run/%[1]s/agent /run/strake-pod-network; mount --bind /run/%[1]s/bus /sys/bus
`, name)+script))
}

// runAgent starts or restarts the agent, with rounds that come sooner.
func (r rack) runAgent(name, address string, settings v1.VXLAN) {
	r.t.Helper()
	files := part(name, address, settings).Files
	_, environment, _ := strings.Cut(string(files[1].Content), "Environment=")
	environment, _, _ = strings.Cut(environment, "\n")
	r.Sh(fmt.Sprintf(`if [ -e /run/%[1]s.pid ]; then kill -- -$(</run/%[1]s.pid); rm -rf /run/%[1]s/agent; fi`, name))
	r.Write("/run/agent-"+name, strings.Replace(string(files[0].Content), "pause 5 ", "pause 1 ", 1))
	r.Sh("setsid " + inNode(name, fmt.Sprintf("echo $$ >/run/%[1]s.pid; exec env %[2]s bash /run/agent-%[1]s", name, environment)) +
		" >>/run/" + name + ".log 2>&1 &")
}

// checks waits until a node's Check prints text, or passes if text is empty.
func (r rack) checks(text string) {
	r.t.Helper()
	check := inNode("n1", "set -euo pipefail\n"+part("n1", "10.77.0.11", v1.VXLAN{}).Check)
	if text != "" {
		check = fmt.Sprintf("if said=$(%s 2>&1); then exit 1; fi; [[ $said == *%s* ]]", check, remote.Quote(text))
	}
	r.eventually(check)
}

// pod attaches a namespace with the real bridge plugin, and the node's configuration, and serves its name from it.
func (r rack) pod(node, name string) {
	r.t.Helper()
	conf := "/etc/netns/" + node + "/cni/net.d/10-strake.conflist"
	r.eventually("test -e " + conf)
	r.Sh(fmt.Sprintf(`ip netns add %[2]s; mkdir -p /run/www-%[2]s; echo %[2]s >/run/www-%[2]s/index.html
{ echo '{"cniVersion": "0.4.0", "name": "%[1]s",'; sed -n '/"type": "bridge"/,/"ipam"/p' %[3]s; echo '}'; } |
  CNI_COMMAND=ADD CNI_CONTAINERID=%[2]s CNI_NETNS=/run/netns/%[2]s CNI_IFNAME=eth0 CNI_PATH=/usr/lib/cni \
  ip netns exec %[1]s /usr/lib/cni/bridge >&2
ip netns exec %[2]s busybox httpd -p 8080 -h /run/www-%[2]s`, node, name, conf))
}

func (r rack) eventually(script string) {
	r.t.Helper()
	err := wait.Until(r.t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
		_, err := r.Run(ctx, remote.Command{Step: script, Script: script})
		return err
	})
	if err != nil {
		r.t.Fatalf("%v\n%s", err, r.Sh("tail /run/*.log; ip -all netns exec ip route"))
	}
}

func (r rack) reaches(from, address, want string) {
	r.t.Helper()
	r.eventually(fmt.Sprintf(`[ "$(ip netns exec %s timeout 2 busybox wget -qO- %s:8080)" = %s ]`, from, address, want))
}

func TestPodsReachEachOtherAsNodesComeAndGo(t *testing.T) {
	r := newRack(t)
	r.register("n1", "10.244.1.0/24", "10.77.0.11")
	r.register("waiting", "", "10.77.0.13")
	r.start("n1", "10.77.0.11")
	r.start("n2", "10.77.0.12")
	// n2 sees n1 before it has a block of its own.
	r.eventually("ip -n n2 route | grep 10.244.1.0/24")
	r.register("n2", "10.244.2.0/24", "10.77.0.12")
	r.pod("n1", "one")
	r.pod("n2", "two")
	r.reaches("one", "10.244.2.2", "two")
	r.reaches("two", "10.244.1.2", "one")
	r.reaches("n1", "10.244.2.2", "two")

	// The rack has no route back to pods, so this takes the masquerade.
	r.Sh("mkdir /run/www; echo outside >/run/www/index.html; busybox httpd -p 8080 -h /run/www")
	r.reaches("one", "10.77.0.1", "outside")
	r.eventually("ip -n n2 route get 10.96.0.10 | grep 'src 10.77.0.12'")

	// A Service is refused until it has a rule like kube-proxy's.
	r.eventually(`[[ $(ip netns exec one busybox wget -qO- 10.96.0.1:8080 2>&1) == *refused* ]]`)
	r.Sh("ip netns exec n1 iptables -t nat -A PREROUTING -d 10.96.0.1 -j DNAT --to-destination 10.244.2.2")
	r.reaches("one", "10.96.0.1", "two")

	r.register("n3", "10.244.3.0/24", "10.77.0.14")
	r.register("n4", "10.244.4.0/24", "10.77.0.15")
	r.eventually("ip -n n1 route | grep 10.244.4.0/24")
	r.unregister("n3")
	r.eventually(`[[ $(ip -n n1 route; ip netns exec n1 bridge fdb) != *10.@(244.3.0|77.0.14)* ]]`)

	// A route that no Node accounts for goes when the watch starts again.
	r.Sh("ip -n n1 route add 10.244.9.0/24 via 10.244.9.0 dev strake.vx onlink")
	r.Sh(`for p in /proc/[0-9]*; do if [ "$(cat $p/comm 2>/dev/null)" = kubectl ]; then kill ${p#/proc/}; fi; done`)
	r.eventually(`[[ $(ip -n n1 route) == *10.244.4.0* && $(ip -n n1 route) != *10.244.9.0* ]]`)
	r.reaches("one", "10.244.2.2", "two")
}

func TestAgentRestoresWhatIsLost(t *testing.T) {
	r := newRack(t)
	r.register("n1", "10.244.1.0/24", "10.77.0.11")
	r.register("n2", "10.244.2.0/24", "10.77.0.12")
	r.register("liar", "10.244.3.0/24", "999.1.1.1")
	r.start("n1", "10.77.0.11")
	r.start("n2", "10.77.0.12")
	r.pod("n1", "one")
	r.pod("n2", "two")
	r.reaches("one", "10.244.2.2", "two")
	r.checks("")

	const state = `ip netns exec n1 sh -c 'iptables -S; iptables -t nat -S; ip route | sort; ip neighbour show nud permanent
bridge fdb show dev strake.vx; ip -br link show strake.vx; ip -4 -br address show strake.vx; cat /etc/cni/net.d/*'`
	r.Sh(state + " >/run/whole")
	for _, loss := range []string{
		"iptables -F; iptables -t nat -F",
		// The first rule of each chain must not come back behind the others.
		"iptables -D FORWARD 1; iptables -t nat -D POSTROUTING 1",
		"ip link delete strake.vx",
		"ip link set strake.vx down",
		"ip route flush dev strake.vx; rm /etc/cni/net.d/*",
		"bridge fdb delete 02:53:0a:f4:02:00 dev strake.vx self",
	} {
		r.Sh("ip netns exec n1 sh -ec " + remote.Quote(loss))
		r.eventually(state + " | diff /run/whole - >&2")
	}
	r.reaches("one", "10.244.2.2", "two")

	// A restart, as at an update, takes nothing away even for a moment.
	r.Sh("setsid ip -n n1 -4 monitor route address neigh >/run/changes 2>&1 &")
	const identities = "ip -n n1 -o link show strake.vx; stat -c %i /etc/netns/n1/cni/net.d/*"
	before := r.Sh(identities)
	r.runAgent("n1", "10.77.0.11", v1.VXLAN{})
	r.register("n4", "10.244.4.0/24", "10.77.0.14")
	r.eventually("grep 10.244.4.0/24 /run/changes")
	if deleted, after := r.Sh("grep 'Deleted.*strake.vx' /run/changes || true"), r.Sh(identities); deleted != "" || after != before {
		t.Errorf("the restart changed %s to %s, and deleted: %s", before, after, deleted)
	}

	r.Stub("iptables-restore", "echo 'the table is locked' >&2; exit 4")
	r.Sh("ip netns exec n1 iptables -F")
	r.checks("iptables-restore failed: the table is locked")
	r.Sh("rm /usr/local/sbin/iptables-restore")
	r.checks("")

	r.runAgent("n1", "10.77.0.11", v1.VXLAN{MTU: 1460})
	r.checks("kubernetes.vxlan.mtu is 1460, and eth0 has room for only 1450")

	r.Sh("mkdir -p /run/n1/bus/pci/drivers/vmxnet3/0000:0b:00.0")
	r.Stub("ethtool", "")
	settings := v1.VXLAN{Port: 4790, MTU: 1300}
	r.runAgent("n1", "10.77.0.11", settings)
	r.runAgent("n2", "10.77.0.12", settings)
	r.eventually(`for n in n1 n2; do [[ $(ip -n $n -d link show strake.vx) == *"mtu 1300 "*"dstport 4790 "* ]] || exit 1; done
grep '"mtu": 1300' /etc/netns/n1/cni/net.d/*; grep 'ethtool -K strake.vx tx-checksum-ip-generic off' /run/sandbox/calls`)
	r.reaches("one", "10.244.2.2", "two")

	r.Sh("kill -KILL -- -$(</run/n1.pid); echo '-100 ' >/run/n1/agent/status")
	r.checks("stopped reporting")
}
