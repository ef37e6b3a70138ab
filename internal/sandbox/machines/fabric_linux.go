package machines

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/provider/local/mounts"
	"github.com/strake-k8s/strake/internal/sandbox"
)

// gateway is every router's address on each link to a machine. Being link-local, it is in no network's range.
const gateway = "169.254.1.1"

// fabric is all networks.
type fabric struct {
	folder string
	// balancers holds the sandbox.Interface of each load balancer, by its name in lower case.
	balancers sync.Map

	mu      sync.Mutex
	routers map[string]*router
	// routes are the routers that the internet sends public addresses to.
	routes map[netip.Addr]*router
	// count makes names unique.
	count    int
	services []service
}

type router struct {
	namespace mounts.Namespace
	// name is that of the internet's end of its uplink, and address that of its own end.
	name, address string
	links         map[string]sandbox.Interface
	// servers answer on the gateway's address.
	servers []io.Closer
}

// cable is one interface's link.
type cable struct {
	router *router
	link   string
	// eth numbers its end in the guest.
	eth int
}

func (c cable) carries(nic sandbox.Interface) bool {
	have := c.router.links[c.link]
	return have.Network == nic.Network && have.Address == nic.Address
}

// feed runs a program in a namespace, with a script as its input.
func feed(in mounts.Namespace, script string, program ...string) error {
	return in.Do(func() error {
		// It takes a moment, and is part of any teardown, so it is never cut short.
		command := exec.CommandContext(context.Background(), program[0], program[1:]...)
		command.Stdin, command.SysProcAttr = strings.NewReader(script), apart()
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", program[0], err, output)
		}
		return nil
	})
}

func ip(in mounts.Namespace, format string, values ...any) error {
	return feed(in, fmt.Sprintf(format, values...)+"\n", "ip", "-batch", "-")
}

// tune sets what belongs to one network namespace, as KEY=VALUE under /proc/sys/net.
func tune(in mounts.Namespace, settings ...string) error {
	return in.Do(func() (err error) {
		for _, setting := range settings {
			key, value, _ := strings.Cut(setting, "=")
			err = errors.Join(err, os.WriteFile("/proc/sys/net/"+key, []byte(value), 0))
		}
		return err
	})
}

// routing is for a namespace that forwards. Errors are not rationed, so that what leads nowhere fails at once.
func routing() []string {
	return []string{
		"ipv4/ip_forward=1", "ipv4/conf/all/rp_filter=0", "ipv4/conf/default/rp_filter=0", "ipv4/icmp_ratemask=0",
		"ipv4/conf/all/send_redirects=0", "ipv4/conf/default/send_redirects=0",
	}
}

func newFabric(folder string) (*fabric, error) {
	f := &fabric{folder: folder, routers: map[string]*router{}, routes: map[netip.Addr]*router{}}
	if err := tune(mounts.Here, routing()...); err != nil {
		return nil, err
	}
	return f, ip(mounts.Here, "link set lo up\naddress add %s/32 dev lo\naddress add %s/32 dev lo", sandbox.Client, sandbox.Outsider)
}

func (f *fabric) router(network string) (*router, error) {
	if r := f.routers[network]; r != nil {
		return r, nil
	}
	n := len(f.routers)
	r := &router{name: fmt.Sprint("net", n), address: fmt.Sprintf("169.254.%d.%d", 2+n/250, 1+n%250), links: map[string]sandbox.Interface{}}
	r.namespace = mounts.Namespace(filepath.Join(f.folder, r.name))
	if err := r.namespace.Ensure(); err != nil {
		return nil, err
	}
	f.routers[network] = r
	if err := tune(r.namespace, routing()...); err != nil {
		return nil, err
	}
	if err := f.serve(r, network); err != nil {
		return nil, err
	}
	if err := addLink(mounts.Here, r.name, r.namespace, uplink); err != nil {
		return nil, err
	}
	if err := ip(mounts.Here, "link set %s up\nroute add %s/32 dev %[1]s", r.name, r.address); err != nil {
		return nil, err
	}
	return r, ip(r.namespace, "link set lo up\naddress add %s/32 dev %s\nlink set %[2]s up\nroute add default via %s dev %[2]s onlink",
		r.address, uplink, sandbox.Client)
}

func addLink(near mounts.Namespace, name string, far mounts.Namespace, peer string) error {
	// A path in the input of ip could not hold a space.
	return feed(near, "", "ip", "link", "add", name, "type", "veth", "peer", "name", peer, "netns", string(far))
}

// wire gives a namespace that has some cables the interfaces that it should have, and returns its cables, also with
// an error. An interface is known by its network and address.
func (f *fabric) wire(guest mounts.Namespace, have []cable, nics []sandbox.Interface) (cables []cable, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	out := max(slices.IndexFunc(nics, func(nic sandbox.Interface) bool { return public(nic).IsValid() }), 0)
	for _, c := range have {
		if slices.ContainsFunc(nics, c.carries) {
			cables = append(cables, c)
			continue
		}
		delete(c.router.links, c.link)
		err = errors.Join(err, ip(c.router.namespace, "link delete %s", c.link), f.enforce(c.router))
	}
	for i, nic := range nics {
		if err != nil {
			break
		}
		if at := slices.IndexFunc(cables, func(c cable) bool { return c.carries(nic) }); at >= 0 {
			cables[at].router.links[cables[at].link] = nic
			err = f.enforce(cables[at].router)
		} else {
			cables, err = f.plug(guest, cables, nic, len(have) == 0 && i == out)
		}
	}
	return cables, err
}

// plug adds a cable, as the guest's first free eth.
func (f *fabric) plug(guest mounts.Namespace, cables []cable, nic sandbox.Interface, leadsOut bool) ([]cable, error) {
	r, err := f.router(nic.Network)
	if err != nil {
		return cables, err
	}
	f.count++
	c, address := cable{router: r, link: fmt.Sprint("port", f.count)}, nic.Address.Addr()
	for slices.ContainsFunc(cables, func(other cable) bool { return other.eth == c.eth }) {
		c.eth++
	}
	name := fmt.Sprint("eth", c.eth)
	script := fmt.Sprintf("link set lo up\naddress add %s dev %s\nlink set %[2]s up", nic.Address, name)
	if slices.ContainsFunc(cables, func(other cable) bool { return other.router == r }) {
		// As a cloud's image does, or a second address on one network would answer through the first interface.
		script += fmt.Sprintf("\nroute add %s dev %s table %d\nrule add from %s to %[1]s table %[3]d", nic.Address.Masked(), name, 1000+f.count, address)
	}
	if leadsOut {
		script += fmt.Sprintf("\nroute add default via %s dev %s onlink", gateway, name)
	}
	if err := addLink(r.namespace, c.link, guest, name); err != nil {
		return cables, err
	}
	cables, r.links[c.link] = append(cables, c), nic
	// The firewall is there before the link is up. The router answers for every neighbour.
	if err := errors.Join(f.enforce(r), tune(r.namespace, "ipv4/conf/"+c.link+"/proxy_arp=1", "ipv4/neigh/"+c.link+"/proxy_delay=0")); err != nil {
		return cables, err
	}
	return cables, errors.Join(
		ip(r.namespace, "address add %s/32 dev %s\nlink set %[2]s up\nroute replace %s/32 dev %[2]s", gateway, c.link, address),
		ip(guest, "%s", script))
}

func public(nic sandbox.Interface) netip.Addr {
	if nic.Network == sandbox.Internet {
		return nic.Address.Addr()
	}
	return nic.Public
}

// enforce brings a router's rules, and the internet's routes to it, in line with its links.
func (f *fabric) enforce(r *router) error {
	if err := feed(r.namespace, ruleset(r.links), "nft", "-f", "-"); err != nil {
		return err
	}
	var script strings.Builder
	wanted := map[netip.Addr]bool{}
	for nic := range maps.Values(r.links) {
		if address := public(nic); address.Is4() {
			if wanted[address] = true; f.routes[address] != r {
				fmt.Fprintf(&script, "route replace %s/32 via %s dev %s src %s\n", address, r.address, r.name, sandbox.Client)
				f.routes[address] = r
			}
		}
	}
	for address, to := range f.routes {
		if to == r && !wanted[address] {
			fmt.Fprintf(&script, "route delete %s/32\n", address)
			delete(f.routes, address)
		}
	}
	if script.Len() == 0 {
		return nil
	}
	return ip(mounts.Here, "%s", &script)
}

// cut ends the traffic through cables.
func (f *fabric) cut(cables []cable) (err error) {
	for _, c := range cables {
		err = errors.Join(err, ip(c.router.namespace, "link set %s down", c.link))
	}
	return err
}

func (f *fabric) unplug(cables []cable) error {
	_, err := f.wire("", cables, nil)
	return err
}

// close removes the routers, one at a time and each one's link first. No cable is left by then.
func (f *fabric) close() (err error) {
	for _, r := range f.routers {
		for _, server := range r.servers {
			err = errors.Join(err, server.Close())
		}
		err = errors.Join(err, ip(mounts.Here, "link delete %s", r.name), r.namespace.Remove())
	}
	return err
}
