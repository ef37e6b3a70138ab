package kubespray

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

func convertHosts(im *importer.Import, inv *inventory) error {
	im.Cluster.Provider.Hosts = &v1.Hosts{}
	bastion := inv.bastion()
	members := roles(im, inv, bastion)
	if len(members[control]) == 0 {
		return inv.root.Fail("has no host in kube_control_plane or kube-master")
	}
	for _, name := range []string{control, workers} {
		pool := v1.Pool{Role: map[string]v1.Role{control: v1.RoleControlPlane}[name]}
		for _, h := range members[name] {
			node := h.node(bastion)
			if node.SSH.User == "" {
				im.Comment(importer.At{"provider"}, "Where the input has no ansible_user, Strake logs in as root. Set ssh.user for another account.")
			}
			if given := importer.Put(&pool.Nodes, h.nodeName(), node); given != h.name {
				h.listings[0].field.Note(importer.At{"pools", name, "nodes", given}, "%s is called %s, since a node cannot have that name", h.name, given)
			}
		}
		if pool.Nodes != nil {
			importer.Put(&im.Cluster.Pools, name, pool)
		}
	}
	first := members[control][0]
	first.asked = map[string]bool{}
	kubernetes(im, first)
	for _, h := range slices.Concat(members[control][1:], members[workers]) {
		h.yieldTo(first)
	}
	for _, vars := range inv.holders {
		for _, f := range vars.Entries() {
			if strings.HasSuffix(f.Key, "_enabled") && strings.EqualFold(f.Peek(), "false") {
				f.Use()
			} else if secretVariable.MatchString(f.Key) {
				f.Skip("Strake copies no secret: it logs in with a key, and needs sudo without a password")
			}
		}
		vars.SkipRest("Strake has no counterpart for this variable, or it holds for no node")
	}
	return nil
}

var secretVariable = regexp.MustCompile(`^ansible_\w*pass(word)?$`)

func (h *host) nodeName() string {
	if name := importer.NodeName(h.name); name != "localhost" {
		return name
	}
	return "local"
}

// roles sorts the hosts into pools. Strake's control planes are also its etcd, and so are odd in number.
func roles(im *importer.Import, inv *inventory, bastion *host) map[string][]*host {
	members := map[string][]*host{}
	for _, h := range inv.hosts {
		h.in("calico_rr").Alter("Strake sets up no route reflectors")
		switch {
		case h.in(controlGroup) != nil:
			members[control] = append(members[control], h)
		case h.in(workerGroup) != nil:
			members[workers] = append(members[workers], h)
		case h != bastion:
			for _, l := range h.listings {
				l.field.Skip("%s is in neither kube_control_plane nor kube_node; Strake runs etcd on the control planes", h.name)
			}
		}
	}
	if n := len(members[control]); n > 0 && n%2 == 0 {
		if i := slices.IndexFunc(members[workers], func(h *host) bool { return h.in("etcd") != nil }); i >= 0 {
			h := members[workers][i]
			h.in("etcd").Guess(importer.At{"pools", control, "nodes", h.nodeName()},
				"%s runs etcd, so it becomes the control plane that makes their number odd", h.name)
			members[control], members[workers] = append(members[control], h), slices.Delete(members[workers], i, i+1)
		} else {
			h := members[control][n-1]
			h.in(controlGroup).Alter("%s", oddOnly)
			im.Comment(importer.At{"pools", workers, "nodes", h.nodeName()}, "%s.", oddOnly)
			members[control], members[workers] = members[control][:n-1], append(members[workers], h)
		}
	}
	for _, h := range members[workers] {
		h.in("etcd").Alter("Strake runs etcd on the control planes, and %s is a worker", h.name)
	}
	for _, h := range members[control] {
		if len(members[workers]) > 0 {
			h.in(workerGroup).Alter("a control plane takes ordinary pods only in a cluster with no workers")
		}
	}
	return members
}

func (h *host) node(bastion *host) v1.Node {
	node := v1.Node{Address: h.address(), PrivateAddress: h.text("ip")}
	if access := h.text("access_ip"); access != "" && access != cmp.Or(node.PrivateAddress, node.Address) {
		h.get("access_ip").Skip("nodes reach one another at the address that they listen on")
	}
	if address, err := netip.ParseAddr(node.PrivateAddress); err == nil && address.Is6() {
		h.get("ip").Skip("Strake makes no IPv6 clusters")
		node.PrivateAddress = ""
	}
	if connection := h.text("ansible_connection"); connection == "local" {
		h.get("ansible_connection").Skip("Strake reaches every host through SSH, this one too")
	} else if !slices.Contains([]string{"", "ssh", "smart", "paramiko"}, connection) {
		h.get("ansible_connection").Skip("Strake reaches every host through SSH")
	}
	node.SSH = h.ssh(bastion)
	// Strake becomes root by itself, needs no Python, and names etcd's members after their nodes.
	for _, name := range []string{"ansible_become", "ansible_python_interpreter", "etcd_member_name"} {
		h.get(name).Use()
	}
	for name, usual := range map[string]string{"ansible_become_user": "root", "ansible_become_method": "sudo"} {
		if value := h.text(name); value != "" && value != usual {
			h.get(name).Skip("Strake becomes root, with sudo")
		}
	}
	h.settings(&node.Settings)
	return node
}

func (h *host) settings(s *v1.Settings) {
	for _, label := range h.entries("node_labels") {
		if value := h.render(label); importer.IsSecret(label.Key, value) {
			label.Skip(importer.SecretReason)
		} else if value == label.Peek() || value != "" {
			importer.Put(&s.Labels, label.Key, value)
		}
	}
	s.Taints = h.texts(h.get("node_taints"))
	s.TimeZone = h.text("ntp_timezone")
	if fails, set := h.truth("kubelet_fail_swap_on"); set && !fails {
		s.Swap = v1.SwapKeep
	}
	servers := h.get("upstream_dns_servers", "nameservers")
	if s.DNS.Servers = h.texts(servers); len(s.DNS.Servers) > 3 {
		s.DNS.Servers = s.DNS.Servers[:3]
		servers.Alter("a host uses only its first three resolvers")
	}
	s.DNS.Search = h.texts(h.get("searchdomains"))
	if s.Proxy = (v1.Proxy{HTTP: h.text("http_proxy"), HTTPS: h.text("https_proxy")}); s.Proxy.HTTP+s.Proxy.HTTPS != "" {
		s.Proxy.NoProxy = append(h.texts(h.get("no_proxy")), h.texts(h.get("additional_no_proxy"))...)
	}
	for _, sysctl := range h.items("additional_sysctl") {
		if name, value := h.render(sysctl.Get("name")), h.render(sysctl.Get("value")); name != "" && value != "" {
			importer.Set(&s.Sysctls, name, value)
		}
	}
	for _, registry := range h.items("containerd_registries_mirrors") {
		var urls []string
		for _, mirror := range registry.Get("mirrors").Items() {
			if url := h.render(mirror.Get("host")); url != "" {
				urls = append(urls, url)
			}
			mirror.Get("capabilities").Use()
			off(mirror.Get("skip_verify"), "Strake verifies every mirror's certificate")
		}
		if prefix := h.render(registry.Get("prefix")); prefix != "" && urls != nil {
			importer.Set(&s.RegistryMirrors, prefix, append(s.RegistryMirrors[prefix], urls...))
		} else if urls != nil {
			registry.Skip("it has no prefix")
		}
	}
}
