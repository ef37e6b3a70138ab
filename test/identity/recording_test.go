package identity

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

// recording is what a released Strake did to a simulator, and the states that it left. Played back, it gives the very
// same objects, since the simulator is fed the random bytes that it drew for their ids.
type recording struct {
	// URL is the sandbox's, and Created the time of creation that DECORT reported. A state holds both.
	URL      string            `json:"url"`
	Created  string            `json:"created,omitempty"`
	Requests []request         `json:"requests"`
	States   map[string]string `json:"states"`
}

type request struct {
	Method string            `json:"method"`
	Path   string            `json:"path"`
	Header map[string]string `json:"header,omitempty"`
	Body   string            `json:"body,omitempty"`
	// Scope is the region and the service of AWS's signature.
	Scope  []string `json:"scope,omitempty"`
	Random [][]byte `json:"random,omitempty"`
	Status int      `json:"status"`
}

var (
	signatureScope = regexp.MustCompile(`Credential=[^/]+/\d+/([^/]+)/([^/]+)/`)
	createdTime    = regexp.MustCompile(`"createdTime":\s*(\d+)`)
)

// entropy stands in for crypto/rand's source. It hands out the planned draws of each size first, and notes all.
type entropy struct {
	source io.Reader

	mu             sync.Mutex
	planned, drawn [][]byte
}

func interceptEntropy(t *testing.T) *entropy {
	e := &entropy{source: rand.Reader}
	rand.Reader = e
	t.Cleanup(func() { rand.Reader = e.source })
	return e
}

func (e *entropy) Read(into []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if i := slices.IndexFunc(e.planned, func(draw []byte) bool { return len(draw) == len(into) }); i >= 0 {
		copy(into, e.planned[i])
		e.planned = slices.Delete(e.planned, i, i+1)
	} else if _, err := io.ReadFull(e.source, into); err != nil {
		return 0, err
	}
	e.drawn = append(e.drawn, bytes.Clone(into))
	return len(into), nil
}

// plan sets the next draws, and returns those since the last call.
func (e *entropy) plan(draws [][]byte) (drawn [][]byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	drawn, e.drawn, e.planned = e.drawn, nil, slices.Clone(draws)
	return drawn
}

// recorder passes requests on to the simulators one at a time, so that each draw belongs to one request.
type recorder struct {
	entropy *entropy

	mu sync.Mutex
	recording
}

type recorded struct {
	sandbox.Simulator
	*recorder
}

func (r recorded) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	body, _ := io.ReadAll(in.Body)
	in.Body = io.NopCloser(bytes.NewReader(body))
	one := request{Method: in.Method, Path: in.URL.RequestURI(), Header: map[string]string{}, Body: string(body)}
	for _, name := range []string{"Content-Type", "X-Amz-Target"} {
		if value := in.Header.Get(name); value != "" {
			one.Header[name] = value
		}
	}
	if scope := signatureScope.FindStringSubmatch(in.Header.Get("Authorization")); scope != nil {
		one.Scope = scope[1:]
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	reply := httptest.NewRecorder()
	r.Simulator.ServeHTTP(reply, in)
	one.Status, one.Random = reply.Code, r.entropy.plan(nil)
	r.Requests = append(r.Requests, one)
	if created := createdTime.FindSubmatch(reply.Body.Bytes()); created != nil {
		r.Created = string(created[1])
	}
	for name, values := range reply.Header() {
		w.Header()[name] = values
	}
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w) // The client has gone.
}

func (r *recording) write(t *testing.T, path string) {
	t.Helper()
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	testenv.Must(t, json.NewEncoder(writer).Encode(r))
	testenv.Must(t, writer.Close())
	testenv.Must(t, os.WriteFile(path, packed.Bytes(), 0o644))
}

// playBack makes a recording's objects in the account, and returns its states as they would be here.
func (a *account) playBack(path string) map[string]string {
	t := a.t
	t.Helper()
	packed, err := os.ReadFile(path)
	testenv.Must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	testenv.Must(t, err)
	var r recording
	testenv.Must(t, json.NewDecoder(reader).Decode(&r))

	token, created := a.decort.Token(time.Hour), r.Created
	source := interceptEntropy(t)
	for _, one := range r.Requests {
		one.Body = strings.ReplaceAll(one.Body, r.URL, a.URL)
		// What the recorded run waited for may take a moment longer here.
		testenv.Must(t, wait.Until(t.Context(), 10*time.Second, 10*time.Millisecond, func(ctx context.Context) error {
			source.plan(one.Random)
			reply, err := a.send(ctx, one, token)
			if match := createdTime.FindSubmatch(reply); match != nil {
				created = string(match[1])
			}
			return err
		}))
	}
	source.plan(nil)
	for name, state := range r.States {
		r.States[name] = strings.NewReplacer(r.URL, a.URL, `"created":`+r.Created, `"created":`+created).Replace(state)
	}
	return r.States
}

func (a *account) send(ctx context.Context, one request, token string) ([]byte, error) {
	out, err := http.NewRequestWithContext(ctx, one.Method, a.URL+one.Path, strings.NewReader(one.Body))
	if err != nil {
		return nil, err
	}
	for name, value := range one.Header {
		out.Header.Set(name, value)
	}
	switch {
	case one.Scope != nil:
		keys := sdk.Credentials{AccessKeyID: awssim.AccessKey, SecretAccessKey: awssim.SecretKey}
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte(one.Body)))
		if err := signer.NewSigner().SignHTTP(ctx, keys, out, digest, one.Scope[1], one.Scope[0], time.Now()); err != nil {
			return nil, err
		}
	case strings.HasPrefix(one.Path, "/1.3/"):
		out.SetBasicAuth(upcloudsim.Username, upcloudsim.Password)
	default:
		out.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(out)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode >= 400 && one.Status < 400 {
		err = fmt.Errorf("%s %s %.200s: %s: %s", one.Method, one.Path, one.Body, reply.Status, body)
	}
	return body, err
}
