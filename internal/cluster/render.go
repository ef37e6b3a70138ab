package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/observe"
	"github.com/strake-k8s/strake/internal/cluster/records"
	"github.com/strake-k8s/strake/internal/cluster/source"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// RenderKubeadm returns the configuration that a node would get, offline. With no node named, it is the first control
// plane's, followed by that of the first worker or else of the second control plane.
func (c *Cluster) RenderKubeadm(name string) (string, error) {
	if err := c.needMachines(); err != nil {
		return "", err
	}
	if !c.File.InstallsKubernetes() {
		return "", model.ErrNoKubernetes
	}
	named := c.File.Bundle.From != "" || c.File.Bundle.Path != ""
	guessed := !named && c.Store.Empty() && (c.File.State.S3 != nil || len(c.File.State.Recipients) > 0)
	if !named {
		unrecorded, err := source.ChooseOffline(c.File, c.Store)
		if err != nil {
			return "", err
		}
		guessed = guessed || unrecorded
	}
	builtins.DropUnbundled(c.File)
	profile, err := bundle.Describe(c.File)
	if err != nil {
		return "", err
	}
	settings := kubeadm.NewSettings(c.File, profile, (&model.Snapshot{File: c.File, Containers: c.Provider.Containers}).View().Traits())
	planes := model.Filter(c.File.Nodes, config.Node.ControlPlane)
	nodes := slices.Concat(planes[:1], model.Filter(c.File.Nodes, func(n config.Node) bool { return !n.ControlPlane() }), planes[1:])
	if name == "" {
		nodes = nodes[:min(2, len(nodes))]
	} else if nodes = model.Filter(nodes, func(n config.Node) bool { return n.Name == name }); len(nodes) == 0 {
		return "", fmt.Errorf("the file has no node %q", name)
	}
	text := ""
	if guessed {
		text = fmt.Sprintf("# No state at hand tells the bundle's source, so %s stands for it. Set bundle.from to render another.\n", profile.From)
	}
	for i, node := range nodes {
		if i > 0 {
			text += "---\n"
		}
		text += c.renderNode(settings, node, node.Name == planes[0].Name)
	}
	return text, nil
}

func (c *Cluster) renderNode(settings *kubeadm.Settings, node config.Node, first bool) string {
	heading := "# " + node.Name + "\n"
	address, err := netip.ParseAddr(node.PrivateAddress)
	if err != nil {
		record, _ := records.Nodes.Get(c.Store, node.Name)
		address = record.Address
	}
	if !address.IsValid() {
		address = netip.MustParseAddr("192.0.2.1")
		heading += "# " + address.String() + " stands for its address, which apply finds.\n"
	}
	if len(node.Kubelet) > 0 {
		patch, _ := json.Marshal(node.Kubelet) // It came from YAML's own types.
		heading += "# Its kubelet also gets this patch: " + string(patch) + "\n"
	}
	described := kubeadm.Node{
		Name: node.Name, Address: address, ControlPlane: node.ControlPlane(), Taints: model.Metadata(c.File, node).Taints, CgroupV1: observe.SharesCgroupV1(c.Provider),
	}
	if first {
		return heading + settings.InitConfig(described)
	}
	return heading + settings.JoinConfig(described)
}

// RenderUserData returns what a new machine would be given, offline, with placeholders for its keys. The name is that
// of a node or of a pool. With none, it is the first node.
func (c *Cluster) RenderUserData(name string) (string, error) {
	if c.Provider.UserData == nil {
		return "", fmt.Errorf("the %s provider gets no user data of Strake's own making", c.File.ProviderName)
	}
	node, err := c.nodeToRender(name)
	if err != nil {
		return "", err
	}
	data, err := c.Provider.UserData(c.env(), node, provider.Boot{
		AuthorizedKey: "ssh-ed25519 PLACEHOLDER the-cluster's-key",
		HostKey:       func(string) []byte { return []byte("PLACEHOLDER for the one-time host key\n") },
	})
	return c.Redactor.Redact(string(data)), err
}

func (c *Cluster) nodeToRender(name string) (config.Node, error) {
	for _, fits := range []func(config.Node) bool{
		func(n config.Node) bool { return n.Name == name },
		func(n config.Node) bool { return n.Pool == name || name == "" },
	} {
		if i := slices.IndexFunc(c.File.Nodes, fits); i >= 0 {
			return c.File.Nodes[i], nil
		}
	}
	pool, ok := c.File.Pools[name]
	if !ok || !c.File.Managed {
		return config.Node{}, fmt.Errorf("the file has no node %q, and no pool of that name with one", name)
	}
	// An autoscaler gives such a pool its nodes.
	node := config.Node{Name: config.NodeName(c.File.Name, name, 1), Pool: name, Role: pool.Role}
	node.Settings = c.File.PoolSettings(name)
	return node, nil
}

// RenderKarpenter returns the node classes and pools that would be applied, offline.
func (c *Cluster) RenderKarpenter() ([]byte, error) {
	render := c.Provider.Renderers["karpenter"]
	if render == nil {
		return nil, errors.New("this file has no Karpenter, which is set under provider.eks.karpenter")
	}
	return render(c.env())
}
