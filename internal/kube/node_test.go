package kube

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestAgainstAPIServer(t *testing.T) {
	t.Parallel()
	p := cplane.Start(t)
	for name, test := range map[string]func(*testing.T, *cplane.Plane, *Client){
		"pages":       listsAllPages,
		"ready":       waitsForReady,
		"alive":       waitsForHeartbeat,
		"metadata":    managesOnlyItsOwn,
		"tokens":      deletesOnlyItsTokens,
		"identity":    reportsAnUnsignedIdentity,
		"node reader": nodesReadNodes,
		"CoreDNS":     fixesCoreDNS,
		"no leader":   waitsForControllers,
		"refusals":    reportsRefusals,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, p, connect(t, p))
		})
	}
}

func listsAllPages(t *testing.T, _ *cplane.Plane, c *Client) {
	var creating errgroup.Group
	creating.SetLimit(32)
	for i := range pageSize + 1 {
		creating.Go(func() error {
			return create(t.Context(), c.CoreV1().Nodes().Create, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("many-", i)}})
		})
	}
	testenv.Must(t, creating.Wait())
	nodes := must(c.Nodes(t.Context()))(t)
	for i := range pageSize + 1 {
		if n := nodes[fmt.Sprint("many-", i)]; n.UID == "" || n.Ready {
			t.Fatalf("node %d is %+v", i, n)
		}
	}
}

func waitsForReady(t *testing.T, _ *cplane.Plane, c *Client) {
	ctx := t.Context()
	done := background(func() error { return c.WaitReady(ctx, "late", "1.34.3", long) })
	addNode(t, c, "sick", corev1.ConditionFalse)
	addNode(t, c, "late", corev1.ConditionTrue)
	absent := background(func() error { return c.WaitReady(ctx, "absent", "", brief) })
	sick := background(func() error { return c.WaitReady(ctx, "sick", "", brief) })
	testenv.WantError(t, c.WaitReady(ctx, "late", "1.34.3", brief), "reports 1.33.5, not 1.34.3")
	testenv.WantError(t, <-absent, "absent", "not registered")
	testenv.WantError(t, <-sick, "not Ready", "cni plugin not initialized")
	testenv.Must(t, c.WaitReady(ctx, "late", "", long))
	report(t, c, "late", corev1.ConditionTrue, "v1.34.3")
	testenv.Must(t, <-done)
	if n := node(t, c, "late"); !n.Ready || n.KubeletVersion != "1.34.3" || n.InternalIP != netip.MustParseAddr("192.0.2.7") {
		t.Errorf("the node is %+v", n)
	}
}

func waitsForHeartbeat(t *testing.T, _ *cplane.Plane, c *Client) {
	// The node's clock is a day ahead of ours.
	ctx, leases, beat := t.Context(), c.CoordinationV1().Leases(corev1.NamespaceNodeLease), time.Now().Add(24*time.Hour)
	lease := must(leases.Create(ctx, &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "beating"},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: beat}},
	}, metav1.CreateOptions{}))(t)
	after := background(func() error { return c.WaitAlive(ctx, "beating", beat.Add(time.Second), brief) })
	silent := background(func() error { return c.WaitAlive(ctx, "silent", beat, brief) })
	testenv.WantError(t, c.WaitAlive(ctx, "beating", time.Time{}, brief), "last heartbeat")
	testenv.WantError(t, <-after, "last heartbeat")
	testenv.WantError(t, <-silent, "no heartbeat")
	testenv.Must(t, c.WaitAlive(ctx, "beating", beat.Add(-time.Second), long))

	every(t, func(ctx context.Context) {
		lease.Spec.RenewTime.Time = lease.Spec.RenewTime.Add(time.Second)
		if renewed, err := leases.Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
			lease = renewed
		}
	})
	testenv.Must(t, c.WaitAlive(ctx, "beating", time.Time{}, long))
}

func managesOnlyItsOwn(t *testing.T, _ *cplane.Plane, c *Client) {
	ctx := t.Context()
	want := Metadata{
		Labels:      map[string]string{"tier": "web", "node-role.kubernetes.io/worker": ""},
		Annotations: map[string]string{"note": "a, \"b\"\n$(c)"},
		Taints:      []corev1.Taint{{Key: "gpu", Value: "yes", Effect: corev1.TaintEffectNoSchedule}},
	}
	done := background(func() error { return c.SetMetadata(ctx, "meta", want) })
	addNode(t, c, "meta", corev1.ConditionTrue)
	theirs := corev1.Taint{Key: "gpu", Effect: corev1.TaintEffectPreferNoSchedule}
	edit(t, c, "meta", func(n *corev1.Node) {
		metav1.SetMetaDataLabel(&n.ObjectMeta, "theirs", "1")
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, "theirs", "2")
		n.Spec.Taints = append(n.Spec.Taints, theirs)
	})
	testenv.Must(t, <-done)
	if fields := node(t, c, "meta").Compare(want); fields != nil {
		t.Errorf("still differs: %v", fields)
	}

	edit(t, c, "meta", func(n *corev1.Node) { n.Labels["tier"] = "by-hand" })
	want = Metadata{Labels: map[string]string{"tier": "web"}}
	drift := []engine.Field{
		{Path: "annotations.note", From: "a, \"b\"\n$(c)"},
		{Path: "labels.node-role.kubernetes.io/worker", From: `""`},
		{Path: "labels.tier", From: "by-hand", To: "web"},
		{Path: "taints.gpu:NoSchedule", From: "yes"},
	}
	if fields := node(t, c, "meta").Compare(want); !slices.Equal(fields, drift) {
		t.Errorf("got %v, want %v", fields, drift)
	}
	testenv.Must(t, c.SetMetadata(ctx, "meta", want))
	n := node(t, c, "meta")
	if n.Compare(want) != nil || n.Labels["theirs"] != "1" || n.Annotations["theirs"] != "2" || !slices.Contains(n.Taints, theirs) {
		t.Errorf("the node is %+v", n)
	}
	testenv.WantError(t, c.SetMetadata(ctx, "meta", Metadata{Labels: map[string]string{"tier": "not valid"}}), "meta", "not valid")
}

func deletesOnlyItsTokens(t *testing.T, _ *cplane.Plane, c *Client) {
	secrets := c.CoreV1().Secrets("kube-system")
	for id, node := range map[string]string{"aaaaaa": "node-1", "bbbbbb": "node-10"} {
		must(secrets.Create(t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id}, Type: corev1.SecretTypeBootstrapToken,
			StringData: map[string]string{"description": TokenDescription(node)},
		}, metav1.CreateOptions{}))(t)
	}
	testenv.Must(t, c.DeleteTokens(t.Context(), "node-1"))
	if left := must(secrets.List(t.Context(), metav1.ListOptions{}))(t).Items; len(left) != 1 || left[0].Name != "bootstrap-token-bbbbbb" {
		t.Fatalf("these are left: %v", left)
	}
}

func reportsAnUnsignedIdentity(t *testing.T, _ *cplane.Plane, c *Client) {
	ctx, requests := t.Context(), c.CertificatesV1().CertificateSigningRequests()
	_, err := c.IssueIdentity(ctx, "unsigned", 2*time.Second)
	testenv.WantError(t, err, "unsigned", "the controller manager has not signed it")
	request := must(requests.List(ctx, metav1.ListOptions{}))(t).Items[0]
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "NoKey",
	})
	must(requests.UpdateStatus(ctx, &request, metav1.UpdateOptions{}))(t)
	_, err = c.collect(ctx, request.Name)
	testenv.WantError(t, err, "Failed", "NoKey")
}

func nodesReadNodes(t *testing.T, p *cplane.Plane, c *Client) {
	ctx := t.Context()
	kubelet := kubernetes.NewForConfigOrDie(p.ConfigFor(t, "system:node:one", "system:nodes")).CoreV1()
	if _, err := kubelet.Nodes().List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) || must(c.Granted(ctx, PodNetworkAgent))(t) {
		t.Fatalf("before the role, listing gave %v", err)
	}
	for _, spoil := range []string{`{"rules": []}`, `{"subjects": []}`} {
		testenv.Must(t, c.Grant(ctx, PodNetworkAgent))
		_, roleErr := c.RbacV1().ClusterRoles().Patch(ctx, string(PodNetworkAgent), "application/merge-patch+json", []byte(spoil), metav1.PatchOptions{})
		_, bindingErr := c.RbacV1().ClusterRoleBindings().Patch(ctx, string(PodNetworkAgent), "application/merge-patch+json", []byte(spoil), metav1.PatchOptions{})
		testenv.Must(t, errors.Join(roleErr, bindingErr))
		if must(c.Granted(ctx, PodNetworkAgent))(t) {
			t.Errorf("%s went unnoticed", spoil)
		}
	}
	testenv.Must(t, c.Grant(ctx, PodNetworkAgent))
	if !must(c.Granted(ctx, PodNetworkAgent))(t) {
		t.Error("the role was not repaired")
	}
	eventually(t, "a node may list and watch nodes", func() bool {
		_, listErr := kubelet.Nodes().List(ctx, metav1.ListOptions{Limit: 1})
		changes, err := kubelet.Nodes().Watch(ctx, metav1.ListOptions{})
		if err == nil {
			changes.Stop()
		}
		return listErr == nil && err == nil
	})
	if _, err := kubelet.Secrets("kube-system").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a node listed secrets: %v", err)
	}
}

func fixesCoreDNS(t *testing.T, _ *cplane.Plane, c *Client) {
	ctx, pods := t.Context(), c.CoreV1().Pods("kube-system")
	testenv.Must(t, c.FixCoreDNS(ctx, oldCoreDNS))
	const before, lines, after = ".:53 {\n    cache 30 {\n", "       disable success cluster.local\n       disable denial cluster.local\n", "    }\n    loop\n}\n"
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "coredns"}, Data: map[string]string{"Corefile": before + lines + after}}
	testenv.Must(t, create(ctx, c.CoreV1().ConfigMaps("kube-system").Create, config))
	add := func(name, app string, status corev1.PodStatus) {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"k8s-app": app}}, Spec: template("").Spec}
		pod.Spec.NodeName = "one"
		pod = must(pods.Create(ctx, pod, metav1.CreateOptions{}))(t)
		pod.Status = status
		must(pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{}))(t)
	}
	add("crashing", "kube-dns", waiting("CrashLoopBackOff"))
	add("serving", "kube-dns", running())
	add("other", "kube-proxy", waiting("CrashLoopBackOff"))
	if !must(c.NeedsCoreDNSFix(ctx, oldCoreDNS))(t) {
		t.Error("the lines went unnoticed")
	}
	testenv.Must(t, c.FixCoreDNS(ctx, oldCoreDNS))
	add("starting", "kube-dns", waiting("ContainerCreating"))
	testenv.Must(t, c.FixCoreDNS(ctx, oldCoreDNS))
	config = must(c.CoreV1().ConfigMaps("kube-system").Get(ctx, "coredns", metav1.GetOptions{}))(t)
	if config.Data["Corefile"] != before+after || must(c.NeedsCoreDNSFix(ctx, oldCoreDNS))(t) {
		t.Errorf("the Corefile is\n%s", config.Data["Corefile"])
	}
	for _, pod := range must(pods.List(ctx, metav1.ListOptions{}))(t).Items {
		if leaving(&pod) != (pod.Name == "crashing") {
			t.Errorf("pod %s: deleted is %t", pod.Name, leaving(&pod))
		}
	}
}

func reportsRefusals(t *testing.T, p *cplane.Plane, _ *Client) {
	unauthorized := p.Kubeconfig(t, "unauthorized")
	_, forbidden := must(Connect(unauthorized, nil))(t).Nodes(t.Context())
	testenv.WantError(t, forbidden, "list nodes", "forbidden")

	config := must(clientcmd.Load(unauthorized))(t)
	config.Clusters["kubernetes"].CertificateAuthorityData = cplane.NewCA(t).PEM
	_, untrusted := must(Connect(must(clientcmd.Write(*config))(t), nil))(t).Nodes(t.Context())
	testenv.WantError(t, untrusted, "unknown authority")
	if both := errors.Join(forbidden, untrusted); strings.Contains(both.Error(), "gave up") {
		t.Errorf("a lasting refusal was retried to the end: %v", both)
	}
}

func TestCallsOutlastARestart(t *testing.T) {
	t.Parallel()
	p, ctx := cplane.Start(t), t.Context()
	// As in kubeadm's admin.conf, the rights come from a binding, which a starting API server does not know yet.
	testenv.Must(t, create(ctx, p.Client.RbacV1().ClusterRoleBindings().Create, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "admins"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "admins"}},
	}))
	addNode(t, connect(t, p), "one", corev1.ConditionTrue)
	c := must(Connect(p.Kubeconfig(t, "admin", "admins"), nil))(t)
	testenv.Must(t, c.Ping(ctx))

	p.APIServer.Kill()
	testenv.WantError(t, c.Ping(ctx), "not ready")
	want := Metadata{Labels: map[string]string{"a": "b"}}
	done := background(func() error { return c.SetMetadata(ctx, "one", want) })
	hurried, cancel := context.WithTimeout(ctx, brief)
	defer cancel()
	_, err := c.Nodes(hurried)
	testenv.WantError(t, err, "connection refused")
	p.APIServer.Start(t)
	testenv.Must(t, <-done)
	if fields := node(t, c, "one").Compare(want); fields != nil {
		t.Errorf("still differs: %v", fields)
	}
}
