package podnet_test

import (
	"fmt"
	"os"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/podnet/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestPodsReachEachOtherAsNodesComeAndGo(t *testing.T) {
	r := newRack(t)
	r.register("n1", "10.244.1.0/24", "10.77.0.11")
	r.register("waiting", "", "10.77.0.13")
	r.start("n1", "10.77.0.11")
	r.start("n2", "10.77.0.12")
	// n2 sees n1 before it has a pod CIDR of its own.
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

	r.register("outside", "10.77.0.0/25", "10.77.0.17")
	r.register("n3", "10.244.3.0/24", "10.77.0.14")
	r.register("n4", "10.244.4.0/24", "10.77.0.15")
	r.eventually("ip -n n1 route | grep 10.244.4.0/24")
	r.Sh(`[[ $(ip -n n1 route) != *10.77.0.0/25* ]]`)
	r.unregister("n3")
	r.eventually(`[[ $(ip -n n1 route; ip netns exec n1 bridge fdb) != *10.@(244.3.0|77.0.14)* ]]`)

	// A route that no Node accounts for goes, and the watch starts again after it is cut.
	r.Sh("ip -n n1 route add 10.244.9.0/24 via 10.244.9.0 dev strake.vx onlink")
	r.cutConnections()
	r.register("n5", "10.244.5.0/24", "10.77.0.16")
	r.eventually(`[[ $(ip -n n1 route) == *10.244.4.0*10.244.5.0* && $(ip -n n1 route) != *10.244.9.0* ]]`)
	r.reaches("one", "10.244.2.2", "two")
}

func TestAgentRestoresWhatIsLost(t *testing.T) {
	r := twoPods(t, rack.start)
	r.register("liar", "10.244.3.0/24", "999.1.1.1")
	r.Sh("ip netns exec n1 iptables -P FORWARD DROP")
	r.checks("")

	const state = `ip netns exec n1 sh -c 'iptables -S; iptables -t nat -S; ip route | sort; ip neighbour show nud permanent
nft list table strake-pod-network; bridge fdb show dev strake.vx; ip -br link show strake.vx; ip -4 -br address show strake.vx; cat /etc/cni/net.d/*'`
	r.Sh(state + " >/run/intact")
	for _, loss := range []string{
		"iptables -F; iptables -t nat -F; nft flush table strake-pod-network",
		// The first rule of each chain must not come back behind the others.
		"iptables -D FORWARD 1; iptables -t nat -D POSTROUTING 1",
		"ip link delete strake.vx; nft delete table strake-pod-network",
		"ip link set strake.vx down",
		"ip route flush dev strake.vx; rm /etc/cni/net.d/*",
		"bridge fdb delete 02:53:0a:f4:02:00 dev strake.vx self; ip neighbour replace 10.244.2.0 lladdr 02:00:00:00:00:01 dev strake.vx",
	} {
		r.Sh("ip netns exec n1 sh -ec " + remote.Quote(loss))
		r.eventually(state + " | diff /run/intact - >&2")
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
	r.checks("iptables-restore: exit status 4: the table is locked")
	r.Sh("rm /usr/local/sbin/iptables-restore")
	r.checks("")

	r.runAgent("n1", "10.77.0.11", v1.VXLAN{MTU: 1460})
	r.checks("kubernetes.vxlan.mtu is 1460, and eth0 has room for only 1450")

	testenv.Program(t, "ethtool")
	r.Sh("mkdir -p /run/n1/bus/pci/drivers/vmxnet3/0000:0b:00.0")
	settings := v1.VXLAN{Port: 4790, MTU: 1300}
	r.runAgent("n1", "10.77.0.11", settings)
	r.runAgent("n2", "10.77.0.12", settings)
	r.eventually(`for n in n1 n2; do [[ $(ip -n $n -d link show strake.vx) == *"mtu 1300 "*"dstport 4790 "* ]] || exit 1; done
grep '"mtu": 1300' /etc/netns/n1/cni/net.d/*`)
	r.eventually(`ip netns exec n1 ethtool -k strake.vx | grep 'tx-checksum-ip-generic: off'`)
	r.Sh(`ip netns exec n2 ethtool -k strake.vx | grep 'tx-checksum-ip-generic: on'`)
	r.reaches("one", "10.244.2.2", "two")

	r.stopAgent("n1")
	r.checks("has not reported")
	r.Write("/run/n1/agent/status.json", `{"uptime": -100000000000}`)
	r.checks("stopped reporting")
}

// twoPods returns a rack whose nodes n1 and n2 run the agent that start starts, with the pods one and two.
func twoPods(t *testing.T, start func(r rack, name, address string)) rack {
	r := newRack(t)
	for i, pod := range []string{"one", "two"} {
		name, address := fmt.Sprint("n", i+1), fmt.Sprint("10.77.0.1", i+1)
		r.register(name, fmt.Sprintf("10.244.%d.0/24", i+1), address)
		start(r, name, address)
		r.pod(name, pod)
	}
	r.reaches("one", "10.244.2.2", "two")
	return r
}

func TestAgentKeepsItsRoutesAndBacksOffWhileTheAPIIsDown(t *testing.T) {
	r := twoPods(t, rack.start)
	r.stopAgent("n2")
	r.register("outside", "10.77.0.0/25", "10.77.0.17")
	r.register("n3", "10.244.3.0/24", "10.77.0.13")
	r.eventually("ip -n n1 route | grep 10.244.3.0/24")
	r.api.down.Store(true)
	r.cutConnections()
	r.Sh(`[[ $(ip -n n1 route) != *10.77.0.0/25* ]]`)
	r.unregister("n3")

	// Even an agent that has never seen the API can repair what the last one left.
	r.runAgent("n1", "10.77.0.11", v1.VXLAN{})
	r.checks("")
	r.Sh("ip -n n1 link delete strake.vx")
	r.reaches("one", "10.244.2.2", "two")
	before := r.api.connections.Load()
	time.Sleep(3 * time.Second)
	if attempts := r.api.connections.Load() - before; attempts > 5 {
		t.Errorf("%d attempts in 3 seconds", attempts)
	}
	r.Sh("ip -n n1 route | grep 10.244.3.0/24")

	r.api.down.Store(false)
	r.eventually(`[[ $(ip -n n1 route) != *10.244.3.0* ]]`)
}

func TestAgentFollowsTheKubeletsCertificate(t *testing.T) {
	r := newRack(t)
	r.register("n1", "10.244.1.0/24", "10.77.0.11")
	r.addNode("n1", "10.77.0.11")
	const path, pem = "/etc/netns/n1/kubernetes/kubelet.conf", "/var/lib/kubelet/pki/kubelet-client-current.pem"
	rotate := func(user string, groups ...string) {
		config, err := clientcmd.Load(r.plane.Kubeconfig(t, user, groups...))
		testenv.Must(t, err)
		for _, login := range config.AuthInfos {
			r.Write(pem, string(login.ClientCertificateData)+string(login.ClientKeyData))
		}
	}
	rotate("nobody")
	r.Sh(`sed -i -E 's|(client-certificate\|client-key)-data: .*|\1: ` + pem + `|' ` + path)
	r.runAgent("n1", "10.77.0.11", v1.VXLAN{})
	r.eventually("grep Forbidden /run/n1.log")
	rotate("system:node:n1", "system:nodes")
	r.eventually("grep 10.244.1.0/24 /etc/netns/n1/cni/net.d/*")
}

func TestAgentTakesOverFromTheShellAgentWithNoPacketLost(t *testing.T) {
	script, err := os.ReadFile("testdata/shell-agent.sh")
	testenv.Must(t, err)
	r := twoPods(t, func(r rack, name, address string) {
		r.addNode(name, address)
		r.Write("/run/shell-agent", string(script))
		r.Sh("ip netns exec " + name + " bash /run/shell-agent " + map[string]string{"n1": "1 2", "n2": "2 1"}[name])
	})
	r.reaches("two", "10.244.1.2", "one")
	// The agent's rules must keep their place before one that the host has added since.
	r.Sh("ip netns exec n1 iptables -A FORWARD -j DROP")
	const kept = `ip netns exec n1 sh -c 'ip -o link; ip -4 -o address; ip route; bridge fdb show dev strake.vx
iptables -S | grep -v REJECT; iptables -t nat -S; grep -e mtu -e subnet /etc/cni/net.d/*'`
	before := r.Sh(kept)
	r.Sh(`setsid ip -n n1 -4 monitor route address neigh >/run/changes 2>&1 &
for to in 10.244.2.2 10.77.0.1; do setsid ip netns exec one busybox ping -q -i 0.01 -c 800 $to >/run/ping-$to 2>&1 & done`)

	r.runAgent("n1", "10.77.0.11", v1.VXLAN{})
	r.runAgent("n2", "10.77.0.12", v1.VXLAN{})
	r.checks("")
	r.eventually("grep loss /run/ping-10.244.2.2 && grep loss /run/ping-10.77.0.1")
	r.Sh(`for file in /run/ping-*; do grep '800 packets received' $file || { cat $file >&2; false; }; done`)
	if changes, after := r.Sh("grep strake.vx /run/changes || true"), r.Sh(kept); changes != "" || after != before {
		t.Errorf("the node had\n%sand has\n%safter these changes:\n%s", before, after, changes)
	}
	r.Sh(`[[ $(ip netns exec n1 iptables -S) != *REJECT* ]]; ip netns exec n1 iptables -D FORWARD -j DROP`)
	r.eventually(`[[ $(ip netns exec one busybox wget -qO- 10.96.0.1:8080 2>&1) == *refused* ]]`)
}

func TestForgetAndRemoveLeaveNothingBehind(t *testing.T) {
	r := twoPods(t, rack.start)
	n1 := caller{r.Host, "n1"}
	const network = `ip netns exec n1 sh -c 'ip -br link; ls /etc/cni/net.d'`
	_, err := forget.Call(t.Context(), n1, rpc.None{})
	testenv.Must(t, err)
	r.Sh(network + " | grep cni0")

	r.stopAgent("n1")
	r.Write(agent.UnitPath, "")
	_, err = forget.Call(t.Context(), n1, rpc.None{})
	testenv.Must(t, err)
	r.Sh("[[ $(" + network + ") != *@(cni0|strake)* ]]; test -e /run/sandbox/active/" + agent.Unit)

	r.Sh("ip netns exec n1 iptables -A FORWARD -s 10.77.0.99 -j DROP")
	for range 2 {
		_, err = agent.Remove.Call(t.Context(), n1, rpc.None{})
		testenv.Must(t, err)
	}
	r.Sh(`rules=$(ip netns exec n1 sh -c 'iptables-save; nft list tables'); [[ $rules == *10.77.0.99* && $rules != *strake* ]]`)
}
