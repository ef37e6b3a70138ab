package kubespray

import (
	"cmp"
	"math/bits"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

const defaultCIDR = "172.16.0.0/24"

// module converts the variables of Kubespray's UpCloud module.
type module struct {
	*importer.Import

	root *importer.Field
	own  *v1.UpCloud
	// nodes holds the nodes' names, by their keys under machines.
	nodes map[string]string
	// private says that some machine had no public address.
	private bool
}

const onlyUpCloud = "for any other module, import the inventory that it writes"

func convertUpCloud(im *importer.Import, root *importer.Field) error {
	for _, key := range []string{"machines", "zone"} {
		if !root.IsMap() || root.Get(key) == nil {
			return root.Fail("sets no %s, which Kubespray's UpCloud module needs; %s", key, onlyUpCloud)
		}
	}
	// The modules for Exoscale and Hetzner have machines and a zone too.
	for _, machine := range root.Get("machines").Entries() {
		if size := machine.Lookup("size"); size != nil && machine.Lookup("disk_size") == nil {
			return size.Fail("is not of Kubespray's UpCloud module; %s", onlyUpCloud)
		}
	}
	m := &module{Import: im, root: root, own: &v1.UpCloud{Zone: root.Get("zone").Text()}, nodes: map[string]string{}}
	c := &im.Cluster
	c.Provider.UpCloud = m.own
	if c.Name = importer.Name(root.Get("prefix").Text()); c.Name == "" {
		c.Name = "kubespray"
		im.Comment(importer.At{"name"}, "The input has no prefix, so this name was chosen.")
	}
	m.network()
	if path := root.Get("inventory_file").Text(); path != "" {
		c.Inventory = &v1.Inventory{Path: path}
	}
	c.Defaults.DNS = v1.DNS{Servers: root.Get("dns_servers").Texts(), Domain: root.Get("hostname").Text()}
	chooseVersion(im)
	explainNetwork(im)
	m.login()
	m.groups()
	m.machines()
	m.firewall()
	m.balancers()
	m.retire()
	return nil
}

// network widens the default range where the servers would not fit in it.
func (m *module) network() {
	const spareAddresses, perBalancer = 8, 3
	given := m.root.Get("private_network_cidr")
	if cidr := given.Text(); cidr != "" && cidr != defaultCIDR {
		m.Cluster.Network.CIDR = cidr
		return
	}
	machines := m.root.Get("machines")
	needed := len(machines.Children()) + spareAddresses + perBalancer*len(m.root.Lookup("loadbalancers").Children())
	usual := netip.MustParsePrefix(defaultCIDR)
	if size := 32 - bits.Len(uint(needed-1)); size < usual.Bits() {
		m.Cluster.Network.CIDR = netip.PrefixFrom(usual.Addr(), size).String()
		cmp.Or(given, machines).Note(importer.At{"network", "cidr"}, "the servers do not fit in %s, so they get %s", usual, m.Cluster.Network.CIDR)
	}
}

func (m *module) login() {
	user := cmp.Or(m.root.Get("username").Text(), "ubuntu")
	m.Cluster.SSH.User = user
	var keys []string
	for _, key := range m.root.Get("ssh_public_keys").Items() {
		line := strings.TrimSpace(key.Text())
		if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
			key.Skip("it is not an SSH public key")
		} else {
			keys = append(keys, line)
		}
	}
	if keys != nil {
		m.Cluster.Defaults.Users = map[string]v1.User{user: {PublicKeys: keys}}
	}
}

var unfitTemplate = regexp.MustCompile(`(?i)^(Ubuntu Server (1\d|20)\.|Debian GNU/Linux (\d|10|11)\b|CentOS|Rocky|Alma|Fedora|Windows|01000000-0000-4000-8000-000030(0\d|20)0200$)`)

func (m *module) image(template *importer.Field, at importer.At) string {
	if unfitTemplate.MatchString(template.Text()) {
		template.Skip("Strake needs a template with cloud-init: Debian 12, Ubuntu 22.04 or later")
		m.Comment(at, "Chosen in place of %s, which Strake cannot set up.", template.Peek())
		return "ubuntu-24.04"
	}
	return template.Text()
}

func (m *module) machines() {
	m.Cluster.Defaults.Image = m.image(m.root.Get("template_name"), importer.At{"defaults", "image"})
	members := map[string][]*importer.Field{}
	for _, machine := range m.root.Get("machines").Entries() {
		switch kind := machine.Get("node_type"); kind.Text() {
		case "master", "control-plane":
			members[control] = append(members[control], machine)
		case "worker":
			members[workers] = append(members[workers], machine)
		case "bastion":
			machine.Skip("Strake makes no bastion: it reaches each server at its own address")
		case "":
			machine.Reject("needs a node_type")
		default:
			machine.Skip("the module makes no server for this node_type")
		}
	}
	if n := len(members[control]); n == 0 {
		m.root.Get("machines").Reject("has none whose node_type is master")
	} else if n%2 == 0 {
		last := members[control][n-1]
		last.Get("node_type").Skip(oddOnly)
		m.Comment(importer.At{"pools", spare}, "%s.", oddOnly)
		members[control], members[spare] = members[control][:n-1], members[control][n-1:]
	}
	for _, name := range []string{control, workers, spare} {
		pool := v1.Pool{Role: map[string]v1.Role{control: v1.RoleControlPlane}[name]}
		for _, machine := range members[name] {
			m.nodes[machine.Key] = importer.Put(&pool.Nodes, importer.NodeName(machine.Key), m.machine(machine, name))
			m.join(machine.Get("server_group").Text(), machine)
		}
		if pool.Nodes != nil {
			importer.Put(&m.Cluster.Pools, name, pool)
		}
	}
	m.groupMembers()
}

func (m *module) machine(f *importer.Field, pool string) v1.Node {
	var node v1.Node
	at := func(key string) importer.At {
		return importer.At{"pools", pool, "nodes", importer.NodeName(f.Key), key}
	}
	node.Machine = v1.Machine{Type: f.Get("plan").Text(), RootDisk: importer.GiB(f.Get("disk_size").Int())}
	if plan := node.Machine.Type; plan != "" && plan != "custom" {
		// The module wants both beside a plan, and the plan wins.
		f.Get("cpu").Use()
		f.Get("mem").Use()
	} else if node.Machine.Type = ""; (f.Get("cpu") == nil) != (f.Get("mem") == nil) {
		f.Reject("needs both cpu and mem, or a plan")
	} else if f.Get("cpu") != nil {
		node.Machine.CPU, node.Machine.Memory = v1.Quantity(strconv.Itoa(f.Get("cpu").Int())), importer.MiB(f.Get("mem").Int())
	}
	for _, disk := range f.Get("additional_disks").Entries() {
		importer.Put(&node.Disks, importer.Name(disk.Key), v1.Disk{Size: importer.GiB(disk.Get("size").Int()), Type: disk.Get("tier").Text()})
		m.Comment(importer.At{"pools"}, "Data disks outlive `strake destroy`, unless they have keep: false.")
	}
	node.Image, node.DNS.Servers = m.image(f.Get("template_name"), at("image")), f.Get("dns_servers").Texts()
	if forced := f.Get("force_public_ip").Bool(); !forced && !m.root.Get("use_public_ips").BoolOr(true) {
		m.private = true
	}
	if metadata := f.Get("metadata"); !metadata.Bool() {
		metadata.Skip("cloud-init needs the metadata service, so every server has it")
	}
	off(f.Get("boot_disk_encrypt"), "Strake encrypts only data disks on UpCloud")
	return node
}

func (m *module) groups() {
	for _, f := range m.root.Get("server_groups").Entries() {
		var group v1.UpCloudServerGroup
		policy := cmp.Or(f.Get("anti_affinity_policy"), f.Get("anti_affinity"))
		if policy.Text() == "strict" {
			group.AntiAffinity = v1.AntiAffinityStrict
		} else if !policy.Bool() {
			group.AntiAffinity = v1.AntiAffinityNone
		}
		importer.Put(&m.own.ServerGroups, importer.Name(f.Key), group)
	}
}

func (m *module) join(name string, machine *importer.Field) {
	if group, exists := m.own.ServerGroups[importer.Name(name)]; exists {
		group.Nodes = append(group.Nodes, m.nodes[machine.Key])
		m.own.ServerGroups[importer.Name(name)] = group
	} else if name != "" {
		machine.Get("server_group").Skip("server_groups has no such group")
	}
}

func (m *module) groupMembers() {
	for _, f := range m.root.Get("server_groups").Entries() {
		name := importer.Name(f.Key)
		group := m.own.ServerGroups[name]
		group.Nodes = append(group.Nodes, m.named(f.Get("servers"))...)
		if m.own.ServerGroups[name] = group; len(group.Nodes) == 0 {
			delete(m.own.ServerGroups, name)
			f.Skip("no machine is in it")
		}
	}
}

// named returns the nodes for a list of machines' keys.
func (m *module) named(list *importer.Field) []string {
	var nodes []string
	for _, key := range list.Items() {
		if name, exists := m.nodes[key.Text()]; exists {
			nodes = append(nodes, name)
		} else {
			key.Skip("there is no such machine")
		}
	}
	return nodes
}

func (m *module) balancers() {
	all, enabled := m.root.Get("loadbalancers"), m.root.Get("loadbalancer_enabled")
	plan, everyProxy := m.root.Get("loadbalancer_plan").Text(), m.root.Get("loadbalancer_proxy_protocol").Bool()
	m.root.Get("loadbalancer_legacy_network").Use()
	enabled.Bool()
	for _, f := range all.Entries() {
		switch {
		case !enabled.BoolOr(f.Get("targets") != nil):
			f.Skip("loadbalancer_enabled is false")
		case f.Get("targets") == nil:
			m.balancer(f, everyProxy)
		case !f.Get("public_network").BoolOr(true):
			f.Skip(publicOnly)
		default:
			// Elastisys' fork has several load balancers, each with its ports.
			if plan = cmp.Or(plan, f.Get("plan").Text()); f.Get("plan") != nil && plan != f.Get("plan").Text() {
				f.Get("plan").Skip("all ports share one load balancer, on the first plan")
			}
			f.Get("legacy_network").Use()
			f.Get("private_network").Use()
			for _, target := range f.Get("targets").Entries() {
				m.balancer(target, everyProxy)
			}
			f.SkipRest("Strake's load balancer has no such setting")
		}
	}
	if plan != "development" {
		m.own.LoadBalancerPlan = plan
	}
}

const publicOnly = "it is not open to everyone, and Strake's load balancer takes its sources from its nodes' firewall"

func (m *module) balancer(f *importer.Field, proxy bool) {
	b := v1.LoadBalancer{Port: f.Get("port").Int(), Nodes: m.named(f.Get("backend_servers"))}
	b.TargetPort = cmp.Or(f.Get("target_port").Int(), b.Port)
	for _, other := range m.Cluster.LoadBalancers {
		if other.Port == b.Port {
			f.Skip("all ports share one load balancer, which has this one already")
			return
		}
	}
	switch allowed := f.Get("allowed_cidrs").Texts(); {
	case !f.Get("listen_public").BoolOr(true) || len(allowed) > 0 && !slices.Contains(allowed, everyone):
		f.Skip(publicOnly)
	case len(b.Nodes) == 0:
		f.Skip("none of its backend_servers is among the machines")
	case b.TargetPort == apiPort && len(m.Cluster.Access.API) == 0:
		f.Skip("it leads to the API, which access.api opens to nobody")
	default:
		name := importer.Put(&m.Cluster.LoadBalancers, importer.Name(f.Key), b)
		if firewall := m.own.Firewall; firewall.Enabled == nil && firewall.DenyInbound == nil {
			f.Get("port").Note(importer.At{"loadBalancers", name}, "it admits only the sources that its nodes' firewall admits at "+
				"targetPort. To open it to everyone, as in the input, add a rule for that port from "+everyone)
		}
		if f.Get("proxy_protocol").BoolOr(proxy) {
			m.own.ProxyProtocol = append(m.own.ProxyProtocol, name)
		}
		off(f.Get("listen_private"), "the load balancer listens only in public")
		off(f.Get("allow_internal_frontend"), "the load balancer listens only in public")
		f.SkipRest("Strake's load balancer has no such setting")
	}
}

// off counts a switch that is off as mapped.
func off(f *importer.Field, reason string) {
	if f.Bool() {
		f.Skip("%s", reason)
	}
}

func (m *module) retire() {
	const routing = "Strake makes no routers, gateways or peerings"
	off(m.root.Get("router_enable"), routing)
	for _, key := range []string{"gateways", "gateway_vpn_psks", "static_routes", "network_peerings"} {
		m.root.Get(key).SkipRest(routing)
	}
	if m.root.Get("private_cloud").Bool() {
		m.root.Get("private_cloud").Skip("Strake makes everything in one zone")
		m.root.Get("public_zone").Skip("Strake makes everything in one zone")
	}
	m.root.Get("public_zone").Use()
	m.root.Get("use_public_ips").Use()
	m.root.Get("bastion_allowed_remote_ips").SkipRest("Strake makes no bastion")
	m.root.Get("loadbalancer_timeout_client").Skip("Strake sets the load balancer's time limits itself")
	for _, key := range []string{"UPCLOUD_USERNAME", "UPCLOUD_PASSWORD", "UPCLOUD_TOKEN"} {
		m.root.Get(key).Skip("credentials stay out of the file: set the variable %s", key)
	}
}
