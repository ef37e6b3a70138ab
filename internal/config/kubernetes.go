package config

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/release"
)

// Installs reports whether a version is a full one that Strake installs.
func Installs(version string) bool { return versionRule(version) == "" }

func versionRule(text string) string {
	var refusal *release.VersionError
	if _, err := release.For(text); errors.As(err, &refusal) {
		return refusal.Reason
	}
	return ""
}

func (l *loader) forbidWithoutKubernetes() {
	if l.root.at("kubernetes", "install").broken {
		// If an unreadable value counted as false, most of the file would be reported as forbidden.
		l.Kubernetes.Install = nil
	}
	if l.InstallsKubernetes() {
		return
	}
	forbid := func(level location, paths ...string) {
		for _, path := range paths {
			for _, at := range level.find(path) {
				at.forbid("%s means nothing with kubernetes.install: false; remove it", path)
			}
		}
	}
	forbid(l.root, "kubernetes.podCIDR", "kubernetes.serviceCIDR", "kubernetes.cni", "kubernetes.vxlan", "kubernetes.apiServer",
		"kubernetes.drain", "kubernetes.kubeadm", "addons", "backup", "bundle.transfer", "bundle.mirrors", "access.api",
		"kubernetes.storage", "kubernetes.metrics", "kubernetes.loadBalancer", "kubernetes.secretsEncryption")
	for _, level := range l.levels() {
		forbid(level, "labels", "annotations", "taints", "swap", "registryMirrors", "registries", "kubelet", "schedulable")
	}
}

func (l *loader) kubernetes() {
	at, k := l.root.at("kubernetes"), &l.Kubernetes
	k.Install = cmp.Or(k.Install, new(true))
	k.Version = strings.TrimPrefix(k.Version, "v")
	if l.Managed {
		at.at("version").must(managedVersionRule)
	} else {
		l.ownKubernetes(at, k)
	}
	at.at("drain", "timeout").must(durationRule)
	k.Drain.Timeout = cmp.Or(k.Drain.Timeout, "5m")

	at.at("apiServer", "extraSANs").mustEach(subjectNameRule)
	if k.APIServer.OIDC != nil {
		l.oidc(at.at("apiServer", "oidc"), k.APIServer.OIDC)
	}
	if k.APIServer.Audit != nil {
		l.audit(at.at("apiServer", "audit"), k.APIServer.Audit)
	}
	for _, section := range []string{"init", "cluster", "join", "kubelet", "kubeProxy"} {
		for _, key := range []string{"apiVersion", "kind"} {
			forbidOwned(at.at("kubeadm", section), key, "give only the fields under it")
		}
	}
}

// ownKubernetes covers what holds only for a cluster that Strake makes with kubeadm.
func (l *loader) ownKubernetes(at location, k *v1.Kubernetes) {
	switch version := at.at("version"); {
	case !at.written():
		at.fail("kubernetes is required")
	case version.written():
		version.must(versionRule)
	case *k.Install && !at.at("install").broken:
		version.fail("version is required, such as %s", release.Newest().Patch)
	}
	k.PodCIDR = cmp.Or(k.PodCIDR, "10.244.0.0/16")
	k.ServiceCIDR = cmp.Or(k.ServiceCIDR, "10.96.0.0/16")
	k.CNI = cmp.Or(k.CNI, v1.CNIVXLAN)
	vxlan(at, k)
	l.forbidRemoved(at.at("kubeadm"))
	for _, o := range owned {
		forbidOwned(at.at("kubeadm", o.section), o.path, o.advice)
	}
	for _, path := range argumentLists {
		args := at.at("kubeadm").at(strings.Split(path, ".")...)
		// Most examples still show the map of v1beta3, and kubeadm would refuse it only once the machines exist.
		if args.ok() && args.value.Kind == document.Map {
			args.failKey("%s is a list in kubeadm's v1beta4: write [{name: FLAG, value: \"TEXT\"}]", args.name)
			continue
		}
		for _, argument := range args.each() {
			if name := argument.at("name"); strings.HasPrefix(name.text(), "-") {
				name.failKey("kubeadm puts the dashes before a flag's name, so write it without them")
			}
		}
	}
}

var argumentLists = []string{
	"cluster.apiServer.extraArgs", "cluster.controllerManager.extraArgs", "cluster.scheduler.extraArgs", "cluster.etcd.local.extraArgs",
	"init.nodeRegistration.kubeletExtraArgs", "join.nodeRegistration.kubeletExtraArgs",
}

func (l *loader) oidc(at location, oidc *v1.OIDC) {
	at.at("issuerURL").must(func(text string) string {
		host, _, _ := strings.Cut(strings.TrimPrefix(text, "https://"), "/")
		return cmp.Or(urlRule("https")(text), unless(!strings.Contains(host, "@"), "cannot have a user or a password"))
	})
	if !at.at("groupsClaim").written() {
		at.at("groupsPrefix").forbid("groupsPrefix means nothing without groupsClaim")
	}
	for _, claim := range at.at("requiredClaims").each() {
		claim.mustKey("the claim", func(text string) string {
			return unless(text != "" && !hasControl(text) && !strings.Contains(text, "="), "must be one line without =")
		})
	}

	l.certificates(at.at("caCertificate"), &oidc.CACertificate)
}

// certificates checks a field that holds PEM certificates or names a file of them, and leaves it with the PEM.
func (l *loader) certificates(ca location, text *string) {
	if !ca.ok() {
		return
	}
	if _, secret := l.report.references[ca.value]; !secret && !strings.Contains(*text, "-----BEGIN") && !hasControl(*text) {
		content := l.read(ca)
		if content == nil {
			return
		}
		*text = strings.TrimPrefix(*content, "\ufeff")
	}
	if objection := certificatesRule(*text); objection != "" {
		ca.fail("caCertificate %s", objection)
	}
}

func certificatesRule(text string) string {
	found := 0
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			return "must hold only certificates, not a " + quoted(block.Type).String()
		}
		if _, err := x509.ParseCertificate(block.Bytes); err != nil {
			return "holds a certificate that cannot be read: " + err.Error()
		}
		found++
	}
	return unless(found > 0 && found == strings.Count(text, "-----BEGIN"), "must be whole PEM certificates, or the path of a file of them")
}

// owned are the fields of kubeadm's configuration that Strake sets itself, each with advice for a user who sets it.
var owned = []struct{ section, path, advice string }{
	{"cluster", "kubernetesVersion", "use kubernetes.version"},
	{"cluster", "controlPlaneEndpoint", "each node reaches the API through its own proxy; for another name, use kubernetes.apiServer.extraSANs"},
	{"cluster", "clusterName", "use name"},
	{"cluster", "certificatesDir", "certificates stay in /etc/kubernetes/pki"},
	{"cluster", "networking.podSubnet", "use kubernetes.podCIDR"},
	{"cluster", "networking.serviceSubnet", "use kubernetes.serviceCIDR"},
	{"cluster", "etcd.external", "etcd runs on the pools with role: control-plane"},
	{"cluster", "etcd.local.dataDir", "to move the data, use disks with mount: /var/lib/etcd"},
	{"init", "bootstrapTokens", "nodes join with a certificate, and need no token"},
	{"init", "certificateKey", "a new control plane gets the CA keys over SSH"},
	{"init", "localAPIEndpoint", "use a node's privateAddress, or network.cidr"},
	{"init", "nodeRegistration.name", "use the node's name under pools"},
	{"init", "nodeRegistration.criSocket", "every node runs containerd"},
	{"join", "discovery", "nodes join with a certificate, and need no token"},
	{"join", "controlPlane", "use a pool's role"},
	{"join", "nodeRegistration.name", "use the node's name under pools"},
	{"join", "nodeRegistration.criSocket", "every node runs containerd"},
	{"kubelet", "cgroupDriver", "it always matches containerd's"},
}

// forbidOwned also looks at null, which removes a key and all that is under it.
func forbidOwned(at location, path, advice string) {
	keys := strings.Split(path, ".")
	for i, key := range keys {
		if at.entry(key) == nil {
			return
		}
		at = at.at(key)
		if i == len(keys)-1 {
			at.failKey("Strake sets %s itself: %s", path, advice)
		} else if at.value == nil || at.value.Kind != document.Map {
			at.failKey("%s must stay a map, since Strake sets fields in it", key)
		}
	}
}
