package cluster

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/bundle"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kubeadm"
)

// RenderKubeadm returns the configuration that a node would get, offline. With no node named, it is the first control
// plane's, followed by that of the first worker or else of the second control plane.
func (c *Cluster) RenderKubeadm(name string) (string, error) {
	if !c.File.InstallsKubernetes() {
		return "", errNoKubernetes
	}
	profile, err := bundle.Describe(c.File)
	if err != nil {
		return "", err
	}
	settings := kubeadm.NewSettings(c.File, profile, c.Provider.Containers)
	planes := filter(c.File.Nodes, config.Node.ControlPlane)
	nodes := slices.Concat(planes[:1], filter(c.File.Nodes, func(n config.Node) bool { return !n.ControlPlane() }), planes[1:])
	if name == "" {
		nodes = nodes[:min(2, len(nodes))]
	} else if nodes = filter(nodes, func(n config.Node) bool { return n.Name == name }); len(nodes) == 0 {
		return "", fmt.Errorf("the file has no node %q", name)
	}
	text := ""
	for i, node := range nodes {
		if i > 0 {
			text += "---\n"
		}
		text += c.renderNode(settings, node, node.Name == planes[0].Name)
	}
	return text, nil
}

func (c *Cluster) renderNode(settings *kubeadm.Settings, node config.Node, founder bool) string {
	heading := "# " + node.Name + "\n"
	address, err := netip.ParseAddr(node.PrivateAddress)
	if err != nil {
		record, _ := nodeRecords.Get(c.Store, node.Name)
		address = record.Address
	}
	if !address.IsValid() {
		address = netip.MustParseAddr("192.0.2.1")
		heading += "# " + address.String() + " stands for its address, which apply finds.\n"
	}
	described := kubeadm.Node{Name: node.Name, Address: address, ControlPlane: node.ControlPlane(), Taints: c.metadata(node).Taints}
	if founder {
		return heading + settings.InitConfig(described)
	}
	return heading + "# Its token is made just before it joins.\n" + settings.JoinConfig(described, kubeadm.PlaceholderToken)
}
