// Package toeks holds what the formats that describe an EKS cluster have in common.
package toeks

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/release"
)

const (
	// oldestMinor is the oldest version that an import keeps. Validating the file says where its support stands.
	oldestMinor = 30
	// NoVPC stands for a VPC whose id the input does not give. No apply can succeed with it.
	NoVPC = "vpc-00000000000000000"
	// DefaultCIDR is the range of Strake's VPC unless the file has another.
	DefaultCIDR = "10.0.0.0/16"
	// Nobody is an address for documentation, which stands for sources that the input does not give.
	Nobody = "192.0.2.1/32"
	// Everyone is what both tools open the public endpoint to by default.
	Everyone = "0.0.0.0/0"
)

var (
	minorVersion = regexp.MustCompile(`^1\.([0-9]+)$`)
	addonVersion = regexp.MustCompile(`^v[0-9]+\.[0-9]+\.[0-9]+-eksbuild\.[0-9]+$`)
)

// Target is the cluster file that is being filled in.
type Target struct {
	*importer.Import

	EKS *v1.EKS

	// upgraded says that the input's version was replaced, so that what is pinned to it does not fit.
	upgraded   bool
	principals map[string]*importer.Field
	roles      []NodeRole
}

// New starts a file for the eks provider.
func New(im *importer.Import) *Target {
	im.Cluster.Provider.EKS = &v1.EKS{}
	return &Target{Import: im, EKS: im.Cluster.Provider.EKS}
}

// At is the path of a key under provider.eks.
func At(keys ...string) importer.At { return append(importer.At{"provider", "eks"}, keys...) }

// Retire gives the reason for each of a map's keys, which are separated by spaces. One that asks for nothing is honoured.
func Retire(f *importer.Field, keys, reason string) {
	for key := range strings.FieldsSeq(keys) {
		if field := f.Get(key); isOff(field) {
			field.Use()
		} else {
			field.Skip("%s", reason)
		}
	}
}

func isOff(f *importer.Field) bool {
	switch {
	case f.IsList():
		return len(f.Items()) == 0
	case f.IsMap():
		return !slices.ContainsFunc(f.Entries(), func(entry *importer.Field) bool { return !isOff(entry) })
	}
	return f.Peek() == "" || strings.EqualFold(f.Peek(), "false")
}

// Flag returns a field's truth value, or nil if it is absent.
func Flag(f *importer.Field) *bool {
	if f == nil {
		return nil
	}
	return new(f.Bool())
}

// IntOr returns a field's number, with a default for one that is absent.
func IntOr(f *importer.Field, absent int) int {
	if f == nil {
		return absent
	}
	return f.Int()
}

// Name sets the cluster's name.
func (t *Target) Name(text string) {
	if t.Cluster.Name = cmp.Or(importer.Name(text), "cluster"); t.Cluster.Name != text {
		t.Comment(importer.At{"name"}, "Made from %q: a name has only lower-case letters, digits and hyphens.", text)
	}
}

// Region sets the region, or chooses one.
func (t *Target) Region(f *importer.Field) {
	if t.EKS.Region = f.Text(); t.EKS.Region == "" {
		t.EKS.Region = "us-west-2"
		t.Comment(At("region"), "Chosen here: the input names no region.")
	}
}

// Version sets the Kubernetes version, or chooses one.
func (t *Target) Version(f *importer.Field) {
	version := release.NewestOnEKS().Minor
	t.Cluster.Kubernetes.Version = version
	at, text := importer.At{"kubernetes", "version"}, f.Text()
	if slices.Contains([]string{"", "auto", "default", "latest"}, text) {
		t.Comment(at, "Chosen here: the input names no version.")
		return
	}
	match := minorVersion.FindStringSubmatch(text)
	if match == nil {
		f.Reject("must be a version such as %s", version)
		return
	}
	if minor, _ := strconv.Atoi(match[1]); minor >= oldestMinor {
		t.Cluster.Kubernetes.Version = text
		return
	}
	t.upgraded = true
	f.Skip("EKS no longer makes clusters of %s, so the file has %s", text, version)
	t.Comment(at, "Chosen here: EKS no longer makes clusters of %s.", text)
}

// Pinned returns a value that only fits the input's Kubernetes version.
func (t *Target) Pinned(f *importer.Field) string {
	if t.upgraded && f.Text() != "" {
		f.Skip("it goes with a version of Kubernetes that the file no longer has")
		return ""
	}
	return f.Text()
}

// Endpoint says who reaches the API. Without sources, a public endpoint is open to all, and with none that is known, to nobody.
func (t *Target) Endpoint(public, private bool, sources *importer.Field) {
	at := importer.At{"access", "api"}
	if !private {
		t.EKS.Endpoint.Private = new(false)
	}
	if !public {
		t.EKS.Endpoint.Public, t.Cluster.Access.API = new(false), []string{Nobody}
		sources.Skip("the public endpoint is off")
		t.Comment(at, "Only nodes reach the private endpoint, as before: %s is nobody. Put in the ranges from which you manage the cluster.", Nobody)
		return
	}
	for _, item := range sources.Items() {
		// Under access.api it would open the private endpoint.
		if prefix, err := netip.ParsePrefix(item.Text()); err == nil && prefix.Addr().IsPrivate() {
			item.Skip("EKS takes no private range for the public endpoint")
		}
	}
	switch t.Cluster.Access.API = sources.Texts(); {
	case len(t.Cluster.Access.API) > 0:
	case sources.Incomplete():
		t.Cluster.Access.API = []string{Nobody}
		sources.Guess(at, "%s lets nobody in: put your own ranges in its place", Nobody)
	default:
		t.Cluster.Access.API = []string{Everyone}
		t.Comment(at, "Open to the world, as it was by default. Narrow it to your own addresses.")
	}
}

// Range sets the range of the VPC that Strake makes, and returns the one that it then has.
func (t *Target) Range(f *importer.Field, absent string) string {
	cidr := cmp.Or(f.Text(), absent)
	if prefix, err := netip.ParsePrefix(cidr); err == nil && (prefix.Bits() < 16 || prefix.Bits() > 22) {
		cidr = netip.PrefixFrom(prefix.Addr(), min(max(prefix.Bits(), 16), 22)).Masked().String()
		f.Skip("the VPC that Strake makes is from a /16 to a /22, so the file has %s", cidr)
	}
	if cidr != DefaultCIDR {
		t.Cluster.Network.CIDR = cidr
	}
	return cidr
}

// Logs sets the control plane's logs.
func (t *Target) Logs(f *importer.Field) {
	names := f.Texts()
	if slices.Contains(names, "*") || slices.Contains(names, "all") {
		names = v1.EKSLog("").Options()
	}
	for _, name := range names {
		t.EKS.Logs = append(t.EKS.Logs, v1.EKSLog(name))
	}
}

// Tags returns those of a map that Strake can set. shared says that they also go on security groups or nodes.
func Tags(f *importer.Field, shared bool) map[string]string {
	for _, tag := range f.Entries() {
		switch objection := aws.CheckTag(tag.Key, tag.Text()); {
		case tag.HoldsSecret():
			tag.Skip(importer.SecretReason)
		case objection != "":
			tag.Skip("%s", objection)
		case shared && (tag.Key == "karpenter.sh/discovery" || strings.HasPrefix(tag.Key, "kubernetes.io/cluster/")):
			tag.Skip("Strake itself puts this tag where it belongs")
		}
	}
	return f.TextMap()
}

// Addon adds one of EKS's add-ons, unless it is a default one with no settings.
func (t *Target) Addon(name string, pin, values, role *importer.Field) {
	addon := v1.EKSAddon{Configuration: Object(values), Role: role.Text()}
	if pin.Peek() == "" || addonVersion.MatchString(pin.Peek()) {
		addon.Version = t.Pinned(pin)
	} else {
		pin.Skip("Strake takes a whole version such as v1.20.4-eksbuild.1, and without one EKS's default")
	}
	if addon.Version+addon.Role != "" || len(addon.Configuration) > 0 || !slices.Contains(DefaultAddons(), name) {
		t.SetAddon(name, addon)
	}
}

// SetAddon adds or replaces an add-on.
func (t *Target) SetAddon(name string, addon v1.EKSAddon) {
	delete(t.EKS.Addons, name)
	importer.Put(&t.EKS.Addons, name, addon)
}

// DefaultAddons are those that Strake installs unless they are turned off.
func DefaultAddons() []string { return []string{"vpc-cni", "kube-proxy", "coredns"} }

// Selectors returns those of a Fargate profile.
func Selectors(f *importer.Field) []v1.EKSSelector {
	var all []v1.EKSSelector
	for _, item := range f.Items() {
		if item.Incomplete() {
			item.Skip("a part of it is not known, and the rest would select other pods")
			continue
		}
		all = append(all, v1.EKSSelector{Namespace: item.Get("namespace").Text(), Labels: item.Get("labels").TextMap()})
	}
	return all
}

// Subnets returns the ids in a list, which only mean something in a VPC that exists.
func (t *Target) Subnets(f *importer.Field) []string {
	if t.EKS.VPC == nil && !isOff(f) {
		f.Skip("Strake makes the VPC, so it cannot have these subnets")
		return nil
	}
	return f.Texts()
}

// IPv6 makes it an IPv6 cluster if the field names that family. The VPC is set by now.
func (t *Target) IPv6(family *importer.Field) {
	if t.EKS.VPCCNI.IPv6 = strings.EqualFold(family.Text(), "ipv6"); t.EKS.VPCCNI.IPv6 && t.EKS.VPC == nil {
		t.EKS.VPCCNI.IPv6 = false
		family.Skip("the VPC that Strake makes has no IPv6, so the cluster has IPv4")
		t.Comment(At(), "The input has IPv6, and this has IPv4. For IPv6, name a VPC that has it, and set vpcCNI.ipv6.")
	}
}

// AutoMode reports that EKS Auto Mode is lost, if it is enabled.
func (t *Target) AutoMode(f *importer.Field) (enabled bool) {
	if enabled = f.Get("enabled").Bool(); !enabled {
		f.Use()
		return false
	}
	f.Skip("Strake has no Auto Mode: use pools, or provider.eks.karpenter")
	t.Comment(At(), "The input used Auto Mode, which Strake does not have. Add pools or karpenter for its workloads.")
	return true
}
