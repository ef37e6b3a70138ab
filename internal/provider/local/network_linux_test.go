package local

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/local/mounts"
)

const (
	oneNode    = "pools: {p: {nodes: {a: {}}}}"
	withEgress = "\nprovider: {local: {egress: true}}"
)

func (c *computer) inside(namespace, program string, arguments ...string) string {
	c.Helper()
	return c.run("nsenter", append([]string{"--net=" + namespace, program}, arguments...)...)
}

func TestTwoClustersSideBySide(t *testing.T) {
	c := newComputer(t)
	c.run("ip", "route", "add", "10.77.1.128/25", "dev", "lo")
	defer c.run("ip", "route", "del", "10.77.1.128/25")

	first := c.begin("first", "pools: {p: {count: 2}}")
	equal(t, "anything with the id", first.owner.Census().Marked, false)
	equal(t, "action", first.plan().Action, engine.Create)
	equal(t, "observing made a folder", exists(c.path("clusters")), false)
	first.apply()
	equal(t, "address", first.find("first-p-1").Address, "10.77.0.11")
	equal(t, "a neighbour", c.hear(first.dialFrom("first-p-1", "tcp", "10.77.0.12:22")), first.find("first-p-2").ID)
	if exists("/proc/sys/net/bridge") {
		equal(t, "bridge filter", c.inside(first.local.folder+"/netns", "cat", "/proc/sys/net/bridge/bridge-nf-call-iptables"), "0\n")
	}

	// With its link down it has no route, and only its record keeps its range.
	c.run("ip", "link", "set", first.network(nil).Link(), "down")
	second := c.begin("second", oneNode).apply()
	equal(t, "address", second.find("a").Address, "10.77.2.11")
	first.observe()
	first.apply()

	for cidr, owner := range map[string]string{"10.77.0.0/23": "the cluster first", "10.77.1.0/24": "a route of this computer through lo"} {
		third := c.open("third", oneNode+"\nnetwork: {cidr: "+cidr+"}")
		_, err := third.Plan(provider.Request{Nodes: third.cluster.Nodes})
		c.refused(err, owner)
	}
	moved := c.open("second", oneNode+"\nnetwork: {cidr: 10.9.0.0/24}")
	_, err := moved.Plan(provider.Request{Nodes: moved.cluster.Nodes})
	c.refused(err, "cannot change from 10.77.2.0/24")
	grown := c.open("second", "pools: {p: {count: 245}}")
	_, err = grown.Plan(provider.Request{Nodes: grown.cluster.Nodes})
	c.refused(err, "244 addresses")

	first.destroy()
	second.apply()
}

func TestNetworkDriftIsRepaired(t *testing.T) {
	c := newComputer(t)
	r := c.begin("demo", oneNode).apply()
	link, hub, own, port := r.network(nil).Link(), r.local.folder+"/netns", r.file("a", "netns"), "m"+r.find("a").ID
	pid := r.pid("a")
	for _, harm := range []struct{ namespace, command, reason string }{
		{"/proc/self/ns/net", "addr flush dev " + link, "link to this computer"},
		{"/proc/self/ns/net", "link del " + link, "link to this computer"},
		{hub, "link set br0 down", "bridge is down"},
		{hub, "link set " + port + " nomaster", "10.77.0.11"},
		{own, "link set eth0 down", "10.77.0.11"},
		{own, "route del 10.96.0.0/16", "10.77.0.11"},
	} {
		c.inside(harm.namespace, "ip", strings.Fields(harm.command)...)
		r.observe()
		if plan := r.plan(); plan.Action != engine.Update || !strings.Contains(plan.Reason, harm.reason) {
			t.Fatalf("after ip %s the plan is %+v", harm.command, plan.Diff)
		}
		r.apply()
	}

	// The bridge's namespace is lost while something keeps it, and its links, alive.
	lost, err := os.Open(hub)
	c.must(err)
	defer lost.Close()
	c.must(mounts.Namespace(hub).Remove())
	r.observe()
	equal(t, "action", r.plan().Action, engine.Update)
	r.apply()
	equal(t, "the machine's process", r.pid("a"), pid)
}

// outside makes a host beyond this one, at 198.51.100.2, that has no route to any cluster.
func (c *computer) outside() mounts.Namespace {
	outside := mounts.Namespace(c.path("outside"))
	c.must(outside.Ensure())
	c.Cleanup(func() {
		c.run("ip", "link", "del", "uplink")
		c.must(outside.Remove())
	})
	c.run("ip", "link", "add", "uplink", "type", "veth", "peer", "name", "eth0", "netns", string(outside))
	c.run("ip", "addr", "add", "198.51.100.1/24", "dev", "uplink")
	c.run("ip", "link", "set", "uplink", "up")
	c.inside(string(outside), "ip", "addr", "add", "198.51.100.2/24", "dev", "eth0")
	c.inside(string(outside), "ip", "link", "set", "eth0", "up")
	return outside
}

func (c *computer) listen(in mounts.Namespace, address string) {
	c.must(in.Do(func() error {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp4", address)
		if err == nil {
			c.Cleanup(func() { listener.Close() })
			go answer(listener, func(conn net.Conn) string { return conn.RemoteAddr().(*net.TCPAddr).IP.String() })
		}
		return err
	}))
}

func TestEgressComesAndGoes(t *testing.T) {
	c := newComputer(t)
	outside := c.outside()
	c.listen(outside, ":80")
	c.listen(outside, ":53")
	var resolver net.PacketConn
	c.must(outside.Do(func() (err error) {
		resolver, err = new(net.ListenConfig).ListenPacket(context.Background(), "udp4", ":53")
		return err
	}))
	defer resolver.Close()
	cutOff := func(r *run) {
		t.Helper()
		if _, err := r.dialFrom("a", "tcp", "198.51.100.2:80"); !errors.Is(err, syscall.ENETUNREACH) {
			t.Fatalf("without egress, dialling out gave %v", err)
		}
		equal(t, "rules", c.run("nft", "list", "ruleset"), "")
	}
	closed := c.begin("demo", oneNode).apply()
	cutOff(closed)
	equal(t, "resolv.conf", c.read(closed.file("a", "rootfs/etc/resolv.conf")), "nameserver 10.77.0.1\n")

	const twoNodes = "pools: {p: {nodes: {a: {}, b: {}}}}"
	r := c.open("demo", twoNodes+withEgress)
	_, err := r.Plan(provider.Request{Nodes: r.cluster.Nodes})
	c.refused(err, "sysctl -w net.ipv4.ip_forward=1")
	c.forward(true)
	r.resolvers = []netip.Addr{netip.MustParseAddr("198.51.100.2")}
	r.observe()
	equal(t, "field", r.plan().Fields[0], engine.Field{Path: "egress", From: "false", To: "true"})
	r.apply()
	equal(t, "resolv.conf", c.read(r.file("b", "rootfs/etc/resolv.conf")), "nameserver 198.51.100.2\n")
	equal(t, "the source outside", c.hear(r.dialFrom("a", "tcp", "198.51.100.2:80")), "198.51.100.1")
	equal(t, "DNS over TCP", c.hear(r.dialFrom("a", "tcp", "10.77.0.1:53")), "198.51.100.1")
	query, err := r.dialFrom("a", "udp", "10.77.0.1:53")
	c.must(err)
	_, err = query.Write([]byte("?"))
	c.must(errors.Join(err, query.Close(), resolver.SetDeadline(time.Now().Add(patience))))
	_, _, err = resolver.ReadFrom(make([]byte, 1))
	c.must(err)

	for _, harm := range []string{"flush ruleset", "flush table ip " + r.network(nil).Link()} {
		c.run("nft", harm)
		r.observe()
		equal(t, "action after "+harm, r.plan().Action, engine.Update)
		r.apply()
	}
	equal(t, "masquerade rules", strings.Count(c.run("nft", "list", "ruleset"), "masquerade"), 1)
	cutOff(c.open("demo", twoNodes).apply())
}

func TestDialDoesNotStray(t *testing.T) {
	c := newComputer(t)
	outside := c.outside()
	r := c.begin("demo", oneNode)
	// Another host has the machine's address, and this computer has a route to it.
	c.inside(string(outside), "ip", "addr", "add", "10.77.0.11/32", "dev", "eth0")
	c.listen(outside, ":22")
	c.run("ip", "route", "add", "default", "via", "198.51.100.2")
	equal(t, "an ordinary dial", c.hear(new(net.Dialer).DialContext(t.Context(), "tcp", "10.77.0.11:22")), "198.51.100.1")

	_, err := r.Dial(t.Context(), "tcp", "10.77.0.11:22")
	c.refused(err, "is gone")
	_, err = r.Dial(t.Context(), "tcp", "a.invalid:22")
	c.refused(err, "not the IP address")
	r.apply()
	c.run("ip", "link", "set", r.network(nil).Link(), "down")
	if _, err = r.Dial(t.Context(), "tcp", "10.77.0.11:22"); !errors.Is(err, syscall.ENETUNREACH) {
		t.Fatalf("with the link down, dialling gave %v", err)
	}
}

func TestDoctor(t *testing.T) {
	c := newComputer(t)
	remedies := func(settings string) map[string]string {
		file, err := parse("demo", settings)
		c.must(err)
		found := map[string]string{}
		for _, finding := range Definition().Doctor(t.Context(), provider.Env{Cluster: file, CacheDir: c.path("cache")}) {
			if finding.Remedy != "" && finding.Subject != "resolvers" && finding.Subject != "storage" {
				found[finding.Subject] = finding.Remedy
			}
		}
		return found
	}
	defer c.run("nft", "flush ruleset")
	c.run("nft", "add table inet own; add chain inet own through { type filter hook forward priority 0; policy drop; }")
	c.run("iptables-nft", "-P", "FORWARD", "DROP")
	equal(t, "objections without egress", len(remedies(oneNode)), 0)

	found := remedies(oneNode + withEgress)
	equal(t, "objections", len(found), 2)
	for _, subject := range []string{"IP forwarding", "firewall"} {
		command := strings.ReplaceAll(strings.Split(found[subject], "`")[1], "iptables ", "iptables-nft ")
		c.run("sh", "-ec", command)
	}
	equal(t, "objections after the remedies", len(remedies(oneNode+withEgress)), 0)

	path := os.Getenv("PATH")
	t.Setenv("PATH", t.TempDir())
	found = remedies(oneNode + "\ndefaults: {image: debian-12}")
	t.Setenv("PATH", path)
	if !strings.Contains(found["runc"], "apt-get install runc") || found["mmdebstrap"] == "" {
		t.Fatalf("with nothing on PATH, the remedies are %v", found)
	}
}
