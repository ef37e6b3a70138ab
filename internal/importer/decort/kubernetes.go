package decort

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
)

func (c converter) kubernetes(f *importer.Field) {
	k := &c.Cluster.Kubernetes
	switch plugin := f.Get("network_plugin").Text(); v1.CNI(strings.ToLower(plugin)) {
	case v1.CNICalico, v1.CNIFlannel:
		k.CNI = v1.CNI(strings.ToLower(plugin))
	case "":
		k.CNI = v1.CNIFlannel
		c.Comment(importer.At{"kubernetes", "cni"}, "The input gives no network plugin, so this one was chosen.")
	default:
		c.own.NetworkPlugin = plugin
	}
	k.APIServer.ExtraSANs = f.Get("additional_sans").Texts()
	if strings.Contains(f.Get("oidc_cert").Peek(), "PRIVATE KEY") {
		f.Get("oidc_cert").Skip("it holds a private key, and Strake copies no secret")
	}
	c.own.OIDCCertificate = f.Get("oidc_cert").Text()
	k.Kubeadm = v1.Kubeadm{
		Init: kubeadm(f.Get("init_config")), Cluster: kubeadm(f.Get("cluster_config")), Join: kubeadm(f.Get("join_config")),
		Kubelet: kubeadm(f.Get("kubelet_config")), KubeProxy: kubeadm(f.Get("kube_proxy_config")),
	}
}

// kubeadm reads one of kubeadm's documents, which is JSON in a text.
func kubeadm(f *importer.Field) v1.Object {
	if text := f.Text(); strings.TrimSpace(text) == "" {
		return nil
	} else if !json.Valid([]byte(text)) {
		f.Reject("must be a JSON document")
		return nil
	}
	f.Expand()
	object := f.ScreenParts().Object()
	// Strake adds these, for the version of the catalogue item.
	delete(object, "apiVersion")
	delete(object, "kind")
	listArguments(object)
	return object
}

// listArguments turns v1beta3's maps of flags into the lists of v1beta4, in which a cluster file is written.
func listArguments(object v1.Object) {
	for key, value := range object {
		inner, isMap := value.(v1.Object)
		if !isMap {
			continue
		}
		if key != "extraArgs" && key != "kubeletExtraArgs" {
			listArguments(inner)
			continue
		}
		list := []any{}
		for _, name := range slices.Sorted(maps.Keys(inner)) {
			list = append(list, v1.Object{"name": name, "value": inner[name]})
		}
		object[key] = list
	}
}
