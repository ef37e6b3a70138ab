package machines

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

// lab has networks, and bare namespaces where machines would be.
type lab struct {
	*Host

	t *testing.T
}

func newLab(t *testing.T) lab {
	t.Helper()
	h := &Host{folder: t.TempDir()}
	var err error
	h.fabric, err = newFabric(h.folder)
	testenv.Must(t, err)
	t.Cleanup(func() { testenv.Must(t, h.fabric.close()) })
	return lab{h, t}
}

func (l lab) guest(name string, nics ...sandbox.Interface) (mounts.Namespace, func(...sandbox.Interface)) {
	l.t.Helper()
	guest := mounts.Namespace(filepath.Join(l.folder, name))
	testenv.Must(l.t, guest.Ensure())
	var cables []cable
	wire := func(nics ...sandbox.Interface) {
		var err error
		cables, err = l.fabric.wire(guest, cables, nics)
		testenv.Must(l.t, err)
	}
	l.t.Cleanup(func() { testenv.Must(l.t, errors.Join(l.fabric.unplug(cables), guest.Remove())) })
	wire(nics...)
	echo(l.t, guest, name, 22)
	return guest, wire
}

func TestStatefulFirewallAndTranslation(t *testing.T) {
	if !inside(t) {
		return
	}
	l, deny := newLab(t), sandbox.Rule{Drop: true}
	ipv6 := sandbox.Rule{Source: sandbox.Within(netip.MustParsePrefix("::/0"))}
	guarded := nic("vpc", "10.0.1.5/16", "203.0.113.10", sandbox.Firewall{
		Stateful: true, In: []sandbox.Rule{from(sandbox.Client+"/32", 22), ipv6, deny},
	})
	a, rewire := l.guest("a", guarded)
	b, _ := l.guest("b", nic("vpc", "10.0.2.5/16", "203.0.113.11", sandbox.Firewall{}), nic("vpc", "10.0.9.5/16", "", sandbox.Firewall{}))
	twin, _ := l.guest("twin", nic("other", "10.0.2.5/16", "", sandbox.Firewall{}))

	answers(t, mounts.Here, "", "203.0.113.10:22", "a "+sandbox.Client)
	silent(t, mounts.Here, sandbox.Outsider, "203.0.113.10:22")
	answers(t, mounts.Here, sandbox.Outsider, "203.0.113.11:22", "b "+sandbox.Outsider)
	silent(t, b, "", "10.0.1.5:22")
	answers(t, a, "", "10.0.2.5:22", "b 10.0.1.5")
	answers(t, a, "", "10.0.9.5:22", "b 10.0.1.5")
	answers(t, a, "", "203.0.113.11:22", "b 203.0.113.10")
	for in, to := range map[mounts.Namespace]string{mounts.Here: "10.0.2.5:22", twin: "203.0.113.11:22", a: "203.0.113.99:22"} {
		if answer, err := ask(t.Context(), in, "", to, time.Second); err == nil {
			t.Errorf("%s reaches %s: %s", in, to, answer)
		}
	}

	guarded.Public, guarded.Firewall.In = netip.MustParseAddr("203.0.113.12"), []sandbox.Rule{from("192.0.2.0/24", 22), deny}
	rewire(guarded, nic("vpc", "10.0.9.6/16", "", sandbox.Firewall{}))
	answers(t, b, "", "10.0.9.6:22", "a 10.0.2.5")
	answers(t, mounts.Here, sandbox.Outsider, "203.0.113.12:22", "a "+sandbox.Outsider)
	silent(t, mounts.Here, "", "203.0.113.12:22")
	_, err := ask(t.Context(), mounts.Here, sandbox.Outsider, "203.0.113.10:22", time.Second)
	testenv.WantError(t, err, "unreachable")
}

func TestStatelessFirewallNeedsRulesForReplies(t *testing.T) {
	if !inside(t) {
		return
	}
	l, deny := newLab(t), sandbox.Rule{Drop: true}
	refused := from(sandbox.Outsider+"/32", 22)
	refused.Drop = true
	outer := nic(sandbox.Internet, "203.0.113.10/32", "", sandbox.Firewall{In: []sandbox.Rule{refused, from("0.0.0.0/0", 22), deny}})
	a, rewire := l.guest("a", nic("sdn", "172.16.0.2/24", "", sandbox.Firewall{}), outer)
	b, _ := l.guest("b", nic("sdn", "172.16.0.3/24", "", sandbox.Firewall{}))
	echo(t, mounts.Here, "mirror", 443)

	answers(t, mounts.Here, "", "203.0.113.10:22", "a "+sandbox.Client)
	silent(t, mounts.Here, sandbox.Outsider, "203.0.113.10:22")
	answers(t, b, "", "172.16.0.2:22", "a 172.16.0.3")
	silent(t, a, "", sandbox.Client+":443")

	outer.Firewall.In = []sandbox.Rule{{SourcePorts: sandbox.Ports{First: 443, Last: 443}}, deny}
	rewire(outer)
	if answer, err := ask(t.Context(), b, "", "172.16.0.2:22", time.Second); err == nil {
		t.Errorf("a detached interface answers %q", answer)
	}
	answers(t, a, "", sandbox.Client+":443", "mirror 203.0.113.10")
}

func TestBalancerSharesOutAmongHealthyTargets(t *testing.T) {
	if !inside(t) {
		return
	}
	l := newLab(t)
	var err error
	l.names, err = newNames(l.folder)
	testenv.Must(t, err)
	l.guest("a", nic("vpc", "10.0.0.5/16", "", sandbox.Firewall{}))
	l.guest("b", nic("vpc", "10.0.0.6/16", "", sandbox.Firewall{}))
	first, second, closed := netip.MustParseAddrPort("10.0.0.5:22"), netip.MustParseAddrPort("10.0.0.6:22"), netip.MustParseAddrPort("10.0.0.6:23")
	want := sandbox.Balancer{
		Hostname:  "web.elb.invalid",
		Interface: nic("vpc", "10.0.0.9/16", "203.0.113.20", sandbox.Firewall{Stateful: true, In: []sandbox.Rule{from("198.51.100.0/24", 443), {Drop: true}}}),
		Listeners: map[uint16][]netip.AddrPort{443: {closed, first, second}},
	}
	b := l.newBalancer("web")
	t.Cleanup(func() { testenv.Must(t, b.Remove(t.Context())) })
	testenv.Must(t, b.Become(t.Context(), want))
	eventually(t, func(context.Context) error {
		if !b.isHealthy(first) || !b.isHealthy(second) || b.isHealthy(closed) {
			return errors.New("the checks have not told the targets apart")
		}
		return nil
	})
	seen := map[string]int{}
	for range 4 {
		answer, err := ask(t.Context(), mounts.Here, "", "web.elb.invalid:443", time.Minute)
		testenv.Must(t, err)
		seen[answer]++
	}
	if seen["a 10.0.0.9"] != 2 || seen["b 10.0.0.9"] != 2 {
		t.Errorf("the answers are %v", seen)
	}
	silent(t, mounts.Here, sandbox.Outsider, "203.0.113.20:443")

	want.Listeners = nil
	testenv.Must(t, b.Become(t.Context(), want))
	_, err = ask(t.Context(), mounts.Here, "", "203.0.113.20:443", time.Minute)
	testenv.WantError(t, err, "refused")
}

func TestOpenRefusesANamespaceInUse(t *testing.T) {
	if !inside(t) {
		return
	}
	testenv.Must(t, ip(mounts.Here, "link set lo up"))
	_, err := Open(t.Context(), t.TempDir(), nil)
	testenv.WantError(t, err, "new network and mount namespaces")
}
