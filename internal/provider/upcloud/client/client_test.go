package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
)

func serve(t *testing.T, handle http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return New(Options{URL: server.URL + "/1.3/", Username: "u", Password: "p", Backoff: time.Millisecond})
}

func TestPaging(t *testing.T) {
	for _, total := range []int{0, 99, 100, 250} {
		balancers, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			offset, _ := strconv.Atoi(r.FormValue("offset"))
			limit, _ := strconv.Atoi(r.FormValue("limit"))
			var page []string
			for i := offset; i < min(total, offset+limit) && r.URL.Path == "/1.3/load-balancer"; i++ {
				page = append(page, fmt.Sprintf(`{"name": "%d"}`, i))
			}
			fmt.Fprintf(w, "[%s]", strings.Join(page, ","))
		}).Balancers(t.Context())
		if err != nil || len(balancers) != total || total > 0 && balancers[total-1].Name != strconv.Itoa(total-1) {
			t.Errorf("of %d, got %d: %v", total, len(balancers), err)
		}
	}
}

func TestOnlyWhatIsHarmlessIsRepeated(t *testing.T) {
	const lost = 0
	for _, c := range []struct {
		method    string
		status    int
		calls     int32
		uncertain bool
	}{
		{"GET", 503, 3, false}, {"GET", lost, 3, false}, {"PUT", 429, 3, false}, {"GET", 409, 1, false},
		{"POST", 429, 3, false}, {"POST", 503, 1, true}, {"POST", lost, 1, true},
	} {
		var calls atomic.Int32
		err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			switch {
			case calls.Add(1) > 2:
			case c.status == lost:
				panic(http.ErrAbortHandler)
			default:
				http.Error(w, "<html>", c.status)
			}
		}).do(t.Context(), c.method, "/server", nil)
		if calls.Load() != c.calls || Uncertain(err) != c.uncertain || (err == nil) != (c.calls == 3) {
			t.Errorf("%+v: %d calls ended with %v", c, calls.Load(), err)
		}
	}
}

func TestValidationErrorNamesTheField(t *testing.T) {
	_, err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"type": "https://example.com/errors#ERROR_INVALID_REQUEST", "title": "Validation error.",
			"invalid_params": [{"name": "frontends.0.port", "reason": "It is too high."}]}`, http.StatusBadRequest)
	}).CreateBalancer(t.Context(), Balancer{})
	testenv.WantError(t, err, "frontends.0.port: It is too high.", "400 INVALID_REQUEST, from POST /load-balancer")
}

// Something other than the API must not pass for an empty account, or for a deletion.
func TestUnexpectedReplies(t *testing.T) {
	_, err := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{}") }).Servers(t.Context())
	testenv.WantError(t, err, "it has no servers")
	testenv.WantError(t, serve(t, http.NotFound).DeleteServer(t.Context(), "00"), "404")
}
