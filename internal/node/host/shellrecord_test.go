package host

import (
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/testenv"
)

const aliceKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA alice's"

// withShellRecords returns a host as the releases before strake-node left it. They wrote the records in testdata, for
// this spec: the first release those of "distribution", and a later one those that differ with a bundled runtime.
func withShellRecords(t *testing.T, runtime Runtime) *machine {
	w := kubernetesMachine(t)
	testenv.Program(t, "curl")
	w.installed("tzdata", "conntrack", "curl", "ethtool", "haproxy", "iproute2")
	w.unit("web.service")
	w.Write("/usr/share/zoneinfo/Europe/Madrid", "")
	w.Write("/etc/resolv.conf", "")
	w.Write("/etc/fstab", "/dev/b none swap sw 0 0\n")
	w.spec.Node.DNS.Servers, w.spec.Node.TimeZone, w.spec.Node.Proxy.HTTP = []string{"10.77.0.53"}, "Europe/Madrid", "http://proxy.invalid:3128"
	w.spec.Node.Users = map[string]v1.User{"alice": {PublicKeys: []string{aliceKey}}}
	w.service("web", v1.Service{
		Files: map[string]v1.File{"/etc/web.conf": text("on")}, Units: []string{"web"}, Script: "echo 'ran' >>/runs", Check: "test -e '/runs'",
	})
	records, _ := filepath.Glob("testdata/records/distribution/*")
	if runtime.Bundled() {
		w.bundle(runtime)
		more, _ := filepath.Glob("testdata/records/bundled/*")
		records = append(records, more...)
	}
	w.apply()
	for _, record := range records {
		content, err := os.ReadFile(record)
		testenv.Must(t, err)
		w.Write(Dir+"/parts/"+filepath.Base(record), string(content))
	}
	w.Calls()
	return w
}

func TestShellRecordsDisturbNothing(t *testing.T) {
	for name, runtime := range map[string]Runtime{"distribution": {}, "bundled": testRuntime} {
		t.Run(name, func(t *testing.T) {
			w := withShellRecords(t, runtime)
			// Kubernetes asks for fewer packages now.
			if plan := w.plan(); len(plan) != 1 || plan[0].Address != "packages/n1" || plan[0].Disruption != "" {
				t.Fatalf("the first plan is:\n%s", describe(plan))
			}
			w.apply()
			lacks(t, w.Calls(), "start", "stop", "reload", "apt-get")
			w.holds("/runs", "ran\n")

			testenv.Must(t, Clean(t.Context(), nil, w))
			w.holds("/etc/hosts", "127.0.0.1 localhost\n")
			w.holds("/etc/fstab", "/dev/b none swap sw 0 0\n")
			w.holds("/home/alice/.ssh/authorized_keys", "")
			w.holds("/proc/sys/kernel/hostname", "before\n")
			w.gone(Dir, "/opt/cni", "/etc/web.conf", "/run/sandbox/active/web.service")
		})
	}
}

func TestShellRecordsHideNoChange(t *testing.T) {
	w := withShellRecords(t, Runtime{})
	w.Sh("rm /runs; echo 0 >/proc/sys/net/ipv4/ip_forward")
	contains(t, describe(w.plan()), "service/n1/web: its check fails", "kernel/n1: net.ipv4.ip_forward is 0, not 1")
	w.Sh("touch /runs")

	web := w.spec.Node.Services["web"]
	w.service("web", v1.Service{Files: web.Files, Units: web.Units, Script: web.Script, Check: "true"})
	contains(t, describe(w.plan()), "service/n1/web: its settings changed")
	w.service("web", v1.Service{Files: web.Files, Units: web.Units, Check: web.Check})
	w.spec.Node.Users["alice"] = v1.User{PublicKeys: []string{"restrict " + aliceKey}}
	w.spec.Pause = "registry.invalid/pause:4"
	w.repair("service/n1/web: its script changed", "update users/n1", "runtime/n1: /etc/containerd/config.toml is to be written")
}
