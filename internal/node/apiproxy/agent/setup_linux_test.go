package agent_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/strake-k8s/strake/internal/node/apiproxy/agent"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
	"github.com/strake-k8s/strake/internal/wait"
)

// TestMain lets the test's program stand for strake-node.
func TestMain(m *testing.M) {
	commands := map[string]func(context.Context, []string) error{"api-proxy": agent.Run, "take-over-haproxy": agent.TakeOverHAProxy}
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		sandboxed.Main(m, agent.Handlers)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := commands[os.Args[1]](ctx, os.Args[2:])
	if stop(); err != nil {
		log.Fatal(err)
	}
}

// apiServer answers with its name. At /echo it returns the request's body, line by line as that comes.
type apiServer struct {
	*httptest.Server
	readyz atomic.Int32
}

func newAPIServer(t *testing.T, name string, readyz int32) *apiServer {
	s := &apiServer{}
	s.readyz.Store(readyz)
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/readyz":
			w.WriteHeader(int(s.readyz.Load()))
		case "/echo":
			for lines := bufio.NewScanner(r.Body); http.NewResponseController(w).Flush() == nil && lines.Scan(); {
				fmt.Fprintln(w, lines.Text())
			}
		default:
			fmt.Fprint(w, name)
		}
	}))
	s.EnableHTTP2, s.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	s.StartTLS()
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

func (s *apiServer) address() netip.AddrPort {
	return netip.MustParseAddrPort(s.Listener.Addr().String())
}

// client has connections of its own. All test servers have the same certificate.
func (s *apiServer) client(keepAlive bool) *http.Client {
	transport := s.Client().Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives = !keepAlive
	return &http.Client{Transport: transport}
}

// unit runs the proxy as systemd would, with a file descriptor store. test/e2e has the real one.
type unit struct {
	t      *testing.T
	dir    string
	listen netip.AddrPort
	main   *exec.Cmd
	ready  chan struct{}

	mu    sync.Mutex
	store map[string]*os.File
}

func newUnit(t *testing.T, servers ...netip.AddrPort) *unit {
	u := &unit{t: t, dir: t.TempDir(), ready: make(chan struct{}, 1), store: map[string]*os.File{}}
	u.listen = netip.MustParseAddrPort(fmt.Sprint("127.0.0.1:", testenv.FreePort(t, "127.0.0.1")))
	u.configure(servers...)
	socket, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: u.path("notify")})
	testenv.Must(t, err)
	t.Cleanup(func() {
		socket.Close()
		u.mu.Lock()
		defer u.mu.Unlock()
		for _, file := range u.store {
			file.Close()
		}
	})
	go u.receive(socket)
	return u
}

func (u *unit) path(name string) string { return filepath.Join(u.dir, name) }

func (u *unit) configure(servers ...netip.AddrPort) {
	text, err := json.Marshal(agent.Config{Listen: u.listen, Servers: servers})
	testenv.Must(u.t, err)
	testenv.Must(u.t, os.WriteFile(u.path("config"), text, 0o600))
}

func (u *unit) receive(socket *net.UnixConn) {
	text, control := make([]byte, 1024), make([]byte, 1024)
	for {
		n, controlSize, _, _, err := socket.ReadMsgUnix(text, control)
		if err != nil {
			return
		}
		var file *os.File
		if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) > 0 {
			fds, _ := unix.ParseUnixRights(&messages[0])
			file = os.NewFile(uintptr(fds[0]), "stored")
		}
		kind, _, _ := strings.Cut(string(text[:n]), "=")
		_, name, _ := strings.Cut(string(text[:n]), "FDNAME=")
		u.mu.Lock()
		switch kind {
		case "READY":
			u.ready <- struct{}{}
		case "FDSTORE":
			u.store[name].Close()
			u.store[name] = file
		case "FDSTOREREMOVE":
			u.store[name].Close()
			delete(u.store, name)
		default:
			file.Close()
		}
		u.mu.Unlock()
	}
}

func (u *unit) command(name string) *exec.Cmd {
	command := exec.CommandContext(u.t.Context(), "sh", "-c", `LISTEN_PID=$$ exec "$@"`, "sh", os.Args[0], name, u.path("config"))
	command.Env, command.Stderr = []string{"NOTIFY_SOCKET=" + u.path("notify")}, u.t.Output()
	return command
}

func (u *unit) launch(command *exec.Cmd) {
	testenv.Must(u.t, command.Start())
	u.t.Cleanup(func() { _ = command.Wait() })
	u.main = command
}

func (u *unit) start() {
	u.t.Helper()
	command := u.command("api-proxy")
	u.mu.Lock()
	var names []string
	for name, file := range u.store {
		names, command.ExtraFiles = append(names, name), append(command.ExtraFiles, file)
	}
	command.Env = append(command.Env, fmt.Sprint("LISTEN_FDS=", len(names)), "LISTEN_FDNAMES="+strings.Join(names, ":"))
	u.launch(command)
	u.mu.Unlock()
	select {
	case <-u.ready:
	case <-time.After(time.Minute):
		u.t.Fatal("the proxy does not get ready")
	}
}

func (u *unit) execStop() *exec.Cmd {
	command := u.command("take-over-haproxy")
	command.Env = append(command.Env, fmt.Sprint("MAINPID=", u.main.Process.Pid))
	return command
}

func (u *unit) restart() {
	u.t.Helper()
	testenv.Must(u.t, u.execStop().Run())
	u.terminate()
	u.start()
}

// terminate signals the main process and its children, as systemd does after ExecStop.
func (u *unit) terminate() {
	pid := u.main.Process.Pid
	if u.main.SysProcAttr != nil {
		pid = -pid
	}
	_, _ = syscall.Kill(pid, syscall.SIGTERM), syscall.Kill(pid, syscall.SIGCONT)
	_ = u.main.Wait()
}

func (u *unit) url(path string) string { return "https://" + u.listen.String() + path }

// post is a request that no client repeats by itself.
func (u *unit) post(ctx context.Context, client *http.Client, path, body string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, u.url(path), io.NopCloser(strings.NewReader(body)))
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func (u *unit) onlyReaches(client *http.Client, want string) {
	u.t.Helper()
	testenv.Must(u.t, wait.Until(u.t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
		for range 6 {
			if got, err := u.post(ctx, client, "/", ""); err != nil || got != want {
				return fmt.Errorf("reached %q, want %s: %w", got, want, err)
			}
		}
		return nil
	}))
}

// watch opens a request that lasts, and returns a check that it still passes data both ways.
func (u *unit) watch(client *http.Client) (check func() error) {
	u.t.Helper()
	body, send := io.Pipe()
	u.t.Cleanup(func() { send.Close() })
	request, err := http.NewRequestWithContext(u.t.Context(), http.MethodPost, u.url("/echo"), body)
	testenv.Must(u.t, err)
	response, err := client.Do(request)
	testenv.Must(u.t, err)
	u.t.Cleanup(func() { response.Body.Close() })
	answers := bufio.NewReader(response.Body)
	return func() error {
		defer time.AfterFunc(30*time.Second, func() { response.Body.Close() }).Stop()
		fmt.Fprintln(send, "event")
		_, err := answers.ReadString('\n')
		return err
	}
}
