package clustertest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/kube/addon"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	"github.com/strake-k8s/strake/internal/wait"
)

// The annotations by which kube.Node knows what Strake has done.
const (
	claimMark = "strake.dev/machine-id"
	ownedMark = "strake.dev/owned"
)

// retryTimeout is how long kube.Client tries a request again.
const retryTimeout = 2 * time.Minute

// apiClient is a connect.API. Like kube.Client, it waits for an API server that is away. A fault is one that outlasts that.
type apiClient struct {
	*Process
	target connect.Target
}

func (c clients) API(target connect.Target) (connect.API, error) {
	if len(target.Credentials.Admin) == 0 {
		return nil, errors.New("the kubeconfig is empty")
	}
	return apiClient{c.Process, target}, nil
}

func (c apiClient) name(call string) string {
	return strings.TrimSpace(c.target.Machine.Node + " API " + call)
}

func (c apiClient) try(ctx context.Context, do func(*objects) error) error {
	return c.reachServer(ctx, c.target, kubeadm.Endpoint, c.target.Credentials.Admin, func(m *machine) error {
		if !c.world.serves(m) {
			return errors.New("the API server is not ready")
		}
		return do(&c.world.etcdOf(m).objects)
	})
}

func (c apiClient) until(ctx context.Context, call string, changes bool, timeout time.Duration, do func(*objects) error) error {
	return c.call(c.name(call), changes, func() error {
		if err := wait.Until(ctx, timeout, pollInterval, func(ctx context.Context) error { return c.try(ctx, do) }); err != nil {
			return fmt.Errorf("%s: %w", call, err)
		}
		return nil
	})
}

func (c apiClient) get(ctx context.Context, call string, do func(*objects)) error {
	return c.until(ctx, call, false, retryTimeout, func(o *objects) error { do(o); return nil })
}

func (c apiClient) put(ctx context.Context, call string, do func(*objects)) error {
	return c.until(ctx, call, true, retryTimeout, func(o *objects) error { do(o); return nil })
}

// editIfThere leaves a missing Node missing.
func (c apiClient) editIfThere(ctx context.Context, call, name string, edit func(*nodeObject)) error {
	return c.put(ctx, call+" "+name, func(o *objects) { _ = o.edit(name, edit) })
}

// editOnceThere waits for a missing Node.
func (c apiClient) editOnceThere(ctx context.Context, call, name string, edit func(*nodeObject)) error {
	return c.until(ctx, call+" "+name, true, retryTimeout, func(o *objects) error { return o.edit(name, edit) })
}

func (c apiClient) Ping(ctx context.Context) error {
	return c.call(c.name("Ping"), false, func() error { return c.try(ctx, func(*objects) error { return nil }) })
}

func (apiClient) Close() {}

func (c apiClient) Nodes(ctx context.Context) (map[string]kube.Node, error) {
	nodes := map[string]kube.Node{}
	return nodes, c.get(ctx, "Nodes", func(o *objects) {
		for name := range o.nodes {
			nodes[name], _ = o.node(name)
		}
	})
}

func (c apiClient) Node(ctx context.Context, name string) (node kube.Node, found bool, err error) {
	err = c.get(ctx, "Node "+name, func(o *objects) { node, found = o.node(name) })
	return node, found, err
}

func (c apiClient) Claim(ctx context.Context, node kube.Node) error {
	return c.editIfThere(ctx, "Claim", node.Name, func(n *nodeObject) {
		if n.MachineID == node.MachineID {
			n.Annotations = cloneMap(n.Annotations)
			n.Annotations[claimMark] = n.MachineID
		}
	})
}

func (c apiClient) SetMetadata(ctx context.Context, name string, want kube.Metadata) error {
	var owned []string
	for _, field := range (kube.Node{}).Compare(want) {
		owned = append(owned, field.Path)
	}
	return c.editOnceThere(ctx, "SetMetadata", name, func(n *nodeObject) {
		n.Labels, n.Annotations, n.Taints = want.Labels, cloneMap(want.Annotations), want.Taints
		if n.Annotations[claimMark] = n.MachineID; len(owned) > 0 {
			n.Annotations[ownedMark] = strings.Join(owned, ",")
		}
	})
}

func (c apiClient) NoteCRISocket(ctx context.Context, name, _ string) error {
	return c.editOnceThere(ctx, "NoteCRISocket", name, func(n *nodeObject) { n.hasCRISocket = true })
}

func (c apiClient) DeleteNode(ctx context.Context, node kube.Node) error {
	return c.until(ctx, "DeleteNode "+node.Name, true, retryTimeout, func(o *objects) error {
		n, exists := o.nodes[node.Name]
		if exists && n.UID != node.UID {
			return wait.Final(errors.New("it has been registered anew since it was read"))
		}
		if m := c.world.machine(n.MachineID); m != nil {
			c.world.disrupt(m, "deleted as a Node")
			m.hasWork, m.served = false, false
		}
		delete(o.nodes, node.Name)
		return nil
	})
}

func (c apiClient) IssueIdentity(ctx context.Context, node string, _ time.Duration) (kube.Identity, error) {
	identity := kube.Identity{Certificate: []byte(kubeletCertificate(string(c.target.Credentials.Admin), node))}
	return identity, c.get(ctx, "IssueIdentity "+node, func(*objects) {})
}

func (c apiClient) WaitReady(ctx context.Context, name, version string, timeout time.Duration) error {
	return c.until(ctx, "WaitReady "+name, false, timeout, func(o *objects) error {
		if n, _ := o.node(name); !n.Ready || version != "" && n.KubeletVersion != version {
			return fmt.Errorf("the Node has Ready %t and the kubelet %q", n.Ready, n.KubeletVersion)
		}
		return nil
	})
}

func (c apiClient) WaitAlive(ctx context.Context, name string, since time.Time, timeout time.Duration) error {
	if since.IsZero() {
		since = time.Now()
	}
	return c.until(ctx, "WaitAlive "+name, false, timeout, func(o *objects) error {
		if !o.nodes[name].heartbeat.After(since) {
			return errors.New("there is no new heartbeat")
		}
		return nil
	})
}

func (c apiClient) Budgets(ctx context.Context) ([]kube.Blocker, error) {
	return nil, c.get(ctx, "Budgets", func(*objects) {})
}

// Drain lifts its own cordon if it fails, as the real one does.
func (c apiClient) Drain(ctx context.Context, _ *engine.Step, name string, _ kube.DrainOptions) (evicted []kube.Workload, err error) {
	err = c.editIfThere(ctx, "Drain: cordon", name, func(n *nodeObject) { n.Unschedulable, n.CordonedByStrake = true, true })
	if err == nil {
		time.Sleep(stageTime)
		err = c.put(ctx, "Drain: evict "+name, func(o *objects) {
			if m := c.world.machine(o.nodes[name].MachineID); m != nil && m.hasWork {
				m.hasWork, evicted = false, []kube.Workload{{Kind: "ReplicaSet", Namespace: "default", Name: "web", Ready: 1}}
			}
		})
	}
	if err != nil {
		return nil, errors.Join(err, c.Uncordon(context.WithoutCancel(ctx), name))
	}
	return evicted, nil
}

func (c apiClient) Uncordon(ctx context.Context, name string) error {
	return c.editIfThere(ctx, "Uncordon", name, func(n *nodeObject) { n.Unschedulable, n.CordonedByStrake = false, false })
}

func (c apiClient) WaitEvictedReady(ctx context.Context, _ *engine.Step, workloads []kube.Workload, _ time.Duration) error {
	if len(workloads) == 0 {
		return nil
	}
	return c.get(ctx, "WaitEvictedReady", func(*objects) {})
}

func (c apiClient) Marks(ctx context.Context) (marks map[string]string, err error) {
	err = c.get(ctx, "Marks", func(o *objects) { marks = maps.Clone(o.marks) })
	return marks, err
}

func (c apiClient) WriteMark(ctx context.Context, key, value string) error {
	return c.put(ctx, "WriteMark "+key, func(o *objects) { o.marks[key] = value })
}

func (c apiClient) Granted(ctx context.Context, agent kube.Agent) (has bool, err error) {
	err = c.get(ctx, "Granted "+string(agent), func(o *objects) { has = o.granted[agent] })
	return has, err
}

func (c apiClient) Grant(ctx context.Context, agent kube.Agent) error {
	return c.put(ctx, "Grant "+string(agent), func(o *objects) { o.granted[agent] = true })
}

func (c apiClient) HasKubeletBinding(ctx context.Context) (has bool, err error) {
	err = c.get(ctx, "HasKubeletBinding", func(o *objects) { has = o.kubeletBinding })
	return has, err
}

func (c apiClient) EnsureKubeletBinding(ctx context.Context) error {
	return c.put(ctx, "EnsureKubeletBinding", func(o *objects) { o.kubeletBinding = true })
}

func (c apiClient) DeleteTokens(ctx context.Context, node string) error {
	return c.put(ctx, "DeleteTokens "+node, func(o *objects) { delete(o.tokens, node) })
}

func (c apiClient) WaitMirrorPods(ctx context.Context, node string, timeout time.Duration) error {
	return c.until(ctx, "WaitMirrorPods "+node, false, timeout, func(o *objects) error {
		if m := c.world.machine(o.nodes[node].MachineID); m == nil || len(m.pods) < len(components) {
			return errors.New("the API does not show the static pods")
		}
		return nil
	})
}

func (c apiClient) WaitControlPlanePods(ctx context.Context, _ *engine.Step, node string, swapped map[string]time.Time, timeout time.Duration) error {
	return c.until(ctx, "WaitControlPlanePods "+node, false, timeout, func(o *objects) error {
		m := c.world.machine(o.nodes[node].MachineID)
		if m == nil || !m.kubeletRuns() || !o.kubeletBinding {
			return errors.New("the API server cannot ask the kubelet")
		}
		if !c.world.serves(m) || slices.ContainsFunc(components, func(pod string) bool { return !m.up(pod) || m.pods[pod].written.Before(swapped[pod]) }) {
			return errors.New("a static pod is old or not Ready")
		}
		return nil
	})
}

func (c apiClient) WaitSystemPods(ctx context.Context, _ *engine.Step, timeout time.Duration) error {
	return c.until(ctx, "WaitSystemPods", false, timeout, func(o *objects) error {
		if o.system == nil {
			return errors.New("kube-proxy and CoreDNS are not installed")
		}
		return nil
	})
}

func (c apiClient) RestartKubeProxy(ctx context.Context) error {
	return c.put(ctx, "RestartKubeProxy", func(*objects) {})
}

// The fake has no add-ons, no policies, no volumes, no old CoreDNS and no API that a later version removes.

func (c apiClient) ObserveAddons(ctx context.Context, _ *addon.Set) (*addon.Observed, error) {
	return &addon.Observed{}, c.get(ctx, "ObserveAddons", func(*objects) {})
}

func (apiClient) SurveyBuiltins(context.Context, *config.Cluster) (builtin.Survey, error) {
	return builtin.Survey{}, nil
}

func (apiClient) LocalVolumes(context.Context) (map[string][]kube.LocalVolume, error) {
	return nil, nil
}

func (apiClient) Policies(context.Context) ([]string, error)            { return nil, nil }
func (apiClient) RESTConfig() *rest.Config                              { return nil }
func (apiClient) NeedsCoreDNSFix(context.Context, string) (bool, error) { return false, nil }
func (apiClient) FixCoreDNS(context.Context, string) error              { return nil }
func (apiClient) Server(name string) kube.Server                        { return kube.Server{Name: name} }

func (apiClient) RemovedAPIWarnings(context.Context, []kube.Server, string) []string { return nil }

func (apiClient) Verify(context.Context, *engine.Step, string, kube.Features, func(kube.Check), ...kube.Server) error {
	return errUnsupported
}
