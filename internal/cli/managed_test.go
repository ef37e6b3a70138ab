package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
)

// platform is a fake managed provider with at most one cluster, represented by a token.
type platform struct {
	api      *rest.Config
	builtins map[string]provider.Addon

	owner             *provider.Owner
	token, seen, id   string
	stopped           bool
	hidden            int // listings that are yet to miss the cluster
	creates, connects int
}

const password = "the-platforms-password"

func (f *platform) definition() provider.Definition {
	return provider.Definition{
		Rules:      config.Rules{Name: "local", Managed: true},
		ListingLag: 20 * time.Second,
		OpenManaged: func(env provider.Env) (provider.Managed, error) {
			env.Redactor.Add(password)
			f.owner = env.Owner
			return f, nil
		},
		Token: func(_ context.Context, r provider.TokenRequest) ([]byte, error) { return fmt.Append(nil, r), nil },
	}
}

func (f *platform) Observe(context.Context, provider.Request) (provider.Observation, error) {
	if f.seen = f.token; f.hidden > 0 {
		f.seen, f.hidden = "", f.hidden-1
	}
	if f.seen != "" && !f.owner.Owns(provider.Object{Name: "the cluster", ClusterID: f.id}) {
		f.seen = ""
	}
	return provider.Observation{Tokens: []string{f.seen}}, nil
}

func (f *platform) Plan(request provider.Request) (provider.Changes, error) {
	r := engine.Resource{Address: "cluster/demo", Layer: engine.Infrastructure, Identity: f.seen}
	r.Down = func(context.Context, *engine.Step) error { f.token = ""; return nil }
	r.Up = func(_ context.Context, step *engine.Step) error {
		if f.stopped = false; step.Action == engine.Create {
			f.token, f.id, f.creates = step.Token, f.owner.ID, f.creates+1
		}
		return nil
	}
	switch {
	case request.Destroy && f.seen != "":
		r.Action = engine.Delete
	case !request.Destroy && f.seen == "":
		r.Action, r.Fields = engine.Create, []engine.Field{{Path: "login", To: password}}
	case f.stopped:
		r.Action = engine.Update
	}
	return provider.Changes{
		Resources: []engine.Resource{r}, Serving: []engine.Address{r.Address}, Fresh: f.seen == "",
		Warnings: []string{"mind " + password}, Kept: []string{"the logs"}, Addons: f.builtins,
	}, nil
}

func (f *platform) Connect(context.Context) (*rest.Config, error) {
	if f.connects++; f.token == "" || f.stopped || f.api == nil {
		return nil, provider.ErrNotServing
	}
	return f.api, nil
}

func (f *platform) Kubeconfig(_ context.Context, as provider.Identity) ([]byte, error) {
	return fmt.Append(nil, "kubeconfig for ", as), nil
}

func (f *platform) Status(context.Context) (provider.ManagedStatus, error) {
	return provider.ManagedStatus{
		Nodes:   []provider.ManagedNode{{Name: "up", Pool: "a"}, {Name: "late", Pool: "a"}},
		Outputs: json.RawMessage(`{"id":12345678,"subnets":["s-1"]}`),
	}, nil
}

func (*platform) Recover(context.Context) error { return nil }

func TestAManagedClusterWithoutAddonsNeedsNoAPI(t *testing.T) {
	f := &platform{}
	p := newProject(t, f.definition())
	p.file("")
	p.run(1, "status", "has not been made yet")
	if text := p.run(0, "plan --out "+p.path("plan"), "+ cluster/demo", "warning: mind"); strings.Contains(text, password) {
		t.Errorf("the plan shows a secret:\n%s", text)
	}
	p.run(0, "apply --yes "+p.path("plan"))
	f.hidden = 1
	p.run(0, "apply --yes", "No changes")
	p.run(1, "apply --yes "+p.path("plan"), "stale")
	if f.creates != 1 || f.connects != 0 {
		t.Errorf("%d creates and %d connections", f.creates, f.connects)
	}
	p.run(0, "kubeconfig --profile p --role r", "kubeconfig for {p r}")
	p.run(0, "status", "unknown without the API", "12345678", "subnets[0]  s-1", "demo is not healthy")
	p.run(1, "status --wait=0s", "demo is not healthy after 0s", "the API does not answer")
	p.run(1, "status -o json --wait 1ms", `"healthy": false`, "not healthy after 1ms")
	p.run(1, "status --wait=-1s", "negative")
	p.run(1, "status --wait soon", "wrong arguments")
	p.run(1, "etcd status", "leaves that to its platform")
	for _, command := range []string{"ssh a", "inventory", "backup -o x", "certs", "certs renew", "bundle create", "render kubeadm", "state mv a b"} {
		p.run(1, command, "leaves that to its platform")
	}

	testenv.Must(t, os.RemoveAll(p.path(".strake")))
	for _, command := range []string{"plan", "apply --yes", "destroy --yes", "status"} {
		p.run(1, command, "strake state recover")
	}
	p.run(0, "state recover --yes", "Saved the state")
	p.run(1, "state recover --yes", "nothing to recover")
	p.run(0, "destroy --yes", "- cluster/demo", "Kept: the logs")
	p.run(0, "state show", `"tables": {}`)
}

func TestAManagedClustersAddonsAndNodes(t *testing.T) {
	plane := cplane.Start(t)
	f := &platform{api: plane.Config, builtins: map[string]provider.Addon{"theirs": {Objects: []map[string]any{
		{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "theirs"}},
	}}}}
	holds := func(name string, want bool) {
		t.Helper()
		if _, err := plane.Client.CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{}); apierrors.IsNotFound(err) == want {
			t.Fatalf("%s: %v", name, err)
		}
	}
	p := newProject(t, f.definition())
	p.write("mine.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: mine}}")
	p.file("kubernetes: {cni: calico}\naddons: {mine: {manifests: [mine.yaml]}}")
	if text := p.run(0, "apply --yes", "addon/mine", "addon/theirs"); strings.Contains(text, "pod-network") {
		t.Errorf("the platform brings the pod network:\n%s", text)
	}
	holds("mine", true)
	holds("theirs", true)
	p.run(0, "plan --detailed-exitcode")

	for _, name := range []string{"up", "extra"} {
		_, err := plane.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}}, metav1.CreateOptions{})
		testenv.Must(t, err)
	}
	var status struct {
		Healthy bool
		Nodes   []struct{ Name, Pool, Problem string }
		Outputs struct{ ID int }
	}
	testenv.Must(t, json.Unmarshal([]byte(p.run(0, "status -o json")), &status))
	if got := fmt.Sprint(status); got != "{false [{extra  } {late a it has not joined} {up a }] {12345678}}" {
		t.Errorf("the status is %s", got)
	}

	// The last add-ons leave the file while the cluster is stopped.
	f.stopped, f.builtins = true, nil
	p.file("")
	p.run(0, "apply --yes", "Planning the rest", "- addon/mine", "addon/theirs")
	holds("mine", false)
	holds("theirs", false)
	f.api = nil
	p.run(0, "plan --detailed-exitcode")
}

func TestTokenNeedsNoFile(t *testing.T) {
	p := newProject(t, new(platform).definition())
	p.run(0, "token --cluster c --region r --profile p --role a", "{c r {p a}}")
	p.run(1, "token", "--cluster")
}

func TestValidateTakesKarpenterManifests(t *testing.T) {
	p := newProject(t, new(platform).definition())
	p.write("cluster.yaml", "apiVersion: karpenter.sh/v1\nkind: NodePool\nmetadata: {name: a}\nspec: {wieght: 1}\n")
	p.run(1, "validate", "cluster.yaml:4:", "wieght")
}
