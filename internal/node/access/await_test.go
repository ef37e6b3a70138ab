package access

import (
	"context"
	"errors"
	"fmt"
	"net"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func await(t *testing.T, a *Access, node config.Node, m provider.Machine) <-chan error {
	ended := make(chan error, 1)
	go func() {
		_, err := a.Await(t.Context(), nil, node, m)
		ended <- err
	}()
	return ended
}

func (w *fixture) dialled(address string, times int) {
	w.t.Helper()
	eventually(w.t, func(context.Context) error {
		if w.network.Dials(address) < times {
			return fmt.Errorf("%s was not dialled %d times", address, times)
		}
		return nil
	})
}

func TestAwaitOutlastsABoot(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	server, node, m := w.create(a, "m1", sshd.Options{})
	// This connection is from before the restart.
	connect(t, a, node, m)
	server.Stop()
	ended := await(t, a, node, m)
	w.dialled(server.Address(), 3)

	boot, err := a.Boot(node)
	testenv.Must(t, err)
	server = sshd.Start(t, sshd.Options{Port: server.Port, HostKeys: [][]byte{boot.HostKey(m.BootToken)}})
	logged(t, server, "Failed publickey")
	server.Authorize(t, boot.AuthorizedKey)
	testenv.Must(t, <-ended)
}

func TestAwaitProbesTheLivenessPortFirst(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	server, node, m := w.create(a, "m1", sshd.Options{})
	node.Liveness = v1.Liveness{Address: "127.0.0.2", Port: testenv.FreePort(t, "127.0.0.2"), Interval: "10ms", Timeout: "200ms"}
	probed := fmt.Sprintf("127.0.0.2:%d", node.Liveness.Port)
	err := <-await(t, a, node, m)
	testenv.WantError(t, err, "gave up after 200ms", "node1", probed)
	_, unreachable := errors.AsType[*remote.UnreachableError](err)
	equal(t, unreachable, true)
	equal(t, w.network.Dials(probed) > 0, true)
	equal(t, w.network.Dials(server.Address()), 0)

	node.Liveness.Timeout = ""
	ended := await(t, a, node, m)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", probed)
	testenv.Must(t, err)
	defer listener.Close()
	testenv.Must(t, <-ended)
	equal(t, w.network.Dials(server.Address()), 1)
}

func TestAwaitDoesNotWaitForWhatTimeCannotCure(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	server, node, m := w.create(w.run(), "m1", sshd.Options{Config: []string{"AllowTcpForwarding no"}})
	m.BootToken = "another"
	testenv.WantError(t, <-await(t, w.run(), node, m), "has changed")
	equal(t, w.network.Dials(server.Address()), 1)

	node.SSH.HostKeys, node.SSH.KnownHosts = v1.HostKeysAcceptNew, "/dev/null"
	node.SSH.Bastion = &v1.Bastion{Address: server.Host, Port: server.Port}
	testenv.WantError(t, <-await(t, w.run(), node, m), "sshd on the bastion forbids forwarding")

	// An existing host has had all the time that it needs to set up its accounts.
	w = newFixture(t, true)
	node.SSH.Bastion, node.SSH.PrivateKey = nil, sshd.NewKey(t).File
	testenv.WantError(t, <-await(t, w.run(), node, m), "refused user")
	equal(t, w.network.Dials(server.Address()), 1)
}
