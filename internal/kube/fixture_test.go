package kube

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	// long is for what must succeed, and brief for what must run out of time.
	long  = 3 * time.Minute
	brief = 3 * time.Second
)

// must(f())(t) is f's result.
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		testenv.Must(t, err)
		return value
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	testenv.Must(t, wait.Until(t.Context(), long, 20*time.Millisecond, func(context.Context) error {
		if !holds() {
			return fmt.Errorf("waiting until %s", what)
		}
		return nil
	}))
}

// connect goes through a dialer, to a server name that only the dialer can reach.
func connect(t testing.TB, p *cplane.Plane) *Client {
	t.Helper()
	kubeconfig := must(Retarget(p.Kubeconfig(t, "admin", "system:masters"), "test", "https://localhost:1"))(t)
	c := must(Connect(kubeconfig, func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, strings.TrimPrefix(p.Config.Host, "https://"))
	}))(t)
	t.Cleanup(c.Close)
	return c
}

// notes records what a step is told.
type notes struct {
	mu  sync.Mutex
	all string
}

func (n *notes) step() *engine.Step {
	return engine.Aside(func(text string) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.all += text + "\n"
	})
}

func (n *notes) has(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.all, text)
}

func (n *notes) await(t testing.TB, text string) {
	t.Helper()
	eventually(t, "a note says "+text, func() bool { return n.has(text) })
}

func background(do func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- do() }()
	return result
}

// every repeats do until the test ends.
func every(t *testing.T, do func(context.Context)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for tick := time.Tick(50 * time.Millisecond); ; {
			select {
			case <-t.Context().Done():
				return
			case <-tick:
				do(t.Context())
			}
		}
	})
}

func addNode(t testing.TB, c *Client, name string, ready corev1.ConditionStatus) {
	t.Helper()
	must(c.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{}))(t)
	report(t, c, name, ready, "v1.33.5")
}

func report(t testing.TB, c *Client, name string, ready corev1.ConditionStatus, version string) {
	t.Helper()
	must(c.CoreV1().Nodes().PatchStatus(t.Context(), name, fmt.Appendf(nil, `{"status": {"nodeInfo": {"kubeletVersion": %q},
		"addresses": [{"type": "Hostname", "address": "host"}, {"type": "InternalIP", "address": "192.0.2.7"}],
		"conditions": [{"type": "Ready", "status": %q, "reason": "KubeletSays", "message": "cni plugin not initialized"}]}}`, version, ready)))(t)
}

func edit(t testing.TB, c *Client, name string, change func(*corev1.Node)) {
	t.Helper()
	testenv.Must(t, c.call(t.Context(), "edit", func(ctx context.Context) error { return c.editNode(ctx, name, change) }))
}

func node(t testing.TB, c *Client, name string) Node {
	t.Helper()
	return must(c.Nodes(t.Context()))(t)[name]
}

func template(app string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app.invalid/app"}}},
	}
}

func selector(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func running() corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

func waiting(reason string) corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodPending, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}},
	}}
}

// A fixture is a namespace with its own nodes, and fakes of their kubelets and the scheduler. Pods go to the first node
// that accepts them.
type fixture struct {
	*Client
	t         *testing.T
	namespace string
	nodes     []string
	// broken keeps new pods from starting.
	broken atomic.Bool
}

func newFixture(t *testing.T, p *cplane.Plane, namespace string, nodes int) *fixture {
	s := &fixture{Client: connect(t, p), t: t, namespace: namespace}
	testenv.Must(t, create(t.Context(), s.CoreV1().Namespaces().Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	for i := range nodes {
		s.nodes = append(s.nodes, fmt.Sprintf("%s-%d", namespace, i))
		addNode(t, s.Client, s.nodes[i], corev1.ConditionTrue)
	}
	// What fails in one round is tried again in the next.
	every(t, func(ctx context.Context) { _ = s.tend(ctx) })
	return s
}

func (s *fixture) tend(ctx context.Context) error {
	api := s.CoreV1().Pods(s.namespace)
	pods, err := api.List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	nodes, err := s.Nodes(ctx)
	if err != nil {
		return err
	}
	free := ""
	for _, name := range s.nodes {
		if free == "" && nodes[name].Ready && !nodes[name].Unschedulable {
			free = name
		}
	}
	for _, pod := range pods.Items {
		switch {
		case pod.Spec.NodeName == "" && free != "":
			err = api.Bind(ctx, &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: free}}, metav1.CreateOptions{})
		case pod.Spec.NodeName == "":
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"}}
			_, err = api.UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		case !nodes[pod.Spec.NodeName].Ready:
		case leaving(&pod):
			err = api.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{UID: &pod.UID}})
		case !serving(&pod):
			if pod.Status = running(); s.broken.Load() {
				pod.Status = waiting("ImagePullBackOff")
			}
			_, err = api.UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// serving returns the node of each Ready pod of an app, by pod name.
func (s *fixture) serving(app string) map[string]string {
	s.t.Helper()
	found := map[string]string{}
	for _, pod := range must(s.podsOf(s.t.Context(), s.namespace, selector(app)))(s.t) {
		if serving(&pod) {
			found[pod.Name] = pod.Spec.NodeName
		}
	}
	return found
}

func (s *fixture) await(app string, ready int) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("%s has %d Ready pods", app, ready), func() bool { return len(s.serving(app)) == ready })
}

func (s *fixture) deploy(app string, replicas int32) {
	s.t.Helper()
	must(s.AppsV1().Deployments(s.namespace).Create(s.t.Context(), &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: app},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(app), Template: template(app)},
	}, metav1.CreateOptions{}))(s.t)
	if !s.broken.Load() {
		s.await(app, int(replicas))
	}
}
