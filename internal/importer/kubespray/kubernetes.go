package kubespray

import (
	"cmp"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/secret"
)

// usual are the variables whose value here is what Strake does anyway.
var usual = map[string]string{
	"container_manager": "containerd", "kube_apiserver_port": "6443", "kube_network_node_prefix": "24", "dns_mode": "coredns",
	"kube_config_dir": "/etc/kubernetes", "etcd_data_dir": "/var/lib/etcd", "etcd_deployment_type": "kubeadm",
	"kube_api_anonymous_auth": "true", "kube_encrypt_secret_data": "false", "kubernetes_audit": "false", "kube_oidc_auth": "false",
	"enable_dual_stack_networks": "false", "ipv4_stack": "true", "ipv6_stack": "false", "kube_network_plugin_multus": "false",
	"enable_nodelocaldns": "false", "auto_renew_certificates": "false", "loadbalancer_apiserver_localhost": "true",
}

// kubernetes takes the cluster's settings from the variables of its first control plane.
func kubernetes(im *importer.Import, h *host) {
	k := &im.Cluster.Kubernetes
	name := h.text("cluster_name")
	if im.Cluster.Name = importer.Name(name); name == "cluster.local" || im.Cluster.Name == "" {
		im.Cluster.Name = "kubespray"
		im.Comment(importer.At{"name"}, "The input has no name of its own, so this one was chosen.")
	}
	k.Version = strings.TrimPrefix(h.text("kube_version"), "v")
	if r, err := release.ForMinor(k.Version); err == nil && k.Version == r.Minor {
		k.Version = r.Patch
		im.Comment(importer.At{"kubernetes", "version"}, "The input names no patch release, so this one was chosen.")
	} else if !config.Installs(k.Version) {
		h.get("kube_version").Skip("Strake does not install this version")
		chooseVersion(im)
	}
	switch plugin := h.text("kube_network_plugin"); plugin {
	case "":
		explainNetwork(im)
	case "calico", "cilium", "flannel":
		k.CNI = v1.CNI(plugin)
	case "cni", "none", "custom_cni":
		k.CNI = v1.CNINone
	default:
		k.CNI = v1.CNICalico
		h.get("kube_network_plugin").Skip("Strake installs calico, cilium or flannel")
		im.Comment(importer.At{"kubernetes", "cni"}, "Chosen in place of %s, which Strake does not install.", plugin)
	}
	k.PodCIDR, k.ServiceCIDR = h.text("kube_pods_subnet"), h.text("kube_service_addresses")
	k.Drain.Timeout = v1.Duration(h.text("drain_timeout"))
	apiServer(h, &k.APIServer)
	if domain := cmp.Or(h.text("dns_domain"), name); domain != "" && domain != "cluster.local" {
		put(&k.Kubeadm.Cluster, "networking", v1.Object{"dnsDomain": domain})
	}
	kubeadm(h, &k.Kubeadm)
	for name, value := range usual {
		if strings.EqualFold(h.effective(name).Peek(), value) {
			h.get(name).Use()
		}
	}
}

func apiServer(h *host, api *v1.APIServer) {
	api.ExtraSANs = append(h.texts(h.get("supplementary_addresses_in_ssl_keys")), h.texts(h.get("apiserver_loadbalancer_domain_name"))...)
	if balancer := h.get("loadbalancer_apiserver"); balancer.IsMap() {
		api.ExtraSANs = append(api.ExtraSANs, h.texts(balancer.Get("address"))...)
		balancer.SkipRest("nodes reach the API through their own proxy; the load balancer's address is in the certificate")
	}
	if on, _ := h.truth("kube_oidc_auth"); on && h.text("kube_oidc_url") != "" {
		api.OIDC = &v1.OIDC{
			IssuerURL: h.text("kube_oidc_url"), ClientID: h.text("kube_oidc_client_id"),
			UsernameClaim: h.text("kube_oidc_username_claim"), UsernamePrefix: h.text("kube_oidc_username_prefix"),
			GroupsClaim: h.text("kube_oidc_groups_claim"),
		}
		if api.OIDC.GroupsClaim != "" {
			api.OIDC.GroupsPrefix = h.text("kube_oidc_groups_prefix")
		}
		h.get("kube_oidc_ca_file").Skip("it is a path on the hosts: give the certificate as caCertificate")
	}
}

func kubeadm(h *host, k *v1.Kubeadm) {
	for _, component := range [][2]string{{"apiServer", "apiserver"}, {"controllerManager", "controller"}, {"scheduler", "scheduler"}} {
		var flags []any
		for _, flag := range h.entries("kube_kubeadm_" + component[1] + "_extra_args") {
			if value := h.render(flag); !secret.Harmless(flag.Key, value) {
				flag.Skip("its value may be a secret, which is never copied: carry it over yourself")
			} else if value != "" {
				flags = append(flags, v1.Object{"name": flag.Key, "value": value})
			}
		}
		if flags != nil {
			put(&k.Cluster, component[0], v1.Object{"extraArgs": flags})
		}
	}
	if pods, err := strconv.Atoi(h.text("kubelet_max_pods")); err != nil {
		h.get("kubelet_max_pods").Skip("it is not a number")
	} else if pods != 110 {
		put(&k.Kubelet, "maxPods", pods)
	}
	mode := h.text("kube_proxy_mode")
	if mode != "" && mode != "iptables" {
		put(&k.KubeProxy, "mode", mode)
	}
	if ranges := h.get("kube_proxy_nodeport_addresses"); ranges.IsList() && len(ranges.Items()) > 0 {
		put(&k.KubeProxy, "nodePortAddresses", h.texts(ranges))
	} else if cidr := h.texts(h.get("kube_proxy_nodeport_addresses_cidr")); cidr != nil {
		put(&k.KubeProxy, "nodePortAddresses", cidr)
	}
	if strict, _ := h.truth("kube_proxy_strict_arp"); strict {
		put(&k.KubeProxy, "ipvs", v1.Object{"strictARP": true})
	}
}

func put(object *v1.Object, key string, value any) {
	importer.Put((*map[string]any)(object), key, value)
}
