// Package kubeadm renders kubeadm's configuration and runs kubeadm on nodes. What it leaves is an ordinary kubeadm
// cluster, whose endpoint is a proxy on each node's loopback.
package kubeadm

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

const (
	kubeadmAPI   = "kubeadm.k8s.io/v1beta4"
	etcdPeerPort = config.EtcdPeerPort

	kubeletCAFlag = "kubelet-certificate-authority"
	clusterCA     = agent.PKIDir + "/ca.crt"
	// CRISocket is containerd's.
	CRISocket = agent.CRISocket
	// APIPort is the port of each API server.
	APIPort = config.APIPort
	// Endpoint is where every node finds the API: its own proxy.
	Endpoint = "127.0.0.1:6444"
	// LocalEndpoint is where a control plane finds its own API server.
	LocalEndpoint = "127.0.0.1:6443"
)

// Settings are the parts of kubeadm's configuration that all nodes share: Strake's own, with the file's merged over.
type Settings struct {
	file *config.Cluster
	Traits

	cluster, kubelet, kubeProxy v1.Object
}

// Traits are what the settings depend on beside the file and the bundle.
type Traits struct {
	// Containers is set where machines share a kernel, a disk and swap with a host that is not ours to tune.
	Containers bool
	// APIAddress is the one that moves between the control planes. It is not valid if there is none, or none yet.
	APIAddress netip.Addr
	// ServingCertificates has kubelets ask the cluster's CA for theirs, and VerifiesKubelets has the API servers insist on that.
	ServingCertificates, VerifiesKubelets bool
	// Encrypts has the API servers read Strake's keys, and Audits has them log by Strake's policy or the file's.
	Encrypts, Audits bool
}

// NewSettings works out a cluster's settings.
func NewSettings(file *config.Cluster, profile bundle.Profile, traits Traits) *Settings {
	s := &Settings{file: file, Traits: traits}
	extra := file.Kubernetes.Kubeadm
	s.cluster = merge(s.ownCluster(profile), extra.Cluster)
	s.kubelet = merge(s.ownKubelet(), extra.Kubelet)
	s.kubeProxy = merge(s.ownKubeProxy(), extra.KubeProxy)
	return s
}

// Version is that of Kubernetes, without a v.
func (s *Settings) Version() string { return s.file.Kubernetes.Version }

func (s *Settings) ownCluster(profile bundle.Profile) v1.Object {
	k := s.file.Kubernetes
	// Without this, an API server that is told to stop serves its watches for a minute, and its successor waits.
	args := append(s.oidcArgs(), arg("shutdown-watch-termination-grace-period", "1s"))
	if s.VerifiesKubelets {
		args = append(args, arg(kubeletCAFlag, clusterCA))
	}
	if s.Encrypts {
		args = append(args, arg(encryptionFlag, agent.KeysPath))
	}
	apiServer, names := object{"extraArgs": args}, slices.Clone(k.APIServer.ExtraSANs)
	if s.APIAddress.IsValid() && !slices.Contains(names, s.APIAddress.String()) {
		names = append(names, s.APIAddress.String())
	}
	if len(names) > 0 {
		apiServer["certSANs"] = list(slices.Sorted(slices.Values(names)))
	}
	// The first attempt at leader election comes before the API server has its roles. The lease itself is as long as ever.
	retry := arg("leader-elect-retry-period", "1s")
	return object{
		"apiVersion":           kubeadmAPI,
		"kind":                 "ClusterConfiguration",
		"clusterName":          s.file.Name,
		"kubernetesVersion":    "v" + k.Version,
		"controlPlaneEndpoint": Endpoint,
		"imageRepository":      profile.Repository,
		// RSA keys take seconds to generate, and are no stronger.
		"encryptionAlgorithm": "ECDSA-P256",
		"networking":          object{"podSubnet": k.PodCIDR, "serviceSubnet": k.ServiceCIDR},
		// kubeadm picks etcd's flags from the tag.
		"etcd":      object{"local": object{"imageTag": profile.EtcdTag}},
		"dns":       object{"imageTag": profile.DNSTag},
		"apiServer": s.withAudit(apiServer),
		// At the default of 20 requests a second, the controllers take five seconds to get their tokens.
		"controllerManager": object{"extraArgs": []any{arg("kube-api-qps", "100"), arg("kube-api-burst", "200"), retry}},
		"scheduler":         object{"extraArgs": []any{retry}},
	}
}

func (s *Settings) oidcArgs() []any {
	oidc := s.file.Kubernetes.APIServer.OIDC
	if oidc == nil {
		return nil
	}
	var args []any
	ca, _ := s.oidcCA()
	for _, flag := range [][2]string{
		{"issuer-url", oidc.IssuerURL}, {"client-id", oidc.ClientID}, {"ca-file", ca},
		{"username-claim", oidc.UsernameClaim}, {"username-prefix", oidc.UsernamePrefix},
		{"groups-claim", oidc.GroupsClaim}, {"groups-prefix", oidc.GroupsPrefix},
	} {
		if flag[1] != "" {
			args = append(args, arg("oidc-"+flag[0], flag[1]))
		}
	}
	for _, claim := range slices.Sorted(maps.Keys(oidc.RequiredClaims)) {
		args = append(args, arg("oidc-required-claim", claim+"="+oidc.RequiredClaims[claim]))
	}
	return args
}

// oidcCA returns the issuer's CA and its path on a control plane, in a folder that the API server's pod mounts. The
// path follows the content, so that another CA changes a flag and is rolled out like any other setting.
func (s *Settings) oidcCA() (path, content string) {
	oidc := s.file.Kubernetes.APIServer.OIDC
	if oidc == nil || oidc.CACertificate == "" {
		return "", ""
	}
	sum := sha256.Sum256([]byte(oidc.CACertificate))
	return fmt.Sprintf("%s/oidc-ca-%x.crt", agent.PKIDir, sum[:4]), oidc.CACertificate
}

func (s *Settings) ownKubelet() v1.Object {
	kubelet := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"cgroupDriver": host.CgroupDriver, "resolvConf": host.PodResolvConf,
	}
	if s.ServingCertificates {
		kubelet["serverTLSBootstrap"] = true
	}
	if s.Containers || slices.ContainsFunc(s.file.Nodes, hasSwap) {
		kubelet["failSwapOn"] = false
	}
	if s.Containers {
		// The disk is the host's: evicting pods and images would not make room on it.
		kubelet["imageGCHighThresholdPercent"] = 100
		kubelet["evictionHard"] = object{"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"}
	}
	return kubelet
}

func hasSwap(node config.Node) bool {
	for _, disk := range node.Disks {
		for _, partition := range disk.Partitions {
			if partition.Filesystem == v1.SwapFS {
				return true
			}
		}
		if disk.Filesystem == v1.SwapFS {
			return true
		}
	}
	return node.Swap == v1.SwapKeep
}

func (s *Settings) ownKubeProxy() v1.Object {
	proxy := object{"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": "KubeProxyConfiguration", "mode": "iptables"}
	if s.Containers {
		// The size of the conntrack table is host-wide, and kube-proxy exits if it cannot set it.
		proxy["conntrack"] = object{"maxPerCore": 0}
	}
	return proxy
}
