package config

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	v1 "github.com/strake-k8s/strake/api/v1"
)

// Builtin is an add-on that comes with Strake, by its field under kubernetes. States and bundles hold these names.
type Builtin string

// The built-in add-ons.
const (
	Storage      Builtin = "storage"
	Metrics      Builtin = "metrics"
	LoadBalancer Builtin = "loadBalancer"
)

// Builtins lists them all.
func Builtins() []Builtin { return []Builtin{Storage, Metrics, LoadBalancer} }

// Asks returns the file's own word on an add-on, or nil if it has none.
func (c *Cluster) Asks(b Builtin) *bool {
	switch k := c.Kubernetes; {
	case b == Storage:
		return k.Storage
	case b == Metrics:
		return k.Metrics
	case k.LoadBalancer != nil:
		return cmp.Or(k.LoadBalancer.Enabled, new(true))
	}
	return nil
}

// HasByDefault reports whether a new cluster gets an add-on that its file does not speak of.
func (c *Cluster) HasByDefault(b Builtin) bool {
	switch {
	case c.Managed || !c.InstallsKubernetes():
		return false
	case b == LoadBalancer:
		return c.Provider.Hosts == nil
	}
	return b != Metrics || !c.refusesServingCertificates()
}

// Wants reports whether the cluster is to have an add-on. Until Builtins is set, it answers for a new cluster.
func (c *Cluster) Wants(b Builtin) bool {
	if c.Builtins != nil {
		return c.Builtins[b]
	}
	return *cmp.Or(c.Asks(b), new(c.HasByDefault(b)))
}

// OnCloud reports whether storage and load balancers come from a cloud.
func (c *Cluster) OnCloud() bool { return c.Provider.EC2 != nil || c.Provider.UpCloud != nil }

// ServingCertificates returns the file's own word on whether kubelets get those from the cluster's CA, or nil if it has none.
func (c *Cluster) ServingCertificates() *bool {
	k := c.Kubernetes.Kubeadm
	for _, section := range []v1.Object{k.Init, k.Join} {
		registration, _ := section["nodeRegistration"].(map[string]any)
		arguments, _ := registration["kubeletExtraArgs"].([]any)
		for _, item := range arguments {
			if argument, _ := item.(map[string]any); argument["name"] == "rotate-server-certificates" {
				return new(argument["value"] == "true")
			}
		}
	}
	if value, set := k.Kubelet["serverTLSBootstrap"]; set {
		return new(value == true)
	}
	return nil
}

func (c *Cluster) refusesServingCertificates() bool {
	return !*cmp.Or(c.ServingCertificates(), new(true))
}

// APIAddress returns kubernetes.apiServer.address. It is not valid if the file has none.
func (c *Cluster) APIAddress() netip.Addr {
	address, _ := netip.ParseAddr(c.Kubernetes.APIServer.Address)
	return address
}

// ServiceAddresses returns kubernetes.loadBalancer.addresses.
func (c *Cluster) ServiceAddresses() (ranges []netipx.IPRange) {
	if balancer := c.Kubernetes.LoadBalancer; balancer != nil {
		for _, text := range balancer.Addresses {
			if first, last, err := v1.ParseSource(text); err == nil {
				ranges = append(ranges, netipx.IPRangeFrom(first, last))
			}
		}
	}
	return ranges
}

// Shares reports whether the file gives an address to the API or to Services.
func (c *Cluster) Shares(address netip.Addr) bool {
	return address.IsValid() &&
		(address == c.APIAddress() || slices.ContainsFunc(c.ServiceAddresses(), func(r netipx.IPRange) bool { return r.Contains(address) }))
}

func (l *loader) builtins() {
	at := l.root.at("kubernetes")
	if asked := l.Kubernetes.Metrics; asked != nil && *asked && l.refusesServingCertificates() {
		at.at("metrics").fail("metrics needs kubelets with certificates from the cluster's CA, and kubernetes.kubeadm turns serverTLSBootstrap off")
	}
	if asked := l.Asks(LoadBalancer); asked != nil && !*asked {
		at.at("loadBalancer", "addresses").forbid("addresses means nothing with enabled: false")
	}
	var taken []sharedRange
	if address := at.at("apiServer", "address"); address.must(ipRule) {
		taken = l.checkShared(address, taken)
	}
	for _, item := range at.at("loadBalancer", "addresses").each() {
		if item.must(sourceRule) {
			taken = l.checkShared(item, taken)
		}
	}
}

// sharedRange is a range of addresses that move between nodes, and where it is written.
type sharedRange struct {
	netipx.IPRange
	at location
}

// checkShared refuses a range that holds an address which is in use, and adds it to those that are taken.
func (l *loader) checkShared(at location, taken []sharedRange) []sharedRange {
	first, last, _ := v1.ParseSource(at.text())
	r := netipx.IPRangeFrom(first, last)
	if !first.Is4() || !first.IsGlobalUnicast() || !last.IsGlobalUnicast() {
		at.fail("%s must be IPv4, and of a network that machines can be on", quoted(at.text()))
		return taken
	}
	for _, inner := range [][2]string{{"podCIDR", l.Kubernetes.PodCIDR}, {"serviceCIDR", l.Kubernetes.ServiceCIDR}} {
		if prefix, err := netip.ParsePrefix(inner[1]); err == nil && r.Overlaps(netipx.RangeOfPrefix(prefix)) {
			at.fail("%s is in kubernetes.%s: choose addresses of the nodes' network", quoted(at.text()), inner[0])
		}
	}
	for _, other := range taken {
		if r.Overlaps(other.IPRange) {
			at.fail("%s overlaps %s on %s", quoted(at.text()), quoted(other.at.text()), other.at.line())
		}
	}
	for _, n := range l.Nodes {
		for _, text := range []string{n.Address, n.PrivateAddress} {
			if address, err := netip.ParseAddr(text); err == nil && r.Contains(address) {
				at.fail("%s is the address of node %s: choose addresses that nothing uses", address, quoted(n.Name))
			}
		}
	}
	return append(taken, sharedRange{r, at})
}
