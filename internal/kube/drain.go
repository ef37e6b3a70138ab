package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/drain"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/wait"
)

// StaysAnnotation is true on a pod that can run on no other node. A drain leaves it.
const StaysAnnotation = prefix + "stays"

// DrainOptions is kubernetes.drain of the file.
type DrainOptions struct {
	Timeout time.Duration
	// Force evicts pods that have no controller, deletes those that are still held after the timeout, and leaves those
	// that then do not end.
	Force bool
}

// Drain cordons a node and evicts its pods, except static ones and those of DaemonSets. It returns the workloads that
// lost pods. If it fails, it lifts its own cordon.
//
// Budget or not, the last Ready pod of a workload with several replicas stays until another is Ready, unless the
// cluster has no room for another.
func (c *Client) Drain(ctx context.Context, step *engine.Step, name string, options DrainOptions) ([]Workload, error) {
	d := &drainer{client: c, step: step, node: name, force: options.Force, groups: map[string]*group{}}
	if err := d.run(ctx, options.Timeout); err != nil {
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), tryTimeout)
		defer cancel()
		return nil, errors.Join(err, c.Uncordon(undo, name))
	}
	var evicted []Workload
	for _, key := range slices.Sorted(maps.Keys(d.groups)) {
		if w := d.groups[key].workload; w.Ready > 0 {
			evicted = append(evicted, w)
		}
	}
	return evicted, nil
}

// DrainAll cordons all of the nodes first, so that no pod moves from one to another, and lifts that if it fails.
func (c *Client) DrainAll(ctx context.Context, step *engine.Step, names []string, options DrainOptions) (evicted []Workload, err error) {
	defer func() {
		if err == nil {
			return
		}
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		for _, name := range names {
			if failure := c.Uncordon(undo, name); failure != nil {
				err = errors.Join(err, failure)
				return
			}
		}
	}()
	for _, name := range names {
		if err := c.Cordon(ctx, name); err != nil {
			return nil, err
		}
	}
	for _, name := range names {
		workloads, err := c.Drain(ctx, step, name, options)
		if err != nil {
			return nil, err
		}
		evicted = append(evicted, workloads...)
	}
	return evicted, nil
}

// A drainer works in passes, each from what the API server says now, so it does not matter where an earlier run ended.
// kubectl's own loop gives up at the first lost connection and cannot pace a workload.
type drainer struct {
	client *Client
	step   *engine.Step
	node   string
	force  bool
	// deleting is set when force takes over from eviction.
	deleting bool
	// held is set if the last complete pass found pods that only force would move.
	held bool
	// terminating is set if the last pass was complete and found only terminating pods.
	terminating bool
	groups      map[string]*group
}

// A group is the node's pods that have one controller.
type group struct {
	workload   Workload
	stuckTimer stuckTimer
	pods       []corev1.Pod
	// problems say why pods were not evicted in this pass.
	problems []string
}

func (d *drainer) run(ctx context.Context, timeout time.Duration) error {
	if err := d.client.Cordon(ctx, d.node); err != nil {
		return err
	}
	d.awaitControllers(ctx)
	err := d.client.until(ctx, d.step, "drain "+d.node, timeout, listInterval, d.pass)
	if err == nil || ctx.Err() != nil || !d.held && !d.terminating {
		return err
	}
	switch {
	case !d.force && d.held:
		return fmt.Errorf("%w; let these pods move, or set kubernetes.drain.force to delete them after the timeout", err)
	case !d.force:
		return fmt.Errorf("%w; raise kubernetes.drain.timeout, or set kubernetes.drain.force to go on without them", err)
	case d.held:
		d.step.Notef("deleting the pods that are still held, as kubernetes.drain.force allows")
		d.deleting = true
		err = d.client.until(ctx, d.step, "drain "+d.node+" by force", max(timeout, retryTimeout), listInterval, d.pass)
		if err == nil || ctx.Err() != nil || !d.terminating {
			return err
		}
	}
	d.step.Notef("going on, as kubernetes.drain.force allows: %v", err)
	return nil
}

// awaitControllers waits until the controller manager has tainted the cordoned node. After a control plane restarts there
// may be no leader for 15 s, and Services would keep sending traffic to evicted pods. If no taint comes within a minute,
// the drain's own waits report the problem.
func (d *drainer) awaitControllers(ctx context.Context) {
	_ = d.client.until(ctx, d.step, "wait for the controllers", time.Minute, wait.Interval, func(ctx context.Context) error {
		if _, err := d.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(ctx, "kube-controller-manager", metav1.GetOptions{}); err != nil {
			return ignoreNotFound(err)
		}
		node, err := d.client.CoreV1().Nodes().Get(ctx, d.node, metav1.GetOptions{})
		if err != nil {
			return ignoreNotFound(err)
		}
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeUnschedulable }) {
			return errors.New("the controller manager has not seen the cordon")
		}
		return nil
	})
}

func (d *drainer) helper(ctx context.Context) *drain.Helper {
	// Force here only lists the pods that have no controller; pass decides about them.
	return &drain.Helper{
		Ctx: ctx, Client: d.client, Force: true, IgnoreAllDaemonSets: true, DeleteEmptyDirData: true,
		GracePeriodSeconds: -1, ChunkSize: pageSize,
		AdditionalFilters: []drain.PodFilter{func(pod corev1.Pod) drain.PodDeleteStatus {
			if pod.Annotations[StaysAnnotation] == "true" {
				return drain.MakePodDeleteStatusSkip()
			}
			return drain.MakePodDeleteStatusOkay()
		}},
	}
}

// pass evicts what it can, and returns nil once the node is empty.
func (d *drainer) pass(ctx context.Context) error {
	// A pass that timed out keeps the previous result. One that failed on the API says nothing about the pods.
	terminating := false
	defer func() { d.terminating = terminating || d.terminating && ctx.Err() != nil }()
	node, err := d.client.CoreV1().Nodes().Get(ctx, d.node, metav1.GetOptions{})
	if err != nil {
		return ignoreNotFound(err)
	}
	list, errs := d.helper(ctx).GetPodsForDeletion(d.node)
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	var remaining, bare []string
	var staying []corev1.Pod
	for _, pod := range list.Pods() {
		// A dead kubelet never confirms that a pod has ended.
		if leaving(&pod) && (finished(&pod) || !describe(node).Ready) {
			continue
		}
		remaining = append(remaining, podName(&pod))
		if leaving(&pod) {
			continue
		}
		staying = append(staying, pod)
		if metav1.GetControllerOf(&pod) == nil && !finished(&pod) {
			bare = append(bare, podName(&pod))
		}
	}
	if len(bare) > 0 && !d.force {
		d.held = false
		return wait.Final(fmt.Errorf("no controller would bring back %s; delete such pods yourself, or set kubernetes.drain.force", some(bare, ", ")))
	}
	problems, err := d.evictAll(ctx, staying)
	if err != nil {
		return err
	}
	if d.held = len(problems) > 0; d.held || len(remaining) == 0 {
		return missing(problems)
	}
	terminating = true
	return fmt.Errorf("still terminating: %s", some(remaining, ", "))
}

// evictAll evicts from all workloads in parallel, and returns why pods remain.
func (d *drainer) evictAll(ctx context.Context, pods []corev1.Pod) ([]string, error) {
	for _, g := range d.groups {
		g.pods, g.problems = nil, nil
	}
	for _, pod := range pods {
		owner := cmp.Or(metav1.GetControllerOf(&pod), &metav1.OwnerReference{Kind: "Pod", Name: pod.Name})
		w := Workload{Kind: owner.Kind, Namespace: pod.Namespace, Name: owner.Name}
		if d.groups[w.String()] == nil {
			d.groups[w.String()] = &group{workload: w}
		}
		g := d.groups[w.String()]
		g.pods = append(g.pods, pod)
	}
	var workers errgroup.Group
	workers.SetLimit(16)
	for _, g := range d.groups {
		if len(g.pods) > 0 {
			workers.Go(func() error { return d.evictGroup(ctx, g) })
		}
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	var problems []string
	for _, g := range d.groups {
		problems = append(problems, g.problems...)
	}
	slices.Sort(problems)
	return problems, nil
}

func (d *drainer) evictGroup(ctx context.Context, g *group) error {
	lock, _ := d.client.evicting.LoadOrStore(g.workload.String(), new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	r, err := d.client.count(ctx, g.workload)
	if err != nil {
		return err
	}
	g.workload.Ready = max(g.workload.Ready, len(r.ready))
	held := map[string][]string{}
	for _, pod := range g.pods {
		if last := r.wanted > 1 && len(r.ready) == 1 && r.ready[pod.Name]; last && !d.deleting {
			if g.stuckTimer.keepWaiting(r, d.client.patience) {
				g.problems = append(g.problems, fmt.Sprintf("%s is the last Ready pod of %s (%s)", pod.Name, g.workload, r.why))
				continue
			}
			d.step.Notef("evicting the last Ready pod of %s, since no other can start (%s)", g.workload, r.why)
		}
		holder, err := d.evict(ctx, &pod)
		if err != nil {
			return err
		}
		if holder != "" {
			held[holder] = append(held[holder], pod.Name)
		} else {
			delete(r.ready, pod.Name)
		}
	}
	for holder, pods := range held {
		g.problems = append(g.problems, holder+" holds "+some(pods, ", "))
	}
	return nil
}

// evict returns what blocks a pod's eviction, or nothing if the pod is terminating.
func (d *drainer) evict(ctx context.Context, pod *corev1.Pod) (holder string, err error) {
	if d.deleting {
		return "", ignoreNotFound(d.helper(ctx).DeletePod(*pod))
	}
	// While a budget's status is out of date, client-go would go on asking by itself for 100 s.
	limited, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	refusal := d.helper(limited).EvictPod(*pod, policyv1.SchemeGroupVersion)
	// The pods of a namespace that is being deleted cannot be evicted, and go anyway.
	if ignoreNotFound(refusal) == nil || apierrors.HasStatusCause(refusal, corev1.NamespaceTerminatingCause) {
		return "", nil
	}
	budgets, err := d.client.budgetsOf(ctx, pod)
	switch {
	case err != nil:
		return "", err
	case len(budgets) > 1:
		return "the overlap of the PodDisruptionBudgets " + strings.Join(budgets, " and "), nil
	case len(budgets) == 1 && (apierrors.IsTooManyRequests(refusal) || limited.Err() != nil):
		return "PodDisruptionBudget " + budgets[0], nil
	case apierrors.IsTooManyRequests(refusal), d.force && isDenial(refusal):
		// Operators protect their pods in this way, through a webhook.
		return fmt.Sprintf("the refusal %q", refusal), nil
	}
	return "", fmt.Errorf("evict %s: %w", podName(pod), refusal)
}

// isDenial reports whether admission control has refused a request.
func isDenial(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}
