package eks

import (
	"cmp"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
)

// The managed add-ons that Strake installs by itself.
const (
	vpcCNI        = "vpc-cni"
	kubeProxy     = "kube-proxy"
	coreDNS       = "coredns"
	identityAgent = "eks-pod-identity-agent"
	ebsDriver     = "aws-ebs-csi-driver"
	metricsServer = "metrics-server"
)

// The service accounts that Strake gives a role by itself.
const (
	ebsAccount       = "kube-system/ebs-csi-controller-sa"
	karpenterAccount = "kube-system/karpenter"
	balancerAccount  = "kube-system/" + balancerChart
)

const defaultCIDR = "10.0.0.0/16"

// file answers questions about a cluster file, with all that it implies.
type file struct {
	*config.Cluster

	eks *v1.EKS
	// identity is nil for what is done offline.
	identity *provider.Owner
	// theirs is zero for what is done offline, and complete once the cluster has been observed.
	theirs theirs
}

func fileOf(c *config.Cluster) file { return file{Cluster: c, eks: c.Provider.EKS} }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func orTrue(b *bool) bool { return b == nil || *b }

// minor returns 34 for 1.34, and 0 for what is no such version.
func minor(version string) int {
	text, ok := strings.CutPrefix(version, "1.")
	n, err := strconv.Atoi(text)
	if !ok || err != nil || strconv.Itoa(n) != text {
		return 0
	}
	return n
}

func (f file) authentication() v1.EKSAuthentication {
	return cmp.Or(f.eks.Authentication, v1.EKSAuthAPI)
}

func prefixes(sources []string) []netip.Prefix {
	var all []netip.Prefix
	for _, source := range sources {
		all = append(all, v1.SourcePrefixes(source)...)
	}
	return all
}

// carrierNAT is as private as RFC 1918's ranges, and is used for VPNs and for pods.
var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

// apiSources splits access.api by the endpoint that lets each source in. EKS refuses private ranges on the public one.
func (f file) apiSources() (public, private []string) {
	for _, p := range prefixes(f.Access.API) {
		if orTrue(f.eks.Endpoint.Public) && !p.Addr().IsPrivate() && !carrierNAT.Contains(p.Addr()) {
			public = append(public, p.String())
		} else {
			private = append(private, p.String())
		}
	}
	return set(public), set(private)
}

// set returns the values sorted, once each.
func set(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

// onFargate reports whether a Fargate profile takes pods of kube-system with these labels.
func (f file) onFargate(labels map[string]string) bool {
	matches := func(pattern, text string) bool {
		ok, _ := path.Match(pattern, text)
		return ok
	}
	for _, profile := range f.eks.Fargate {
		for _, selector := range profile.Selectors {
			ok := matches(selector.Namespace, "kube-system")
			for key, pattern := range selector.Labels {
				value, has := labels[key]
				ok = ok && has && matches(pattern, value)
			}
			if ok {
				return true
			}
		}
	}
	return false
}

// accounts returns the service accounts that get a role: the file's, and those of what Strake installs.
func (f file) accounts() map[string]v1.EKSServiceAccount {
	all := map[string]v1.EKSServiceAccount{}
	if ebs, ok := f.baseAddons()[ebsDriver]; ok && ebs.Role == "" {
		all[ebsAccount] = v1.EKSServiceAccount{
			Policies: []string{"service-role/AmazonEBSCSIDriverPolicy"},
			IRSA:     f.onFargate(map[string]string{"app": "ebs-csi-controller", "app.kubernetes.io/name": ebsDriver}),
		}
	}
	if f.eks.Karpenter != nil {
		all[karpenterAccount] = v1.EKSServiceAccount{
			IRSA: f.onFargate(map[string]string{"app.kubernetes.io/name": "karpenter", "app.kubernetes.io/instance": "karpenter"}),
		}
	}
	if f.brings(config.LoadBalancer) {
		all[balancerAccount] = v1.EKSServiceAccount{IRSA: f.balancerOnFargate()}
	}
	maps.Copy(all, f.eks.ServiceAccounts)
	return all
}

// addonAccounts are the service accounts that a managed add-on makes itself, by add-on.
func addonAccounts() map[string]string {
	return map[string]string{ebsDriver: ebsAccount, vpcCNI: "kube-system/aws-node"}
}

func (f file) needsOIDC() bool {
	needed := f.eks.OIDCProvider
	for _, account := range f.accounts() {
		needed = needed || account.IRSA
	}
	for _, a := range f.baseAddons() {
		needed = needed || a.Role != ""
	}
	return needed
}

// baseAddons are the managed add-ons but for the Pod Identity agent, the need for which follows from them.
func (f file) baseAddons() map[string]v1.EKSAddon {
	all := map[string]v1.EKSAddon{vpcCNI: {}, kubeProxy: {}, coreDNS: {}}
	// The file's classes need the driver, unless it asks for storage and the user has a driver for that.
	if f.brings(config.Storage) || len(f.eks.StorageClasses) > 0 && !f.Wants(config.Storage) {
		all[ebsDriver] = v1.EKSAddon{}
	}
	if f.brings(config.Metrics) {
		all[metricsServer] = v1.EKSAddon{}
	}
	maps.Copy(all, f.eks.Addons)
	maps.DeleteFunc(all, func(_ string, a v1.EKSAddon) bool { return !orTrue(a.Enabled) })
	return all
}

// addons returns the managed add-ons, each with its whole configuration.
func (f file) addons() map[string]v1.EKSAddon {
	all := f.baseAddons()
	if _, named := f.eks.Addons[identityAgent]; !named {
		for _, account := range f.accounts() {
			if !account.IRSA {
				all[identityAgent] = v1.EKSAddon{}
			}
		}
	}
	configure := func(name string, base map[string]any) {
		if a, ok := all[name]; ok {
			a.Configuration = node.Merge(base, a.Configuration)
			all[name] = a
		}
	}
	configure(vpcCNI, cniValues(f.eks.VPCCNI))
	if f.onFargate(map[string]string{"k8s-app": "kube-dns", "eks.amazonaws.com/component": coreDNS}) {
		configure(coreDNS, map[string]any{"computeType": "Fargate"})
	}
	return all
}

// cniValues returns the add-on's configuration, whose variables are all text. EKS sets those for IPv6 itself.
func cniValues(c v1.EKSVPCCNI) map[string]any {
	env := map[string]any{}
	for name, n := range map[string]*int{
		"WARM_ENI_TARGET": c.WarmENITarget, "WARM_IP_TARGET": c.WarmIPTarget, "WARM_PREFIX_TARGET": c.WarmPrefixTarget,
		"AWS_VPC_ENI_MTU": c.MTU,
	} {
		if n != nil {
			env[name] = strconv.Itoa(*n)
		}
	}
	for name, b := range map[string]*bool{
		"ENABLE_PREFIX_DELEGATION": c.PrefixDelegation, "ENABLE_POD_ENI": c.PodENI,
		"AWS_VPC_K8S_CNI_CUSTOM_NETWORK_CFG": c.CustomNetwork, "AWS_VPC_K8S_CNI_EXTERNALSNAT": c.ExternalSNAT,
		"AWS_VPC_CNI_NODE_PORT_SUPPORT": c.NodePortSupport, "AWS_VPC_K8S_CNI_CONFIGURE_RPFILTER": c.ConfigureRPFilter,
	} {
		if b != nil {
			env[name] = strconv.FormatBool(*b)
		}
	}
	for name, text := range map[string]string{
		"ENI_CONFIG_LABEL_DEF": c.ENIConfigLabel, "AWS_VPC_K8S_CNI_VETHPREFIX": c.VethPrefix,
		"AWS_VPC_K8S_CNI_LOGLEVEL": string(c.LogLevel), "AWS_VPC_K8S_CNI_LOG_FILE": c.LogFile,
	} {
		if text != "" {
			env[name] = text
		}
	}
	values := map[string]any{}
	if len(env) > 0 {
		values["env"] = env
	}
	if b := c.DisableTCPEarlyDemux; b != nil {
		values["init"] = map[string]any{"env": map[string]any{"DISABLE_TCP_EARLY_DEMUX": strconv.FormatBool(*b)}}
	}
	return values
}

// pool is a pool with all that it inherits, and with its defaults.
type pool struct {
	v1.EKSPool

	name          string
	settings      v1.Settings
	managed, spot bool
	// scaled says that an autoscaler may move the count.
	scaled         bool
	size           size
	maxUnavailable int
	// types is empty where the user's launch template may name one.
	types  []string
	image  node.Image
	taints []corev1.Taint
}

// size is how many nodes a group has, and the range that it may move in.
type size struct{ count, min, max int32 }

func (f file) pools() []pool {
	var all []pool
	for _, name := range sortedKeys(f.Pools) {
		all = append(all, f.pool(name))
	}
	return all
}

func (f file) pool(name string) pool {
	given := f.Pools[name]
	p := pool{
		EKSPool: given.EKS, name: name, settings: f.PoolSettings(name), managed: orTrue(given.EKS.Managed),
		maxUnavailable: max(given.MaxUnavailable, 1), types: given.EKS.InstanceTypes,
	}
	machine := p.settings.Machine
	p.spot = p.SpotPrice != "" || machine.Spot != nil && *machine.Spot
	p.Version = cmp.Or(p.Version, f.Kubernetes.Version)
	switch {
	case len(p.types) > 0:
	case machine.Type != "":
		p.types = []string{machine.Type}
	case p.LaunchTemplate != nil:
	case machine.Arch == v1.ARM64 || node.Image(p.AMIType).Arch() == v1.ARM64:
		p.types = []string{"t4g.medium"}
	default:
		p.types = []string{"t3.medium"}
	}
	p.image = cmp.Or(node.Image(p.AMIType), node.Standard(cmp.Or(machine.Arch, node.ArchOf(cmp.Or(p.types...)))))

	count := int32(*cmp.Or(given.Count, new(0)))
	// EKS wants room for one node even in an empty group.
	p.size = size{count, count, max(count, 1)}
	if s := given.Scale; s != nil {
		p.scaled, p.size.min, p.size.max = true, int32(s.Min), int32(max(s.Max, 1))
	}
	for _, text := range p.settings.Taints {
		if taint, err := config.ParseTaint(text); err == nil {
			p.taints = append(p.taints, taint)
		}
	}
	return p
}

// systemNodes counts the nodes that CoreDNS, Karpenter and their like can run on.
func (p pool) systemNodes() int32 {
	if slices.ContainsFunc(p.taints, func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectPreferNoSchedule && t.Key != "CriticalAddonsOnly"
	}) {
		return 0
	}
	return p.size.count
}

// userData returns what the pool's launch template gives its nodes.
func (p pool) userData(cluster node.Cluster) ([]byte, error) {
	if p.UserDataOverride != "" {
		return []byte(p.UserDataOverride), node.Fits([]byte(p.UserDataOverride))
	}
	boot := node.Boot{
		Image: p.image, Labels: p.settings.Labels, Taints: p.taints,
		KubeletArgs: p.KubeletArgs, Settings: p.Bootstrap, Extra: p.settings.UserData,
	}
	if p.ownsImage() {
		boot.Join = &cluster
	}
	return boot.UserData()
}

// ownsImage reports whether the launch template names the image, in which case EKS adds nothing to the user data.
func (p pool) ownsImage() bool { return !p.managed || p.AMI != "" }

// placeholder stands for the cluster before it exists. Its CA is as long as a real one.
func (f file) placeholder() node.Cluster {
	services, err := netip.ParsePrefix(f.Kubernetes.ServiceCIDR)
	if err != nil {
		services = netip.MustParsePrefix("172.20.0.0/16")
	}
	return node.Cluster{Name: f.Name, Endpoint: "https://ENDPOINT.invalid", CA: strings.Repeat("A", 1500), Services: services}
}
