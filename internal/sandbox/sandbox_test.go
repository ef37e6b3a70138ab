package sandbox

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
)

// toy is a cloud in which POST /toy/Make makes a thing.
type toy struct {
	*Sandbox

	t      *testing.T
	lock   sync.Mutex
	things []Resource
}

func (c *toy) Prefixes() []string { return []string{"/toy/"} }
func (c *toy) Env() []string      { return []string{"TOY_URL=" + c.URL, "TOY_TOKEN="} }

func (c *toy) Resources() []Resource {
	c.lock.Lock()
	defer c.lock.Unlock()
	return slices.Clone(c.things)
}

func (c *toy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := Call{Action: "toy:" + path.Base(r.URL.Path), Mutates: path.Base(r.URL.Path) == "Make"}
	c.Serve(w, call, func(w http.ResponseWriter) {
		c.lock.Lock()
		defer c.lock.Unlock()
		if call.Mutates {
			c.things = append(c.things, Resource{Kind: "toy:thing", ID: fmt.Sprint(len(c.things))})
		}
		fmt.Fprint(w, "done")
	}, func(w http.ResponseWriter, fault Fault) {
		http.Error(w, cmp.Or(fault.Code, string(fault.Kind)), cmp.Or(fault.Status, http.StatusServiceUnavailable))
	})
}

func newToy(t *testing.T) *toy {
	t.Helper()
	s, err := Start(t.Context(), Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { s.Close() })
	c := &toy{Sandbox: s, t: t}
	s.Add(c)
	return c
}

// expect sends "METHOD PATH BODY", and wants a reply that begins so, as "STATUS BODY" or "lost".
func (c *toy) expect(request, want string) {
	c.t.Helper()
	parts := strings.SplitN(request+" ", " ", 3)
	r, err := http.NewRequestWithContext(c.t.Context(), parts[0], c.URL+parts[1], strings.NewReader(parts[2]))
	testenv.Must(c.t, err)
	got := "lost"
	if response, err := http.DefaultClient.Do(r); err == nil {
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		got = fmt.Sprint(response.StatusCode, " ", string(body))
	}
	if !strings.HasPrefix(got, want) {
		c.t.Fatalf("%s: got %q, want %q", request, got, want)
	}
}

func TestALostReplyHasItsEffectAndARefusalNone(t *testing.T) {
	c := newToy(t)
	c.expect("GET /_sandbox/resources", "200 []")
	c.expect(`POST /_sandbox/faults {"kind": "lose", "mutating": true, "nth": 2}`, "200")
	c.expect("POST /toy/Make", "200 done")
	c.expect("POST /toy/List", "200 done")
	c.expect("POST /toy/Make", "lost")

	c.expect(`POST /_sandbox/faults {"kind": "throttle", "action": "Make", "times": 2}`, "200")
	c.expect(`POST /_sandbox/faults {"kind": "error", "action": "toy:List", "times": -1, "status": 403, "code": "Denied"}`, "200")
	for range 2 {
		c.expect("POST /toy/Make", "503 throttle")
		c.expect("POST /toy/List", "403 Denied")
	}
	c.expect("GET /_sandbox/resources", `200 [{"kind":"toy:thing","id":"0"},{"kind":"toy:thing","id":"1"}]`)
	c.expect("POST /toy/Make", "200 done")
	c.expect("DELETE /_sandbox/faults", "200")
	c.expect("POST /toy/List", "200 done")

	c.expect("GET /_sandbox/calls", `200 {"toy:List":4,"toy:Make":5}`)
	c.expect("GET /_sandbox/calls?mutating", `200 {"toy:Make":5}`)
	c.expect("DELETE /_sandbox/calls", "200")
	c.expect("GET /_sandbox/calls", "200 {}")
}

func TestBadFaultsAreRefusedWhole(t *testing.T) {
	c := newToy(t)
	for body, want := range map[string]string{
		`{}`:                                  "the kind of a fault is",
		`{"kind": "drop", "delayScale": 1}`:   "the kind of a fault is",
		`{"times": 3, "delayScale": 1}`:       "the kind of a fault is",
		`{"kind": "lose", "count": 1}`:        `json: unknown field "count"; a fault looks like`,
		`{"kind": "lose", "nth": -1}`:         "nth counts from 1",
		`{"kind": "lose", "code": "X"}`:       "status, code and message go with",
		`{"kind": "error", "status": 7}`:      "the status of an error",
		`{"kind": "lose", "listingLag": "2"}`: "listingLag is a duration",
		`{"delayScale": -1}`:                  "delayScale cannot",
	} {
		c.expect("POST /_sandbox/faults "+body, "400 "+want)
	}
	c.expect("POST /toy/Make", "200 done")
	if c.Delay(time.Hour) != 0 {
		t.Error("a refused request set the scale")
	}
}

func TestLagAndScale(t *testing.T) {
	c := newToy(t)
	c.expect(`POST /_sandbox/faults {"listingLag": "1h", "delayScale": 0.5}`, "200")
	if c.Listed(time.Now()) || !c.Listed(time.Now().Add(-2*time.Hour)) || c.Delay(time.Hour) != 30*time.Minute {
		t.Error("the lag or the scale is not in force")
	}
}

func TestEnvironLeavesNoWayToARealAccount(t *testing.T) {
	c := newToy(t)
	got := c.Environ([]string{"HOME=/h", "AWS_PROFILE=prod", "AWS_ENDPOINT_URL_EC2=x", "UPCLOUD_TOKEN=x", "DECORT_JWT=x", "TOY_TOKEN=x", "TOY_URL=x"})
	if want := []string{"HOME=/h", "STRAKE_SANDBOX_URL=" + c.URL, "AWS_EC2_METADATA_DISABLED=true", "TOY_URL=" + c.URL}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPublicAddressesAreUniqueAndNotRouted(t *testing.T) {
	c, seen := newToy(t), map[string]bool{Client: true, Outsider: true}
	for range 20_000 {
		address := c.PublicAddress()
		reserved := slices.ContainsFunc([]string{"203.0.113.0/24", "192.0.2.0/24", "198.18.0.0/15"}, func(prefix string) bool {
			return netip.MustParsePrefix(prefix).Contains(address)
		})
		if !reserved || seen[address.String()] {
			t.Fatalf("%s is routed, or taken", address)
		}
		seen[address.String()] = true
	}
}
