package clustertest

import (
	"net/netip"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/provider"
)

const (
	podStartTime     = 2 * time.Second
	kubeletStartTime = time.Second
	certificateLife  = 365 * 24 * time.Hour

	etcdPod      = "etcd"
	apiServerPod = "kube-apiserver"
)

var components = kube.Components()

// machine is a host, with all that Strake and kubeadm have put on it and all that runs there.
type machine struct {
	provider.Machine
	clusterID string

	owner host.Owner
	power
	prepared
	// runtime is zero for the distribution's. switching is set from before the pods stop for it until the kubelet is back.
	runtime   host.Runtime
	switching bool
	// proxied are the servers of its API proxy.
	proxied []netip.Addr

	records
	files
	data etcdData

	kubelet kubelet
	pods    map[string]pod
	// lastEtcd is the image tag of etcd's last container.
	lastEtcd string
	// hasWork says that users' pods run here.
	hasWork bool
	// served is set once it has been a whole node in service, and until its Node is deleted.
	served bool

	// Each of these is held by one script at a time.
	kubeadmLock, runtimeLock chan struct{}
}

// records are what Strake keeps about kubeadm on a node. A reset removes them last.
type records struct {
	// began is "init" or "join".
	began                             string
	done                              bool
	kubeletValues, controlPlaneValues kubeadm.Values
	// kept are the manifests that were last seen to work.
	kept map[string]manifest
	// loadedKeys are the last that the API server was restarted with.
	loadedKeys kubeadm.Keyring
}

// files are what kubeadm writes.
type files struct {
	// ca names the cluster's CA.
	ca                         string
	kubeconfig                 bool
	kubeletVersion             string
	kubeletExpiry, certsExpiry time.Time
	manifests                  map[string]manifest
	keys                       kubeadm.Keyring
}

// manifest is the file of a static pod.
type manifest struct {
	tag, settings string
	written       time.Time
	// encrypts says that the pod reads the keys.
	encrypts bool
}

func (a manifest) same(b manifest) bool { return a.tag == b.tag && a.settings == b.settings }

// pod is a static pod that has been started. It keeps the certificates that it found then.
type pod struct {
	manifest
	ready, certsExpiry time.Time
	keys               kubeadm.Keyring
}

type kubelet struct {
	// started is zero while it is stopped.
	started time.Time
	// registered is set once it has made or found its Node. It does that once after each start.
	registered bool
}

func newMachine(m provider.Machine, clusterID string) *machine {
	return (&machine{Machine: m, clusterID: clusterID}).clone()
}

func (m *machine) clone() *machine {
	c := *m
	c.prepared, c.kept, c.manifests, c.pods = m.prepared.clone(), cloneMap(m.kept), cloneMap(m.manifests), cloneMap(m.pods)
	c.kubeadmLock, c.runtimeLock = make(chan struct{}, 1), make(chan struct{}, 1)
	return &c
}

func (w *World) find(match func(*machine) bool) *machine {
	if i := slices.IndexFunc(w.machines, match); i >= 0 {
		return w.machines[i]
	}
	return nil
}

func (w *World) machine(id string) *machine {
	return w.find(func(m *machine) bool { return m.ID == id })
}

// kubeletRuns is false also for one whose certificate has expired, since that exits.
func (m *machine) kubeletRuns() bool {
	return !m.kubelet.started.IsZero() && time.Now().Before(m.kubeletExpiry)
}

func (m *machine) restartKubelet() {
	if m.kubelet = (kubelet{}); m.kubeconfig {
		m.kubelet.started = time.Now()
	}
}

// stopAll stops the kubelet and every pod.
func (m *machine) stopAll() {
	m.kubelet, m.hasWork = kubelet{}, false
	clear(m.pods)
}

// up reports whether a static pod has started.
func (m *machine) up(name string) bool {
	p, exists := m.pods[name]
	return exists && !time.Now().Before(p.ready)
}

// runPods is the kubelet's work on static pods. Without a kubelet, they go on as they are.
func (w *World) runPods(m *machine) {
	began := m.finishBoot()
	if !m.kubeletRuns() {
		return
	}
	for name, wanted := range m.manifests {
		if running, exists := m.pods[name]; exists && running.same(wanted) {
			continue
		}
		delete(m.pods, name)
		if name == etcdPod && !w.etcdStarts(m, wanted.tag) {
			continue
		}
		m.pods[name] = pod{manifest: wanted, ready: began.Add(podStartTime), certsExpiry: m.certsExpiry, keys: m.keys}
	}
}

// drifted lists the static pods whose manifests differ from the kept ones.
func (m *machine) drifted() (pods []string) {
	for _, name := range components {
		if kept, exists := m.kept[name]; exists && !kept.same(m.manifests[name]) {
			pods = append(pods, name)
		}
	}
	return pods
}

func (m *machine) etcdNeverRan() bool { return m.lastEtcd == m.kept[etcdPod].tag }

func manifestPath(pod string) string { return "/etc/kubernetes/manifests/" + pod + ".yaml" }

// status is what a node tells of kubeadm's work.
func (m *machine) status() kubeadm.Status {
	s := kubeadm.Status{
		Began: m.began != "", RanInit: m.began == "init", Done: m.done, Busy: len(m.kubeadmLock) > 0,
		HasKubeconfig: m.kubeconfig, KubeletActive: m.kubeletRuns(), KubeletStarted: m.kubelet.started, KubeletVersion: m.kubeletVersion,
		Kubelet: m.kubeletValues, ControlPlane: m.controlPlaneValues,
	}
	drifted := m.drifted()
	for _, name := range drifted {
		s.Drifted = append(s.Drifted, manifestPath(name))
	}
	if m.ca == "" {
		return s
	}
	s.Credentials.CA = []byte(m.ca)
	s.Certificates = []kubeadm.Certificate{{Name: "kubelet-client", NotAfter: m.kubeletExpiry}}
	if m.controlPlaneValues == nil {
		return s
	}
	s.Keys = kubeadm.Keys{Written: m.keys, Loaded: m.loadedKeys}
	s.APIServerVersion, s.EtcdManifestTag = m.manifests[apiServerPod].tag, m.manifests[etcdPod].tag
	s.EtcdNeverRan = slices.Contains(drifted, etcdPod) && m.etcdNeverRan()
	s.Certificates = append(s.Certificates, kubeadm.Certificate{Name: "apiserver-kubelet-client", NotAfter: m.certsExpiry})
	// Each credential is just the name of the CA that signed it.
	s.Credentials.EtcdCA, s.Credentials.EtcdCert, s.Credentials.EtcdKey = []byte(m.ca), []byte(m.ca), []byte(m.ca)
	if m.kubeconfig {
		s.Credentials.Admin = []byte(m.ca)
	}
	return s
}
