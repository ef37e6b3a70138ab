package agent_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
)

// losesNothing runs change under requests on new connections and on lasting ones, and with open watches.
func (u *unit) losesNothing(server *apiServer, change func()) {
	u.t.Helper()
	var watches []func() error
	for range 20 {
		watches = append(watches, u.watch(server.client(true)))
	}
	var clients sync.WaitGroup
	var done atomic.Bool
	var answered atomic.Int64
	defer clients.Wait()
	defer done.Store(true)
	for i := range 8 {
		client, body := server.client(i%2 == 0), strings.Repeat(fmt.Sprintf("%0999d\n", i), 1+10*i)
		clients.Go(func() {
			for !done.Load() {
				if got, err := u.post(u.t.Context(), client, "/echo", body); err != nil || got != body {
					u.t.Errorf("client %d got %d of %d bytes: %v", i, len(got), len(body), err)
					return
				}
				answered.Add(1)
			}
		})
	}
	awaitAnswers := func() {
		for goal := answered.Load() + 100; answered.Load() < goal && !u.t.Failed(); {
			time.Sleep(10 * time.Millisecond)
		}
	}
	awaitAnswers()
	change()
	awaitAnswers()
	for i, watch := range watches {
		if err := watch(); err != nil {
			u.t.Errorf("watch %d: %v", i, err)
		}
	}
}

func TestARestartLosesNoRequest(t *testing.T) {
	a, b := newAPIServer(t, "a", http.StatusOK), newAPIServer(t, "b", http.StatusOK)
	u := newUnit(t, a.address(), b.address())
	u.start()
	u.losesNothing(a, func() {
		for range 5 {
			u.restart()
			time.Sleep(100 * time.Millisecond)
		}
	})
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.store) != 1 {
		t.Errorf("systemd holds %d sockets, want only the listener", len(u.store))
	}
}

func TestConnectionsWaitWhileACrashedProxyRestarts(t *testing.T) {
	a := newAPIServer(t, "a", http.StatusOK)
	u := newUnit(t, a.address())
	u.start()
	testenv.Must(t, u.main.Process.Kill())
	_ = u.main.Wait()
	result := make(chan error)
	go func() {
		_, err := u.post(t.Context(), a.client(false), "/", "")
		result <- err
	}()
	time.Sleep(200 * time.Millisecond)
	u.start()
	testenv.Must(t, <-result)
}

// haproxyConfig is what earlier releases wrote.
const haproxyConfig = `global
  maxconn 2000
  nbthread 1
  user nobody
  group nogroup
  hard-stop-after 30s

listen api
  bind %s
  mode tcp
  timeout connect 1s
  timeout check 3s
  timeout client 4h
  timeout server 4h
  retries 5
  option redispatch 1
  option tcpka
  option allbackups
  option httpchk GET /readyz
  http-check expect status 200,401
  server ready-0 %[2]s check check-ssl verify none inter 1s fastinter 500ms rise 1 fall 2 on-marked-down shutdown-sessions
  server any-0 %[2]s backup
`

func withHAProxy(t *testing.T) (*unit, *apiServer) {
	testenv.Root(t)
	server := newAPIServer(t, "a", http.StatusOK)
	u := newUnit(t, server.address())
	testenv.Must(t, os.WriteFile(u.path("haproxy.cfg"), fmt.Appendf(nil, haproxyConfig, u.listen, server.address()), 0o600))
	haproxy := exec.CommandContext(t.Context(), testenv.Program(t, "haproxy"), "-W", "-db", "-f", u.path("haproxy.cfg"))
	haproxy.Stderr, haproxy.SysProcAttr = t.Output(), &syscall.SysProcAttr{Setpgid: true}
	haproxy.Cancel = func() error { return syscall.Kill(-haproxy.Process.Pid, syscall.SIGKILL) }
	u.launch(haproxy)
	u.onlyReaches(server.client(false), "a")
	return u, server
}

func TestTakingOverFromHAProxyLosesNoRequest(t *testing.T) {
	u, server := withHAProxy(t)
	// After a reload, an old worker still has connections.
	early := u.watch(server.client(true))
	testenv.Must(t, u.main.Process.Signal(syscall.SIGUSR2))
	time.Sleep(time.Second)
	u.losesNothing(server, u.restart)
	testenv.Must(t, early())
}

func TestTheProxyStartsWheneverTheTakeOverIsKilled(t *testing.T) {
	for _, stored := range []int{0, 1, 2} {
		t.Run(fmt.Sprint("with ", stored, " sockets stored"), func(t *testing.T) {
			u, server := withHAProxy(t)
			for range 20 {
				u.watch(server.client(true))
			}
			takeOver := u.execStop()
			testenv.Must(t, takeOver.Start())
			for have, deadline := 0, time.Now().Add(time.Minute); have < stored && time.Now().Before(deadline); {
				u.mu.Lock()
				have = len(u.store)
				u.mu.Unlock()
			}
			testenv.Must(t, takeOver.Process.Kill())
			_ = takeOver.Wait()
			u.terminate()
			u.start()
			if got, err := u.post(t.Context(), server.client(false), "/", ""); got != "a" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	}
}
