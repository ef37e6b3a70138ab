package ekssim

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

// request is one call, in the region that it was signed for.
type request struct {
	*region

	caller awssim.Caller
	body   []byte
	query  url.Values
	// path returns a part of a REST call's path by its name.
	path func(name string) string
	// params are those of an Auto Scaling call.
	params *awssim.Params
}

// reply is a JSON object.
type reply map[string]any

// decode refuses a field that the simulator does not model, so that none is accepted and ignored.
func (r *request) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return refusal("SerializationException", "the simulator cannot read this request: %v", err)
	}
	return nil
}

func refusal(code, format string, args ...any) error {
	return awssim.Errorf(http.StatusBadRequest, code, format, args...)
}

func invalid(format string, args ...any) error {
	return refusal("InvalidParameterException", format, args...)
}

func wrongState(format string, args ...any) error {
	return refusal("InvalidRequestException", format, args...)
}

func exceeded(message string) error {
	return refusal("ResourceLimitExceededException", "%s", message)
}

func notFound(format string, args ...any) error {
	return awssim.Errorf(http.StatusNotFound, "ResourceNotFoundException", format, args...)
}

func inUse(format string, args ...any) error {
	return awssim.Errorf(http.StatusConflict, "ResourceInUseException", format, args...)
}

// token is embedded in the input of each call that takes one.
type token struct {
	ClientRequestToken string `json:"clientRequestToken,omitempty"`
}

// replay is what a call with a client token was sent and answered.
type replay struct {
	body   string
	answer any
}

// once answers a repeated client token as it did the first time, even if what it made is gone since.
func (r *request) once(action string, handle handler) (any, error) {
	var t token
	if json.Unmarshal(r.body, &t) != nil || t.ClientRequestToken == "" {
		return handle(r)
	}
	if n := len(t.ClientRequestToken); n < 33 || n > 126 {
		return nil, invalid("The client request token parameter must be between 33 and 126 characters.")
	}
	key := strings.Join([]string{action, r.path("cluster"), r.path("name"), t.ClientRequestToken}, "\n")
	if first, seen := r.replays[key]; seen {
		if first.body != string(r.body) {
			return nil, invalid("The client request token was already used with different parameters.")
		}
		return first.answer, nil
	}
	answer, err := handle(r)
	if err != nil {
		return nil, err
	}
	frozen, err := json.Marshal(answer)
	r.replays[key] = replay{string(r.body), json.RawMessage(frozen)}
	return json.RawMessage(frozen), err
}

// page returns the items from a token on, and the token for the rest.
func page[T any](s *Sim, items []T, from string, asked int) ([]T, string, error) {
	start := 0
	if from != "" {
		text, _ := base64.RawURLEncoding.DecodeString(from)
		var err error
		if start, err = strconv.Atoi(string(text)); err != nil || start < 0 {
			return nil, "", invalid("The next token is not valid.")
		}
	}
	if asked < 0 || asked > 100 {
		return nil, "", invalid("The number of results must be from 1 to 100.")
	}
	start = min(start, len(items))
	end := min(start+min(cmp.Or(asked, 100), s.pageSize), len(items))
	next := ""
	if end < len(items) {
		next = base64.RawURLEncoding.EncodeToString([]byte(strconv.Itoa(end)))
	}
	return append([]T{}, items[start:end]...), next, nil
}

// list answers one of EKS's listings.
func list[T any](r *request, key string, items []T) (any, error) {
	asked, _ := strconv.Atoi(r.query.Get("maxResults"))
	some, next, err := page(r.Sim, items, r.query.Get("nextToken"), asked)
	answer := reply{key: some}
	if next != "" {
		answer["nextToken"] = next
	}
	return answer, err
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func values[V any](m map[string]V) []V {
	all := make([]V, 0, len(m))
	for _, key := range keys(m) {
		all = append(all, m[key])
	}
	return all
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func (r *region) arn(service string, resource ...string) string {
	return fmt.Sprintf("arn:aws:%s:%s:%s:%s", service, r.name, awssim.Account, strings.Join(resource, "/"))
}
