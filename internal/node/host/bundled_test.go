package host

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/remote"
	"github.com/strake-k8s/strake/internal/testenv"
)

var testRuntime = Runtime{Containerd: "2.3.7", Runc: "1.4.5", CNIPlugins: "1.9.1"}

// bundle gives the machine a runtime's programs, and has its spec ask for them.
func (w *machine) bundle(r Runtime) {
	w.spec.Runtime = r
	w.Sh(remote.Call("mkdir -p", r.containerdDir(), r.runcDir(), r.pluginsDir()) + remote.Call("touch", r.containerdDir()+"/containerd",
		r.containerdDir()+"/ctr", r.runcDir()+"/runc", r.pluginsDir()+"/bridge", r.pluginsDir()+"/loopback"))
	w.runs(r.containerdDir() + "/containerd")
	// The process goes on with a file that has been written again, now as a program that accepts any configuration.
	w.Sh("program=" + r.paths().Containerd + "; rm $program; echo '#!/bin/sh' >$program; chmod +x $program")
}

// runs makes a process of that program containerd's main one.
func (w *machine) runs(program string) {
	w.Sh("program=" + remote.Quote(program) + `; mkdir -p "${program%/*}"; rm -f "$program"; cp /bin/sleep "$program"
		"$program" 3600 &>/dev/null </dev/null & echo $! >/run/sandbox/main-pid
		until [ "/proc/$!/exe" -ef "$program" ]; do sleep 0.01; done`)
}

func TestServicesWaitForABundledRuntimeUnlessTheyMayRepairIt(t *testing.T) {
	w := kubernetesMachine(t)
	w.bundle(testRuntime)
	w.service("pull", v1.Service{Script: "test -L /usr/local/bin/ctr"})
	w.service("first", v1.Service{Script: "true"})
	w.service("tune", v1.Service{
		After: []string{"first"}, Units: []string{"containerd"}, Files: map[string]v1.File{"/etc/containerd/conf.d/a.toml": text("")},
	})
	wantWaiting := func(want string) {
		t.Helper()
		items, err := Items(w.spec, w.facts())
		if err != nil {
			t.Fatal(err)
		}
		var waiting []string
		for _, item := range items {
			if slices.Contains(item.Needs, "runtime/n1") {
				waiting = append(waiting, string(item.Address))
			}
		}
		if got := strings.Join(waiting, " "); got != want {
			t.Errorf("%q wait for the runtime, want %q", got, want)
		}
	}
	wantWaiting("service/n1/first service/n1/pull service/n1/tune")
	w.apply()
	wantWaiting("service/n1/first service/n1/pull service/n1/tune")
	w.Sh("rm /run/containerd/containerd.sock")
	wantWaiting("service/n1/pull")
}

func TestAnotherDaemonInTheUnitIsDrift(t *testing.T) {
	w := kubernetesMachine(t)
	w.bundle(testRuntime)
	w.apply()
	w.runs(testRuntime.paths().Containerd)
	if plan := describe(w.plan()); plan != "" {
		t.Errorf("the right program gives the plan %s", plan)
	}
	w.bundle(testRuntime)
	w.runs("/usr/bin/containerd")
	contains(t, describe(w.plan()), "update runtime/n1: containerd.service runs /usr/bin/containerd, not /opt/strake/")
	w.fails("containerd.service runs /usr/bin/containerd")
}

func TestSwitchStopsNothingForARuntimeThatCannotStart(t *testing.T) {
	w := kubernetesMachine(t)
	w.unit("kubelet.service")
	w.apply()
	w.Write("/etc/kubernetes/kubelet.conf", "")
	w.bundle(testRuntime)
	check := func() error { return CheckRuntime(t.Context(), w, w.spec, w.facts()) }
	refused := func(parts ...string) {
		t.Helper()
		failsWith(t, check(), parts...)
		w.fails(parts...)
		w.gone(RuntimeMark)
		lacks(t, w.Calls(), "systemctl stop -- kubelet")
	}
	const dropIn = "/systemd/system/containerd.service.d/own.conf"
	w.Write("/run"+dropIn, "[Service]\nExecStart=\n ExecStart = /usr/bin/containerd\n")
	refused("/run" + dropIn + " sets ExecStart=")
	w.Write("/etc"+dropIn, "[Service]\nExecStartPre=/bin/true\nExecStart=\nExecStart=/usr/local/bin/containerd --log-level debug\n")
	if err := check(); err != nil {
		t.Error(err)
	}

	w.Sh("echo 'grep -q conf.d/ && echo bad.toml is wrong >&2; exit 1' >>" + testRuntime.containerdDir() + "/containerd")
	refused("bad.toml is wrong", "cannot load its configuration")
}

func TestOnlyLXCUnderAppArmorGoesWithoutUnprivilegedPorts(t *testing.T) {
	w := kubernetesMachine(t)
	w.spec.Runtime = testRuntime
	for _, c := range []struct {
		manager, apparmor string
		off               bool
	}{{"lxc", "Y", true}, {"lxc", "N", false}, {"strake", "Y", false}} {
		w.Write("/run/systemd/container", c.manager+"\n")
		w.Write("/sys/module/apparmor/parameters/enabled", c.apparmor+"\n")
		config := string(runtimePart(w.spec, w.facts()).Files[0].Content)
		if strings.Contains(config, confinedCRI) != c.off || !strings.Contains(config, containerCRI) {
			t.Errorf("%+v has:\n%s", c, config)
		}
	}
}

// These digests are on nodes. With another, a plan would restart their containerd.
func TestRuntimeKeepsItsDigests(t *testing.T) {
	bundled := testSpec(true)
	bundled.Runtime = testRuntime
	for want, part := range map[string]Part{
		"487d4aab8708ae6a9d646117c2f7d51ffd41b33c6b5a59f1e63cd4e9158e6bc4": runtimePart(testSpec(true), &Facts{}),
		"4bc92929ab98de64b93a29dc13a19506e66f02b3b7550d18b9521f9206372a0d": runtimePart(testSpec(true), &Facts{Container: true, confined: true}),
		"016253d59e8153fc9e2986a65ca6afefac09b6a39aee4b7161b4d8257a12db45": runtimePart(bundled, &Facts{}),
	} {
		if got := part.record("n1").Digest; got != want {
			t.Errorf("%s has the digest %s, want %s", part.Address, got, want)
		}
	}
}

func TestBundledRuntimeNeedsNoPackageAndIsCleanedUp(t *testing.T) {
	w := newMachine(t)
	w.withKubernetes()
	w.installed(kubernetesPackages()...)
	w.Write("/opt/cni/bin/loopback", "theirs")
	w.bundle(testRuntime)
	w.apply()
	contains(t, w.Read("/etc/systemd/system/containerd.service"), "ExecStart=/opt/strake/runtime/containerd-2.3.7/containerd\n",
		"PATH=/opt/strake/runtime/containerd-2.3.7:/opt/strake/runtime/runc-1.4.5:", "LimitNOFILE=1048576")
	contains(t, w.Read("/etc/containerd/config.toml"), "version = 3", `sandbox = "registry.invalid/pause:3.10"`)
	w.holds(RuntimeMark, "2.3.7 1.4.5 1.9.1\n")
	w.holds("/opt/cni/bin/loopback", "theirs")
	w.Sh("rm /opt/cni/bin/bridge /usr/local/bin/ctr")
	w.repair("/usr/local/bin/ctr is missing", "/opt/cni/bin/bridge is missing")

	if err := Clean(t.Context(), nil, w); err != nil {
		t.Fatal(err)
	}
	w.gone(Dir, "/opt/strake", "/etc/apt/preferences.d/strake-runtime", "/etc/containerd")
	if left := w.Sh("find /opt /usr/local/bin -lname '/opt/strake/*'"); left != "" {
		t.Errorf("these links are left: %s", left)
	}
}

func TestAptLeavesAnInstalledContainerdAlone(t *testing.T) {
	w := newMachine(t)
	w.installed("containerd")
	w.Write("/repo/Packages", "Package: containerd\nVersion: 2\nArchitecture: all\nFilename: ./c.deb\nSize: 1\n\n"+
		"Package: containerd.io\nVersion: 3\nArchitecture: all\nFilename: ./d.deb\nSize: 1\n")
	w.Write("/etc/apt/sources.list", "deb [trusted=yes] file:/repo ./\n")
	w.Write("/etc/apt/preferences.d/strake-runtime", packagePin)
	w.Sh("apt-get -o APT::Sandbox::User=root update")
	contains(t, w.Sh("apt-cache policy containerd"), "Candidate: 1\n")
	contains(t, w.Sh("apt-cache policy containerd.io"), "Candidate: 3\n")
}

func TestSwitchStopsPodsInOrderAndCanBeResumed(t *testing.T) {
	w := newMachine(t)
	runtime := w.withKubernetes()
	w.installed(w.spec.packages()...)
	w.unit("kubelet.service")
	w.apply()
	w.Write("/etc/kubernetes/kubelet.conf", "")

	w.bundle(testRuntime)
	w.Sh("mkdir -p /usr/local/bin/runc")
	w.fails("cannot write /usr/local/bin/runc")
	w.holds(RuntimeMark, "2.3.7 1.4.5 1.9.1 switching\n")
	if got, want := runtime.stopped(), []string{
		"container web in 200s", "sandbox web", "container kube-apiserver-n1 in 200s", "sandbox kube-apiserver-n1", "container etcd-n1 in 200s", "sandbox etcd-n1",
	}; !slices.Equal(got, want) {
		t.Errorf("containerd was asked to stop %q", got)
	}
	contains(t, w.Calls(), "systemctl stop -- kubelet.service")
	lacks(t, w.Calls(), "systemctl start -- kubelet.service")

	w.spec.Runtime = Runtime{}
	w.fails("its runtime has changed since the plan")
	w.spec.Runtime = testRuntime
	w.Sh("rmdir /usr/local/bin/runc")
	w.apply()
	w.holds(RuntimeMark, "2.3.7 1.4.5 1.9.1\n")
	contains(t, w.Calls(), "systemctl start -- kubelet.service")
	contains(t, w.Sh("readlink /opt/cni/bin/bridge"), testRuntime.pluginsDir())

	stops := strings.Count(w.Calls(), "systemctl stop -- kubelet")
	w.spec.Pause = "registry.invalid/pause:4"
	w.apply()
	if strings.Count(w.Calls(), "systemctl stop -- kubelet") != stops {
		t.Error("another setting stopped the pods")
	}
}

func TestContainerd2ReadsItsConfiguration(t *testing.T) {
	containerd := testenv.Program(t, "containerd")
	if out, _ := exec.CommandContext(t.Context(), containerd, "--version").Output(); !strings.Contains(string(out), "/v2 ") {
		t.Skipf("this is not containerd 2: %s", out)
	}
	spec := testSpec(true)
	spec.Runtime = testRuntime
	dump := exec.CommandContext(t.Context(), containerd, "--config", "/dev/stdin", "config", "dump")
	dump.Stdin = strings.NewReader(string(runtimePart(spec, &Facts{Container: true, confined: true}).Files[0].Content))
	out, err := dump.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	contains(t, string(out), "SystemdCgroup = true", "sandbox = 'registry.invalid/pause:3.10'", "restrict_oom_score_adj = true",
		"config_path = '/etc/containerd/certs.d'", "enable_unprivileged_ports = false", "enable_unprivileged_icmp = false")
	lacks(t, string(out), "unknown key")
}
