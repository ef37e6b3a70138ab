package upcloud

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const (
	until   = " --until infrastructure"
	testLag = 300 * time.Millisecond
)

var testPace = pace{lag: testLag, backoff: time.Millisecond, poll: 5 * time.Millisecond, capacity: 2 * time.Second, limit: 5 * time.Minute}

func TestMain(m *testing.M) { sandboxtest.Main(m, definition(testPace)) }

const base = `apiVersion: strake/v1
kind: Cluster
name: demo
provider:
  upcloud:
    zone: fi-hel1
access:
  api: [198.51.100.0/28]
  ssh: [198.51.100.7]
kubernetes: {version: 1.34.3}
defaults:
  image: debian-12
pools:
  control: {role: control-plane, count: 1}
  web:
    machine: {cpu: 2, memory: 4Gi, rootDisk: 20Gi}
    firewall: {site: {ports: 30080, from: [0.0.0.0/0]}}
    nodes:
      a:
        disks:
          data: {size: 10Gi, keep: false}
      b: {}
loadBalancers:
  http: {port: 80, targetPort: 30080, pools: [web]}
`

// single has one server, with a disk that is kept.
const single = `apiVersion: strake/v1
kind: Cluster
name: demo
provider: {upcloud: {zone: fi-hel1}}
access: {ssh: [198.51.100.7]}
kubernetes: {version: 1.34.3}
pools:
  control: {role: control-plane, count: 1, disks: {data: {size: 1Gi}}}
`

// replaced applies pairs of old and new text to a file.
func replaced(t *testing.T, file string, pairs ...string) string {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		if !strings.Contains(file, pair[0]) {
			t.Fatalf("%q is not in\n%s", pair[0], file)
		}
		file = strings.Replace(file, pair[0], pair[1], 1)
	}
	return file
}

// account is a user with a file and a simulated account.
type account struct {
	*sandboxtest.Fixture

	t    *testing.T
	sim  *upcloudsim.Sim
	file string
}

func start(t *testing.T, edits ...string) *account {
	t.Helper()
	t.Parallel()
	return startAlone(t, edits...)
}

func startAlone(t *testing.T, edits ...string) *account {
	t.Helper()
	a := &account{Fixture: sandboxtest.Start(t, sandbox.Options{}), t: t, file: base}
	a.sim = upcloudsim.New(a.Sandbox)
	a.Add(a.sim)
	a.edit(edits...)
	return a
}

// colleague returns another user of the same account, with the same file in a folder of their own.
func (a *account) colleague() *account {
	fixture := *a.Fixture
	fixture.Dir = a.t.TempDir()
	other := &account{Fixture: &fixture, t: a.t, sim: a.sim, file: a.file}
	other.edit()
	return other
}

func (a *account) edit(pairs ...string) {
	a.t.Helper()
	a.file = replaced(a.t, a.file, pairs...)
	a.Write("cluster.yaml", a.file)
}

// applies checks that apply succeeds, shows each of want, and leaves nothing to do.
func (a *account) applies(want ...string) sandboxtest.Result {
	a.t.Helper()
	result := a.Strake(0, "apply --yes"+until, want...)
	a.Strake(0, "plan --detailed-exitcode"+until)
	return result
}

// plans checks the plan's changes, each written as "action address".
func (a *account) plans(want ...string) []engine.Change {
	a.t.Helper()
	var plan engine.Plan
	result := a.Strake(0, "plan -o json"+until)
	testenv.Must(a.t, json.Unmarshal([]byte(result.Stdout), &plan))
	var got []string
	for _, change := range plan.Changes {
		got = append(got, fmt.Sprint(change.Action, " ", change.Address))
	}
	if !slices.Equal(got, want) || len(result.Calls.Mutating()) > 0 {
		a.t.Fatalf("the plan made the calls %v, and has\n%s\nwant %q", result.Calls.Mutating(), result.Stdout, want)
	}
	return plan.Changes
}

func (a *account) holds(want ...string) {
	a.t.Helper()
	if got := a.Holdings(); !slices.Equal(got, want) {
		a.t.Fatalf("the account holds %q, want %q", got, want)
	}
}

// object returns the one of a kind that has a title.
func (a *account) object(kind, title string) sandbox.Resource {
	a.t.Helper()
	found := slices.DeleteFunc(a.Resources(), func(r sandbox.Resource) bool { return r.Kind != "upcloud:"+kind || r.Name != title })
	if len(found) != 1 {
		a.t.Fatalf("%d of %q are the %s %s", len(found), a.Holdings(), kind, title)
	}
	return found[0]
}

func (a *account) path(kind, title string) string {
	a.t.Helper()
	return "/" + kind + "/" + a.object(kind, title).ID
}

// byHand calls the API as someone other than Strake does, and checks that the reply has each of want.
func (a *account) byHand(method, path, body string, want ...string) string {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.URL+"/1.3"+path, strings.NewReader(body))
	testenv.Must(a.t, err)
	request.SetBasicAuth(upcloudsim.Username, upcloudsim.Password)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(a.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	testenv.Must(a.t, err)
	if response.StatusCode >= http.StatusMultipleChoices || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(string(reply), text) }) {
		a.t.Fatalf("%s %s: want %q, got %d %s", method, path, want, response.StatusCode, reply)
	}
	return string(reply)
}

func (a *account) shows(kind, title string, want ...string) string {
	a.t.Helper()
	return a.byHand("GET", a.path(kind, title), "", want...)
}

// attachVolume does what the CSI driver does.
func (a *account) attachVolume(server string) {
	a.t.Helper()
	a.byHand("POST", "/storage", `{"storage": {"zone": "fi-hel1", "title": "pvc-1", "size": "1"}}`)
	a.byHand("POST", a.path("server", server)+"/storage/attach", fmt.Sprintf(`{"storage_device": {"storage": %q}}`, a.object("storage", "pvc-1").ID))
}

func (a *account) deleteServer(title string) {
	a.t.Helper()
	path := a.path("server", title)
	a.byHand("POST", path+"/stop", `{"stop_server": {"stop_type": "hard"}}`)
	a.byHand("GET", path, "")
	a.byHand("DELETE", path, "")
}
