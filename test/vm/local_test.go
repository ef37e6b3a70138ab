//go:build vm && linux

package vm

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/provider/local/image"
	"github.com/strake-k8s/strake/internal/release/bundle"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
	"github.com/strake-k8s/strake/test/vm/guest"
)

func TestTheDemoRunsOnAStockDebianWithCgroupV2(t *testing.T) {
	l, ctx := newLab(t, "../../examples/local.yaml"), t.Context()
	// An emulated processor has no time to spare for them.
	testenv.Must(t, l.TurnOff("storage", "metrics", "loadBalancer"))
	testenv.Must(t, l.Edit("  workers: {count: 2, labels: {tier: web}}\n", "bundle: {from: upstream}\ndefaults: {machine: {memory: 3Gi}}\n"))
	system, until := config.Systems()[0], ""
	if testing.Short() {
		system, until = "debian-13-bare", " --until infrastructure"
		testenv.Must(t, errors.Join(l.Edit("defaults: {", "defaults: {image: "+system+", "), l.Edit("upstream}", "upstream, transfer: download}")))
	}
	m := boot(t, guest.Virtio(demoDisk(t, l, system), "demo")...)
	m.run("mount LABEL=demo /srv")
	m.prints("stat -fc %T /sys/fs/cgroup; cat /proc/sys/net/ipv4/ip_forward; ls /sys/module | grep -x -e br_netfilter -e overlay || true", "cgroup2fs\n0")
	strake := func(args string) *exec.Cmd {
		return m.Command(ctx, "cd /srv; STRAKE_CACHE_DIR=/srv/cache STRAKE_LOCAL_DIR=/srv/machines STRAKE_MIRROR="+
			remote.Quote(os.Getenv("STRAKE_MIRROR"))+" ./strake "+args)
	}

	m.stage("the steps of make demo")
	m.follow(strake("doctor"))
	if !testing.Short() {
		m.follow(strake("bundle create"))
	}
	m.prints("ls /sys/module | grep -x br_netfilter || true", "")
	if shown := m.follow(strake("apply --yes" + until)); !strings.Contains(shown, "br_netfilter") {
		t.Error("the plan does not say that it loads br_netfilter")
	}
	if !testing.Short() {
		m.follow(strake("verify"))
	}
	testenv.Must(t, emptyPlan(strake("plan -o json"+until)))
	// The host neither filters its own bridges nor routes, as before.
	m.prints("cat /proc/sys/net/bridge/bridge-nf-call-iptables /proc/sys/net/ipv4/ip_forward", "0\n0")

	m.stage("less memory")
	const limit = "cd /sys/fs/cgroup/strake-*/machine; cat memory.max; grep -w oom_kill memory.events"
	m.run(`nsenter --all --join-cgroup --target "$(cat /srv/machines/demo/machines/*/pid)" sh -ec 'mount -t tmpfs used /mnt; fallocate -l 200M /mnt/file'
sed -i s/3Gi/128Mi/ /srv/cluster.yaml`)
	_, err := lab.Output(strake("apply --yes" + until))
	testenv.WantError(t, err, "machine.memory cannot go below what the machine is using")
	m.prints(limit, "3221225472\noom_kill 0")
	m.run("sed -i s/128Mi/2Gi/ /srv/cluster.yaml")
	m.follow(strake("apply --yes" + until))
	m.prints(limit, "2147483648\noom_kill 0")

	m.stage("destroy")
	m.follow(strake("destroy --yes"))
	m.prints("find /sys/fs/cgroup -maxdepth 1 -name 'strake-*'; ip -brief link | grep strake- || true", "")
}

// demoDisk returns a disk with strake, the lab's file and a full cache. Filling the cache in the guest would take a
// route out, and many minutes of emulation.
func demoDisk(t *testing.T, l lab.Lab, system string) string {
	t.Helper()
	ownCache, err := bundle.CacheDir()
	testenv.Must(t, err)
	root, built := image.Find(ownCache, system)
	if !built {
		t.Fatalf("the image %s is not built, which `make test-vm` does first", system)
	}
	content := l.Path("content")
	cache := filepath.Join(content, "cache")
	testenv.Must(t, os.MkdirAll(image.Folder(cache, system), 0o700))
	for from, to := range map[string]string{root: image.Folder(cache, system), l.Strake: content, l.Path("cluster.yaml"): content} {
		_, err := lab.Output(exec.CommandContext(t.Context(), "cp", "--archive", from, to))
		testenv.Must(t, err)
	}
	if !testing.Short() {
		l.Env = append(l.Env, "STRAKE_CACHE_DIR="+cache)
		_, err := l.Run(t.Context(), "bundle", "create")
		testenv.Must(t, err)
	}
	testenv.Must(t, errors.Join(guest.MakeDisk(t.Context(), l.Path("disk"), "demo", content), os.RemoveAll(content)))
	return l.Path("disk")
}
