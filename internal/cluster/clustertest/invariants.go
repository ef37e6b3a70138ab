package clustertest

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/etcd"
	"github.com/strake-k8s/strake/internal/release/bundle"
)

// Violations lists what Strake has done, at any moment so far, that it promises never to do.
func (w *World) Violations() (violations []string) {
	w.locked(func() { violations = slices.Clone(w.violations) })
	return violations
}

func (w *World) violate(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(w.violations, text) {
		w.violations = append(w.violations, text)
		w.note("VIOLATION: " + text)
	}
}

// disrupt is told of each action that a node's pods do not outlive. With one node, they have nowhere to go.
func (w *World) disrupt(m *machine, how string) {
	elsewhere := w.find(func(other *machine) bool { return other != m && other.served })
	if m.hasWork && elsewhere != nil && !w.excused {
		w.violate("%s was %s without a drain", m.Node, how)
	}
}

// checkSafety runs before and after every change.
func (w *World) checkSafety() {
	for _, e := range w.etcds {
		w.checkEtcd(e)
	}
	w.checkOutages()
	w.checkSecrets()
	if w.excused {
		return
	}
	for _, m := range w.machines {
		if e := w.apiOf(m); e != nil && m.kubeletRuns() {
			w.checkSkew("the kubelet of "+m.Node, m.kubeletVersion, e)
		}
		if m.served && m.done && !w.proxiesToAServer(m) {
			w.violate("the proxy of %s has no control plane left", m.Node)
		}
	}
}

func (w *World) proxiesToAServer(m *machine) bool {
	return w.find(func(server *machine) bool {
		return server.data.cluster != 0 && slices.Contains(m.proxied, server.PrivateAddress)
	}) != nil
}

// checkOutages counts the nodes that have been in service and are not. A run cannot know which pods the one before it
// has restarted, so after a fault one control plane's servers may still be starting while another node is drained.
func (w *World) checkOutages() {
	var closed, silent, down []string
	for _, m := range w.machines {
		takesPods, serversRun := w.takesPods(m), !m.ControlPlane || w.serversRun(m)
		if working := takesPods && serversRun; working || w.excused || !m.served {
			// A restored Node says Ready, also where the restore could not reach the node to update its proxy.
			m.served = working && (m.served && !w.excused || w.proxiesToAServer(m))
			continue
		}
		if down = append(down, m.Node); !takesPods {
			closed = append(closed, m.Node)
		}
		if !serversRun {
			silent = append(silent, m.Node)
		}
	}
	if w.faulted {
		down = closed
	}
	if len(down) > max(w.MaxDown, 1) {
		w.violate("%s were out of service at once", strings.Join(down, " and "))
	}
	if len(silent) > 1 {
		w.violate("the servers of %s were down at once", strings.Join(silent, " and "))
	}
}

// takesPods reports whether a machine is a whole node that is Ready and not cordoned. A kubelet that only restarts
// disturbs nothing.
func (w *World) takesPods(m *machine) bool {
	e := w.findEtcd(func(e *etcdCluster) bool { return e.inUse })
	if e == nil || !m.done || !m.kubeletRuns() {
		return false
	}
	n := e.objects.nodes[m.Node]
	return n.MachineID == m.ID && n.Ready && !n.Unschedulable
}

func (w *World) checkEtcd(e *etcdCluster) {
	if !e.inUse {
		return
	}
	up, voters := w.votes(e)
	kept, current := 0, false
	for _, member := range e.members {
		if m := w.holder(member.ID); m != nil && !member.Learner {
			kept, current = kept+1, current || m.data.revision == e.revision
		}
	}
	switch {
	case w.excused:
		e.inUse = kept > voters/2
	case !current:
		w.violate("no member of etcd has all the writes that it acknowledged")
	case kept <= voters/2:
		w.violate("etcd lost its quorum for good: %d of %d voters have their data", kept, voters)
	// There is no other way to change one member or two than to restart them.
	case e.hadQuorum && up <= voters/2 && voters > 2:
		w.violate("etcd lost its quorum: %d of %d voters were up", up, voters)
	}
	e.hadQuorum = up > voters/2
	if other := w.findEtcd(func(other *etcdCluster) bool { return other.inUse && other != e }); other != nil && !w.excused {
		w.violate("a second cluster was made beside the first")
	}
}

// checkSkew holds a client of the API to Kubernetes' version skew policy.
func (w *World) checkSkew(who, version string, e *etcdCluster) {
	for _, server := range w.machines {
		if p, runs := server.pods[apiServerPod]; runs && server.data.cluster == e.id && minor(version) > minor(p.tag) {
			w.violate("%s was of %s while the API server on %s was of %s", who, version, server.Node, p.tag)
		}
	}
}

// Differences lists how a world at Rest differs from the cluster that a file describes. It asks Strake nothing.
func (w *World) Differences(file *config.Cluster) (found []string) {
	profile, err := bundle.Describe(file)
	if err != nil {
		return []string{err.Error()}
	}
	w.locked(func() { found = w.differences(file, profile) })
	return found
}

// comparison collects differences.
type comparison []string

func (c *comparison) same(what string, got, want any) {
	if got, want := fmt.Sprint(got), fmt.Sprint(want); got != want {
		*c = append(*c, fmt.Sprintf("%s: got %s, want %s", what, got, want))
	}
}

func (w *World) differences(file *config.Cluster, profile bundle.Profile) []string {
	e := w.serving()
	if e == nil {
		return []string{"no API server is ready"}
	}
	var wanted, machines []string
	var planes, voters []netip.Addr
	for _, node := range file.Nodes {
		wanted = append(wanted, node.Name)
	}
	for _, m := range w.machines {
		if machines = append(machines, m.Node); m.ControlPlane {
			planes = append(planes, m.PrivateAddress)
		}
	}
	for _, member := range e.members {
		voters = append(voters, member.PeerAddress)
	}
	slices.Sort(wanted)
	slices.Sort(machines)
	slices.SortFunc(planes, netip.Addr.Compare)
	slices.SortFunc(voters, netip.Addr.Compare)

	var c comparison
	c.same("the machines", machines, wanted)
	c.same("the Nodes", slices.Sorted(maps.Keys(e.objects.nodes)), wanted)
	c.same("etcd's members", voters, planes)
	c.same("etcd has a learner", slices.ContainsFunc(e.members, func(m etcd.Member) bool { return m.Learner }), false)
	c.same("the bootstrap tokens", len(e.objects.tokens), 0)
	c.same("the uploaded version", e.objects.uploaded.Version(), profile.Version)
	c.same("kube-proxy's version", e.objects.system.Version(), profile.Version)
	for _, node := range file.Nodes {
		if m := w.find(func(m *machine) bool { return m.Node == node.Name }); m != nil {
			c.same(m.Node+": the image", m.Image, node.Image)
			c.same(m.Node+": the proxy's servers", m.proxied, planes)
			w.compareNode(&c, m, e, profile)
		}
	}
	return c
}

func (w *World) compareNode(c *comparison, m *machine, e *etcdCluster, profile bundle.Profile) {
	n, _ := e.objects.node(m.Node)
	soon := time.Now().Add(certificateLife / 2)
	c.same(m.Node+": Ready", n.Ready, true)
	c.same(m.Node+": cordoned", n.Unschedulable, false)
	c.same(m.Node+": the kubelet", n.KubeletVersion, profile.Version)
	c.same(m.Node+": the kubelet's certificate is new", m.kubeletExpiry.After(soon), true)
	c.same(m.Node+": the runtime", m.runtime, profile.Runtime)
	if m.ControlPlane {
		c.same(m.Node+": serves", w.serves(m) && w.etcdOf(m) == e, true)
		c.same(m.Node+": etcd", m.pods[etcdPod].tag, m.controlPlaneValues.EtcdTag())
		c.same(m.Node+": the API server's certificate is new", m.pods[apiServerPod].certsExpiry.After(soon), true)
		for _, pod := range components[1:] {
			c.same(m.Node+": "+pod, m.pods[pod].tag, profile.Version)
		}
	}
}
