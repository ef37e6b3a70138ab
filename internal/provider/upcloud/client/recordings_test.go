package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/cassette"
)

// recorded is a request, as the arguments of a call.
type recorded struct {
	// path has the parts of the path.
	path   []string
	labels []Label
	body   []byte
}

// arg reads the recorded body into the client's own type, from under names.
func arg[T any](r recorded, names ...string) (value T) {
	data := json.RawMessage(r.body)
	for _, name := range names {
		var wrapper map[string]json.RawMessage
		_ = json.Unmarshal(data, &wrapper) // The comparison of the bodies shows what is lost.
		data = wrapper[name]
	}
	_ = json.Unmarshal(data, &value)
	return value
}

// repeat makes the client's call for a recorded request, or returns errNoCall.
func repeat(ctx context.Context, c *Client, method string, r recorded) (any, error) {
	shape, id := slices.Clone(r.path), ""
	for i := 1; i < len(shape); i += 2 {
		if !slices.Contains([]string{"plans", "private", "attach", "detach", "interface"}, shape[i]) {
			shape[i], id = "*", r.path[1]
		}
	}
	switch method + " " + strings.Join(shape, "/") {
	case "GET zone":
		return c.Zones(ctx)
	case "GET plan":
		return c.Plans(ctx)
	case "GET server_size":
		return c.Sizes(ctx)
	case "GET server":
		return c.Servers(ctx, r.labels...)
	case "GET server/*":
		return c.Server(ctx, id)
	case "POST server":
		return c.CreateServer(ctx, arg[NewServer](r, "server"))
	case "PUT server/*":
		return nil, c.ChangeServer(ctx, id, arg[ServerChange](r, "server"))
	case "DELETE server/*":
		return nil, c.DeleteServer(ctx, id)
	case "POST server/*/start":
		return nil, c.StartServer(ctx, id)
	case "POST server/*/stop":
		return nil, c.StopServer(ctx, id, arg[Stop](r, "stop_server"))
	case "POST server/*/storage/attach":
		return nil, c.Attach(ctx, id, arg[Device](r, "storage_device"))
	case "POST server/*/storage/detach":
		return nil, c.Detach(ctx, id, arg[Device](r, "storage_device").Address)
	case "POST server/*/networking/interface":
		return nil, c.AddInterface(ctx, id, arg[Interface](r, "interface"))
	case "GET server/*/firewall_rule":
		return c.Rules(ctx, id)
	case "PUT server/*/firewall_rule":
		return nil, c.SetRules(ctx, id, arg[[]Rule](r, "firewall_rules", "firewall_rule"))
	case "GET storage":
		return c.Storages(ctx, r.labels...)
	case "GET storage/private":
		return c.storages(ctx, "/storage/private", nil)
	case "GET storage/*":
		return c.Storage(ctx, id)
	case "POST storage":
		return c.CreateStorage(ctx, arg[StorageSpec](r, "storage"))
	case "PUT storage/*":
		return nil, c.ChangeStorage(ctx, id, arg[StorageSpec](r, "storage"))
	case "DELETE storage/*":
		return nil, c.DeleteStorage(ctx, id)
	case "GET network":
		return c.Networks(ctx, r.labels...)
	case "GET network/*":
		return c.Network(ctx, id)
	case "POST network":
		return c.CreateNetwork(ctx, arg[Network](r, "network"))
	case "PUT network/*":
		return nil, c.ChangeNetwork(ctx, id, arg[Network](r, "network"))
	case "DELETE network/*":
		return nil, c.DeleteNetwork(ctx, id)
	case "GET server-group":
		return c.Groups(ctx, r.labels...)
	case "GET server-group/*":
		return c.Group(ctx, id)
	case "POST server-group":
		return c.CreateGroup(ctx, arg[Group](r, "server_group"))
	case "PATCH server-group/*":
		return nil, c.ChangeGroup(ctx, id, arg[Group](r, "server_group"))
	case "DELETE server-group/*":
		return nil, c.DeleteGroup(ctx, id)
	case "GET load-balancer/plans":
		return c.BalancerPlans(ctx)
	case "GET load-balancer":
		return c.Balancers(ctx, r.labels...)
	case "GET load-balancer/*":
		return c.Balancer(ctx, id)
	case "POST load-balancer":
		return c.CreateBalancer(ctx, arg[Balancer](r))
	case "PATCH load-balancer/*":
		return nil, c.ChangeBalancer(ctx, id, arg[Balancer](r))
	case "DELETE load-balancer/*":
		return nil, c.DeleteBalancer(ctx, id)
	case "POST load-balancer/*/frontends":
		return nil, c.CreateFrontend(ctx, id, arg[Frontend](r))
	case "DELETE load-balancer/*/frontends/*":
		return nil, c.DeleteFrontend(ctx, id, r.path[3])
	case "POST load-balancer/*/backends":
		return nil, c.CreateBackend(ctx, id, arg[Backend](r))
	case "POST load-balancer/*/backends/*/members":
		return nil, c.CreateMember(ctx, id, r.path[3], arg[Member](r))
	case "PATCH load-balancer/*/backends/*/members/*":
		return nil, c.ChangeMember(ctx, id, r.path[3], r.path[5], arg[Member](r))
	case "DELETE load-balancer/*/backends/*/members/*":
		return nil, c.DeleteMember(ctx, id, r.path[3], r.path[5])
	}
	return nil, errNoCall
}

var errNoCall = errors.New("the client has no such call")

// unused are the attributes that the recordings send and Strake has no use for.
var unused = []string{
	"remote_access_enabled", "backup_rule", "dhcp_dns", "dhcp_routes", "dhcp_routes_configuration", "gateway", "router", "servers",
	"network_uuid", "maintenance_dow", "maintenance_time", "tls_enabled", "tls_verify", "tls_use_system_ca", "inbound_proxy_protocol", "http2_enabled",
}

func tree(t *testing.T, data []byte) (value any) {
	t.Helper()
	if len(data) > 0 {
		testenv.Must(t, json.Unmarshal(data, &value))
	}
	return value
}

// prune takes keys out at every depth.
func prune(value any, keys []string) any {
	switch v := value.(type) {
	case map[string]any:
		maps.DeleteFunc(v, func(key string, inner any) bool { prune(inner, keys); return slices.Contains(keys, key) })
	case []any:
		for _, inner := range v {
			prune(inner, keys)
		}
	}
	return value
}

// decodes compares each field of a decoded value with the recorded JSON, and notes the fields that had something in them.
func decodes(t *testing.T, at string, got reflect.Value, want any, filled map[string]bool) {
	t.Helper()
	switch got.Kind() {
	case reflect.Struct:
		object, _ := want.(map[string]any)
		for field, value := range got.Fields() {
			if name := field.Tag.Get("json"); name == "" {
				decodes(t, at, value, want, filled)
			} else {
				name, _, _ = strings.Cut(name, ",")
				key := got.Type().Name() + "." + field.Name
				filled[key] = filled[key] || !value.IsZero() && (value.Kind() != reflect.Slice || value.Len() > 0)
				decodes(t, at+"."+name, value, object[name], filled)
			}
		}
	case reflect.Slice:
		list, _ := want.([]any)
		if got.Len() != len(list) {
			t.Fatalf("%s has %d entries, want %d", at, got.Len(), len(list))
		}
		for i := range list {
			decodes(t, at, got.Index(i), list[i], filled)
		}
	default:
		if empty := want == nil || want == ""; empty && !got.IsZero() || !empty && fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s is %v, want %v", at, got, want)
		}
	}
}

// unwrapped takes the legacy dialect's envelopes off a reply.
func unwrapped(value any, list bool) any {
	for depth := 0; depth == 0 || depth == 1 && list; depth++ {
		if object, ok := value.(map[string]any); ok && len(object) == 1 {
			value = slices.Collect(maps.Values(object))[0]
		}
	}
	return value
}

func TestRecordings(t *testing.T) {
	var playing cassette.Exchange
	var sent *http.Request
	var sentBody []byte
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent = r
		sentBody, _ = io.ReadAll(r.Body)
		w.Header()["Content-Type"] = playing.Response.Headers["Content-Type"]
		w.WriteHeader(playing.Response.Code)
		_, _ = io.WriteString(w, playing.Response.Body)
	}))
	defer server.Close()
	c := New(Options{URL: server.URL, Token: "ucat_1"})

	played, passed, filled := 0, 0, map[string]bool{}
	for name, exchanges := range cassette.All(t) {
		for _, playing = range exchanges {
			at := name + ": " + playing.Request.Method + " " + playing.Path()
			want, err := url.Parse(playing.Path())
			testenv.Must(t, err)
			r := recorded{path: strings.Split(strings.Trim(want.Path, "/"), "/"), body: []byte(playing.Request.Body)}
			for _, filter := range want.Query()["label"] {
				key, value, _ := strings.Cut(filter, "=")
				r.labels = append(r.labels, Label{key, value})
			}
			got, err := repeat(t.Context(), c, playing.Request.Method, r)
			if errors.Is(err, errNoCall) {
				passed++
				continue
			}
			played++
			if sent.Method != playing.Request.Method || sent.URL.Path != "/1.3"+strings.TrimSuffix(want.Path, "/") ||
				!slices.Equal(sent.URL.Query()["label"], want.Query()["label"]) || sent.URL.Query().Has("storages") {
				t.Errorf("%s was sent as %s %s", at, sent.Method, sent.URL)
			}
			sameBody(t, at, tree(t, sentBody), tree(t, r.body))
			sameReply(t, at, playing, got, err, filled)
		}
	}
	t.Logf("%d exchanges were played, and %d are of calls that the client lacks", played, passed)

	// A field that no reply fills may have the wrong name. These are known from UpCloud's SDK only.
	maps.DeleteFunc(filled, func(_ string, has bool) bool { return has })
	want := []string{
		"Balancer.Resolvers", "BackendProperties.ProxyProtocol", "Frontend.Rules", "Server.Group", "Storage.Encrypted", "Storage.TemplateType",
		"Rule.DestinationFirst", "Rule.DestinationLast", "Rule.ICMPType", "Rule.SourceFirst", "Rule.SourceLast", "Rule.SourcePortFirst", "Rule.SourcePortLast",
	}
	if got := slices.Sorted(maps.Keys(filled)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("no reply fills %q", got)
	}
}

func sameBody(t *testing.T, at string, got, want any) {
	t.Helper()
	drop := unused
	if strings.Contains(at, "PUT /server/") {
		drop = append([]string{"title", "metadata"}, drop...)
	}
	if want = prune(want, drop); !reflect.DeepEqual(got, want) {
		t.Errorf("%s sent\n%v, want\n%v", at, got, want)
	}
}

func sameReply(t *testing.T, at string, e cassette.Exchange, got any, err error, filled map[string]bool) {
	t.Helper()
	switch refusal, refused := errors.AsType[*Error](err); {
	case e.Response.Code >= http.StatusBadRequest:
		if !refused || refusal.Status != e.Response.Code || refusal.Code == "" ||
			!strings.Contains(e.Response.Body, refusal.Code+`"`) || !strings.Contains(e.Response.Body, `"`+refusal.Message+`"`) {
			t.Errorf("%s: got %v from %s", at, err, e.Response.Body)
		}
	case err != nil:
		t.Errorf("%s: %v", at, err)
	case got != nil:
		value := reflect.ValueOf(got)
		decodes(t, at, value, unwrapped(tree(t, []byte(e.Response.Body)), value.Kind() == reflect.Slice), filled)
	}
}

func TestRecordedTemplates(t *testing.T) {
	data, err := os.ReadFile(testenv.Shared(t, "data/upcloud/public-templates.json"))
	testenv.Must(t, err)
	templates, err := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(data) }).Templates(t.Context())
	testenv.Must(t, err)
	decodes(t, "templates", reflect.ValueOf(templates), unwrapped(tree(t, data), true), map[string]bool{})
}
