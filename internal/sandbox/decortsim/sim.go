// Package decortsim simulates the tenant API of a DECORT platform, as far as its clients' source code tells of it.
package decortsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

const apiPath = "/restmachine/cloudapi/"

// Dialect chooses behaviour that no source documents. The zero value is the likeliest for a recent platform.
type Dialect struct {
	// OldLists makes lists bare arrays that ignore filters.
	OldLists bool
	// Result is the JSON of a finished create's result, with %d for the id. The default is [%d, "name"].
	Result string
	// Async answers the calls that add workers with a task, and Terse with true.
	Async, Terse bool
	// Lingering is for how many calls a cluster stays in a transition.
	Lingering int
	// QuotedConfig gives the kubeconfig as a JSON string.
	QuotedConfig bool
	// Forgetful answers k8s/get of a destroyed cluster with 404.
	Forgetful bool
	// UniqueNames refuses a second cluster of a name in a resource group.
	UniqueNames bool
	// OwnLabel adds the platform's label to each group, and Shuffled lists groups newest first.
	OwnLabel, Shuffled bool
	// Respelt has lb/updateSysctlParams in place of lb/updateSysctParams.
	Respelt bool
}

// Sim is one platform.
type Sim struct {
	sandbox *sandbox.Sandbox

	mu       sync.Mutex
	dialect  Dialect
	catalog  Catalog
	clusters []*Cluster
	tasks    map[string]*task
	tokens   map[string]time.Time
	requests []Request
	lastID   int
	failure  string
}

// New returns a platform with the usual catalogue and no cluster.
func New(sb *sandbox.Sandbox) *Sim {
	return &Sim{sandbox: sb, catalog: usualCatalog(), tasks: map[string]*task{}, tokens: map[string]time.Time{}, lastID: 500}
}

// Speak sets the dialect.
func (s *Sim) Speak(dialect Dialect) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialect = dialect
}

// Prefixes implements sandbox.Simulator.
func (s *Sim) Prefixes() []string { return []string{"/restmachine/", "/v1/oauth/", "/realms/"} }

// Env implements sandbox.Simulator.
func (s *Sim) Env() []string {
	return []string{
		"DECORT_CONTROLLER_URL=" + s.sandbox.URL, "DECORT_OAUTH2_URL=" + s.sandbox.URL,
		"DECORT_APP_ID=" + AppID, "DECORT_APP_SECRET=" + AppSecret,
	}
}

// Resources implements sandbox.Simulator. A cluster in the recycle bin is still there, and its status says so.
func (s *Sim) Resources() []sandbox.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []sandbox.Resource
	add := func(kind string, id int, name string, tags map[string]string) {
		all = append(all, sandbox.Resource{Kind: "decort:" + kind, ID: strconv.Itoa(id), Name: name, Tags: tags})
	}
	for _, c := range s.clusters {
		if c.Status == "DESTROYED" {
			continue
		}
		add("k8s", c.ID, c.Name, map[string]string{"status": c.Status, "techStatus": c.TechStatus})
		if c.balancer != 0 {
			add("lb", c.balancer, c.Name, nil)
		}
		if c.ownVINS {
			add("vins", c.VINS, c.Name, nil)
		}
		for _, g := range c.groups() {
			if g != c.Masters {
				add("workersGroup", g.ID, c.Name+"/"+g.Name, nil)
			}
			for _, node := range g.Nodes {
				add("compute", node.ID, c.Name+"/"+g.Name, nil)
			}
		}
	}
	return all
}

// refusal is an answer other than 200.
type refusal struct {
	status int
	text   string
}

func refuse(status int, format string, args ...any) *refusal {
	return &refusal{status, fmt.Sprintf(format, args...)}
}

// bare is an answer that is not JSON.
type bare string

type object = map[string]any

// handler answers a call with a value for JSON, with bare text, or with a *refusal.
type handler func(*params) any

// method is a call, with the names of its parameters.
type method struct {
	handle  handler
	accepts string
}

// ServeHTTP implements sandbox.Simulator.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, apiPath)
	m, mutates := s.writes()[name]
	if !mutates {
		m = s.reads()[name]
	}
	login := s.login(r.URL.Path)
	if login.handle != nil {
		name, m = "login", login
	}
	p, err := parse(r)
	s.sandbox.Serve(w, sandbox.Call{Action: "decort:" + name, Mutates: mutates}, func(w http.ResponseWriter) {
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case m.handle == nil || r.Method != http.MethodPost:
			http.Error(w, "no such method", http.StatusNotFound)
		case err != nil:
			respond(w, r, refuse(http.StatusBadRequest, "%v", err))
		case login.handle != nil:
			respond(w, r, m.handle(p))
		default:
			respond(w, r, s.answer(name, m, r, p))
		}
	}, fail)
}

func (s *Sim) answer(name string, m method, r *http.Request, p *params) any {
	if refused := s.authorize(r, p); refused != nil {
		return refused
	}
	s.requests = append(s.requests, Request{Method: name, Multipart: p.multipart, Values: p.values, Files: p.files})
	// The platform would ignore it, and so hide a misspelling.
	for key := range p.values {
		if key != "authkey" && !slices.Contains(strings.Fields(m.accepts), key) {
			return refuse(http.StatusBadRequest, "%s has no parameter %s", name, key)
		}
	}
	s.advance()
	answer := m.handle(p)
	if p.mistake != nil {
		return p.mistake
	}
	return answer
}

func respond(w http.ResponseWriter, r *http.Request, answer any) {
	status := http.StatusOK
	if refused, ok := answer.(*refusal); ok {
		if status, answer = refused.status, refused.text; status == http.StatusUnauthorized {
			answer = bare(refused.text)
		}
	}
	if text, ok := answer.(string); ok && !strings.Contains(r.Header.Get("Accept"), "json") {
		answer = bare(text)
	}
	if text, ok := answer.(bare); ok {
		w.Header().Set("Content-Type", "text/plain")
		w.WriteHeader(status)
		fmt.Fprint(w, text)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The client may have gone.
}

// fail writes an injected fault. A server's error is a web page.
func fail(w http.ResponseWriter, fault sandbox.Fault) {
	status, text := cmp.Or(fault.Status, http.StatusInternalServerError), cmp.Or(fault.Message, "Quote the reference 4711 to support.")
	if fault.Kind == sandbox.Throttle {
		status, text = http.StatusServiceUnavailable, "The platform is being upgraded."
	}
	if status >= http.StatusInternalServerError && status != http.StatusServiceUnavailable {
		w.Header().Set("Content-Type", "text/html")
		w.WriteHeader(status)
		fmt.Fprintf(w, "<html><head><style>h1{color:red}</style></head>\n<body><h1>%s</h1>\n<p>%s</p></body></html>",
			http.StatusText(status), html.EscapeString(text))
		return
	}
	respond(w, &http.Request{Header: http.Header{"Accept": {"application/json"}}}, &refusal{status, text})
}

func (s *Sim) newID() int {
	s.lastID++
	return s.lastID
}
