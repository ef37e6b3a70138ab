package loopback

import (
	"context"
	"net"
)

// FreePort returns a port on a loopback address that nothing listens on. The port is left in TIME_WAIT, so the kernel
// hands it to nobody else for a minute, while a server that asks for it by number gets it.
func FreePort(ctx context.Context, host string) (int, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	if err != nil {
		return 0, err
	}
	defer client.Close()
	server, err := listener.Accept()
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, server.Close()
}
