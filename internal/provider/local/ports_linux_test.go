package local

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

// withPorts is open for a file that has ports. Its machines get no Kubernetes, and the stand-in listens on port 22.
func (c *computer) withPorts(name, settings string, ports map[string]int) *run {
	r := c.open(name, settings)
	r.cluster.Provider.Local.Ports = ports
	r.observe()
	return r
}

func (c *computer) dial(address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 20 * time.Second}).DialContext(c.Context(), "tcp", address)
}

func TestPortsFollowTheAPIsAddress(t *testing.T) {
	const twoNodes, api = "pools: {p: {nodes: {a: {}, b: {}}}}", "10.77.0.10/32"
	c := newComputer(t)
	c.begin("demo", twoNodes)
	r := c.withPorts("demo", twoNodes, map[string]int{"8080": 22, "8081": 30081})
	equal(t, "the plan", fmt.Sprint(r.plan().Fields[2:]), "[{ports.8080  NodePort 22} {ports.8081  NodePort 30081}]")
	r.apply()
	for _, node := range []string{"a", "b"} {
		c.inside(r.file(node, "netns"), "ip", "address", "add", api, "dev", "eth0")
		// The holder's announcement would do this.
		c.run("ip", "neighbour", "flush", "all")
		equal(t, "who answers", c.hear(c.dial("localhost:8080")), r.find(node).ID)
		// kube-proxy refuses in this way for a Service without pods.
		c.inside(r.file(node, "netns"), "nft", "table ip t { chain c { type filter hook input priority 0; tcp dport 30081 reject; }; }")
		if _, err := c.dial("127.0.0.1:8081"); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("a port that leads to nothing gives %v", err)
		}
		c.inside(r.file(node, "netns"), "ip", "address", "del", api, "dev", "eth0")
	}
	if _, err := r.dialFrom("a", "tcp", "10.77.0.1:8080"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("the port is open beyond loopback: %v", err)
	}
	equal(t, "route_localnet", c.read("/proc/sys/net/ipv4/conf/"+r.network(nil).Link()+"/route_localnet"), "0\n")

	for _, harm := range []string{"delete table ip %s-ports", "flush chain ip %s-ports reply"} {
		c.run("nft", fmt.Sprintf(harm, r.network(nil).Link()))
		r.observe()
		if plan := r.plan(); plan.Action != engine.Update || !strings.Contains(plan.Reason, "ports") {
			t.Errorf("after nft %s the plan is %+v", harm, plan.Diff)
		}
		r.apply()
	}

	fewer := c.withPorts("demo", twoNodes, map[string]int{"8080": 30080})
	equal(t, "the plan", fmt.Sprint(fewer.plan().Fields, fewer.plan().Disruption),
		"[{ports.8080 NodePort 22 NodePort 30080} {ports.8081 NodePort 30081 }]ends connections to 127.0.0.1:8081")
	fewer.apply()
}

func TestPortCarriesDataBothWays(t *testing.T) {
	c := newComputer(t)
	c.begin("demo", oneNode)
	r := c.withPorts("demo", oneNode, map[string]int{"8080": 30080}).apply()
	c.inside(r.file("a", "netns"), "ip", "address", "add", "10.77.0.10/32", "dev", "eth0")
	var listener net.Listener
	c.must(mounts.Namespace(r.file("a", "netns")).Do(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", ":30080")
		return err
	}))
	defer listener.Close()
	sent := strings.Repeat("data", 1<<20)
	go answer(listener, func(conn net.Conn) string {
		got, _ := io.ReadAll(io.LimitReader(conn, int64(len(sent))))
		return string(got)
	})
	conn, err := c.dial("127.0.0.1:8080")
	c.must(err)
	_, err = io.WriteString(conn, sent)
	equal(t, "the echo is what was sent", c.hear(conn, err) == sent, true)
}

func TestPortInUseIsRefused(t *testing.T) {
	c := newComputer(t)
	refusal := func(r *run) error { _, err := r.Plan(provider.Request{Nodes: r.cluster.Nodes}); return err }
	ports := map[string]int{"8080": 30080}
	c.begin("first", oneNode)
	early := c.withPorts("first", oneNode, ports)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:8080")
	c.must(err)
	c.refused(refusal(c.withPorts("first", oneNode, ports)), "the port 8080 in provider.local.ports is in use")
	c.refused(early.plan().Up(t.Context(), nil), "the port 8080")
	c.must(listener.Close())

	first := c.withPorts("first", oneNode, ports).apply()
	c.refused(refusal(c.withPorts("second", oneNode, ports)), "the port 8080 in provider.local.ports belongs to the cluster first")
	listener, err = new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:8080")
	c.must(err)
	first.observe()
	equal(t, "the warnings", fmt.Sprint(first.changes(first.cluster.Nodes).Warnings),
		"[a program listens on the port 8080, but 127.0.0.1:8080 leads to this cluster]")
	c.must(listener.Close())

	c.must(c.withPorts("first", oneNode+"\nstopped: true", ports).plan().Up(t.Context(), nil))
	c.must(refusal(c.withPorts("second", oneNode, ports)))
}
