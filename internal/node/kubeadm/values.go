package kubeadm

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// Values are settings by their dotted paths. A node keeps those that it was last brought to, so that a plan can say
// what differs.
type Values map[string]string

// The paths that decide how a change is made.
const (
	pathVersion = "version"
	pathCNI     = "cni"
	pathSANs    = "cluster.apiServer.certSANs"
	pathEtcd    = "cluster.etcd."
	pathArgs    = "kubeletExtraArgs"

	pathServerArgs = "cluster.apiServer.extraArgs."
	pathQuota      = pathEtcd + "local.extraArgs.quota-backend-bytes"
)

// add flattens value into v, under path.
func (v Values) add(path string, value any) {
	switch value := value.(type) {
	case object:
		for key, inner := range value {
			if key != "apiVersion" && key != "kind" && key != "kubernetesVersion" {
				v.add(path+"."+key, inner)
			}
		}
	case []any:
		if !allNamed(value) {
			v[path] = encode(value)
			return
		}
		for _, item := range value {
			v.addNamed(path+"."+nameOf(item), item.(object), strings.HasSuffix(path, ".extraEnvs"))
		}
	case string:
		v[path] = value
	default:
		v[path] = encode(value)
	}
}

func (v Values) addNamed(path string, item object, sensitive bool) {
	text, plain := item["value"].(string)
	if !plain || text == "" {
		text = encode(item)
	}
	// The environment is where people put credentials.
	if sensitive {
		text = fmt.Sprintf("(hidden, %.8x)", sha256.Sum256([]byte(text)))
	}
	if earlier, repeated := v[path]; repeated {
		text = earlier + ", " + text
	}
	v[path] = text
}

func encode[T any](value T) string {
	// All values came out of YAML or JSON, so they go back into it.
	data, _ := json.Marshal(value)
	return string(data)
}

// Changes lists what differs on the way from v to want, without the values that may be secrets.
func (v Values) Changes(want Values) []engine.Field {
	var fields []engine.Field
	for _, f := range engine.Differing(engine.DifferMaps("", v, want)...) {
		fields = append(fields, maskedChange(f.Path, f.From, f.To))
	}
	return fields
}

// Version returns the Kubernetes version among the values.
func (v Values) Version() string { return v[pathVersion] }

// HasServingCertificates reports whether a kubelet with these values gets its certificate from the cluster's CA.
func (v Values) HasServingCertificates() bool { return v["kubelet.serverTLSBootstrap"] == "true" }

// VerifiesKubelets reports whether an API server with these values takes only such certificates.
func (v Values) VerifiesKubelets() bool {
	return v[pathServerArgs+kubeletCAFlag] == clusterCA
}

// HasProviderID reports whether a kubelet with these values was told its machine's id.
func (v Values) HasProviderID() bool { return v[pathArgs+".provider-id"] != "" }

// Certifies reports whether the certificate of an API server with these values has an address.
func (v Values) Certifies(address netip.Addr) bool {
	return strings.Contains(v[pathSANs], strconv.Quote(address.String()))
}

// String returns the values as JSON, the form in which they are kept.
func (v Values) String() string { return encode(v) }

// ParseValues reads what String wrote. Anything else gives no values, which differ from all.
func ParseValues(text string) Values {
	var values Values
	if json.Unmarshal([]byte(text), &values) != nil {
		return nil
	}
	return values
}

func (s *Settings) values() Values { return Values{pathVersion: s.Version()} }

// Shared returns what kubeadm keeps in the cluster for nodes to join and upgrade by.
func (s *Settings) Shared() Values {
	values := s.values()
	values.add("cluster", object(s.cluster))
	values.add("kubelet", object(s.kubelet))
	return values
}

// ControlPlane returns what a control plane's pods and certificates are made from.
func (s *Settings) ControlPlane() Values {
	values := s.values()
	values[pathCNI] = string(s.file.Kubernetes.CNI)
	values.add("cluster", object(merge(s.cluster, object{"dns": nil, "proxy": nil})))
	return values
}

// System returns what kube-proxy and CoreDNS are made from.
func (s *Settings) System() Values {
	values := s.values()
	for _, key := range []string{"dns", "proxy", "imageRepository"} {
		if value, ok := s.cluster[key]; ok {
			values.add("cluster."+key, value)
		}
	}
	values.add("kubeProxy", object(s.kubeProxy))
	return values
}

// Kubelet returns what a node's kubelet runs with.
func (s *Settings) Kubelet(node Node, first bool) Values {
	values := s.values()
	values.add("kubelet", object(merge(s.kubelet, node.Kubelet)))
	values.add(pathArgs, s.kubeletArgs(node, first))
	return values
}

// CheckImmutable refuses the changes that a running cluster cannot follow.
func CheckImmutable(changes []engine.Field) error {
	names := map[string]string{
		pathCNI:                            "kubernetes.cni",
		"cluster.networking.podSubnet":     "kubernetes.podCIDR",
		"cluster.networking.serviceSubnet": "kubernetes.serviceCIDR",
		"cluster.networking.dnsDomain":     "kubernetes.kubeadm.cluster.networking.dnsDomain",
		"cluster.encryptionAlgorithm":      "kubernetes.kubeadm.cluster.encryptionAlgorithm",
	}
	for _, change := range changes {
		if name, ok := names[change.Path]; ok {
			return fmt.Errorf("%s cannot change on a running cluster: it is %q, and the file says %q. "+
				"Put it back, or make a new cluster", name, change.From, change.To)
		}
	}
	return nil
}

// RestartsPods reports whether changes to a control plane restart its pods. A new certificate is picked up live.
func RestartsPods(changes []engine.Field) bool {
	return slices.ContainsFunc(changes, func(f engine.Field) bool { return f.Path != pathSANs })
}

func touches(changes []engine.Field, prefixes ...string) bool {
	return slices.ContainsFunc(changes, func(f engine.Field) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.Path, prefix) })
	})
}
