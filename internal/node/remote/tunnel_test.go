package remote

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestTunnelCarriesHTTP(t *testing.T) {
	t.Parallel()
	network := new(sshd.Network)
	conn := open(t, Options{Dial: network.Dial}, targetOf(sshd.Start(t, sshd.Options{}), "root"))
	body := strings.Repeat("0123456789", 500_000)
	for _, h2 := range []bool{false, true} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			got, _ := io.ReadAll(r.Body)
			_, _ = w.Write(got)
		}))
		server.EnableHTTP2 = h2
		server.StartTLS()
		t.Cleanup(server.Close)
		client := server.Client()
		client.Transport.(*http.Transport).DialContext = conn.Dial
		for range 2 {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL, strings.NewReader(body))
			testenv.Must(t, err)
			response, err := client.Do(request)
			testenv.Must(t, err)
			got, err := io.ReadAll(response.Body)
			testenv.Must(t, errors.Join(err, response.Body.Close()))
			equal(t, string(got) == body, true)
			equal(t, response.ProtoMajor == 2, h2)
			client.CloseIdleConnections()
			network.Cut()
		}
		equal(t, network.Dials(server.Listener.Addr().String()), 0)
	}
}

func TestTunnelHasDeadlinesAndEnds(t *testing.T) {
	t.Parallel()
	conn := open(t, Options{}, targetOf(sshd.Start(t, sshd.Options{}), "root"))
	heard := make(chan string)
	tunnel, err := conn.Dial(t.Context(), "tcp", listen(t, func(c net.Conn) {
		all, _ := io.ReadAll(c)
		heard <- string(all)
	}))
	testenv.Must(t, err)
	testenv.Must(t, tunnel.SetReadDeadline(time.Now().Add(10*time.Millisecond)))
	_, err = tunnel.Read(make([]byte, 1))
	equal(t, errors.Is(err, os.ErrDeadlineExceeded), true)
	_, err = io.WriteString(tunnel, "last words")
	testenv.Must(t, errors.Join(err, tunnel.Close()))
	equal(t, <-heard, "last words")

	closed := fmt.Sprintf("127.0.0.1:%d", testenv.FreePort(t, "127.0.0.1"))
	_, err = conn.Dial(t.Context(), "tcp", closed)
	testenv.WantError(t, err, "node1 cannot connect to "+closed, "refused")
	isNot[*UnreachableError](t, err)
}

func TestForbiddenForwardingIsNamed(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"AllowTcpForwarding no", "DisableForwarding yes", "PermitOpen none"} {
		server := sshd.Start(t, sshd.Options{Config: []string{line}})
		conn := open(t, Options{}, targetOf(server, "root"))
		_, err := conn.Dial(t.Context(), "tcp", server.Address())
		is[*ForwardingError](t, err)
		testenv.WantError(t, err, "sshd on node1 forbids forwarding", "AllowTcpForwarding")
	}
}

func TestBastionFailuresAreToldFromTheMachines(t *testing.T) {
	t.Parallel()
	bastion, server := sshd.Start(t, sshd.Options{}), sshd.Start(t, sshd.Options{})
	network := new(sshd.Network)
	jump := targetOf(bastion, sshd.NoLogin)
	jump.Name = "the bastion"
	target := targetOf(server, "root")
	target.Via = open(t, Options{Dial: network.Dial}, jump)
	conn := open(t, Options{Dial: network.Dial}, target)

	_, err := conn.Run(t.Context(), Command{Script: "echo; sleep 600", Stdout: onOutput(network.Cut)})
	is[*LostError](t, err)
	equal(t, run(t, conn, "echo back"), "back\n")
	equal(t, network.Dials(server.Address()), 0)

	server.Stop()
	err = conn.Ping(t.Context())
	equal(t, as[*UnreachableError](t, err).Host, "node1")

	bastion.Stop()
	err = conn.Ping(t.Context())
	is[*BastionError](t, err)
	isNot[*UnreachableError](t, err)
	testenv.WantError(t, err, "node1: cannot reach the bastion at "+bastion.Address())
}
