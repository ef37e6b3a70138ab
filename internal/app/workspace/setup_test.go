package workspace_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

const rows state.Table[string] = "row"

// TestMain lets the test binary stand in for an apply, which saves a row for each line that it is sent.
func TestMain(m *testing.M) {
	path := os.Getenv("APPLY_FILE")
	if path == "" {
		os.Exit(m.Run())
	}
	ctx := context.Background()
	w, err := open(ctx, path)
	if err == nil {
		err = change(ctx, w, func(ctx context.Context, store *state.Store) error {
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				fmt.Println("may begin a step:", ctx.Err() == nil, "saved:", rows.Put(store, lines.Text(), "") == nil)
			}
			return nil
		})
	}
	fmt.Println(err)
}

func open(ctx context.Context, path string) (*workspace.Workspace, error) {
	file, err := config.Load(path, []config.Rules{{Name: "local", Managed: true}})
	if err != nil {
		return nil, err
	}
	return workspace.Open(ctx, file, nil)
}

func change(ctx context.Context, w *workspace.Workspace, do func(context.Context, *state.Store) error) error {
	return w.WithLock(ctx, "strake apply", func(ctx context.Context, locked *workspace.Locked) error {
		draft, err := locked.Draft()
		if err == nil {
			_, err = draft.FollowFile()
		}
		if err == nil {
			err = draft.Save()
		}
		if err != nil {
			return err
		}
		return errors.Join(do(ctx, draft.Store), draft.Store.Close())
	})
}

// user is someone with a copy of the cluster file.
type user struct {
	*workspace.Workspace

	t    *testing.T
	path string
}

func newUser(t *testing.T, settings string) user {
	t.Helper()
	return user{t: t, path: filepath.Join(t.TempDir(), "cluster.yaml")}.with(settings)
}

// with rewrites the inside of the file's state section.
func (u user) with(settings string) user {
	u.t.Helper()
	text := "{apiVersion: strake/v1, kind: Cluster, name: demo, provider: {local: {}}, state: {" + settings + "}}"
	testenv.Must(u.t, os.WriteFile(u.path, []byte(text), 0o600))
	var err error
	u.Workspace, err = open(u.t.Context(), u.path)
	testenv.Must(u.t, err)
	return u
}

func (u user) put(keys ...string) error {
	return change(u.t.Context(), u.Workspace, func(_ context.Context, store *state.Store) error {
		for _, key := range keys {
			if err := rows.Put(store, key, "a planted secret"); err != nil {
				return err
			}
		}
		return nil
	})
}

func (u user) sees(want string) {
	u.t.Helper()
	store, err := u.Read(u.t.Context())
	testenv.Must(u.t, err)
	if got := strings.Join(rows.Keys(store), " "); got != want {
		u.t.Fatalf("the state has %q, want %q", got, want)
	}
}

// apply is another process that holds the lock.
type apply struct {
	*exec.Cmd

	in  io.WriteCloser
	out *bufio.Reader
}

func (u user) start() apply {
	u.t.Helper()
	a := apply{Cmd: exec.CommandContext(u.t.Context(), os.Args[0])}
	a.Env = append(os.Environ(), "APPLY_FILE="+u.path)
	var err error
	a.in, err = a.StdinPipe()
	testenv.Must(u.t, err)
	out, err := a.StdoutPipe()
	testenv.Must(u.t, err)
	testenv.Must(u.t, a.Start())
	u.t.Cleanup(func() { _ = a.Wait() })
	a.out = bufio.NewReader(out)
	return a
}

func (a apply) wants(t *testing.T, part string) {
	t.Helper()
	if line, _ := a.out.ReadString('\n'); !strings.Contains(line, part) {
		t.Fatalf("the other run said %q, want %q", line, part)
	}
}

// server is a bucket behind a proxy that can lose replies.
type server struct {
	t      *testing.T
	client *s3.Client
	name   string
	url    string
	// writes counts the requests that change something, and the reply to the one numbered lose is lost.
	writes, lose, sent atomic.Int64
	down               atomic.Bool
}

var buckets atomic.Int64

func newServer(t *testing.T, endpoint string) *server {
	t.Helper()
	settings, err := awsconfig.LoadDefaultConfig(t.Context(), awsconfig.WithRegion("us-east-1"))
	testenv.Must(t, err)
	s := &server{t: t, name: fmt.Sprint("bucket-", buckets.Add(1))}
	s.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.BaseEndpoint, o.UsePathStyle, o.DisableLogOutputChecksumValidationSkipped = &endpoint, true, true
	})
	_, err = s.client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: &s.name})
	testenv.Must(t, err)
	target, err := url.Parse(endpoint)
	testenv.Must(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.sent.Add(r.ContentLength)
		switch {
		case s.down.Load():
			w.WriteHeader(http.StatusBadRequest)
		case r.Method != http.MethodGet && s.writes.Add(1) == s.lose.Load():
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			forward.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	s.url = proxy.URL
	return s
}

func (s *server) settings(lease string) string {
	return fmt.Sprintf("s3: {bucket: %s, region: us-east-1, prefix: team/, endpoint: %q, lease: %s}", s.name, s.url, lease)
}

// objects reads the whole bucket directly, without Strake's code.
func (s *server) objects() map[string]string {
	s.t.Helper()
	list, err := s.client.ListObjectsV2(s.t.Context(), &s3.ListObjectsV2Input{Bucket: &s.name})
	testenv.Must(s.t, err)
	all := map[string]string{}
	for _, item := range list.Contents {
		out, err := s.client.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &s.name, Key: item.Key})
		testenv.Must(s.t, err)
		body, err := io.ReadAll(out.Body)
		testenv.Must(s.t, errors.Join(err, out.Body.Close()))
		all[aws.ToString(item.Key)] = string(body)
	}
	return all
}

func (s *server) write(name, body string) {
	s.t.Helper()
	_, err := s.client.PutObject(s.t.Context(), &s3.PutObjectInput{Bucket: &s.name, Key: new("team/demo/" + name), Body: strings.NewReader(body)})
	testenv.Must(s.t, err)
}

// onlyCredentials hides this computer's AWS configuration from the SDK.
func onlyCredentials(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "STRAKE_AGE_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	t.Setenv("AWS_ACCESS_KEY_ID", "testing")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "testing")
}
