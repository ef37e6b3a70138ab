package access

import (
	"fmt"
	"net"
	"os"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

// lightServer takes any login and opens no channel. It returns its port.
func lightServer(t *testing.T, hostKey ssh.Signer) int {
	t.Helper()
	settings := &ssh.ServerConfig{
		PublicKeyCallback: func(ssh.ConnMetadata, ssh.PublicKey) (*ssh.Permissions, error) { return nil, nil },
	}
	settings.AddHostKey(hostKey)
	return testenv.Serve(t, func(conn net.Conn) {
		if _, _, requests, err := ssh.NewServerConn(conn, settings); err == nil {
			ssh.DiscardRequests(requests)
		}
	}).Port
}

func TestThirtyServersBehindABastionWithMaxStartups2(t *testing.T) {
	t.Parallel()
	w := newFixture(t, true)
	bastion, server := sshd.Start(t, sshd.Options{Config: []string{"MaxStartups 2", "MaxSessions 2"}}), sshd.Start(t, sshd.Options{})
	node, m := existing(t, server, v1.HostKeysAcceptNew)
	node.SSH.Bastion = &v1.Bastion{Address: bastion.Host, Port: bastion.Port, User: sshd.NoLogin, PrivateKey: bastion.Key.File}
	a := w.run()
	var group errgroup.Group
	for i := range 30 {
		light := node
		light.SSH.Port = lightServer(t, sshd.NewKey(t))
		group.Go(func() error {
			_, err := a.Connect(t.Context(), light, provider.Machine{ID: fmt.Sprint(i), Address: "127.0.0.1"})
			return err
		})
	}
	equal(t, execute(t, connect(t, a, node, m), "echo in"), "in\n")
	testenv.Must(t, group.Wait())
	equal(t, w.network.Dials(bastion.Address()), 1)
	equal(t, w.network.Dials(server.Address()), 0)
	equal(t, len(machinePins.Keys(a.options.Store)), 31)

	bastion.Stop()
	impostor := sshd.Start(t, sshd.Options{Port: bastion.Port, Authorized: []string{bastion.Key.Line}})
	refused(t, w.run(), node, m, "the bastion", ssh.FingerprintSHA256(bastion.HostKey), ssh.FingerprintSHA256(impostor.HostKey))
}

// Both files vanish after the first connection, so any later reading of them would fail.
func TestFilesAreReadOnceHoweverManyMachines(t *testing.T) {
	t.Parallel()
	hostKey := sshd.NewKey(t)
	server := &sshd.Server{Host: "127.0.0.1", Port: lightServer(t, hostKey), Key: sshd.NewKey(t)}
	node, m := existing(t, server, v1.HostKeysKnown, known(server.Address(), hostKey.PublicKey()))
	w := newFixture(t, true)
	a := w.run()
	first := connect(t, a, node, m)
	testenv.Must(t, os.Remove(node.SSH.KnownHosts))
	testenv.Must(t, os.Remove(node.SSH.PrivateKey))
	const machines = 200
	var group errgroup.Group
	for i := range 2 * machines {
		group.Go(func() error {
			_, err := a.Connect(t.Context(), node, provider.Machine{ID: fmt.Sprint(i / 2), Address: m.Address})
			return err
		})
	}
	testenv.Must(t, group.Wait())
	equal(t, connect(t, a, node, m), first)
	equal(t, w.network.Dials(server.Address()), 1+machines)
}

func TestANodeServesAsTheBastion(t *testing.T) {
	t.Parallel()
	w := newFixture(t, false)
	a := w.run()
	bastion, bastionNode, bastionMachine := w.create(a, "bastion", sshd.Options{})
	server, node, m := w.create(a, "inner", sshd.Options{})
	node.SSH.Bastion = &v1.Bastion{Address: "bastion"}

	var through provider.Machine
	a.UseBastions(func(address string) (config.Node, provider.Machine, bool) {
		return bastionNode, through, address == "bastion"
	})
	_, err := a.Connect(t.Context(), node, m)
	testenv.WantError(t, err, "has no address")

	through = bastionMachine
	equal(t, execute(t, connect(t, a, node, m), "echo in"), "in\n")
	equal(t, w.network.Dials(bastion.Address()), 1)
	equal(t, w.network.Dials(server.Address()), 0)
	route, err := a.Route(node, m)
	testenv.Must(t, err)
	equal(t, route.Bastion.Port, bastion.Port)
	equal(t, route.Bastion.HostKeys.Has(served(t, bastion)), true)
}
