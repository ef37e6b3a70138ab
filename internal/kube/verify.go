package kube

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	verifyMark   = prefix + "verify"
	verifySample = 10
	startTimeout = 2 * time.Minute
	probeTimeout = time.Minute
	// verifyLife is longer than any run, so anything older was left by a run that was killed.
	verifyLife = 30 * time.Minute
)

// Check is one result of Verify.
type Check struct {
	Name string
	// Detail says what was tried.
	Detail string
	// Err is nil if it worked.
	Err error
}

type verifier struct {
	api              *Client
	step             *engine.Step
	image, namespace string
	nodes            []string
}

// A probe is a check that each client pod makes.
type probe struct {
	Check
	container string
	targets   []string
	// timeout is probeTimeout if it is zero.
	timeout time.Duration
}

// Verify proves with real pods, from a busybox image, that pods reach one another, a Service and DNS, and that logs and
// exec work through each of apiServers, or with none through c, and then the features that are on. It reports each check, fails with the causes if one did,
// and removes what it made even when ctx is cancelled.
func (c *Client) Verify(ctx context.Context, step *engine.Step, image string, on Features, report func(Check), apiServers ...Server) (err error) {
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	v := &verifier{api: c, step: step, image: image, nodes: sample(nodes), namespace: "strake-verify-" + strings.ToLower(rand.Text()[:8])}
	if len(v.nodes) == 0 {
		return errors.New("no node is Ready; `strake status` shows why")
	}
	defer func() { err = errors.Join(err, v.clean(ctx, verifyLife)) }()
	clusterIP, err := v.prepare(ctx)
	if err != nil {
		return err
	}

	servers, err := v.startServers(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	started := Check{Name: "pods start", Detail: fmt.Sprintf("on %d of %d nodes", len(v.nodes), len(nodes)), Err: err}
	if report(started); err != nil {
		return failures(started)
	}

	if len(apiServers) == 0 {
		apiServers = []Server{{Name: "the API's endpoint", Client: c}}
	}
	checks, err := v.checkNetwork(ctx, servers, clusterIP)
	if err != nil {
		return err
	}
	checks = append(checks, v.checkKubelets(ctx, apiServers, servers)...)
	// Each of these would only wait out its time on a network that does not work.
	if failures(checks...) == nil {
		checks = append(checks, v.checkFeatures(ctx, on, servers)...)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	for _, check := range checks {
		report(check)
	}
	return failures(checks...)
}

// failures returns an error that names the checks that failed, and then has a line for each.
func failures(checks ...Check) error {
	var names []string
	var causes []error
	for _, check := range checks {
		if check.Err != nil {
			names, causes = append(names, check.Name), append(causes, fmt.Errorf("%s: %w", check.Name, check.Err))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("checks failed: %s\n%w", strings.Join(names, ", "), errors.Join(causes...))
}

// checkNetwork has a client on each node fetch pages from the servers.
func (v *verifier) checkNetwork(ctx context.Context, servers []*corev1.Pod, clusterIP string) ([]Check, error) {
	between := fmt.Sprintf("between %d nodes", len(v.nodes))
	if len(v.nodes) == 1 {
		between = "on one node"
	}
	var small, large []string
	for _, pod := range servers {
		small = append(small, target(pod.Spec.NodeName, pod.Status.PodIP, pod.Name))
		large = append(large, target(pod.Spec.NodeName, pod.Status.PodIP, pod.Name+largeSuffix))
	}
	name := verifyName + "." + v.namespace + ".svc"
	probes := []probe{
		{Check{Name: "pod to pod", Detail: between}, "pods", small, 0},
		{Check{Name: "64 KiB", Detail: between}, "large", large, 0},
		{Check{Name: "Service", Detail: clusterIP}, "service", []string{target(clusterIP, clusterIP, v.namespace)}, 0},
		{Check{Name: "DNS", Detail: name}, "dns", []string{target(name, name, v.namespace)}, 0},
	}
	if err := v.probe(ctx, probes); err != nil {
		return nil, err
	}
	if pods, bulk := &probes[0], &probes[1]; pods.Err != nil {
		pods.Err = withCause(pods.Err, "a firewall between the nodes drops the pod network's packets, or its agent is down on one of them")
	} else {
		bulk.Err = withCause(bulk.Err, "small packets pass and full ones do not, so the pod network's MTU is too large for the path between these nodes")
	}
	checks := make([]Check, len(probes))
	for i, p := range probes {
		checks[i] = p.Check
	}
	return checks, nil
}

// sample picks Ready nodes at even steps through their names, which spreads them over the pools.
func sample(nodes map[string]Node) []string {
	ready := slices.DeleteFunc(slices.Sorted(maps.Keys(nodes)), func(name string) bool { return !nodes[name].Ready })
	if len(ready) <= verifySample {
		return ready
	}
	picked := make([]string, verifySample)
	for i := range picked {
		picked[i] = ready[i*(len(ready)-1)/(verifySample-1)]
	}
	return picked
}

// prepare makes all but the pods, and returns the Service's address.
func (v *verifier) prepare(ctx context.Context) (clusterIP string, err error) {
	core := v.api.CoreV1()
	err = v.api.call(ctx, "create the namespace "+v.namespace, func(ctx context.Context) error {
		labels := map[string]string{verifyMark: "true", "pod-security.kubernetes.io/enforce": "restricted"}
		if err := create(ctx, core.Namespaces().Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: v.namespace, Labels: labels}}); err != nil {
			return err
		}
		// Pods are refused until their account exists, and the default one comes a moment later.
		if err := create(ctx, core.ServiceAccounts(v.namespace).Create, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: verifyName}}); err != nil {
			return err
		}
		if err := create(ctx, core.Services(v.namespace).Create, verifyService()); err != nil {
			return err
		}
		service, err := core.Services(v.namespace).Get(ctx, verifyName, metav1.GetOptions{})
		if err == nil {
			clusterIP = service.Spec.ClusterIP
		}
		return err
	})
	return clusterIP, err
}

// create is safe to retry after a lost reply.
func create[T any](ctx context.Context, call func(context.Context, T, metav1.CreateOptions) (T, error), object T) error {
	if _, err := call(ctx, object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// run starts a pod on each node, and returns them, in the nodes' order, once done holds for all.
func (v *verifier) run(ctx context.Context, role string, timeout time.Duration, build func(name, node string) *corev1.Pod, done func(*corev1.Pod) bool) ([]*corev1.Pod, error) {
	api := v.api.CoreV1().Pods(v.namespace)
	pods := make([]*corev1.Pod, len(v.nodes))
	for i, node := range v.nodes {
		pods[i] = build(fmt.Sprintf("%s-%d", role, i+1), node)
		if err := v.api.call(ctx, "create a pod on "+node, func(ctx context.Context) error { return create(ctx, api.Create, pods[i]) }); err != nil {
			return nil, err
		}
	}
	err := v.api.untilWritten(ctx, v.step, "run the "+role+" pods", timeout, listInterval, func(ctx context.Context) error {
		list, err := api.List(ctx, metav1.ListOptions{})
		if err != nil {
			return err
		}
		var problems []string
		for i, node := range v.nodes {
			at := slices.IndexFunc(list.Items, func(p corev1.Pod) bool { return p.Name == pods[i].Name })
			if at < 0 {
				return wait.Final(fmt.Errorf("the pod on %s was deleted", node))
			}
			if pods[i] = &list.Items[at]; done(pods[i]) {
				continue
			}
			problem := role + " on " + node + ": " + whyNotServing(pods[i])
			if finished(pods[i]) {
				return wait.Final(errors.New(problem))
			}
			problems = append(problems, problem)
		}
		return missing(problems)
	})
	return pods, err
}

func (v *verifier) startServers(ctx context.Context) ([]*corev1.Pod, error) {
	return v.run(ctx, "server", startTimeout, v.server, func(pod *corev1.Pod) bool { return serving(pod) && pod.Status.PodIP != "" })
}

// probe runs the clients and sets each probe's Err.
func (v *verifier) probe(ctx context.Context, probes []probe) error {
	build := func(name, node string) *corev1.Pod { return v.client(name, node, probes) }
	ended := func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(probes, func(p probe) bool { return outcome(pod, p.container) == nil })
	}
	pods, err := v.run(ctx, "client", startTimeout+probeTimeout, build, ended)
	if err != nil {
		return err
	}
	for i := range probes {
		var problems []string
		for _, pod := range pods {
			if o := outcome(pod, probes[i].container); o.ExitCode != 0 {
				problem := "from " + pod.Spec.NodeName + " to " + strings.Join(strings.Fields(o.Message), " ")
				if o.ExitCode != 1 || o.Message == "" {
					problem = explain(fmt.Sprintf("the probe on %s exited with status %d", pod.Spec.NodeName, o.ExitCode), o.Message)
				}
				problems = append(problems, problem)
			}
		}
		probes[i].Err = missing(problems)
	}
	return nil
}

func outcome(pod *corev1.Pod, container string) *corev1.ContainerStateTerminated {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status.State.Terminated
		}
	}
	return nil
}

// clean removes this run's namespace and those, older than stale, of runs that were killed.
func (v *verifier) clean(ctx context.Context, stale time.Duration) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tryTimeout)
	defer cancel()
	core := v.api.CoreV1()
	return v.api.call(ctx, "delete the namespace "+v.namespace, func(ctx context.Context) error {
		namespaces, err := core.Namespaces().List(ctx, metav1.ListOptions{LabelSelector: verifyMark})
		if err != nil {
			return err
		}
		for _, n := range namespaces.Items {
			if n.DeletionTimestamp != nil || n.Name != v.namespace && time.Since(n.CreationTimestamp.Time) < stale {
				continue
			}
			// A namespace takes some seconds to go, and a drain in that time would stop at its pods.
			if err := core.Pods(n.Name).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
				return err
			}
			if err := core.Namespaces().Delete(ctx, n.Name, metav1.DeleteOptions{}); ignoreNotFound(err) != nil {
				return err
			}
		}
		return nil
	})
}
