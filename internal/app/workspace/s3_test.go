package workspace_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/app/workspace"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/bucket"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

const (
	snapshotKey = "team/demo/state.json"
	wentOn      = "may begin a step: true saved: true"
	// shortLease is short enough to wait for, and long enough for a busy computer to renew.
	shortLease = "4s"
)

func TestS3OnMoto(t *testing.T) {
	onlyCredentials(t)
	moto := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: testenv.Moto(t, os.Environ())})
	// moto tests a write's condition and then writes, on many threads, so two racers can both pass. S3 does both at once.
	var writing sync.Mutex
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client that is paused halfway must not hold up the others.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		if r.Body = io.NopCloser(bytes.NewReader(body)); r.Method != http.MethodGet {
			writing.Lock()
			defer writing.Unlock()
		}
		moto.ServeHTTP(w, r.WithContext(t.Context()))
	}))
	t.Cleanup(front.Close)
	testS3(t, front.URL)
}

func testS3(t *testing.T, endpoint string) {
	t.Helper()
	var group sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *server){
		"shared and erased":        sharedAndErased,
		"cost of a write":          costOfAWrite,
		"lost replies":             lostReplies,
		"one of many gets it":      oneOfManyGetsTheLock,
		"killed holder":            killedHolder,
		"paused holder":            pausedHolder,
		"unlocked holder":          unlockedHolder,
		"damaged record":           damagedRecord,
		"renewed until S3 is gone": renewedUntilOutOfReach,
		"damaged and newer":        damagedAndNewer,
		"moved from the folder":    movedFromTheFolder,
		"no bucket":                noBucket,
	} {
		// They mostly wait, so they all run at once, whatever the number of cores.
		group.Go(func() { t.Run(name, func(t *testing.T) { test(t, newServer(t, endpoint)) }) })
	}
	group.Wait()
	t.Run("encrypted", func(t *testing.T) { newServer(t, endpoint).testEncryption(t) })
}

func sharedAndErased(t *testing.T, s *server) {
	ann, bob := newUser(t, s.settings("1m")), newUser(t, s.settings("1m"))
	bob.sees("")
	testenv.Must(t, change(t.Context(), ann.Workspace, func(_ context.Context, store *state.Store) error {
		testenv.Must(t, errors.Join(rows.Put(store, "a", "1"), rows.Put(store, "b", "2"), rows.Delete(store, "a")))
		before := s.objects()
		bob.sees("b")
		testenv.WantError(t, bob.put("c"), "s3://"+s.name+"/team/demo/", "`strake apply`", fmt.Sprint("process ", os.Getpid()), "the lease ends in")
		if len(before) != 5 || len(s.objects()) != 5 {
			t.Errorf("want a lock, a snapshot and three entries: %v", before)
		}
		return nil
	}))
	testenv.Must(t, bob.put("c"))
	if all := s.objects(); len(all) != 1 || !strings.Contains(all[snapshotKey], `{"row":{"b":"2","c":`) {
		t.Errorf("the bucket holds %v", all)
	}
	if _, err := os.Stat(ann.Folder.Path("state.json")); err == nil {
		t.Error("there is state in the folder too")
	}
	testenv.Must(t, change(t.Context(), ann.Workspace, func(_ context.Context, store *state.Store) error {
		return errors.Join(rows.Put(store, "d", ""), store.Erase())
	}))
	if all := s.objects(); len(all) != 0 {
		t.Errorf("the bucket holds %v", all)
	}
}

func costOfAWrite(t *testing.T, s *server) {
	testenv.Must(t, change(t.Context(), newUser(t, s.settings("1h")).Workspace, func(_ context.Context, store *state.Store) error {
		cost := func(key string) [2]int64 {
			calls, bytes := s.writes.Load(), s.sent.Load()
			testenv.Must(t, rows.Put(store, key, ""))
			return [2]int64{s.writes.Load() - calls, s.sent.Load() - bytes}
		}
		cost("a")
		small, many := cost("b"), map[string]string{}
		for i := range 5000 {
			many[fmt.Sprint("node-", i)] = ""
		}
		testenv.Must(t, rows.PutAll(store, many))
		if large := cost("c"); large != small || small[0] != 2 {
			t.Errorf("calls and bytes: %v with one row, and %v with 5,000", small, large)
		}
		return nil
	}))
}

func lostReplies(t *testing.T, s *server) {
	testenv.Must(t, newUser(t, s.settings("1h")).put("a"))
	var group sync.WaitGroup
	for n := range s.writes.Load() {
		group.Go(func() {
			t.Run(fmt.Sprint(n+1), func(t *testing.T) {
				s := newServer(t, *s.client.Options().BaseEndpoint)
				s.lose.Store(n + 1)
				ann := newUser(t, s.settings("1h"))
				testenv.Must(t, ann.put("a"))
				ann.sees("a")
				if all := s.objects(); len(all) != 1 {
					t.Errorf("the bucket holds %v", all)
				}
			})
		})
	}
	group.Wait()
}

func oneOfManyGetsTheLock(t *testing.T, s *server) {
	const racers = 8
	var tried, ended sync.WaitGroup
	var winners atomic.Int32
	tried.Add(racers)
	for range racers {
		u := newUser(t, s.settings("1m"))
		ended.Go(func() {
			done := sync.OnceFunc(tried.Done)
			defer done()
			err := u.WithLock(t.Context(), "strake apply", func(context.Context, *workspace.Locked) error {
				winners.Add(1)
				done()
				tried.Wait()
				return nil
			})
			if _, refused := errors.AsType[*bucket.LockedError](err); err != nil && !refused {
				t.Error(err)
			}
		})
	}
	if ended.Wait(); winners.Load() != 1 {
		t.Errorf("%d got the lock", winners.Load())
	}
}

func (u user) putOnceFree(key string) {
	u.t.Helper()
	testenv.Must(u.t, wait.Until(u.t.Context(), time.Minute, time.Second/2, func(context.Context) error { return u.put(key) }))
}

func holding(t *testing.T, s *server, lease string) apply {
	t.Helper()
	first := newUser(t, s.settings(lease)).start()
	fmt.Fprintln(first.in, "a")
	first.wants(t, wentOn)
	return first
}

func killedHolder(t *testing.T, s *server) {
	testenv.Must(t, holding(t, s, shortLease).Process.Kill())
	bob := newUser(t, s.settings("1h"))
	bob.putOnceFree("b")
	bob.sees("a b")
}

// stops resumes a run that has lost its lock, and checks that it does not touch the next holder's state.
func stops(t *testing.T, s *server, first apply, says, reason string) {
	t.Helper()
	before := s.objects()[snapshotKey]
	fmt.Fprintln(first.in, "late")
	testenv.Must(t, first.Process.Signal(syscall.SIGCONT))
	first.wants(t, says)
	testenv.Must(t, first.in.Close())
	first.wants(t, "has lost its lock on the state, and has stopped: "+reason)
	newUser(t, s.settings("1m")).sees("a b")
	if after := s.objects()[snapshotKey]; after != before {
		t.Errorf("the snapshot became %s", after)
	}
}

func pausedHolder(t *testing.T, s *server) {
	first := holding(t, s, shortLease)
	testenv.Must(t, first.Process.Signal(syscall.SIGSTOP))
	newUser(t, s.settings("1m")).putOnceFree("b")
	stops(t, s, first, "may begin a step: false saved: false", "its lease ran out")
}

func unlockedHolder(t *testing.T, s *server) {
	first, bob := holding(t, s, "1h"), newUser(t, s.settings("1m"))
	testenv.WantError(t, bob.Unlock(t.Context(), func(h *state.Holder) error { return errors.New(h.String()) }), fmt.Sprint(first.Process.Pid))
	testenv.WantError(t, bob.put("b"), "is locked")
	testenv.Must(t, bob.Unlock(t.Context(), func(*state.Holder) error { return nil }))
	testenv.Must(t, bob.put("b"))
	stops(t, s, first, "saved: false", "it was unlocked")
}

func damagedRecord(t *testing.T, s *server) {
	s.write("lock.json", `{"user":"an`)
	bob := newUser(t, s.settings("1h"))
	testenv.WantError(t, bob.put("b"), "cannot be read", "strake state unlock")
	testenv.Must(t, bob.Unlock(t.Context(), func(*state.Holder) error { return errors.New("there is nobody to ask about") }))
	testenv.Must(t, bob.put("b"))
}

func renewedUntilOutOfReach(t *testing.T, s *server) {
	err := change(t.Context(), newUser(t, s.settings(shortLease)).Workspace, func(ctx context.Context, _ *state.Store) error {
		// Twelve renewals take two leases.
		testenv.Must(t, wait.Until(ctx, time.Minute, wait.Interval, func(context.Context) error {
			if s.writes.Load() < 12 {
				return errors.New("too few renewals")
			}
			return nil
		}))
		testenv.WantError(t, newUser(t, s.settings("3s")).put("b"), "is locked")
		s.down.Store(true)
		<-ctx.Done()
		return nil
	})
	testenv.WantError(t, err, "its lease ran out")
}

func damagedAndNewer(t *testing.T, s *server) {
	ann := newUser(t, s.settings("1m"))
	for _, newer := range []string{`{"formatVersion":2,"journal":[]}`, `{"formatVersion":1,"journal":"j","snapshot":{"formatVersion":3}}`} {
		s.write("state.json", newer)
		testenv.WantError(t, ann.put("a"), "newer Strake")
		if all := s.objects(); !maps.Equal(all, map[string]string{snapshotKey: newer}) {
			t.Errorf("the bucket holds %v", all)
		}
	}
	s.write("state.json", "{half")
	testenv.WantError(t, ann.put("a"), "damaged", "strake state recover")
	testenv.Must(t, ann.WithLock(t.Context(), "strake state recover", func(_ context.Context, locked *workspace.Locked) error { return locked.SetAside() }))
	testenv.Must(t, ann.put("a"))
	if all := s.objects(); len(all) != 2 || !slices.Contains(slices.Collect(maps.Values(all)), "{half") {
		t.Errorf("the bucket holds %v", all)
	}
}

func movedFromTheFolder(t *testing.T, s *server) {
	ann := newUser(t, "")
	testenv.Must(t, ann.put("a"))
	ann = ann.with(s.settings("1m"))
	ann.sees("a")
	testenv.Must(t, ann.put())
	newUser(t, s.settings("1m")).sees("a")
	ann.with("").sees("")
}

func noBucket(t *testing.T, s *server) {
	ann := newUser(t, strings.Replace(s.settings("1m"), s.name, "misspelt", 1))
	_, err := ann.Read(t.Context())
	testenv.WantError(t, err, "there is no bucket misspelt")
	testenv.WantError(t, ann.put("a"), "there is no bucket misspelt")
}
