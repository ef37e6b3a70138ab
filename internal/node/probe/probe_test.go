package probe

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/node/probe/agent"
	"github.com/strake-k8s/strake/internal/node/program"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

func TestMain(m *testing.M) { sandboxed.Main(m, agent.Handlers) }

// inside makes calls in a network namespace of a throw-away root.
type inside struct {
	*sandboxed.Host
	name string
}

func (n inside) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	return program.Exchange(ctx, n.Host, call, rpc.NewExchange(call), remote.Call("exec ip netns exec", n.name, "/proc/self/fd/3", "call"))
}

// network joins the namespaces cp and worker through the namespace router, which stands for a cloud.
const network = `ip -all netns delete; rm -f /run/ufw
for n in cp worker router; do ip netns add $n; ip -n $n link set lo up; done
ip netns exec router unshare --mount sh -c 'mount -t proc proc /proc; echo 1 >/proc/sys/net/ipv4/ip_forward'
i=1
for n in cp worker; do
  ip -n router link add to-$n up type veth peer name eth0 netns $n
  ip -n router address add 10.77.$i.1/24 dev to-$n
  ip -n $n address add 10.77.$i.2/24 dev eth0; ip -n $n link set eth0 up; ip -n $n route add default via 10.77.$i.1
  i=2
done
on() { ip netns exec "$@"; }
`

func nodes(root *sandboxed.Host) (cp, worker Node) {
	tunnel := Port{Number: 8472, Purpose: "the pod network", Tunnel: true}
	cp = Node{"cp", netip.MustParseAddr("10.77.1.2"), inside{root, "cp"}, []Port{{Number: 6443, Purpose: "the API", Listening: true}, tunnel}}
	worker = Node{"worker", netip.MustParseAddr("10.77.2.2"), inside{root, "worker"}, []Port{{Number: 10250, Purpose: "the kubelet"}, tunnel}}
	return cp, worker
}

func TestBetween(t *testing.T) {
	root := sandboxed.New(t)
	root.Stub("ufw", `[ -e /run/ufw ] && echo "Status: active"`)
	cp, worker := nodes(root)
	const narrow = "on router iptables -A FORWARD -m length --length 1401:65535 -j DROP"
	const nat = "on router iptables -t nat -A POSTROUTING -j MASQUERADE\n"
	for _, c := range []struct {
		name, change string
		podMTU       int
		want         []string
	}{
		{name: "nothing listens yet"},
		{name: "servers hold the ports", change: `on cp busybox httpd -p 6443
for n in cp worker; do ip -n $n link add vx up type vxlan id 1 dstport 8472; done`},
		{name: "only what is needed is open", change: `for rule in "-m conntrack --ctstate ESTABLISHED" "-p udp --dport 8472" \
  "-p tcp -d 10.77.1.2 --dport 6443" "-p tcp -d 10.77.2.2 --dport 10250"; do on router iptables -A FORWARD $rule -j ACCEPT; done
on router iptables -P FORWARD DROP`},
		{name: "a closed port sends no reset", change: "on worker iptables -A OUTPUT -p tcp --tcp-flags RST RST -j DROP"},
		{name: "the interfaces differ", change: "ip -n cp link set eth0 mtu 9000; ip -n router link set to-cp mtu 9000"},
		{name: "a router fragments", change: "ip -n router route replace 10.77.2.0/24 dev to-worker mtu 1300"},
		{name: "the pods' MTU fits a narrow path", change: narrow, podMTU: 1350},
		{name: "source NAT", change: nat + "on cp busybox httpd -p 6443"},
		{name: "source NAT and a rule that rejects", change: nat + "on worker iptables -A INPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset",
			want: []string{"at 10250/tcp", "-j REJECT"}},
		{name: "source NAT and a narrow path", change: nat + narrow, want: []string{"though those of 1400 do"}},
		{name: "a narrow path", change: narrow, want: []string{
			"packets of 1500 bytes from cp (10.77.1.2) do not reach worker (10.77.2.2), though those of 1400 do", "set the.mtu to 1350",
		}},
		{name: "a rule that answers as a closed port does", change: "on worker iptables -A INPUT -p tcp --dport 10250 -j REJECT --reject-with tcp-reset", want: []string{
			"cp (10.77.1.2) cannot reach worker (10.77.2.2) at 10250/tcp, which the kubelet needs", `"-A INPUT -p tcp -m tcp --dport 10250 -j REJECT`, "on worker",
		}},
		{name: "a rule on the way out", change: "on worker iptables -A OUTPUT -p udp --dport 8472 -j DROP", want: []string{
			"worker (10.77.2.2) cannot reach cp (10.77.1.2) at 8472/udp", `"-A OUTPUT`, "on worker",
		}},
		{name: "a policy that drops", change: "on worker iptables -P INPUT DROP", want: []string{
			"at 10250/tcp", "at 8472/udp", "worker (10.77.2.2) gets no reply from cp (10.77.1.2) at 6443/tcp", `"-P INPUT DROP" in iptables on worker`,
		}},
		{name: "an nftables chain that drops", change: "on worker nft 'add table inet mine; add chain inet mine in { type filter hook input priority 0; policy drop; }'",
			want: []string{"an nftables input chain on worker whose policy is drop"}},
		{name: "ufw", change: "touch /run/ufw; on cp iptables -P INPUT DROP", want: []string{"ufw on cp: allow 6443/tcp"}},
		{name: "a cloud's rule", change: "on router iptables -A FORWARD -p udp -j DROP", want: []string{"at 8472/udp", "a cloud's security groups"}},
		{name: "no route", change: "ip -n worker route delete default", want: []string{"worker (10.77.2.2) has no route to cp (10.77.1.2)"}},
	} {
		root.Sh(network + c.change)
		began := time.Now()
		err := Between(t.Context(), cp, worker, Options{PodMTU: c.podMTU, MTUField: "the.mtu", interval: 4 * time.Millisecond})
		t.Logf("%s: %s: %v", c.name, time.Since(began), err)
		if _, blocked := errors.AsType[*BlockedError](err); blocked != (c.want != nil) || !blocked && err != nil {
			t.Errorf("%s: got %v", c.name, err)
			continue
		}
		for _, text := range c.want {
			if !strings.Contains(err.Error(), text) {
				t.Errorf("%s: %q is not in: %v", c.name, text, err)
			}
		}
	}
	if left := root.Sh("grep -lzx call /proc/[0-9]*/cmdline || true"); left != "" {
		t.Errorf("still running: %s", left)
	}
}

func TestVXLANThatCalicosRulesMayHaveDroppedIsNotCalledBlocked(t *testing.T) {
	root := sandboxed.New(t)
	cp, worker := nodes(root)
	worker.Ports = []Port{{Number: CalicoPort, Tunnel: true}}
	for chain, want := range map[string]bool{"cali-INPUT": false, "mine": true} {
		root.Sh(network + "c=" + chain + `
on worker iptables -N $c; on worker iptables -A INPUT -j $c; on worker iptables -A $c -p udp --dport 4789 -j DROP`)
		err := Between(t.Context(), cp, worker, Options{interval: 4 * time.Millisecond})
		if _, blocked := errors.AsType[*BlockedError](err); err == nil || blocked != want {
			t.Errorf("%s: got %v", chain, err)
		}
	}
}

type lost struct{}

func (lost) Call(context.Context, rpc.Outgoing) (json.RawMessage, error) {
	return nil, io.ErrUnexpectedEOF
}

func TestANodeThatDoesNotAnswerIsNotCalledBlocked(t *testing.T) {
	root := sandboxed.New(t)
	root.Sh(network)
	cp, worker := nodes(root)
	cp.Caller = lost{}
	if err := Between(t.Context(), cp, worker, Options{}); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
