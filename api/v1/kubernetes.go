package v1

import "cmp"

// CNI names a pod network.
type CNI string

// The pod networks.
const (
	CNIVXLAN   CNI = "vxlan"
	CNICilium  CNI = "cilium"
	CNICalico  CNI = "calico"
	CNIFlannel CNI = "flannel"
	CNINone    CNI = "none"
)

// Kubernetes describes the cluster that kubeadm makes.
type Kubernetes struct {
	// False gives prepared machines and no Kubernetes. The default is true.
	Install *bool `json:"install,omitempty"`
	// The full version, with its patch release, of one of the minor versions in docs/versions.md. Required unless install
	// is false. Raising it upgrades the cluster. A managed cluster takes a version as its platform names it.
	Version string `json:"version,omitempty"`
	// The pods' IPv4 range, with a /24 for each node. The default is 10.244.0.0/16. It cannot change later.
	PodCIDR string `json:"podCIDR,omitempty"`
	// The Services' IPv4 range, from a /12 to a /28. The default is 10.96.0.0/16. It cannot change later.
	ServiceCIDR string `json:"serviceCIDR,omitempty"`
	// The pod network. vxlan (the default) needs no image and enforces NetworkPolicy. cilium, calico and flannel are
	// pinned Helm charts. none leaves it to you.
	CNI CNI `json:"cni,omitempty"`
	// Settings of the vxlan pod network.
	VXLAN VXLAN `json:"vxlan,omitzero"`
	// A default StorageClass: the cloud's volumes, or else a folder on the node. A new cluster has it unless this is false,
	// and one that exists keeps what it has. On EKS the default is false.
	Storage *bool `json:"storage,omitempty"`
	// The metrics API, for `kubectl top` and autoscalers. Its default is as for storage.
	Metrics *bool `json:"metrics,omitempty"`
	// Addresses for Services of type LoadBalancer. Its default is as for storage, but existing hosts need addresses.
	LoadBalancer *ServiceLoadBalancer `json:"loadBalancer,omitempty"`
	// Secrets are encrypted in etcd, with a key that only the control planes and backups hold. A new cluster has this unless
	// it is false, and one that exists keeps what it has.
	SecretsEncryption *bool `json:"secretsEncryption,omitempty"`
	// Settings of the API server.
	APIServer APIServer `json:"apiServer,omitzero"`
	// How pods leave a node before it is upgraded, replaced or removed.
	Drain Drain `json:"drain,omitzero"`
	// Parts of kubeadm's own configuration, merged over Strake's.
	Kubeadm Kubeadm `json:"kubeadm,omitzero"`
}

// Switch is a section that may also be written as true or false, which then stands for its field enabled.
type Switch interface{ Set(enabled bool) }

// ServiceLoadBalancer says what serves Services of type LoadBalancer. It may also be written as true or false.
type ServiceLoadBalancer struct {
	// The default is true.
	Enabled *bool `json:"enabled,omitempty"`
	// Unused addresses of the nodes' network, each an address, a CIDR, or a range as FIRST-LAST. Required on existing hosts.
	// Local machines have eight without it.
	Addresses []string `json:"addresses,omitempty"`
}

// Set implements Switch.
func (l *ServiceLoadBalancer) Set(enabled bool) { l.Enabled = &enabled }

// VXLAN holds settings of the default pod network.
type VXLAN struct {
	// The UDP port that carries pods' traffic between nodes. The default is 8472.
	Port int `json:"port,omitempty"`
	// The pods' MTU, from 576 to 65485. It must be at least 50 below that of the path between any two nodes. The default is
	// 50 below that of each node's interface.
	MTU int `json:"mtu,omitempty"`
}

// UDPPort returns the port, or its default.
func (v VXLAN) UDPPort() int { return cmp.Or(v.Port, 8472) }

// APIServer holds settings of the API server.
type APIServer struct {
	// An unused address of the control planes' network, which moves to one that serves. It goes into the certificate and
	// the kubeconfig. The local provider picks one by default.
	Address string `json:"address,omitempty"`
	// More names and addresses for its certificate.
	ExtraSANs []string `json:"extraSANs,omitempty"`
	// An OpenID Connect provider whose tokens it accepts.
	OIDC *OIDC `json:"oidc,omitempty"`
	// A log of requests, on each control plane. A new cluster has it unless this is false, and one that exists keeps what it has.
	Audit *Audit `json:"audit,omitempty"`
}

// Audit describes the API servers' audit log. It may also be written as true or false.
type Audit struct {
	// The default is true.
	Enabled *bool `json:"enabled,omitempty"`
	// The path of a file with an audit Policy. The default records who asked for what and with which result, and no content.
	Policy string `json:"policy,omitempty"`
}

// Set implements Switch.
func (a *Audit) Set(enabled bool) { a.Enabled = &enabled }

// OIDC describes an OpenID Connect provider.
type OIDC struct {
	// The issuer's https URL.
	IssuerURL string `json:"issuerURL"`
	// The client that tokens must be issued for.
	ClientID string `json:"clientID"`
	// The claim that holds the user's name. Kubernetes' default is sub.
	UsernameClaim string `json:"usernameClaim,omitempty"`
	// A prefix for users' names.
	UsernamePrefix string `json:"usernamePrefix,omitempty"`
	// The claim that holds the user's groups.
	GroupsClaim string `json:"groupsClaim,omitempty"`
	// A prefix for groups' names.
	GroupsPrefix string `json:"groupsPrefix,omitempty"`
	// Claims that a token must have, with their values.
	RequiredClaims map[string]string `json:"requiredClaims,omitempty"`
	// The CA that signed the issuer's certificate: PEM text, or the path of a PEM file.
	CACertificate string `json:"caCertificate,omitempty" strake:"multiline"`
}

// Drain says how pods leave a node.
type Drain struct {
	// How long to wait for them. The default is 5m.
	Timeout Duration `json:"timeout,omitempty"`
	// Evict pods that have no controller too, and after the timeout delete those that are still held.
	Force bool `json:"force,omitempty"`
}

// Object is a free-form part of the file that another program reads.
type Object map[string]any

// Kubeadm holds parts of kubeadm's v1beta4 configuration. Maps are merged key by key, and null removes a key.
// Lists of named items (extraArgs, extraVolumes and the like) are merged by name; other lists are replaced.
type Kubeadm struct {
	// Fields of InitConfiguration.
	Init Object `json:"init,omitempty"`
	// Fields of ClusterConfiguration.
	Cluster Object `json:"cluster,omitempty"`
	// Fields of JoinConfiguration.
	Join Object `json:"join,omitempty"`
	// Fields of KubeletConfiguration.
	Kubelet Object `json:"kubelet,omitempty"`
	// Fields of KubeProxyConfiguration.
	KubeProxy Object `json:"kubeProxy,omitempty"`
}

// Addon is a Helm chart or a set of manifests. It has exactly one of helm and manifests.
type Addon struct {
	// The namespace of the release, and of manifests that name none. It is created if missing. The default is default.
	Namespace string `json:"namespace,omitempty"`
	// Add-ons that must be ready first.
	After []string `json:"after,omitempty"`
	// How long to wait until it is ready. The default is 5m.
	Timeout Duration `json:"timeout,omitempty"`
	// A Helm chart. The release has the add-on's name.
	Helm *Helm `json:"helm,omitempty"`
	// YAML or JSON files, folders of them, Kustomize folders, or URLs that end in #sha256=CHECKSUM.
	Manifests []string `json:"manifests,omitempty"`
}

// Helm names a chart.
type Helm struct {
	// A chart's name in repo, an oci:// reference, or a folder.
	Chart string `json:"chart"`
	// The URL of a chart repository.
	Repo string `json:"repo,omitempty"`
	// The chart's exact version. Required unless the chart is a folder, which has its own.
	Version string `json:"version,omitempty"`
	// Files of values, merged in order beneath values.
	ValuesFiles []string `json:"valuesFiles,omitempty"`
	// The chart's values.
	Values Object `json:"values,omitempty"`
}
