package testenv

import (
	"net"
	"testing"
)

// FreePort returns a port on a loopback address that nothing listens on. The port is left in TIME_WAIT, so the kernel
// hands it to nobody else for a minute, while a server that asks for it by number gets it.
func FreePort(t testing.TB, host string) int {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", net.JoinHostPort(host, "0"))
	Must(t, err)
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	Must(t, err)
	defer client.Close()
	server, err := listener.Accept()
	Must(t, err)
	Must(t, server.Close())
	return listener.Addr().(*net.TCPAddr).Port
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
