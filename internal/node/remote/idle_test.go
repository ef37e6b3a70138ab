package remote

import (
	"bufio"
	"io"
	"testing"

	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestIdleConnectionsAreBoundedAndBusyOnesStay(t *testing.T) {
	t.Parallel()
	server, network := sshd.Start(t, sshd.Options{}), new(sshd.Network)
	dialer := NewDialer(Options{Dial: network.Dial, MaxIdle: 2})
	connect := func(via *Conn) *Conn {
		target := targetOf(server, "root")
		target.Via = via
		conn := dialer.Conn(target)
		t.Cleanup(func() { conn.Close() })
		testenv.Must(t, conn.Connect(t.Context()))
		return conn
	}
	connected := func(conn *Conn) bool { current, _ := conn.current(); return current != nil }

	// One connection runs a command, and its bastion has nothing but that tunnel.
	bastion := connect(nil)
	busy := connect(bastion)
	stdin, feed := io.Pipe()
	echo, stdout := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := busy.Run(t.Context(), Command{Step: "test", Script: "echo running; read -r _", Stdin: stdin, Stdout: stdout})
		stdout.CloseWithError(err)
		ended <- err
	}()
	_, err := bufio.NewReader(echo).ReadString('\n')
	testenv.Must(t, err)

	first, second, third := connect(nil), connect(nil), connect(nil)
	equal(t, [3]bool{connected(first), connected(second), connected(third)}, [3]bool{false, true, true})
	equal(t, run(t, first, "echo again"), "again\n")
	equal(t, [3]bool{connected(first), connected(second), connected(third)}, [3]bool{true, false, true})

	_, err = io.WriteString(feed, "\n")
	testenv.Must(t, err)
	feed.Close()
	testenv.Must(t, <-ended)
	equal(t, network.Dials(server.Address()), 5)
}
