package kube

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func TestUsersWithRightsFromTheStartOrForLongAreRefused(t *testing.T) {
	names := []string{
		"system:masters", "System:Masters", "system:nodes", "system:node:a", "system:kube-controller-manager", "kubeadm:cluster-admins",
		"kubernetes-admin", "kubernetes-super-admin", "kube-apiserver-kubelet-client",
		"", " system:masters", "a\nb", "a,system:masters", "-a", "a$(b)", strings.Repeat("a", 65),
	}
	for _, agent := range Agents() {
		names = append(names, string(agent))
	}
	for _, name := range names {
		testenv.WantError(t, User{Name: name, TTL: time.Hour}.Check(), "--user")
		testenv.WantError(t, User{Name: "ann", Groups: []string{"dev", name}, TTL: time.Hour}.Check(), "--group")
	}
	for _, ttl := range []time.Duration{-time.Hour, 0, minTTL - time.Second, maxTTL + time.Second} {
		testenv.WantError(t, User{Name: "ann", TTL: ttl}.Check(), "--ttl")
	}
	testenv.Must(t, User{Name: "zoë+ci@example.com", Groups: []string{"team:web", "systems"}, TTL: maxTTL}.Check())
}

func TestAServerHasToBeAPlainHTTPSURL(t *testing.T) {
	for _, server := range []string{"a.invalid:6443", "http://a.invalid", "https://", "https://u:p@a.invalid", "https://a.invalid/x", "https://a.invalid?x", "https://a.invalid:70000"} {
		testenv.WantError(t, CheckServer(server), "--server")
	}
	for _, server := range []string{"https://a.invalid", "https://[::1]:6443/"} {
		testenv.Must(t, CheckServer(server))
	}
}

func TestACertificateThatOutlastsItsTTLIsDiscarded(t *testing.T) {
	// This CA's certificates last for years.
	_, err := checkEnd(cplane.NewCA(t).PEM, maxTTL)
	testenv.WantError(t, err, "ignored --ttl")
}

func TestAPersonalLoginHasItsNameAndEndAndOnlyTheRightsThatRBACGives(t *testing.T) {
	p, ctx := cplane.Start(t), t.Context()
	p.RunSigner(t)
	c, admin := connect(t, p), must(Retarget(p.Kubeconfig(t, "admin", "system:masters"), "demo", p.Config.Host))(t)
	identity, ends, err := c.IssueUser(ctx, User{Name: "ann", Groups: []string{"dev"}, TTL: time.Hour}, long)
	testenv.Must(t, err)
	if left := time.Until(ends); left > time.Hour || left < 50*time.Minute {
		t.Errorf("the certificate has %s left, want an hour", left)
	}
	personal := must(WithIdentity(admin, "ann@demo", identity))(t)
	ann := must(Connect(personal, nil))(t)
	defer ann.Close()
	review := must(ann.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}))(t)
	if who := review.Status.UserInfo; who.Username != "ann" || !slices.Equal(who.Groups, []string{"dev", "system:authenticated"}) {
		t.Errorf("the server sees %+v", who)
	}
	list := func() error { _, err := ann.CoreV1().Secrets("default").List(ctx, metav1.ListOptions{}); return err }
	if err := list(); !apierrors.IsForbidden(err) {
		t.Errorf("with no binding, got %v", err)
	}
	must(c.RbacV1().RoleBindings("default").Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "dev"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: "dev"}},
	}, metav1.CreateOptions{}))(t)
	eventually(t, "the binding takes effect", func() bool { return list() == nil })

	path := filepath.Join(t.TempDir(), "config")
	t.Setenv("KUBECONFIG", path)
	must(Merge(admin))(t)
	must(Merge(must(Retarget(personal, "ann@demo", "https://other.invalid"))(t)))(t)
	merged, before := must(clientcmd.Load(must(os.ReadFile(path))(t)))(t), must(clientcmd.Load(admin))(t)
	if merged.CurrentContext != "demo" || len(merged.Contexts) != 2 || merged.Clusters["demo"].Server != p.Config.Host ||
		!bytes.Equal(merged.AuthInfos["demo"].ClientKeyData, before.AuthInfos["demo"].ClientKeyData) {
		t.Error("the merge has changed the administrator's entries")
	}
}
