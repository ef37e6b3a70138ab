package testenv

import (
	"context"
	"net"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/strake-k8s/strake/internal/wait"
)

// Moto runs moto's server until the test ends, with env as its whole environment, and returns its host:port.
func Moto(t testing.TB, env []string) string {
	t.Helper()
	port := strconv.Itoa(FreePort(t, "127.0.0.1"))
	moto := exec.CommandContext(t.Context(), Program(t, "moto_server"), "-H", "127.0.0.1", "-p", port)
	moto.Env = env
	Must(t, moto.Start())
	t.Cleanup(func() { _ = moto.Wait() }) // It was killed.
	address := "127.0.0.1:" + port
	Must(t, wait.Until(t.Context(), 5*time.Minute, wait.Interval, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}))
	return address
}
