package kubeadm

import (
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/kubeadm/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
)

// Section reads a node's Status along with its other facts.
func Section() rpc.Invocation { return agent.Status.With(rpc.None{}) }

// TakeStatus moves the status out of a host's facts. It has certificates of its own on every node, and would be most of
// what a large plan holds.
func TakeStatus(f *host.Facts) (Status, error) {
	report, err := host.SectionIn(f, agent.Status)
	delete(f.Sections, agent.Status.Name)
	return statusOf(report), err
}

// Status is what kubeadm left on a node.
type Status struct {
	// CgroupV1 is known on a blank machine too.
	CgroupV1 bool
	// Began is set from the start of an init or a join until a reset has ended. RanInit says that it was an init.
	Began, RanInit bool
	// Done is set once that init or join has succeeded.
	Done bool
	// Busy is set while one of Machine's calls runs, so always in what Machine.Status returns.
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
	// Keys are secret too.
	Keys Keys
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

// Credentials open the API and etcd on a control plane.
type Credentials = agent.Credentials

// Joined reports whether the node has finished joining a cluster.
func (s Status) Joined() bool { return s.Done && s.HasKubeconfig }

// NeedsKubeletBinding reports whether this node's API server can reach kubelets only through the binding of its own name.
// Older releases of kubeadm put its certificate in the group of administrators.
func (s Status) NeedsKubeletBinding() bool {
	return slices.ContainsFunc(s.Certificates, func(c Certificate) bool { return c.Name == "apiserver-kubelet-client" && !c.inGroup })
}

// PodsDrifted reports whether a static pod differs from the one that was last seen to work.
func (s Status) PodsDrifted() bool {
	return slices.ContainsFunc(s.Drifted, func(file string) bool { return path.Dir(file) == agent.ManifestDir })
}

// Repairable returns the drifted files whose copies are still right. After an upgrade by hand, none is.
func (s Status) Repairable() []string {
	if s.KubeletVersion != s.Kubelet.Version() {
		return nil
	}
	if s.APIServerVersion != "" && s.APIServerVersion != s.ControlPlane.Version() {
		// An upgrade that was cut off cannot go on without a working etcd.
		if s.EtcdNeverRan && s.EtcdManifestTag != s.ControlPlane.EtcdTag() {
			return []string{agent.EtcdManifest}
		}
		return nil
	}
	// The copy would start an older etcd on a newer one's data.
	if s.etcdIsAhead() {
		return slices.DeleteFunc(slices.Clone(s.Drifted), func(file string) bool { return file == agent.EtcdManifest })
	}
	return s.Drifted
}

var (
	apiServerTag = regexp.MustCompile(`:v(\d+\.\d+\.\d+)`)
	imageTag     = regexp.MustCompile(`^[^@]+:(\w[\w.-]*)(@.+)?$`)
)

func statusOf(r agent.Report) Status {
	status := Status{
		CgroupV1: r.CgroupV1, Busy: r.Busy, EtcdNeverRan: r.EtcdNeverRan,
		Began: r.Began != nil, RanInit: r.Began != nil && *r.Began == agent.BeganInit, Done: r.Done, HasKubeconfig: r.HasKubeconfig,
		KubeletActive: r.KubeletActive, KubeletStarted: r.KubeletStarted,
		Kubelet: ParseValues(r.Record.Kubelet), ControlPlane: ParseValues(r.Record.ControlPlane),
		Drifted: r.Drifted, Credentials: r.Credentials, Keys: keysOf(r.Keys),
	}
	if r.KubeletPath != "" {
		status.KubeletVersion = path.Base(path.Dir(r.KubeletPath))
	}
	if tag := apiServerTag.FindStringSubmatch(r.APIServerImage); tag != nil {
		status.APIServerVersion = tag[1]
	}
	if tag := imageTag.FindStringSubmatch(r.EtcdImage); tag != nil {
		status.EtcdManifestTag = tag[1]
	}
	for _, c := range r.Certificates {
		status.Certificates = append(status.Certificates, Certificate{Name: c.Name, NotAfter: c.NotAfter, Authority: c.Authority, inGroup: c.InGroup})
	}
	return status
}
