package agent_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/wait"
)

func TestTheProxyFollowsReadiness(t *testing.T) {
	a, b := newAPIServer(t, "a", http.StatusOK), newAPIServer(t, "b", http.StatusInternalServerError)
	u, client := newUnit(t, a.address(), b.address()), a.client(false)
	u.start()
	u.onlyReaches(client, "a")
	watch := u.watch(a.client(true))
	testenv.Must(t, watch())

	b.readyz.Store(http.StatusUnauthorized)
	a.readyz.Store(http.StatusInternalServerError)
	u.onlyReaches(client, "b")
	if watch() == nil {
		t.Error("a watch stays with a server that is down")
	}

	// With none ready, the one that listens gets all.
	b.Close()
	u.onlyReaches(client, "a")
}

func TestAClientLeavesAServerThatWasNeverReadyOnceAnotherIs(t *testing.T) {
	a, b := newAPIServer(t, "a", http.StatusInternalServerError), newAPIServer(t, "b", http.StatusOK)
	u := newUnit(t, a.address())
	u.start()
	// By then the server has been found down, which closes its connections once.
	time.Sleep(2 * time.Second)
	watch := u.watch(a.client(true))
	testenv.Must(t, watch())

	u.configure(a.address(), b.address())
	testenv.Must(t, u.main.Process.Signal(syscall.SIGHUP))
	testenv.Must(t, wait.Until(t.Context(), time.Minute, wait.Interval, func(context.Context) error {
		if watch() == nil {
			return errors.New("a watch stays with a server that is not ready")
		}
		return nil
	}))
}

func TestAServerThatRefusesCostsNoRequest(t *testing.T) {
	a, b := newAPIServer(t, "a", http.StatusOK), newAPIServer(t, "b", http.StatusOK)
	u, client := newUnit(t, a.address(), b.address()), a.client(false)
	u.start()
	reached := map[string]bool{}
	testenv.Must(t, wait.Until(t.Context(), time.Minute, wait.Interval, func(ctx context.Context) error {
		name, err := u.post(ctx, client, "/", "")
		if reached[name] = true; !reached["a"] || !reached["b"] {
			return errors.Join(errors.New("the servers do not take turns"), err)
		}
		return nil
	}))
	a.Close()
	for range 10 {
		if got, err := u.post(t.Context(), client, "/", ""); got != "b" {
			t.Fatalf("reached %q: %v", got, err)
		}
	}
}

func TestAReloadChangesTheServersAndKeepsConnections(t *testing.T) {
	a, b := newAPIServer(t, "a", http.StatusOK), newAPIServer(t, "b", http.StatusOK)
	u, client := newUnit(t, a.address()), a.client(false)
	u.start()
	watch := u.watch(a.client(true))

	testenv.Must(t, errors.Join(os.WriteFile(u.path("config"), []byte("{"), 0o600), u.main.Process.Signal(syscall.SIGHUP)))
	u.onlyReaches(client, "a")

	u.configure(b.address())
	testenv.Must(t, u.main.Process.Signal(syscall.SIGHUP))
	u.onlyReaches(client, "b")
	testenv.Must(t, watch())
}

func TestAHalfClosedConnectionGetsItsAnswerAcrossARestart(t *testing.T) {
	ended, answer := make(chan struct{}), make(chan struct{})
	server := testenv.Serve(t, func(conn net.Conn) {
		// Health checks come here too.
		if text, _ := io.ReadAll(conn); string(text) == "question" {
			close(ended)
			<-answer
			_, _ = io.WriteString(conn, "answer")
		}
	})
	u := newUnit(t, server.AddrPort())
	u.start()
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(u.listen))
	testenv.Must(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "question")
	testenv.Must(t, errors.Join(err, conn.CloseWrite(), conn.SetDeadline(time.Now().Add(time.Minute))))
	<-ended
	u.restart()
	close(answer)
	if got, err := io.ReadAll(conn); string(got) != "answer" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
