package clustertest

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
)

// nodeGrace is how long a Node stays Ready after its kubelet has last been heard.
const nodeGrace = 50 * time.Second

// objects are what the API keeps in etcd.
type objects struct {
	nodes map[string]nodeObject
	marks map[string]string
	// uploaded are kubeadm's settings, and system those that kube-proxy and CoreDNS run with.
	uploaded, system kubeadm.Values
	kubeletBinding   bool
	granted          map[kube.Agent]bool
	// tokens has the nodes whose bootstrap tokens exist.
	tokens map[string]bool
	// records are the users' own.
	records []string
	secrets secrets
}

// nodeObject is a Node. Its maps and slices are shared between copies, so they are replaced and never edited.
type nodeObject struct {
	kube.Node
	heartbeat    time.Time
	hasCRISocket bool
}

func (o objects) clone() objects {
	o.nodes, o.marks, o.tokens, o.records = cloneMap(o.nodes), cloneMap(o.marks), cloneMap(o.tokens), slices.Clone(o.records)
	o.granted = cloneMap(o.granted)
	return o
}

var errNoNode = errors.New("the Node is not found")

func (o *objects) edit(name string, edit func(*nodeObject)) error {
	n, exists := o.nodes[name]
	if !exists {
		return errNoNode
	}
	edit(&n)
	o.nodes[name] = n
	return nil
}

// markCRISocket is kubeadm's wait for a machine's kubelet to register.
func (o *objects) markCRISocket(m *machine) error {
	if o.nodes[m.Node].MachineID != m.ID {
		return waitingError{errNoNode}
	}
	return o.edit(m.Node, func(n *nodeObject) { n.hasCRISocket = true })
}

// serversRun reports whether a machine's API server and etcd member are up, with certificates that hold.
func (w *World) serversRun(m *machine) bool {
	return m.up(apiServerPod) && time.Now().Before(m.pods[apiServerPod].certsExpiry) && w.etcdRuns(m)
}

// serves reports whether a machine's API server is ready. It uses only the etcd member beside it.
func (w *World) serves(m *machine) bool {
	if !w.serversRun(m) {
		return false
	}
	e := w.etcdOf(m)
	return e.leader != 0 && !e.member(m.data.member).Learner
}

// serving returns the cluster of any API server that is ready, or nil.
func (w *World) serving() *etcdCluster {
	if m := w.find(w.serves); m != nil {
		return w.etcdOf(m)
	}
	return nil
}

// throughProxy returns the server that a machine's proxy picks: one that is ready, or else one that listens.
func (w *World) throughProxy(from *machine) *machine {
	listed := func(m *machine) bool { return m.up(apiServerPod) && slices.Contains(from.proxied, m.PrivateAddress) }
	if m := w.find(func(m *machine) bool { return listed(m) && w.serves(m) }); m != nil {
		return m
	}
	return w.find(listed)
}

// apiOf returns the cluster that a machine's own programs reach now, or nil.
func (w *World) apiOf(m *machine) *etcdCluster {
	if server := w.throughProxy(m); server != nil && server.ca == m.ca && w.serves(server) {
		return w.etcdOf(server)
	}
	return nil
}

// report is the work of a kubelet on its Node, and of the scheduler, which has pods for every node that takes them.
func (w *World) report(m *machine) {
	if !m.kubeletRuns() || time.Since(m.kubelet.started) < kubeletStartTime {
		return
	}
	e := w.apiOf(m)
	if e == nil {
		return
	}
	n, exists := e.objects.nodes[m.Node]
	if !exists && m.kubelet.registered {
		return
	}
	if !exists {
		n.Name, n.UID = m.Node, fmt.Sprint("uid-", w.next())
	}
	m.kubelet.registered = true
	n.MachineID, n.InternalIP, n.KubeletVersion, n.heartbeat = m.ID, m.PrivateAddress, m.kubeletVersion, time.Now()
	// The pod network has to read the Nodes.
	n.Ready = e.objects.granted[kube.PodNetworkAgent]
	e.objects.nodes[m.Node] = n
	// A control plane has its taint until it has joined. Users' pods take as long to start as any other.
	if n.Ready && !n.Unschedulable && (m.done || !m.ControlPlane) && time.Since(m.kubelet.started) >= kubeletStartTime+podStartTime {
		m.hasWork = true
	}
}

// node returns a Node as the API shows it.
func (o *objects) node(name string) (kube.Node, bool) {
	n, exists := o.nodes[name]
	if n.Ready = n.Ready && time.Since(n.heartbeat) < nodeGrace; !n.Ready {
		n.Problem = "its kubelet or its pod network is not running"
	}
	return n.Node, exists
}
