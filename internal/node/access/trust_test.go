package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/state/atomicfile"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sshd"
)

func TestKnownHosts(t *testing.T) {
	t.Parallel()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testenv.Must(t, err)
	second, unknown := sshd.KeyOf(t, private), sshd.NewKey(t).PublicKey()
	server := sshd.Start(t, sshd.Options{HostKeys: [][]byte{sshd.NewKey(t).PEM, second.PEM}})
	address, offered := server.Address(), ssh.FingerprintSHA256(server.HostKey)
	for name, c := range map[string]struct{ lines, refusal []string }{
		"only Ed25519": {lines: []string{"# a comment", "damaged line", known(address, server.HostKey)}},
		"only ECDSA":   {lines: []string{known(address, second.PublicKey())}},
		"hashed":       {lines: []string{knownhosts.HashHostname(knownhosts.Normalize(address)) + " " + second.Line}},
		"no file":      {refusal: []string{"is not trusted", offered, "accept-new"}},
		"other port":   {lines: []string{known(server.Host, server.HostKey)}, refusal: []string{"is not trusted"}},
		"changed": {lines: []string{known(address, unknown)},
			refusal: []string{"has changed", offered, ssh.FingerprintSHA256(unknown), "known_hosts"}},
		"revoked": {lines: []string{known(address, server.HostKey), "@revoked * " + keyLine(server.HostKey)},
			refusal: []string{"revoked"}},
	} {
		t.Run(name, func(t *testing.T) {
			a := newFixture(t, true).run()
			node, m := existing(t, server, v1.HostKeysKnown, c.lines...)
			if c.refusal != nil {
				refused(t, a, node, m, c.refusal...)
				_, err := a.Recover(t.Context(), node, m)
				testenv.WantError(t, err, c.refusal...)
				return
			}
			connect(t, a, node, m)
			equal(t, a.HostKeyRotated(m), true)
			equal(t, len(machinePins.Keys(a.options.Store)), 0)
		})
	}
}

func TestHostCertificate(t *testing.T) {
	t.Parallel()
	authority, hostKey := sshd.NewKey(t), sshd.NewKey(t)
	for principal, trusted := range map[string]bool{"127.0.0.1": true, "elsewhere.invalid": false} {
		certificate := &ssh.Certificate{Key: hostKey.PublicKey(), CertType: ssh.HostCert,
			ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
		testenv.Must(t, certificate.SignCert(rand.Reader, authority))
		file := filepath.Join(t.TempDir(), "cert.pub")
		testenv.Must(t, os.WriteFile(file, ssh.MarshalAuthorizedKey(certificate), 0o600))
		server := sshd.Start(t, sshd.Options{HostKeys: [][]byte{hostKey.PEM}, Config: []string{"HostCertificate " + file}})
		node, m := existing(t, server, v1.HostKeysKnown, "@cert-authority "+known(server.Address(), authority.PublicKey()))
		if a := newFixture(t, true).run(); trusted {
			connect(t, a, node, m)
		} else {
			refused(t, a, node, m, ssh.FingerprintSHA256(hostKey.PublicKey()))
		}
	}
}

func TestAcceptNewPinsOnFirstLogin(t *testing.T) {
	t.Parallel()
	w := newFixture(t, true)
	server := sshd.Start(t, sshd.Options{})
	node, m := existing(t, server, v1.HostKeysAcceptNew)

	// Neither a plan nor a mistyped address leaves a pin.
	readOnly, err := state.Read(w.disk)
	testenv.Must(t, err)
	plan := New(Options{Store: readOnly, Dial: w.network.Dial, ExistingHosts: true})
	connect(t, plan, node, m)
	testenv.Must(t, plan.Close())
	mistyped := node
	mistyped.SSH.Port = sshd.Start(t, sshd.Options{}).Port
	_, err = w.run().Connect(t.Context(), mistyped, m)
	testenv.WantError(t, err, "refused user")
	equal(t, w.disk.snapshot == nil, true)

	connect(t, w.run(), node, m)
	_, err = os.Stat(node.SSH.KnownHosts)
	equal(t, os.IsNotExist(err), true)

	server.Stop()
	reinstalled := sshd.Start(t, sshd.Options{Port: server.Port, Authorized: []string{server.Key.Line}})
	refused(t, w.run(), node, m, "pinned on first use",
		ssh.FingerprintSHA256(server.HostKey), ssh.FingerprintSHA256(reinstalled.HostKey))

	// What the error advises works, and moves the pin.
	testenv.Must(t, os.WriteFile(node.SSH.KnownHosts, []byte(known(server.Address(), reinstalled.HostKey)), 0o600))
	connect(t, w.run(), node, m)
	testenv.Must(t, os.Remove(node.SSH.KnownHosts))
	connect(t, w.run(), node, m)
}

func TestUsualKeyAndKnownHostsInHome(t *testing.T) {
	server := sshd.Start(t, sshd.Options{Host: "::1"})
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("SSH_AUTH_SOCK", "")
	testenv.Must(t, atomicfile.Write(filepath.Join(home, ".ssh", "id_ed25519"), server.Key.PEM, 0o600))
	testenv.Must(t, atomicfile.Write(filepath.Join(home, ".ssh", "known_hosts"), []byte(known(server.Address(), server.HostKey)), 0o600))
	node, m := existing(t, server, "")
	node.SSH = v1.SSH{Port: server.Port}
	connect(t, newFixture(t, true).run(), node, m)
}

func TestInstallerUserWorksAndUserLogsIn(t *testing.T) {
	t.Parallel()
	w, server := newFixture(t, true), sshd.Start(t, sshd.Options{})
	node, m := existing(t, server, v1.HostKeysAcceptNew)
	node.SSH.User, node.SSH.InstallerUser = sshd.Asked, sshd.Admin
	a := w.run()
	equal(t, execute(t, connect(t, a, node, m), "echo $SUDO_USER"), "admin\n")
	conn, err := a.Login(t.Context(), node, m)
	testenv.Must(t, err)
	var out strings.Builder
	_, err = conn.Shell(t.Context(), []string{"id", "-un"}, nil, &out, &out)
	testenv.Must(t, err)
	equal(t, out.String(), "asked\n")

	// Once the node has left the file, it is reached as it last was.
	equal(t, execute(t, connect(t, w.run(), config.Node{Name: node.Name}, m), "echo $SUDO_USER"), "admin\n")
}
