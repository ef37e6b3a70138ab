package kube

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

func serverWith(t *testing.T, name string, pages map[string]string) Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page, ok := pages[r.URL.Path+r.URL.Query().Get("continue")]
		w.Header().Set("Content-Type", "application/json")
		if !ok {
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprint(w, page)
	}))
	t.Cleanup(server.Close)
	return Server{Name: name, Client: must(ConnectTo(&rest.Config{Host: server.URL}))(t)}
}

func TestCallsOfRemovedAPIsAreNamedWithTheirWriters(t *testing.T) {
	const counted = "apiserver_request_total{code=\"200\"} 1\n"
	called := func(resource, subresource, release string) string {
		return fmt.Sprintf("apiserver_requested_deprecated_apis{group=\"g.io\",removed_release=%q,resource=%q,subresource=%q,version=\"v1beta1\"} 1\n",
			release, resource, subresource)
	}
	list := func(next, name, manager, apiVersion string) string {
		return fmt.Sprintf(`{"kind": "PartialObjectMetadataList", "apiVersion": "meta.k8s.io/v1", "metadata": {"continue": %q}, "items": [
			{"metadata": {"namespace": "n", "name": %q, "managedFields": [{"manager": %q, "apiVersion": %q}]}}]}`, next, name, manager, apiVersion)
	}
	servers := []Server{
		serverWith(t, "c1", map[string]string{
			"/metrics":                   counted + called("cidrs", "", "1.37") + called("cidrs", "status", "1.37") + called("later", "", "1.38") + called("kept", "", ""),
			"/apis/g.io/v1beta1/cidrs":   list("/2", "a", "modern", "g.io/v1"),
			"/apis/g.io/v1beta1/cidrs/2": list("", "b", "old-operator", "g.io/v1beta1"),
		}),
		serverWith(t, "c2", map[string]string{"/metrics": counted + called("cidrs", "", "1.37") + called("hidden", "", "1.37")}),
		serverWith(t, "c3", nil),
		serverWith(t, "c4", map[string]string{"/metrics": "<html>"}),
	}
	got := RemovedAPIWarnings(t.Context(), servers, "1.37.2")
	if len(got) != 4 {
		t.Fatalf("got %q", got)
	}
	for i, want := range [][]string{
		{"not known whether", "through c3: read its metrics"},
		{"not known whether", "through c4: its metrics count no requests"},
		{`Kubernetes 1.37 removes g.io/v1beta1 cidrs, which was called through c1, c2. Clients that wrote through it: "old-operator" (n/b). `},
		{"g.io/v1beta1 hidden, which was called through c2. Who writes through it is not known"},
	} {
		testenv.WantError(t, errors.New(got[i]), want...)
	}
}

func TestAShortHistoryOfCallsIsNoAllClear(t *testing.T) {
	const network, day = "networking.k8s.io", 25 * time.Hour
	now := time.Now()
	for name, c := range map[string]struct {
		group, version, kind, target string
		age                          time.Duration
		want                         bool
	}{
		"a beta that goes":  {network, "v1beta1", "ServiceCIDR", "1.37.2", time.Hour, true},
		"an older server":   {network, "v1beta1", "ServiceCIDR", "1.37.2", day, false},
		"a beta that stays": {network, "v1beta1", "ServiceCIDR", "1.36.3", time.Hour, false},
		"an unknown kind":   {network, "v1beta1", "Gone", "1.36.3", time.Hour, true},
		"an alpha":          {network, "v1alpha1", "ServiceCIDR", "1.36.3", time.Hour, true},
		"a stable API":      {network, "v1", "ServiceCIDR", "1.37.2", time.Hour, false},
		"a custom resource": {"gateway." + network, "v1beta1", "Gateway", "1.37.2", time.Hour, false},
		"no discovery":      {"", "", "", "1.37.2", time.Hour, true},
	} {
		var servers []Server
		for _, age := range []time.Duration{time.Minute, c.age} {
			pages := map[string]string{"/metrics": fmt.Sprintf("apiserver_request_total{} 1\nprocess_start_time_seconds %d\n", now.Add(-age).Unix())}
			if c.group != "" {
				pages["/apis"] = fmt.Sprintf(`{"groups": [{"name": %q, "versions": [{"version": %q}]}]}`, c.group, c.version)
				pages["/apis/"+c.group+"/"+c.version] = fmt.Sprintf(`{"resources": [{"name": "things", "kind": %q}]}`, c.kind)
			}
			servers = append(servers, serverWith(t, "c", pages))
		}
		got := RemovedAPIWarnings(t.Context(), servers, c.target)
		if said := len(got) > 0; said != c.want || said && (len(got) > 1 || !strings.Contains(got[0], "only since "+now.Add(-c.age).Format(minuteLayout))) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestARealAPIServerTellsOfUsageAndHonoursTheKubeletBinding(t *testing.T) {
	t.Parallel()
	c := connect(t, cplane.Start(t))
	must(c.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"k": "v"}},
		metav1.CreateOptions{FieldManager: "mine"}))(t)
	if usage := must(c.RemovedAPIUsage(t.Context(), "1.99"))(t); usage.Since.IsZero() || len(usage.APIs) > 0 {
		t.Errorf("got %+v", usage)
	}
	writers := describeWriters(c.Writers(t.Context(), RemovedAPI{GroupVersionResource: corev1.SchemeGroupVersion.WithResource("configmaps")}))
	if !strings.Contains(writers, `"mine" (default/a, 20`) {
		t.Error(writers)
	}

	allowed := func() bool {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "kube-apiserver-kubelet-client", ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: "proxy"},
		}}
		return must(c.AuthorizationV1().SubjectAccessReviews().Create(t.Context(), review, metav1.CreateOptions{}))(t).Status.Allowed
	}
	if allowed() || must(c.HasKubeletBinding(t.Context()))(t) {
		t.Fatal("the API server has its rights without the binding")
	}
	testenv.Must(t, c.EnsureKubeletBinding(t.Context()))
	eventually(t, "the API server may reach kubelets", allowed)
	if !must(c.HasKubeletBinding(t.Context()))(t) {
		t.Error("the binding is not found")
	}
}
