package awssim

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// Protocol is how a service's requests and replies are written.
type Protocol int

// The protocols. A handler of the first two reads Call.Params and returns XML or a struct with xml tags; one of the
// next two uses Call.Decode and returns anything that encodes as JSON.
const (
	Query    Protocol = iota // IAM, STS, ELB, Auto Scaling
	EC2Query                 // EC2
	JSON                     // SSM, SQS, EventBridge: the action is in X-Amz-Target
	RESTJSON                 // EKS: the action follows from Action.Route
	RESTXML                  // S3
)

// Service is one API.
type Service struct {
	// Name is the one in signatures and in IAM actions: "eks", "autoscaling", "sqs", "events".
	Name     string
	Protocol Protocol
	// Actions that begin with Describe, Get, Head or List count as reads.
	Actions map[string]Action
	// Versions holds the actions of a query service's other APIs, by the Version that their requests name.
	Versions map[string]map[string]Action
	// Access, if set, returns the permissions that a call needs. Otherwise it needs its own action on "*".
	Access func(*Call) []Access
	// Resources, if set, returns the live objects that clients made. It runs under the lock.
	Resources func() []sandbox.Resource

	routes *http.ServeMux
}

// Action is one operation.
type Action struct {
	// Do runs under the lock. It returns the reply, which may be nil, or an error from Errorf.
	Do func(*Call) (any, error)
	// Needs names the required parameters of a query service, with spaces between.
	Needs string
	// Route is a RESTJSON action's pattern, as for http.ServeMux: "GET /clusters/{name}".
	Route string

	makes string // the kinds of EC2 resource that it creates
}

// Call is a request that is authenticated and allowed.
type Call struct {
	// Region is the one in the signature. Its Sim is the account.
	*Region

	Action  string
	Caller  Caller
	Params  *Params
	Request *http.Request
	Body    []byte

	// internal marks AWS's own calls, which see new objects at once.
	internal bool
}

// Decode reads a JSON request.
func (c *Call) Decode(into any) error {
	if len(c.Body) == 0 {
		return nil
	}
	if err := json.Unmarshal(c.Body, into); err != nil {
		return refuse("SerializationException", "%v", err)
	}
	return nil
}

// Add puts a service behind the endpoint.
func (sim *Sim) Add(service Service) {
	service.routes = http.NewServeMux()
	for name, action := range service.Actions {
		if action.Route != "" {
			service.routes.HandleFunc(action.Route, func(_ http.ResponseWriter, r *http.Request) {
				if call := r.Context().Value(callKey{}).(*Call); call.Request.Method == r.Method {
					call.Action, call.Request = name, r
				}
			})
		}
	}
	sim.Do(func() { sim.services[service.Name] = &service })
}

func (s *Service) action(name string, params *Params) Action {
	if other, ok := s.Versions[params.Str("Version")]; ok {
		return other[name]
	}
	return s.Actions[name]
}

type callKey struct{}

// discardResponse takes what the router writes when it finds no route.
type discardResponse struct{ io.Writer }

func (discardResponse) Header() http.Header { return http.Header{} }
func (discardResponse) WriteHeader(int)     {}

// read finds out which action a request asks for.
func (s *Service) read(r *http.Request, body []byte) *Call {
	call := &Call{Request: r, Body: body}
	switch s.Protocol {
	case Query, EC2Query:
		form, _ := url.ParseQuery(cmp.Or(string(body), r.URL.RawQuery)) // What is malformed is then missing.
		call.Params, call.Action = NewParams(form), form.Get("Action")
	case JSON:
		_, call.Action, _ = strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	case RESTJSON:
		s.routes.ServeHTTP(discardResponse{io.Discard}, r.WithContext(context.WithValue(r.Context(), callKey{}, call)))
	case RESTXML:
		call.Action = s3Action(r)
	}
	return call
}

func mutates(action string) bool {
	return !slices.ContainsFunc([]string{"Describe", "Get", "Head", "List", "AssumeRole"},
		func(verb string) bool { return strings.HasPrefix(action, verb) })
}

func (sim *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := UUID()
	w.Header().Set("X-Amzn-Requestid", id)
	body, err := io.ReadAll(r.Body)
	signed, ok := readSignature(r)
	sim.mu.Lock()
	service := sim.services[signed.service]
	sim.mu.Unlock()
	switch {
	case err != nil:
		return // The client went before it had asked.
	case !ok:
		Query.encodeError(Errorf(http.StatusForbidden, "MissingAuthenticationToken", "Request is missing Authentication Token"), id).write(w)
		return
	case service == nil:
		Query.encodeError(refuse("InvalidAction", "The sandbox does not simulate the service %s", signed.service), id).write(w)
		return
	}
	call := service.read(r, body)
	act := func(w http.ResponseWriter) {
		var reply Raw
		sim.Do(func() { reply, err = sim.answer(service, call, signed.region) })
		if err != nil {
			reply = service.Protocol.encodeError(err, id)
		}
		reply.write(w)
	}
	fail := func(w http.ResponseWriter, fault sandbox.Fault) {
		service.Protocol.encodeError(service.injected(fault), id).write(w)
	}
	sim.Sandbox.Serve(w, sandbox.Call{Action: service.Name + ":" + call.Action, Mutates: mutates(call.Action)}, act, fail)
}

func (s *Service) injected(fault sandbox.Fault) error {
	if fault.Kind == sandbox.Throttle {
		return s.throttled()
	}
	if fault.Code != "" {
		fault.Status = cmp.Or(fault.Status, http.StatusBadRequest)
	}
	return Errorf(cmp.Or(fault.Status, http.StatusInternalServerError), cmp.Or(fault.Code, "InternalError"),
		"%s", cmp.Or(fault.Message, "An internal error has occurred"))
}

func (sim *Sim) answer(service *Service, call *Call, region string) (reply Raw, err error) {
	if call.Caller, err = sim.Authenticate(call.Request, call.Body); err != nil {
		return reply, err
	}
	if call.Region = sim.Region(region); call.Region == nil {
		return reply, Errorf(http.StatusForbidden, "SignatureDoesNotMatch", "Credential should be scoped to a valid region, not '%s'.", region)
	}
	action := service.action(call.Action, call.Params)
	if action.Do == nil {
		return reply, refuse("InvalidAction", "The sandbox does not simulate %s:%s (%s %s)", service.Name, call.Action, call.Request.Method, call.Request.URL.Path)
	}
	if !call.withinRate(service.Name) {
		return reply, service.throttled()
	}
	if err := call.authorize(service); err != nil {
		return reply, err
	}
	result, err := call.run(service, action)
	if err != nil {
		return reply, err
	}
	return service.Protocol.encode(call.Action, result)
}

func (c *Call) run(service *Service, action Action) (any, error) {
	for name := range strings.FieldsSeq(action.Needs) {
		if p := c.Params.At(name); p != nil && (p.value != "" || p.kids != nil) {
			continue
		}
		if service.Protocol == EC2Query {
			return nil, missing(name)
		}
		return nil, refuse("ValidationError", "1 validation error detected: Value null at '%s' failed to satisfy constraint: Member must not be null", name)
	}
	if service.Protocol == EC2Query {
		return c.runEC2(action)
	}
	return action.Do(c)
}

// Invoke carries out a query action for AWS itself: with the service's rules, but with no permissions, rate limit,
// lag or faults. It needs the lock.
func (r *Region) Invoke(service, action string, params *Params) (any, error) {
	call := &Call{Region: r, Action: action, Params: params, internal: true}
	return call.run(r.services[service], r.services[service].action(action, params))
}
