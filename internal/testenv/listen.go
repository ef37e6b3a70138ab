package testenv

import (
	"net"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox/loopback"
)

// FreePort is loopback.FreePort for a test.
func FreePort(t testing.TB, host string) int {
	t.Helper()
	port, err := loopback.FreePort(t.Context(), host)
	Must(t, err)
	return port
}

// Serve hands each connection to a new loopback port to serve, and closes it after. It ends with the test.
func Serve(t testing.TB, serve func(net.Conn)) *net.TCPAddr {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return listener.Addr().(*net.TCPAddr)
}
