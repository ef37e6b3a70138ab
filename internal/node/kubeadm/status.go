package kubeadm

import (
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/pem"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/node/host"
)

//go:embed scripts/status.sh
var statusScript string

//go:embed scripts/images.sh
var imagesScript string

// SectionName is the name of Section among a host's facts.
const SectionName = "kubeadm"

// Section reads a node's Status along with its other facts.
func Section() host.Section {
	return host.Section{Name: SectionName, Script: imagesScript + statusScript}
}

// Status is what kubeadm left on a node.
type Status struct {
	// CgroupV1 is known on a blank machine too.
	CgroupV1 bool
	// Began is set from the start of an init or a join until a reset has ended. RanInit says that it was an init.
	Began, RanInit bool
	// Done is set once that init or join has ended well.
	Done bool
	// Busy is set while one of Machine's scripts runs, so always in what Machine.Status returns.
	Busy bool
	// HasKubeconfig says that the kubelet has its kubeconfig.
	HasKubeconfig bool
	KubeletActive bool
	// KubeletStarted is by the node's clock.
	KubeletStarted time.Time
	// KubeletVersion and APIServerVersion are read from what is installed, so they hold after an upgrade by hand.
	KubeletVersion, APIServerVersion string
	// EtcdManifestTag is the image tag in etcd's static pod.
	EtcdManifestTag string
	// EtcdNeverRan says that this pod has drifted, and that no etcd has run but the recorded one.
	EtcdNeverRan bool
	// Kubelet and ControlPlane are what the node was last brought to.
	Kubelet, ControlPlane Values
	// Drifted are the kubelet's files and static pods that differ from what kubeadm wrote.
	Drifted      []string
	Certificates []Certificate
	// Credentials are secret, and never saved. A worker has only the CA.
	Credentials Credentials
}

// Certificate is one of a node's certificates.
type Certificate struct {
	Name     string    `json:"name"`
	NotAfter time.Time `json:"notAfter"`
	// Authority marks a CA, which renewal leaves alone.
	Authority bool `json:"authority"`
	// inGroup marks a certificate that makes its holder a member of a group.
	inGroup bool
}

// Credentials open the API and etcd on a control plane. All are PEM but Admin, a kubeconfig.
type Credentials struct {
	Admin, CA                 []byte
	EtcdCA, EtcdCert, EtcdKey []byte
}

// Joined reports whether the node is a whole member of a cluster.
func (s Status) Joined() bool { return s.Done && s.HasKubeconfig }

// NeedsKubeletBinding reports whether this node's API server can reach kubelets only through the binding of its own name.
// Older releases of kubeadm put its certificate in the group of administrators.
func (s Status) NeedsKubeletBinding() bool {
	return slices.ContainsFunc(s.Certificates, func(c Certificate) bool { return c.Name == "apiserver-kubelet-client" && !c.inGroup })
}

// PodsDrifted reports whether a static pod differs from the one that was last seen to work.
func (s Status) PodsDrifted() bool {
	return slices.ContainsFunc(s.Drifted, func(file string) bool { return path.Dir(file) == manifestDir })
}

// Repairable returns the drifted files whose copies are still right. After an upgrade by hand, none is.
func (s Status) Repairable() []string {
	if s.KubeletVersion != s.Kubelet.Version() {
		return nil
	}
	if s.APIServerVersion != "" && s.APIServerVersion != s.ControlPlane.Version() {
		// An upgrade that was cut off cannot go on without a working etcd.
		if s.EtcdNeverRan && s.EtcdManifestTag != s.ControlPlane.EtcdTag() {
			return []string{etcdManifest}
		}
		return nil
	}
	// The copy would start an older etcd on a newer one's data.
	if s.etcdIsAhead() {
		return slices.DeleteFunc(slices.Clone(s.Drifted), func(file string) bool { return file == etcdManifest })
	}
	return s.Drifted
}

var (
	apiServerTag = regexp.MustCompile(`image: \S+:v(\d+\.\d+\.\d+)`)
	imageTag     = regexp.MustCompile(`(?m)image: ["']?[^\s@]+:(\w[\w.-]*)(@\S+|["'])?\s*$`)
)

// ParseStatus reads Section's output.
func ParseStatus(output string) Status {
	blocks := map[string]string{}
	for block := range strings.SplitSeq("\n"+output, "\n@@ ") {
		name, body, _ := strings.Cut(block, "\n")
		// A word that is kept from one block must not keep the whole output.
		blocks[strings.Clone(name)] = strings.Clone(strings.TrimSpace(body))
	}
	has := func(name string) bool { _, ok := blocks[name]; return ok }
	status := Status{
		CgroupV1: has("cgroup-v1"), Busy: has("busy"), EtcdNeverRan: has("etcd-never-ran"),
		Began: has("began"), RanInit: blocks["began"] == "init", Done: has("done"), HasKubeconfig: has("enrolled"),
		KubeletActive: slices.Contains(strings.Fields(blocks["kubelet-unit"]), "ActiveState=active"),
		Kubelet:       ParseValues(blocks["kubelet-values"]), ControlPlane: ParseValues(blocks["controlplane-values"]),
		Drifted:      strings.Fields(blocks["drifted"]),
		Certificates: parseCertificates(blocks),
		Credentials: Credentials{
			Admin: []byte(blocks["admin"]), CA: []byte(blocks["cert:ca"]), EtcdCA: []byte(blocks["cert:etcd/ca"]),
			EtcdCert: []byte(blocks["cert:etcd/healthcheck-client"]), EtcdKey: []byte(blocks["etcd-key"]),
		},
	}
	slices.Sort(status.Drifted)
	for line := range strings.Lines(blocks["kubelet-unit"]) {
		if started, err := time.Parse("ActiveEnterTimestamp=Mon 2006-01-02 15:04:05 MST", strings.TrimSpace(line)); err == nil {
			status.KubeletStarted = started
		}
	}
	if link := blocks["kubelet-link"]; link != "" {
		status.KubeletVersion = path.Base(path.Dir(link))
	}
	if tag := apiServerTag.FindStringSubmatch(blocks["apiserver-manifest"]); tag != nil {
		status.APIServerVersion = tag[1]
	}
	if tag := imageTag.FindStringSubmatch(blocks["etcd-manifest"]); tag != nil {
		status.EtcdManifestTag = tag[1]
	}
	return status
}

func parseCertificates(blocks map[string]string) []Certificate {
	texts := map[string][]byte{}
	for name, body := range blocks {
		if name, ok := strings.CutPrefix(name, "cert:"); ok {
			texts[name] = []byte(body)
		}
	}
	// Each line is PATH: client-certificate-data: BASE64.
	for line := range strings.Lines(blocks["kubeconfig-certs"]) {
		if words := strings.Fields(line); len(words) == 3 {
			texts[path.Base(strings.TrimSuffix(words[0], ":"))], _ = base64.StdEncoding.DecodeString(words[2])
		}
	}
	var certificates []Certificate
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		block, _ := pem.Decode(texts[name])
		if block == nil {
			continue
		}
		if parsed, err := x509.ParseCertificate(block.Bytes); err == nil {
			certificates = append(certificates, Certificate{
				Name: name, NotAfter: parsed.NotAfter, Authority: parsed.IsCA, inGroup: len(parsed.Subject.Organization) > 0,
			})
		}
	}
	return certificates
}
