package kube

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func workloadPlane(t *testing.T) *cplane.Plane {
	return cplane.Start(t, cplane.WithControllers("deployment", "replicaset", "statefulset", "disruption"))
}

func (s *fixture) drain(step *engine.Step, node int, options DrainOptions) error {
	_, err := s.Drain(s.t.Context(), step, s.nodes[node], options)
	return err
}

// protect gives an app a budget of one, and waits until it counts the app's pods.
func (s *fixture) protect(app, name string) {
	api := s.PolicyV1().PodDisruptionBudgets(s.namespace)
	must(api.Create(s.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: selector(app)},
	}, metav1.CreateOptions{}))(s.t)
	eventually(s.t, "the budget has a status", func() bool {
		return int(must(api.Get(s.t.Context(), name, metav1.GetOptions{}))(s.t).Status.CurrentHealthy) == len(s.serving(app))
	})
}

// fewest returns a function that replays every change to an app's pods from now on, and tells the fewest that were Ready.
func (s *fixture) fewest(app string) func() int {
	api, ctx := s.CoreV1().Pods(s.namespace), s.t.Context()
	from := must(api.List(ctx, metav1.ListOptions{}))(s.t).ResourceVersion
	ready := s.serving(app)
	changes := must(api.Watch(ctx, metav1.ListOptions{ResourceVersion: from}))(s.t)
	return func() int {
		defer changes.Stop()
		must(api.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "end"}, Spec: template("").Spec}, metav1.CreateOptions{}))(s.t)
		least := len(ready)
		for change := range changes.ResultChan() {
			pod := change.Object.(*corev1.Pod)
			if pod.Name == "end" {
				return least
			}
			if delete(ready, pod.Name); change.Type != watch.Deleted && serving(pod) {
				ready[pod.Name] = pod.Spec.NodeName
			}
			least = min(least, len(ready))
		}
		s.t.Fatal("the watch ended early")
		return 0
	}
}

func (s *fixture) wantAllOn(app string, node int) {
	s.t.Helper()
	for pod, on := range s.serving(app) {
		if on != s.nodes[node] {
			s.t.Errorf("%s runs on %s, want %s", pod, on, s.nodes[node])
		}
	}
}

func TestBudgetBlocksTheDrain(t *testing.T) {
	t.Parallel()
	s, ctx := newFixture(t, workloadPlane(t), "shop", 2), t.Context()
	s.deploy("db", 1)
	s.protect("db", "keep-db")
	s.deploy("web", 2)
	s.protect("web", "roomy")
	before := s.serving("db")
	pod := slices.Collect(maps.Keys(before))[0]

	blockers := must(s.Budgets(ctx))(t)
	if want := "PodDisruptionBudget shop/keep-db allows no disruption of " + pod + " on shop-0"; len(blockers) != 1 || blockers[0].String() != want {
		t.Errorf("blockers are %v, want only: %s", blockers, want)
	}

	var told notes
	held := "PodDisruptionBudget shop/keep-db holds " + pod
	testenv.WantError(t, s.drain(told.step(), 0, DrainOptions{Timeout: 2 * brief}), held, "kubernetes.drain.force")
	if !told.has(held) {
		t.Errorf("the wait did not name the budget:\n%s", told.all)
	}
	if after := s.serving("db"); !maps.Equal(before, after) {
		t.Errorf("the protected pod went from %v to %v", before, after)
	}
	if n := node(t, s.Client, "shop-0"); n.Unschedulable || n.Annotations[cordonMark] != "" {
		t.Errorf("the cordon stayed: %+v", n)
	}

	testenv.Must(t, s.PolicyV1().PodDisruptionBudgets("shop").Delete(ctx, "keep-db", metav1.DeleteOptions{}))
	evicted := must(s.Drain(ctx, nil, "shop-0", DrainOptions{Timeout: long}))(t)
	testenv.Must(t, s.WaitEvictedReady(ctx, nil, evicted, long))
	if after := s.serving("db"); len(after) != 1 || !node(t, s.Client, "shop-0").CordonedByStrake {
		t.Errorf("after the drain, db is %v and the node is %+v", after, node(t, s.Client, "shop-0"))
	}
	s.wantAllOn("db", 1)
}

// Each case runs in the namespace that names it.
func TestWorkloads(t *testing.T) {
	t.Parallel()
	p := workloadPlane(t)
	for name, test := range map[string]func(*testing.T, *fixture){
		"keeps-one-replica":        keepsOneReplica,
		"keeps-one-stateful-pod":   keepsOneStatefulPod,
		"keeps-one-in-parallel":    keepsOneInParallel,
		"names-a-broken-replica":   namesABrokenReplica,
		"goes-on-without-room":     goesOnWithoutRoom,
		"forces-after-timeout":     forcesAfterTimeout,
		"kube-system":              saysWhatSystemPodsLack,
		"goes-on-without-quota":    goesOnWithoutQuota,
		"names-two-budgets":        namesTwoBudgets,
		"refuses-a-bare-pod":       refusesABarePod,
		"leaves-node-pods":         leavesNodePods,
		"outlives-a-dead-node":     outlivesADeadNode,
		"budget-on-a-dead-node":    stopsAtABudgetOnADeadNode,
		"pod-that-does-not-end":    stopsAtAPodThatDoesNotEnd,
		"keeps-a-persons-cordon":   keepsAPersonsCordon,
		"undoes-an-earlier-cordon": undoesAnEarlierCordon,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFixture(t, p, name, 3))
		})
	}
}

func keepsOneReplica(t *testing.T, s *fixture) {
	s.deploy("web", 2)
	fewest := s.fewest("web")
	s.broken.Store(true)
	var told notes
	var evicted []Workload
	done := background(func() (err error) {
		evicted, err = s.Drain(t.Context(), told.step(), s.nodes[0], DrainOptions{Timeout: long})
		return err
	})
	told.await(t, "is the last Ready pod of ReplicaSet")
	s.broken.Store(false)
	testenv.Must(t, <-done)
	testenv.Must(t, s.WaitEvictedReady(t.Context(), nil, evicted, long))
	if len(s.serving("web")) != 2 {
		t.Errorf("the wait ended with %v", s.serving("web"))
	}
	s.wantAllOn("web", 1)
	if least := fewest(); least != 1 {
		t.Errorf("at worst %d pods were Ready, want 1", least)
	}
}

func keepsOneStatefulPod(t *testing.T, s *fixture) {
	must(s.AppsV1().StatefulSets(s.namespace).Create(t.Context(), &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       appsv1.StatefulSetSpec{Replicas: new(int32(2)), Selector: selector("db"), Template: template("db")},
	}, metav1.CreateOptions{}))(t)
	s.await("db", 2)
	fewest := s.fewest("db")
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: long}))
	s.wantAllOn("db", 1)
	if least := fewest(); least != 1 {
		t.Errorf("at worst %d pods were Ready, want 1", least)
	}
}

func keepsOneInParallel(t *testing.T, s *fixture) {
	s.deploy("web", 1)
	testenv.Must(t, s.Cordon(t.Context(), s.nodes[0]))
	must(s.AppsV1().Deployments(s.namespace).Patch(t.Context(), "web", "application/merge-patch+json", []byte(`{"spec": {"replicas": 2}}`), metav1.PatchOptions{}))(t)
	s.await("web", 2)
	testenv.Must(t, s.Cordon(t.Context(), s.nodes[1]))
	fewest := s.fewest("web")
	other := background(func() error { return s.drain(nil, 1, DrainOptions{Timeout: long}) })
	testenv.Must(t, errors.Join(s.drain(nil, 0, DrainOptions{Timeout: long}), <-other))
	s.wantAllOn("web", 2)
	if least := fewest(); least != 1 {
		t.Errorf("at worst %d pods were Ready, want 1", least)
	}
}

func namesABrokenReplica(t *testing.T, s *fixture) {
	s.deploy("solo", 1)
	s.broken.Store(true)
	evicted := must(s.Drain(t.Context(), nil, s.nodes[0], DrainOptions{Timeout: long}))(t)
	var told notes
	done := background(func() error { return s.WaitEvictedReady(t.Context(), told.step(), evicted, long) })
	told.await(t, "ImagePullBackOff")
	testenv.WantError(t, s.WaitEvictedReady(t.Context(), nil, evicted, brief), "solo", "0 of 1", "ImagePullBackOff")
	s.broken.Store(false)
	testenv.Must(t, <-done)
}

func goesOnWithoutRoom(t *testing.T, s *fixture) {
	s.deploy("web", 2)
	testenv.Must(t, errors.Join(s.DeleteNode(t.Context(), node(t, s.Client, s.nodes[1])), s.DeleteNode(t.Context(), node(t, s.Client, s.nodes[2]))))
	s.patience = 200 * time.Millisecond
	var told notes
	evicted := must(s.Drain(t.Context(), told.step(), s.nodes[0], DrainOptions{Timeout: long}))(t)
	testenv.Must(t, s.WaitEvictedReady(t.Context(), told.step(), evicted, long))
	if !told.has("since no other can start") || !told.has("not waiting for ReplicaSet") || len(s.serving("web")) != 0 {
		t.Errorf("pods %v, notes:\n%s", s.serving("web"), told.all)
	}
}

func goesOnWithoutQuota(t *testing.T, s *fixture) {
	s.deploy("web", 2)
	none := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")}
	quota := must(s.CoreV1().ResourceQuotas(s.namespace).Create(t.Context(),
		&corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "none"}, Spec: corev1.ResourceQuotaSpec{Hard: none}}, metav1.CreateOptions{}))(t)
	quota.Status = corev1.ResourceQuotaStatus{Hard: none, Used: none}
	must(s.CoreV1().ResourceQuotas(s.namespace).UpdateStatus(t.Context(), quota, metav1.UpdateOptions{}))(t)
	eventually(t, "the quota applies", func() bool {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: template("").Spec}
		_, err := s.CoreV1().Pods(s.namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	s.patience = 200 * time.Millisecond
	var told notes
	testenv.Must(t, s.drain(told.step(), 0, DrainOptions{Timeout: long}))
	if !told.has("since no other can start (FailedCreate") {
		t.Errorf("notes:\n%s", told.all)
	}
}

// With no controller manager, as between two leaders, an evicted pod has no replacement for a while.
func waitsForControllers(t *testing.T, p *cplane.Plane, _ *Client) {
	s := newFixture(t, p, "leaderless", 2)
	set := must(s.AppsV1().ReplicaSets(s.namespace).Create(t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: selector("web"), Template: template("web")},
	}, metav1.CreateOptions{}))(t)
	for _, name := range []string{"web-1", "web-2"} {
		pod := corev1.Pod{ObjectMeta: template("web").ObjectMeta, Spec: template("web").Spec}
		pod.Name, pod.OwnerReferences = name, []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
		testenv.Must(t, create(t.Context(), s.CoreV1().Pods(s.namespace).Create, &pod))
	}
	s.await("web", 2)
	s.patience = 0
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: brief}), "web-2 is the last Ready pod", "no new pod exists yet")
	if left := s.serving("web"); len(left) != 1 {
		t.Errorf("the Ready pods are %v", left)
	}
}

func forcesAfterTimeout(t *testing.T, s *fixture) {
	s.deploy("db", 1)
	s.protect("db", "keep")
	var told notes
	testenv.Must(t, s.drain(told.step(), 0, DrainOptions{Timeout: brief, Force: true}))
	s.await("db", 1)
	s.wantAllOn("db", 1)
	if !told.has("/keep holds") {
		t.Errorf("eviction was not tried first:\n%s", told.all)
	}
}

func namesTwoBudgets(t *testing.T, s *fixture) {
	s.deploy("web", 2)
	s.protect("web", "one")
	s.protect("web", "two")
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: brief}), "overlap", "/one and ", "/two holds web-")
}

func (s *fixture) addPod(name string, meta metav1.ObjectMeta) {
	pod := corev1.Pod{ObjectMeta: meta, Spec: template(name).Spec}
	pod.Name, pod.Labels, pod.Spec.NodeName = name, template(name).Labels, s.nodes[0]
	must(s.CoreV1().Pods(s.namespace).Create(s.t.Context(), &pod, metav1.CreateOptions{}))(s.t)
	s.await(name, 1)
}

func refusesABarePod(t *testing.T, s *fixture) {
	s.deploy("web", 1)
	s.addPod("bare", metav1.ObjectMeta{})
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: long}), s.namespace+"/bare", "kubernetes.drain.force")
	s.wantAllOn("web", 0)
	if len(s.serving("web")) != 1 || len(s.serving("bare")) != 1 || node(t, s.Client, s.nodes[0]).Unschedulable {
		t.Error("a refused drain changed something")
	}
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: long, Force: true}))
	s.await("bare", 0)
}

func leavesNodePods(t *testing.T, s *fixture) {
	set := must(s.AppsV1().DaemonSets(s.namespace).Create(t.Context(), &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: "agent"},
		Spec:       appsv1.DaemonSetSpec{Selector: selector("agent"), Template: template("agent")},
	}, metav1.CreateOptions{}))(t)
	s.addPod("agent", metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}})
	s.addPod("static", metav1.ObjectMeta{Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "hash"}})
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: long}))
	if len(s.serving("agent")) != 1 || len(s.serving("static")) != 1 {
		t.Error("a DaemonSet's pod or a static pod was evicted")
	}
}

func outlivesADeadNode(t *testing.T, s *fixture) {
	s.deploy("web", 2)
	report(t, s.Client, s.nodes[0], corev1.ConditionUnknown, "v1.33.5")
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: long}))
	s.await("web", 2)
	s.wantAllOn("web", 1)

	dead := node(t, s.Client, s.nodes[0])
	testenv.Must(t, s.DeleteNode(t.Context(), dead))
	testenv.Must(t, errors.Join(s.drain(nil, 0, DrainOptions{Timeout: long}), s.Uncordon(t.Context(), s.nodes[0]), s.DeleteNode(t.Context(), dead)))
}

func stopsAtABudgetOnADeadNode(t *testing.T, s *fixture) {
	s.deploy("db", 1)
	s.protect("db", "keep")
	report(t, s.Client, s.nodes[0], corev1.ConditionUnknown, "v1.33.5")
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: 2 * brief}), "/keep holds", "kubernetes.drain.force")
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: 2 * brief, Force: true}))
	s.await("db", 1)
	s.wantAllOn("db", 1)
}

func stopsAtAPodThatDoesNotEnd(t *testing.T, s *fixture) {
	owner := metav1.OwnerReference{APIVersion: "batch/v1", Kind: "Job", Name: "slow", UID: "1", Controller: new(true)}
	s.addPod("slow", metav1.ObjectMeta{Finalizers: []string{"example.invalid/hold"}, OwnerReferences: []metav1.OwnerReference{owner}})
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: 2 * brief}), "still terminating", "kubernetes.drain.force")
	var told notes
	testenv.Must(t, s.drain(told.step(), 0, DrainOptions{Timeout: 2 * brief, Force: true}))
	if !told.has("going on, as kubernetes.drain.force allows") {
		t.Errorf("notes:\n%s", told.all)
	}
}

func keepsAPersonsCordon(t *testing.T, s *fixture) {
	edit(t, s.Client, s.nodes[0], func(n *corev1.Node) { n.Spec.Unschedulable = true })
	testenv.Must(t, s.drain(nil, 0, DrainOptions{Timeout: long}))
	testenv.Must(t, s.Uncordon(t.Context(), s.nodes[0]))
	s.addPod("bare", metav1.ObjectMeta{})
	testenv.WantError(t, s.drain(nil, 0, DrainOptions{Timeout: long}), "bare")
	if n := node(t, s.Client, s.nodes[0]); !n.Unschedulable || n.CordonedByStrake {
		t.Errorf("the node is %+v", n)
	}
}

func undoesAnEarlierCordon(t *testing.T, s *fixture) {
	s.deploy("db", 1)
	s.protect("db", "keep")
	testenv.Must(t, connectAgain(s).Cordon(t.Context(), s.nodes[0]))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	_, err := s.Drain(ctx, engine.Aside(func(string) { interrupt() }), s.nodes[0], DrainOptions{Timeout: long, Force: true})
	if !errors.Is(err, context.Canceled) || len(s.serving("db")) != 1 || node(t, s.Client, s.nodes[0]).Unschedulable {
		t.Errorf("an interrupted drain gave %v, and left %+v", err, node(t, s.Client, s.nodes[0]))
	}
}

// connectAgain simulates another run: it shares only the cluster with the fixture's client.
func connectAgain(s *fixture) *Client { return &Client{Interface: s.Interface} }
