//go:build cluster

package machines

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/strake-k8s/strake/internal/provider/cloudinit"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

type key struct {
	ssh.Signer

	line    string
	private []byte
}

func newKey(t *testing.T) key {
	t.Helper()
	_, private, err := ed25519.GenerateKey(nil)
	testenv.Must(t, err)
	signer, err := ssh.NewSignerFromKey(private)
	testenv.Must(t, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	testenv.Must(t, err)
	return key{signer, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(signer.PublicKey()))), pem.EncodeToMemory(block)}
}

// TestCloudInitRunsUserData boots two machines, one after the other, and takes a disk from the first to the second.
func TestCloudInitRunsUserData(t *testing.T) {
	if !inside(t) {
		return
	}
	cache, err := bundle.CacheDir()
	testenv.Must(t, err)
	h, err := Open(t.Context(), cache, func(err error) { t.Error(err) })
	testenv.Must(t, err)
	defer func() {
		testenv.Must(t, h.Close())
		if _, err := os.Stat(h.folder); err == nil {
			t.Errorf("%s is left", h.folder)
		}
	}()
	awaitIdle := func(id string) {
		t.Helper()
		eventually(t, func(context.Context) error {
			if err := h.Converged(id); errors.Is(err, sandbox.ErrPending) {
				return err
			}
			return nil
		})
		testenv.Must(t, h.Converged(id))
	}
	set := func(want sandbox.Server) {
		t.Helper()
		h.SetServer(want)
		awaitIdle(want.ID)
	}
	host, ours, theirs, pair := newKey(t), newKey(t), newKey(t), newKey(t)
	dial := func(user string, with key) (*ssh.Client, error) {
		return ssh.Dial("tcp", "203.0.113.10:22", &ssh.ClientConfig{
			User: user, Auth: []ssh.AuthMethod{ssh.PublicKeys(with)}, HostKeyCallback: ssh.FixedHostKey(host.PublicKey()), Timeout: time.Second,
		})
	}
	prints := func(user string, with key, script, want string) {
		t.Helper()
		var client *ssh.Client
		eventually(t, func(context.Context) (err error) {
			client, err = dial(user, with)
			return err
		})
		defer client.Close()
		session, err := client.NewSession()
		testenv.Must(t, err)
		if got, err := session.CombinedOutput(script); err != nil || strings.TrimSpace(string(got)) != want {
			t.Fatalf("%s\nprints %q, %v; want %q", script, got, err, want)
		}
	}
	userData := func(user, own string, limit int) []byte {
		data, err := cloudinit.UserData(cloudinit.Config{
			User: user, AuthorizedKeys: []string{ours.line}, HostKey: host.private, Own: own, Limit: limit, Gzip: true,
		})
		testenv.Must(t, err)
		return data
	}
	const disk, done = "/dev/disk/by-id/virtio-0123", "cloud-init status --wait >/dev/null && "

	first := sandbox.Server{
		ID: "i-1", Running: true, Hostname: "first", User: "admin",
		UserData: userData("ops", `#cloud-config
users: [{name: guest}, {name: ops, shell: /bin/sh, ssh_authorized_keys: ["`+theirs.line+`"]}]
write_files: [{path: /etc/greeting, content: "grüß dich ☃", permissions: "0644"}]
`, 0),
		Interfaces: []sandbox.Interface{nic("vpc", "10.0.0.5/16", "203.0.113.10", sandbox.Firewall{})},
	}
	set(first)
	prints("ops", ours, `echo $(sudo -n whoami; hostname; cat /etc/greeting; echo; id -un guest; ls /etc/ssh/*_key) $SSH_CLIENT $SHELL | cut -d' ' -f1-8,11`,
		"root first grüß dich ☃ guest /etc/ssh/ssh_host_ed25519_key "+sandbox.Client+" /bin/sh")
	prints("ops", theirs, done+"whoami", "ops")
	first.Disks = []sandbox.Disk{{ID: "vol-1", Link: "virtio-0123", Bytes: 1 << 20}}
	set(first)
	prints("ops", ours, "printf kept | sudo -n dd status=none conv=fsync of="+disk+"; sudo -n blockdev --getsize64 "+disk, "1048576")
	first.Disks = []sandbox.Disk{{ID: "vol-1", Link: "virtio-0123", Bytes: 2 << 20}}
	set(first)
	prints("ops", ours, "echo 192.0.2.1 added | sudo -n tee -a /etc/hosts >/dev/null; sudo -n blockdev --getsize64 "+disk, "2097152")
	first.Running = false
	set(first)
	first.Running = true
	set(first)
	prints("ops", ours, done+"grep added /etc/hosts && test -b "+disk, "192.0.2.1 added")
	prints("ops", ours, "sudo -n touch /run/old", "")
	eventually(t, func(context.Context) error {
		client, err := dial("ops", ours)
		if err != nil {
			return err
		}
		defer client.Close()
		session, err := client.NewSession()
		if err != nil {
			return err
		}
		return session.Run("if [ -e /run/old ]; then sudo -n systemctl reboot; exit 1; fi")
	})
	prints("ops", ours, done+"test -b "+disk, "")
	first.Disks = nil
	set(first)
	prints("ops", ours, "ls /dev/disk/by-id", "")
	h.RemoveServer(first.ID)
	awaitIdle(first.ID)

	set(sandbox.Server{
		ID: "i-2", Running: true, User: "ubuntu", Keys: []string{pair.line, ours.line},
		UserData:   userData("root", "#!/bin/sh\necho ran >/run/script\n"+strings.Repeat("# padding\n", 500), 2000),
		Interfaces: []sandbox.Interface{nic(sandbox.Internet, "203.0.113.10/32", "", sandbox.Firewall{})},
		Disks:      []sandbox.Disk{{ID: "vol-1", Link: "virtio-0123", Bytes: 2 << 20}},
	})
	prints("root", ours, done+"cat /run/script; head -c4 "+disk, "ran\nkept")
	prints("ubuntu", pair, "whoami", "ubuntu")
}
