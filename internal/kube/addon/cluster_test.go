package addon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv/cplane"
	"github.com/strake-k8s/strake/internal/wait"
)

// TestCluster runs its cases in turn on one control plane, since a plan covers all of a cluster's add-ons.
func TestCluster(t *testing.T) {
	plane := cplane.Start(t, cplane.WithControllers("namespace-controller", "persistentvolumeclaim-protection-controller"))
	for _, c := range slices.Concat(manifestCases(), helmCases(), killCases()) {
		t.Run(c.name, func(t *testing.T) {
			w := &fixture{t: t, plane: plane, dir: t.TempDir(), cache: t.TempDir()}
			c.run(w)
			w.apply("")
		})
	}
}

type testCase struct {
	name string
	run  func(*fixture)
}

// fixture is a folder for the user's files, and a cluster.
type fixture struct {
	t          *testing.T
	plane      *cplane.Plane
	dir, cache string

	mu sync.Mutex
	// requests are as METHOD PATH. A dry run's method is TRY.
	requests []string
	notes    []string
	// onNote, if set, plays a controller.
	onNote func(string)
	// writesLeft, if positive, counts down to the write after which kill is called and nothing more is sent.
	writesLeft int
	kill       func()
	dead       bool
}

func (w *fixture) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *fixture) write(name, content string) {
	w.t.Helper()
	path := filepath.Join(w.dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(content), 0o644))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// config names a port that nothing listens on, so that only its Dial reaches the server.
func (w *fixture) config() *rest.Config {
	cfg := rest.CopyConfig(w.plane.Config)
	server := strings.TrimPrefix(cfg.Host, "https://")
	cfg.Host = "https://" + cplane.FreeAddress(w.t)
	cfg.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, server)
	}
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			last, err := w.admit(r)
			if err != nil {
				return nil, err
			}
			response, err := next.RoundTrip(r)
			if last && err == nil {
				w.kill()
				return nil, errors.Join(errors.New("killed"), response.Body.Close())
			}
			return response, err
		})
	})
	return cfg
}

func (w *fixture) admit(r *http.Request) (last bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.dead {
		return false, errors.New("killed")
	}
	method := r.Method
	if r.URL.Query().Has("dryRun") {
		method = "TRY"
	}
	w.requests = append(w.requests, method+" "+r.URL.Path)
	if method != http.MethodGet && method != "TRY" && w.writesLeft > 0 {
		w.writesLeft--
		w.dead = w.writesLeft == 0
	}
	return w.dead, nil
}

// sent returns the requests since it was last called that begin with one of the prefixes.
func (w *fixture) sent(prefixes ...string) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	found := slices.DeleteFunc(w.requests, func(request string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(request, prefix) })
	})
	w.requests = nil
	return found
}

func (w *fixture) writes() []string { return w.sent("POST", "PUT", "PATCH", "DELETE") }

// load takes the addons section of a file, in which ./ stands for its folder.
func (w *fixture) load(addons string) (*Set, error) {
	w.t.Helper()
	var c config.Cluster
	w.must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(addons, "./", w.dir+"/")), &c.Addons))
	return Load(&c, w.cache)
}

func (w *fixture) resources(set *Set) ([]engine.Resource, error) {
	w.t.Helper()
	w.sent()
	seen, err := set.Observe(w.t.Context(), w.config())
	w.mu.Lock()
	for _, request := range w.requests {
		if !strings.HasPrefix(request, "GET") && !strings.HasPrefix(request, "TRY") {
			w.t.Errorf("observing sent %s", request)
		}
	}
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return set.Resources(seen, w.options())
}

func (w *fixture) options() Options {
	return Options{Connect: func(context.Context) (*rest.Config, error) { return w.config(), nil }}
}

func (w *fixture) tryPlan(addons string) (*engine.Plan, error) {
	w.t.Helper()
	set, err := w.load(addons)
	if err != nil {
		return nil, err
	}
	resources, err := w.resources(set)
	if err != nil {
		return nil, err
	}
	return engine.NewPlan("test", resources, engine.Addons)
}

func (w *fixture) plan(addons string) *engine.Plan {
	w.t.Helper()
	plan, err := w.tryPlan(addons)
	w.must(err)
	return plan
}

// firstPlan is the plan of a file whose cluster does not exist yet.
func (w *fixture) firstPlan(addons string) *engine.Plan {
	w.t.Helper()
	set, err := w.load(addons)
	w.must(err)
	resources, err := set.Resources(nil, w.options())
	w.must(err)
	plan, err := engine.NewPlan("test", resources, engine.Addons)
	w.must(err)
	return plan
}

func (w *fixture) run(ctx context.Context, plan *engine.Plan) error {
	w.t.Helper()
	result, err := plan.Apply(ctx, state.Memory(), w, nil)
	w.must(err)
	return result.Err()
}

// apply applies the file, checks that the next plan is empty, and returns the applied plan as text.
func (w *fixture) apply(addons string) string {
	w.t.Helper()
	plan := w.plan(addons)
	w.must(w.run(w.t.Context(), plan))
	w.mu.Lock()
	requests := w.requests
	w.requests = nil
	w.mu.Unlock()
	w.wantEmptyPlan(addons)
	w.requests = requests
	return show(plan)
}

func (w *fixture) wantEmptyPlan(addons string) {
	w.t.Helper()
	if again := w.plan(addons); !again.Empty() {
		w.t.Fatalf("the plan is not empty:\n%s", show(again))
	}
}

func show(plan *engine.Plan) string {
	var text strings.Builder
	for _, change := range plan.Changes {
		fmt.Fprintf(&text, "%s %s: %s", change.Action, change.Address, change.Reason)
		if change.Destructive {
			text.WriteString(" DESTRUCTIVE")
		}
		text.WriteString("\n")
		for _, field := range change.Fields {
			fmt.Fprintf(&text, "  %s: %s > %s\n", field.Path, field.From, field.To)
		}
	}
	return text.String()
}

// same compares lines, whatever their indentation.
func (w *fixture) same(got, want string) {
	w.t.Helper()
	if !slices.Equal(strings.Fields(got), strings.Fields(want)) {
		w.t.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

func (w *fixture) has(text string, parts ...string) {
	w.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.t.Fatalf("%q is missing from:\n%s", part, text)
		}
	}
}

func (w *fixture) refuses(addons string, parts ...string) string {
	w.t.Helper()
	plan, err := w.tryPlan(addons)
	if err == nil {
		w.t.Fatalf("want an error, got the plan:\n%s", show(plan))
	}
	w.has(err.Error(), parts...)
	return err.Error()
}

func (w *fixture) eventually(holds func() bool) {
	w.t.Helper()
	w.must(wait.Until(w.t.Context(), 2*time.Minute, wait.Interval, func(context.Context) error {
		if !holds() {
			return errors.New("it does not hold")
		}
		return nil
	}))
}

// inOrder checks that each part is in a request, and that the parts first appear in the given order.
func (w *fixture) inOrder(requests []string, parts ...string) {
	w.t.Helper()
	last := -1
	for _, part := range parts {
		i := slices.IndexFunc(requests, func(request string) bool { return strings.HasSuffix(request, part) })
		if i <= last {
			w.t.Fatalf("%q is missing or too early in:\n%s", part, strings.Join(requests, "\n"))
		}
		last = i
	}
}

// get returns nil if there is nothing at an API path.
func (w *fixture) get(path string) *unstructured.Unstructured {
	w.t.Helper()
	body, err := w.plane.Client.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(w.t.Context())
	if apierrors.IsNotFound(err) {
		return nil
	}
	w.must(err)
	u := &unstructured.Unstructured{}
	w.must(json.Unmarshal(body, &u.Object))
	return u
}

func (w *fixture) field(path string, fields ...string) string {
	w.t.Helper()
	u := w.get(path)
	if u == nil {
		w.t.Fatalf("%s does not exist", path)
	}
	value, _, _ := unstructured.NestedFieldNoCopy(u.Object, fields...)
	return fmt.Sprint(value)
}

func (w *fixture) gone(paths ...string) {
	w.t.Helper()
	for _, path := range paths {
		if w.get(path) != nil {
			w.t.Fatalf("%s still exists", path)
		}
	}
}

func (w *fixture) patchAs(manager, path, patch string) error {
	return w.plane.Client.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(path).Param("fieldManager", manager).
		Body([]byte(patch)).Do(w.t.Context()).Error()
}

func (w *fixture) edit(path, patch string) {
	w.t.Helper()
	w.must(w.patchAs("kubectl-edit", path, patch))
}

func (w *fixture) create(path, manifest string) {
	w.t.Helper()
	body, err := yaml.YAMLToJSON([]byte(manifest))
	w.must(err)
	w.must(w.plane.Client.Discovery().RESTClient().Post().AbsPath(path).SetHeader("Content-Type", "application/json").
		Body(body).Do(w.t.Context()).Error())
}

func (w *fixture) delete(path string) {
	w.t.Helper()
	w.must(w.plane.Client.Discovery().RESTClient().Delete().AbsPath(path).Param("propagationPolicy", "Background").Do(w.t.Context()).Error())
}

func (*fixture) Began(*engine.Step) {}

func (*fixture) Ended(*engine.Step, error) {}

func (w *fixture) Noted(_ *engine.Step, text string) {
	w.mu.Lock()
	w.notes = append(w.notes, text)
	w.mu.Unlock()
	if w.onNote != nil {
		w.onNote(text)
	}
}
