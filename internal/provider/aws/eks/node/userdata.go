package node

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// maxUserData is EC2's limit, before encoding.
const maxUserData = 16 << 10

// Cluster is what a node has to know to join.
type Cluster struct {
	Name, Endpoint string
	// CA is in base64.
	CA       string
	Services netip.Prefix
}

// Boot is what goes into a node's user data.
type Boot struct {
	Image Image
	// Join is nil where EKS merges in the cluster, the labels and the taints itself.
	Join   *Cluster
	Labels map[string]string
	Taints []corev1.Taint

	KubeletArgs []string
	// Settings are merged over the rest: a NodeConfig's spec, or Bottlerocket's settings.
	Settings map[string]any
	// Extra is a script or a cloud-config document, for AL2023.
	Extra string
}

// UserData returns the user data, which is empty if there is nothing to say. The same Boot gives the same bytes.
func (b Boot) UserData() ([]byte, error) {
	render := b.al2023
	if b.Image.Bottlerocket() {
		render = b.bottlerocket
	}
	data, err := render()
	if err != nil {
		return nil, err
	}
	return data, Fits(data)
}

// Fits refuses user data that is too long for EC2.
func Fits(data []byte) error {
	if len(data) > maxUserData {
		return fmt.Errorf("the user data takes %d bytes, and EC2 allows %d: have a short script download the rest", len(data), maxUserData)
	}
	return nil
}

type part struct {
	kind string
	body []byte
}

func (b Boot) al2023() ([]byte, error) {
	spec := map[string]any{}
	var flags []string
	if c := b.Join; c != nil {
		spec["cluster"] = map[string]any{
			"name": c.Name, "apiServerEndpoint": c.Endpoint, "certificateAuthority": c.CA, "cidr": c.Services.String(),
		}
		flags = b.registration()
	}
	if flags = append(flags, b.KubeletArgs...); len(flags) > 0 {
		spec["kubelet"] = map[string]any{"flags": flags}
	}
	var parts []part
	// nodeadm merges its documents in order, and joins their lists of flags.
	for _, spec := range []map[string]any{spec, b.Settings} {
		if len(spec) == 0 {
			continue
		}
		body, err := yaml.Marshal(map[string]any{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec})
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{"application/node.eks.aws", body})
	}
	switch {
	case b.Extra == "":
	case strings.HasPrefix(b.Extra, "#!"):
		parts = append(parts, part{"text/x-shellscript", []byte(b.Extra)})
	case strings.HasPrefix(b.Extra, "#cloud-config"):
		parts = append(parts, part{"text/cloud-config", []byte(b.Extra)})
	default:
		return nil, errors.New("userData must begin with #! or #cloud-config")
	}
	return mixed(parts)
}

func (b Boot) registration() []string {
	var labels, taints, flags []string
	for _, key := range slices.Sorted(maps.Keys(b.Labels)) {
		labels = append(labels, key+"="+b.Labels[key])
	}
	for _, taint := range b.Taints {
		taints = append(taints, taint.ToString())
	}
	if len(labels) > 0 {
		flags = append(flags, "--node-labels="+strings.Join(labels, ","))
	}
	if len(taints) > 0 {
		flags = append(flags, "--register-with-taints="+strings.Join(taints, ","))
	}
	return flags
}

func mixed(parts []part) ([]byte, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	// A boundary made from the parts is the same in every run, and is in none of them.
	sum := sha256.New()
	for _, p := range parts {
		sum.Write(p.body)
	}
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	if err := w.SetBoundary(fmt.Sprintf("%.16x", sum.Sum(nil))); err != nil {
		return nil, err
	}
	fmt.Fprintf(&out, "MIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%q\r\n\r\n", w.Boundary())
	for _, p := range parts {
		body, err := w.CreatePart(textproto.MIMEHeader{"Content-Type": {p.kind}})
		if err != nil {
			return nil, err
		}
		if _, err := body.Write(p.body); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

func (b Boot) bottlerocket() ([]byte, error) {
	settings := map[string]any{}
	if c := b.Join; c != nil {
		labels, taints := map[string]any{}, map[string]any{}
		for key, value := range b.Labels {
			labels[key] = value
		}
		for _, taint := range b.Taints {
			earlier, _ := taints[taint.Key].([]string)
			taints[taint.Key] = append(earlier, taint.Value+":"+string(taint.Effect))
		}
		dns := c.Services.Addr()
		for range 10 {
			dns = dns.Next()
		}
		settings["kubernetes"] = map[string]any{
			"cluster-name": c.Name, "api-server": c.Endpoint, "cluster-certificate": c.CA, "cluster-dns-ip": dns.String(),
			"node-labels": labels, "node-taints": taints,
		}
	}
	if settings = Merge(settings, b.Settings); len(settings) == 0 {
		return nil, nil
	}
	return toml.Marshal(map[string]any{"settings": settings})
}

// Merge returns base with over's values, map by map, and changes neither.
func Merge(base, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, base)
	for key, value := range over {
		if inner, ok := value.(map[string]any); ok {
			below, _ := merged[key].(map[string]any)
			value = Merge(below, inner)
		}
		merged[key] = value
	}
	return merged
}
