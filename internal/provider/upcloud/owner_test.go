package upcloud

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/secret"
	"github.com/strake-k8s/strake/internal/testenv"
)

// observe lists the account as a cluster with the file's name and another owner would.
func (a *account) observe(owner *provider.Owner) provider.Observation {
	a.t.Helper()
	u := open(provider.Env{Cluster: load(a.t, base, a.file), Owner: owner, Redactor: &secret.Redactor{}}, testPace)
	u.api = client.New(client.Options{URL: a.URL, Token: upcloudsim.Token})
	seen, err := u.Observe(a.t.Context(), provider.Request{})
	testenv.Must(a.t, err)
	return seen
}

func TestEveryObjectIsCreatedWithTheIDAndCanBeMarked(t *testing.T) {
	a := start(t, "defaults:", "defaults:\n  tags: {team: red}")
	a.applies()
	before := a.Resources()
	id := before[0].Tags[idLabel]

	other := &provider.Owner{ID: "other"}
	empty := provider.Observation{Place: "the UpCloud account of sandbox", Outputs: []byte(`{"zone":"fi-hel1"}`)}
	if seen := a.observe(other); !reflect.DeepEqual(seen, empty) {
		t.Errorf("another cluster of the name sees %+v", seen)
	}
	foreign := other.Census().Foreign
	if len(foreign) != len(before) {
		t.Fatalf("the owner was asked about %d of %d objects", len(foreign), len(before))
	}
	for _, object := range foreign {
		if object.ClusterID != id || id == "" || object.Token == "" {
			t.Errorf("the cluster's id is %q, and it made %+v", id, object)
		}
		testenv.Must(t, object.Mark(t.Context()))
	}
	for i, after := range a.Resources() {
		if before[i].Tags[idLabel] = other.ID; !maps.Equal(after.Tags, before[i].Tags) {
			t.Errorf("%s has the labels %v, want %v", after.Name, after.Tags, before[i].Tags)
		}
	}

	a.deleteServer("demo-a")
	a.byHand("DELETE", a.path("storage", "demo-a-data"), "")
	a.byHand("DELETE", a.path("load-balancer", "demo-lb"), "")
	for _, object := range foreign {
		testenv.Must(t, object.Mark(t.Context()))
	}
}

func TestLeftoverStateLeavesAColleaguesClusterAlone(t *testing.T) {
	a := start(t, base, single)
	a.Inject(sandbox.Fault{Kind: sandbox.Error, Mutating: true, Status: 403, Code: "FORBIDDEN", Times: -1})
	a.Strake(1, "apply --yes"+until)
	a.ClearFaults()
	a.colleague().applies()
	for _, command := range []string{"destroy --yes", "apply --yes" + until} {
		if calls := a.Strake(1, command, "state recover").Calls.Mutating(); len(calls) > 0 {
			t.Errorf("%s made the calls %v", command, calls)
		}
	}
}

func TestProtectionIsALabelThatOlderStateCannotLift(t *testing.T) {
	a := start(t, base, single)
	a.applies()
	older := a.colleague()
	testenv.Must(t, os.CopyFS(filepath.Join(older.Dir, ".strake"), os.DirFS(filepath.Join(a.Dir, ".strake"))))
	marked := func(want string) {
		t.Helper()
		if got := a.object("server", "demo-control-1").Tags[protectLabel]; got != want {
			t.Errorf("the label is %q, want %q", got, want)
		}
	}
	a.edit("count: 1", "count: 1, protect: true")
	a.plans("update protection/demo-control-1")
	a.applies()
	a.edit("protect: true", "protect: true, tags: {team: red}")
	a.applies()
	marked("yes")

	older.Strake(1, "destroy --yes", "demo-control-1 is protected")
	older.edit("control:", "renamed:")
	older.Strake(1, "apply --yes"+until, "demo-control-1 is protected")

	a.edit("protect: true", "protect: false")
	a.applies()
	marked("")
}
