package podnet_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/podnet"
	"github.com/strake-k8s/strake/internal/node/podnet/agent"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/wait"
)

var forget = rpc.Method[rpc.None, rpc.None]{Name: "test.forget"}

// TestMain lets the test's program stand for strake-node.
func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == "pod-network" {
		log.Fatal(agent.Run(context.Background(), nil))
	}
	if len(os.Args) == 2 && os.Args[1] == "plugin" {
		if err := agent.RunPlugin(context.Background(), nil); err != nil {
			log.Fatal(err)
		}
		return
	}
	sandboxed.Main(m, agent.Handlers, func(systemd system.Systemd) []rpc.Handler {
		return []rpc.Handler{rpc.Do(forget, func(ctx context.Context, _ rpc.None) error { return agent.Forget(ctx, systemd) })}
	})
}

// rack is a throw-away root with a bridge. Its nodes and pods are network namespaces, and their API is a real one.
type rack struct {
	*sandboxed.Host
	t     *testing.T
	plane *cplane.Plane
	api   *gateway
}

// gateway is the nodes' way to the API.
type gateway struct {
	down        atomic.Bool
	connections atomic.Int64
}

func newRack(t *testing.T) rack {
	r := rack{Host: sandboxed.New(t), t: t, plane: cplane.Start(t), api: &gateway{}}
	testenv.Program(t, "/usr/lib/cni/bridge")
	admin, err := kube.Connect(r.plane.Kubeconfig(t, "admin", "system:masters"), nil)
	testenv.Must(t, err)
	testenv.Must(t, admin.Grant(t.Context(), kube.PodNetworkAgent))

	// The root has a network of its own, so the API comes in through a socket.
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", r.Socket("/run/api.sock"))
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go r.api.forward(t.Context(), listener, strings.TrimPrefix(r.plane.Config.Host, "https://"))
	r.Write("/run/haproxy.cfg", "global\n maxconn 100\nlisten api\n bind :6443\n server api /run/api.sock\n")
	r.Sh("ip link add rack type bridge; ip address add 10.77.0.1/24 dev rack; ip link set rack up")
	r.cutConnections()
	return r
}

// cutConnections ends the watches, as an API server's restart does.
func (r rack) cutConnections() {
	r.t.Helper()
	r.Sh(`if [ -e /run/haproxy.pid ]; then kill $(</run/haproxy.pid); fi
haproxy -D -p /run/haproxy.pid -f /run/haproxy.cfg >/dev/null 2>&1`)
}

func (g *gateway) forward(ctx context.Context, listener net.Listener, to string) {
	for {
		in, err := listener.Accept()
		if err != nil {
			return
		}
		if g.connections.Add(1); g.down.Load() {
			in.Close()
			continue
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

func (r rack) register(name, podCIDR, address string) {
	r.t.Helper()
	_, err := r.plane.Client.CoreV1().Nodes().Create(r.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{PodCIDR: podCIDR},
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
	r.Sh(fmt.Sprintf(`mkdir -p /etc/{cni,kubernetes,strake} /etc/netns/%[1]s/{cni,strake}
ip netns add %[1]s; ip link add %[1]s master rack up type veth peer name eth0 netns %[1]s
ip -n %[1]s address add %[2]s/24 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s link set lo up
ip netns exec %[1]s unshare --mount sh -c 'mount -t proc proc /proc; echo 1 >/proc/sys/net/ipv4/ip_forward'`, name, address))
}

// inNode returns a command that runs script with the node's own network, runtime folder and list of PCI drivers.
func inNode(name, script string) string {
	return fmt.Sprintf("ip netns exec %s bash -c %s", name, remote.Quote(fmt.Sprintf(`mkdir -p /run/strake-pod-network /run/%[1]s/{agent,bus}
mount --bind /run/%[1]s/agent /run/strake-pod-network; mount --bind /run/%[1]s/bus /sys/bus
`, name)+script))
}

func (r rack) stopAgent(name string) {
	r.t.Helper()
	r.Sh(fmt.Sprintf(`if [ -e /run/%[1]s.pid ]; then kill -KILL -- -$(</run/%[1]s.pid); rm -rf /run/%[1]s/agent /run/%[1]s.pid; fi`, name))
}

// launch runs a command in place of the node's last agent.
func (r rack) launch(name, command string) {
	r.t.Helper()
	r.stopAgent(name)
	r.Sh("setsid " + inNode(name, fmt.Sprintf("echo $$ >/run/%s.pid; exec %s", name, command)) + " >>/run/" + name + ".log 2>&1 &")
}

// runAgent starts or restarts the agent.
func (r rack) runAgent(name, address string, settings v1.VXLAN) {
	r.t.Helper()
	part := podnet.Part(name, netip.MustParseAddr(address), v1.Kubernetes{PodCIDR: "10.244.0.0/16", ServiceCIDR: "10.96.0.0/16", VXLAN: settings})
	r.Write("/etc/netns/"+name+"/strake/pod-network.json", string(part.Files[0].Content))
	r.launch(name, "/proc/self/fd/3 pod-network")
}

// caller makes calls inside a node.
type caller struct {
	*sandboxed.Host
	node string
}

func (c caller) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return program.Exchange(ctx, c.Host, call, rpc.NewExchange(call), inNode(c.node, "exec /proc/self/fd/3 call"))
}

// checks waits until n1's check fails with text, or passes if text is empty.
func (r rack) checks(text string) {
	r.t.Helper()
	testenv.Must(r.t, wait.Until(r.t.Context(), time.Minute, 250*time.Millisecond, func(ctx context.Context) error {
		_, err := agent.Check.Call(ctx, caller{r.Host, "n1"}, rpc.None{})
		if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
			return fmt.Errorf("want %q, got: %w", text, err)
		}
		return nil
	}))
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
	err := wait.Until(r.t.Context(), time.Minute, 200*time.Millisecond, func(ctx context.Context) error {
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
