//go:build cluster && linux

package e2e

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
)

const (
	storeAddress = "10.88.0.12"
	plainAddress = "10.88.0.13"
)

// rack is a cluster on existing hosts, with the machines under it.
type rack struct {
	cluster
	metal cluster
}

func TestBareHostsBehindABastion(t *testing.T) {
	metal := fromFile(t, "testdata/metal.yaml")
	_, err := lab.Output(exec.CommandContext(t.Context(), "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", metal.Path("key")))
	metal.must(err)
	metal.strake("apply", "--yes", "--until", "infrastructure")

	l, err := lab.New(metal.Strake, t.TempDir(), "testdata/rack.yaml")
	metal.must(errors.Join(err, os.Symlink(metal.Path("key"), l.Path("key"))))
	r := rack{cluster{Lab: l, t: t}, metal}
	// `make test-cluster` has written it, beside the program.
	r.must(os.Symlink(filepath.Join(filepath.Dir(r.Strake), "rack.bundle"), r.Path("rack.bundle")))
	r.must(r.Edit("{from: upstream}", "{path: rack.bundle}"))
	// From here on, the archive is all that there is.
	r.Env = []string{"STRAKE_CACHE_DIR=" + r.Path("cache")}

	r.stage("a disk with a file on it")
	r.refusesAUsedDisk()
	r.stage("faults")
	r.survivesFaults()
	r.works("store", "plain")
	r.runs(release.Newest().Patch)
	logins := r.on("cp", "sudo journalctl --sync; sudo journalctl -u ssh | grep Accepted")
	if strings.Count(logins, "for ops from 10.88.0.10 ") != strings.Count(logins, "Accepted") {
		t.Errorf("not every login came through the bastion:\n%s", logins)
	}
	r.runsAnApplication()
	if server := r.kubectl("config", "view", "-o", "jsonpath={.clusters[0].cluster.server}"); server != "https://10.88.0.100:6443" {
		t.Errorf("the kubeconfig is for %s", server)
	}
	r.kubectl("delete", "-f", r.Path("manifests.yaml"), "--ignore-not-found")

	r.stage("Ansible")
	r.ansibleReachesAll()
	r.stage("growth and restart")
	r.growsAndRestarts()

	r.stage("destroy")
	r.strake("destroy", "--yes")
	left := r.direct(storeAddress, `ls -d /etc/kubernetes/*.conf /opt/strake /var/lib/strake /etc/motd.rack /usr/local/bin/kube* 2>/dev/null
grep -lxs -e kubelet -e kube-proxy -e coredns -e strake-node /proc/[0-9]*/comm; cat /srv/objects/kept`)
	if left != "data" {
		t.Errorf("after destroy the host has:\n%s", left)
	}
}

// direct runs a script as root on a machine, with OpenSSH and past the bastion.
func (r rack) direct(address, script string) (output string) {
	r.t.Helper()
	ssh := func(ctx context.Context, script string) (string, error) {
		command := exec.CommandContext(ctx, "ssh", "-F", "/dev/null", "-i", r.Path("key"), "-o", "BatchMode=yes",
			"-o", "StrictHostKeyChecking=accept-new", "-o", "UserKnownHostsFile="+r.Path("direct_hosts"), "ops@"+address, "sudo bash")
		command.Stdin = strings.NewReader(script)
		return lab.Output(command)
	}
	r.eventually(func(ctx context.Context) error { _, err := ssh(ctx, ""); return err })
	output, err := ssh(r.t.Context(), script)
	r.must(err)
	return strings.TrimSpace(output)
}

func (r rack) refusesAUsedDisk() {
	const device = "/dev/disk/by-id/strake-used"
	// A bare machine cannot make a file system.
	mkfs := exec.CommandContext(r.t.Context(), "sh", "-ec", "mkdir files; echo precious >files/f; mkfs.ext4 -q -d files image 1M >&2; base64 image")
	mkfs.Dir = r.Dir
	image, err := lab.Output(mkfs)
	r.must(err)
	r.direct(plainAddress, "base64 -d >"+device+" <<END\n"+image+"END\n")
	before := r.direct(plainAddress, "sha256sum "+device)
	const line, disk = "address: " + plainAddress, "\n        disks: {used: {device: " + device + ", mount: /srv/used}}"
	r.must(r.Edit(line, line+disk))
	r.refuses("apply --yes", "plain", "used", "ext4", "wipe")
	if after := r.direct(plainAddress, "sha256sum "+device+"; ls -d /var/lib/strake 2>/dev/null || true"); after != before {
		r.t.Fatalf("the refused apply changed the host: %s", after)
	}
	r.must(r.Edit(disk, ""))
}

func (r rack) survivesFaults() {
	r.direct(storeAddress, "touch /run/cut")
	r.direct(plainAddress, "mkdir -p /opt/strake/kubernetes; mount -t tmpfs -o size=1m full /opt/strake/kubernetes")
	r.refuses("apply --yes",
		"service/store/clock: store: set up service/store/clock", "connection",
		"bundle/plain: plain: send kubeadm", "no space left on device")
	r.direct(plainAddress, "umount /opt/strake/kubernetes")

	kubelet, _, _ := strings.Cut(r.on("cp", "sha256sum /opt/strake/kubernetes/*/kubelet"), " ")
	blob, err := os.ReadFile(r.Path("cache", "bundles", "blobs", kubelet))
	r.must(err)
	blob[len(blob)/2]++
	r.must(os.WriteFile(r.Path("cache", "bundles", "blobs", kubelet), blob, 0o600))
	r.refuses("apply --yes", "bundle/plain: plain: send kubeadm", "kubelet has a wrong checksum", fmt.Sprintf("%x", sha256.Sum256(blob)))
	r.applies()
}

func (r rack) ansibleReachesAll() {
	ansible := func(program string, args ...string) string {
		command := exec.CommandContext(r.t.Context(), testenv.Program(r.t, program), append([]string{"-i", r.Path("inventory.ini")}, args...)...)
		command.Env = append(os.Environ(), "LC_ALL=C.UTF-8", "HOME="+r.Dir, "ANSIBLE_SSH_ARGS=-oControlMaster=no")
		output, err := lab.Output(command)
		r.must(err)
		return output
	}
	var groups map[string]struct{ Hosts []string }
	r.must(json.Unmarshal([]byte(ansible("ansible-inventory", "--list")), &groups))
	if !slices.Equal(groups["kube_control_plane"].Hosts, []string{"cp"}) || !slices.Equal(groups["kube_node"].Hosts, []string{"plain", "store"}) {
		r.t.Errorf("the groups are %v", groups)
	}
	// The machines have no Python.
	answers := ansible("ansible", "k8s_cluster", "--become", "-m", "raw", "-a", "echo $(id -un)@$(hostname)")
	for _, node := range []string{"cp", "plain", "store"} {
		if !strings.Contains(answers, "root@"+node) {
			r.t.Errorf("%s did not answer:\n%s", node, answers)
		}
	}
}

func (r rack) growsAndRestarts() {
	r.on("store", "echo data | sudo tee /srv/objects/kept")
	r.must(r.metal.Edit("size: 1Gi", "size: 2Gi"))
	r.metal.strake("apply", "--yes", "--until", "infrastructure")
	r.repairs("disk/store/data")

	r.must(r.metal.Edit("pools:", "stopped: true\npools:"))
	r.metal.strake("apply", "--yes")
	r.must(r.metal.Edit("stopped: true", "stopped: false"))
	r.metal.strake("apply", "--yes", "--until", "infrastructure")
	// Nothing is applied: all has to come back by itself.
	r.eventually(func(ctx context.Context) error { _, err := r.Run(ctx, "plan", "--detailed-exitcode"); return err })
	r.works("plain", "store")
	got := r.on("store", `cat /srv/objects/kept /etc/motd.rack; df --output=size -BG /srv/objects | tail -n 1 | tr -d ' '
findmnt -no FSTYPE "/srv/it's \$(logs)"; sudo systemctl is-active clock; grep -v '^#' /etc/resolv.conf; getent hosts api | cut -d' ' -f1
hostname; readlink /etc/localtime | grep -o 'Europe.*'; ls /run/ran 2>/dev/null || true`)
	const want = "data\n`touch /run/ran` $(touch /run/ran) '\"\nsecond line\n2G\next4\nactive\n" +
		"nameserver 10.88.0.1\nsearch rack.invalid\n10.88.0.11\nstore\nEurope/Madrid"
	if got != want {
		r.t.Errorf("after the restart:\n%s\nwant:\n%s", got, want)
	}
}
