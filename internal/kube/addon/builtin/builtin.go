// Package builtin has the add-ons that come with Strake: storage, metrics and load balancers. Each runs upstream's
// images under manifests of Strake's own, and is planned and applied like any other add-on.
package builtin

import (
	"embed"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"text/template"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
)

const (
	// Namespace has all of them but MetalLB, whose speakers read their namespace's Secrets on every node.
	Namespace        = "strake-system"
	metalLBNamespace = "metallb-system"
	// VolumesDir has a node's volumes, outside a cloud.
	VolumesDir = "/var/lib/local-path"
)

//go:embed manifests
var manifests embed.FS

// Settings are what the add-ons are made from.
type Settings struct {
	File *config.Cluster
	// Images has the bundle's references by their last names.
	Images map[string]string
	// Survey is zero for a cluster that is yet to be made.
	Survey Survey
	// NoPodNetwork says that no pod can start until the user has brought one.
	NoPodNetwork bool
	// Late is asked again as each add-on is applied.
	Late func() Late
}

// Late has the values that a new cluster has only once it is being made. A plan's digest leaves them out.
type Late struct {
	// ID is the cluster's.
	ID string
	// Spare are the addresses for Services where the file names none.
	Spare []netip.Addr
	Cloud Cloud
}

// Cloud has the fields of provider.Controllers.
type Cloud struct {
	Region           string
	Network, Subnet  string
	LoadBalancerPlan string
	Credentials      map[string]string
	OwnCredentials   bool
}

// component is what serves an add-on on one provider.
type component struct {
	manifest, namespace string
	// secret names its Secret, if it has one.
	secret string
}

func componentOf(file *config.Cluster, b config.Builtin) component {
	switch {
	case b == config.Metrics:
		return component{"metrics", Namespace, "metrics-server"}
	case b == config.Storage && file.OnCloud():
		return component{"csi", Namespace, "csi-controller"}
	case b == config.Storage:
		return component{"local-path", Namespace, ""}
	case file.OnCloud():
		return component{"cloud-controller", Namespace, "cloud-controller-manager"}
	}
	return component{"metallb", metalLBNamespace, "metallb-speaker"}
}

// Class returns the name of the StorageClass that comes with storage, and of its driver or provisioner.
func Class(file *config.Cluster) (name, provisioner string) {
	switch {
	case file.Provider.EC2 != nil:
		return "gp3", "ebs.csi.aws.com"
	case file.Provider.UpCloud != nil:
		return "maxiops", "storage.csi.upcloud.com"
	}
	return "local-path", "rancher.io/local-path"
}

// Addons returns those that the cluster is to have, by name.
func Addons(s Settings) (map[string]addon.Builtin, error) {
	templates, err := template.New("").Option("missingkey=error").Funcs(template.FuncMap{"json": encode}).ParseFS(manifests, "manifests/*")
	if err != nil {
		return nil, err
	}
	all := map[string]addon.Builtin{}
	for _, b := range slices.DeleteFunc(config.Builtins(), func(b config.Builtin) bool { return !s.File.Wants(b) }) {
		c := componentOf(s.File, b)
		secret, err := s.secret(b)
		if err != nil {
			return nil, err
		}
		all[addon.NameOf(b)] = addon.Builtin{
			Addon: v1.Addon{Namespace: c.namespace}, Privileged: true, NoWait: s.NoPodNetwork,
			BeforePodNetwork: b == config.LoadBalancer && s.File.OnCloud(),
			Manifest: func(forDigest bool) (string, error) {
				v := values{Settings: s, Namespace: c.namespace, Secret: map[string][]byte{}}
				if !forDigest {
					v.Late, v.Secret = s.Late(), secret
				}
				var text strings.Builder
				err := templates.ExecuteTemplate(&text, c.manifest+".yaml", v)
				return text.String(), err
			},
		}
	}
	return all, nil
}

// encode writes a value as JSON, which is YAML on one line.
func encode(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}

// values is what a manifest sees.
type values struct {
	Settings
	Late
	Namespace string
	Secret    map[string][]byte
	// Name is that of the object that a shared template begins.
	Name string
	// Exclusive keeps two pods of a controller from running at once.
	Exclusive bool
}

func (v values) Named(name string) values {
	v.Name = name
	return v
}

func (v values) Alone() values {
	v.Exclusive = true
	return v
}

// Keyless is for a pod that does not get the Secret.
func (v values) Keyless() values {
	v.Secret = nil
	return v
}

func (values) VolumesDir() string { return VolumesDir }

func (values) Sidecars() []string { return []string{"provisioner", "attacher", "resizer"} }

func (v values) Class() string {
	name, _ := Class(v.File)
	return name
}

func (v values) Driver() string {
	_, driver := Class(v.File)
	return driver
}

func (v values) DefaultClass() bool { return v.Survey.DefaultClass == "" }

func (values) MetalLBKinds() map[string]string {
	return map[string]string{
		"ipaddresspools": "IPAddressPool", "l2advertisements": "L2Advertisement", "servicel2statuses": "ServiceL2Status",
		"configurationstates": "ConfigurationState", "bgppeers": "BGPPeer", "bgpadvertisements": "BGPAdvertisement",
		"bfdprofiles": "BFDProfile", "communities": "Community", "servicebgpstatuses": "ServiceBGPStatus",
	}
}

// Addresses returns the pool's ranges.
func (v values) Addresses() []string {
	var builder netipx.IPSetBuilder
	for _, r := range v.File.ServiceAddresses() {
		builder.AddRange(r)
	}
	if len(v.File.ServiceAddresses()) == 0 {
		for _, address := range v.Spare {
			builder.Add(address)
		}
	}
	set, _ := builder.IPSet() // The ranges are valid.
	ranges := []string{}
	for _, r := range set.Ranges() {
		ranges = append(ranges, r.String())
	}
	return ranges
}

// Restart returns annotations that change with the Secret, since a pod reads that only as it starts.
func (v values) Restart() map[string]string {
	if len(v.Secret) == 0 {
		return map[string]string{}
	}
	return map[string]string{"strake.dev/secret": fingerprint(v.Secret)}
}

func (v values) controlPlanes() []config.Node {
	return slices.DeleteFunc(slices.Clone(v.File.Nodes), func(n config.Node) bool { return !n.ControlPlane() })
}

// PodAnnotations are a controller's. With one control plane it has nowhere to go, so a drain leaves it.
func (v values) PodAnnotations() map[string]string {
	annotations := v.Restart()
	if len(v.controlPlanes()) == 1 {
		annotations[kube.StaysAnnotation] = "true"
	}
	return annotations
}

// Tolerations let a controller onto every control plane, and move it off a dead one sooner than the usual five minutes.
func (v values) Tolerations() []corev1.Toleration {
	keys := map[string]bool{"node-role.kubernetes.io/control-plane": true, corev1.TaintNodeUnschedulable: len(v.controlPlanes()) == 1}
	for _, n := range v.controlPlanes() {
		for _, text := range n.Taints {
			taint, _ := config.ParseTaint(text) // The file is valid.
			keys[taint.Key] = true
		}
	}
	var tolerations []corev1.Toleration
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if keys[key] {
			tolerations = append(tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
		}
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		tolerations = append(tolerations, corev1.Toleration{
			Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(30)),
		})
	}
	return tolerations
}
