package host

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

// offer adds a package to a repository in /repo, which is the machine's only source.
func (w *machine) offer(name, control, postinst string) {
	w.t.Helper()
	w.Write("/build/"+name+"/DEBIAN/control", "Package: "+name+"\nVersion: 1\nArchitecture: all\nMaintainer: t\n"+control+"Description: t\n")
	w.Write("/build/"+name+"/DEBIAN/postinst", "#!/bin/sh\n"+postinst+"\n")
	w.Sh(`name=` + name + `; mkdir -p /repo; cd /repo; chmod 755 /build/$name/DEBIAN/postinst
		dpkg-deb -Znone --build /build/$name $name.deb
		{ cat /build/$name/DEBIAN/control; echo "Filename: ./$name.deb"; stat -c 'Size: %s' $name.deb
		  echo "SHA256: $(sha256sum <$name.deb | cut -c-64)"; echo; } >>Packages
		echo 'deb [trusted=yes] file:/repo ./' >/etc/apt/sources.list`)
}

// hold takes a lock as apt and dpkg do, in a process named holder, until /release exists.
func (w *machine) hold(lock string) {
	w.t.Helper()
	testenv.Program(w.t, "perl")
	w.Sh(`rm -f /held /release /released; cp "$(command -v perl)" /run/holder
		setsid --fork /run/holder -MFcntl -e 'open F, ">", shift; fcntl(F, F_SETLKW, $l = pack("sx30", F_WRLCK)) or die; open H, ">/held";
			select(undef, undef, undef, 0.05) until -e "/release"; open R, ">/released"' ` + lock + ` &>/dev/null </dev/null`)
	w.await("/held")
}

// after runs a script once a call has answered with text, or noted it.
type after struct {
	*machine

	text, script string
}

func (a after) Call(ctx context.Context, call rpc.Outgoing) (json.RawMessage, error) {
	call.Notef = func(format string, args ...any) {
		if strings.Contains(fmt.Sprintf(format, args...), a.text) {
			a.Sh(a.script)
		}
	}
	out, err := a.machine.Call(ctx, call)
	call.Notef("%s", out)
	return out, err
}

func TestLocksAreWaitedFor(t *testing.T) {
	for _, lock := range []string{"/var/lib/dpkg/lock-frontend", "/var/lib/apt/lists/lock"} {
		t.Run(lock, func(t *testing.T) {
			w := newMachine(t)
			w.apply()
			w.offer("tool", "", "")
			w.spec.Packages = []string{"tool"}
			w.hold(lock)
			w.spec.lockTimeout = time.Millisecond
			w.fails("n1: install packages", lock, "(holder)")

			w.spec.lockTimeout = 0
			if err := w.plan()[0].Change.Apply(t.Context(), nil, after{w, "Could not get lock", "touch /release"}); err != nil {
				t.Fatal(err)
			}
			w.await("/released")
			if left := describe(w.plan()); left != "" {
				t.Error(left)
			}
		})
	}
}

func TestBootAndCloudInitAreWaitedFor(t *testing.T) {
	w := newMachine(t)
	run := &counter{Caller: w}
	if err := AwaitBoot(t.Context(), nil, run); err != nil || run.calls.Load() != 1 {
		t.Errorf("a host that is up took %d calls: %v", run.calls.Load(), err)
	}
	briefly := func() error {
		_, err := agent.AwaitBoot.Call(t.Context(), w, time.Millisecond)
		return err
	}
	w.Write("/run/sandbox/booting", "slow.service")
	w.Stub("cloud-init", `if [ -e /done ]; then echo status: error; exit 1; else echo status: running; fi`)
	failsWith(t, briefly(), "systemd is still starting: slow.service")
	w.Sh("rm /run/sandbox/booting")
	failsWith(t, briefly(), "cloud-init is still running")
	if err := AwaitBoot(t.Context(), nil, after{w, "cloud-init", "touch /done"}); err != nil || !w.Exists("/done") {
		t.Errorf("did not wait for cloud-init: %v", err)
	}
}

func TestInstallOutlivesItsConnection(t *testing.T) {
	w := newMachine(t)
	w.offer("tool", "", "touch /begun; until [ -e /go-on ]; do sleep 0.05; done; echo some output; echo x >>/configured")
	w.spec.Packages = []string{"tool"}
	w.cutAt("/begun")
	if err := w.plan()[0].Change.Apply(t.Context(), nil, after{w, "another of Strake's steps", "touch /go-on"}); err != nil {
		t.Fatal(err)
	}
	w.holds("/configured", "x\n")
}

func TestInterruptedDpkgIsRepaired(t *testing.T) {
	w := newMachine(t)
	w.offer("first", "", `[ -e /second-try ] || kill -KILL "$PPID"`)
	w.offer("tool", "", "")
	w.Sh("dpkg --install /repo/first.deb || touch /second-try; /usr/bin/apt-get check 2>&1 | grep 'dpkg was interrupted' || [ -n \"$(ls /var/lib/dpkg/updates)\" ]")
	w.spec.Packages = []string{"tool"}
	w.hold("/var/lib/dpkg/lock-frontend")
	w.spec.lockTimeout = time.Millisecond
	w.fails("lock", "(holder)")
	w.Sh("touch /release")
	w.spec.lockTimeout = 0
	w.apply()
	if !w.facts().packages.has("first") {
		t.Error("the interrupted package is not installed")
	}

	w.spec.Packages = []string{"no-such-package"}
	w.fails("install packages", "Unable to locate package no-such-package")
}

func TestPackagesOfKubernetes(t *testing.T) {
	w := newMachine(t)
	w.withKubernetes()
	w.installed(without(testSpec(true).packages(), []string{"iptables", "containerd", "runc"})...)
	w.offer("containerd.io", "Provides: containerd, runc (= 1)\n", "")
	w.offer("iptables", "", "")
	w.Sh("dpkg --install /repo/containerd.io.deb; mv /etc/apt/sources.list /repo/list")
	w.spec.Repository = func(_ context.Context, _ *engine.Step, _ rpc.Caller, _ *Facts, packages []string) ([]string, error) {
		if !slices.Equal(packages, []string{"iptables"}) {
			t.Errorf("asked for %q", packages)
		}
		w.Sh("apt-get -o Dir::Etc::SourceList=/repo/list update")
		return []string{"-o", "Dir::Etc::SourceList=/repo/list"}, nil
	}
	w.apply()
	if !w.facts().packages.has("iptables") {
		t.Error("iptables is not installed")
	}
}

func TestServicesInstallSideBySide(t *testing.T) {
	w := newMachine(t)
	w.spec.Node.Proxy.HTTP = "http://127.0.0.1:9"
	w.apply()
	for _, name := range []string{"aa", "bb"} {
		w.offer(name, "", `echo "$http_proxy" >/`+name+"; touch /etc/systemd/system/"+name+".service; systemctl enable --now "+name)
		w.service(name, v1.Service{Packages: []string{name}, Units: []string{name}})
	}
	ended := make(chan error)
	items := w.plan()
	for _, item := range items {
		go func() { ended <- item.Change.Apply(t.Context(), nil, w) }()
	}
	for range items {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	}
	w.holds("/bb", "http://127.0.0.1:9\n")

	// The unit that came with the service's package is the service's to stop. The package stays.
	delete(w.spec.Node.Services, "aa")
	w.apply()
	w.gone("/run/sandbox/active/aa.service")
	if !w.facts().packages.has("aa") {
		t.Error("the package was removed")
	}
}

func TestRequiredPackages(t *testing.T) {
	spec := testSpec(false)
	spec.Node.TimeZone, spec.Node.Modules = "UTC", []string{"nfs"}
	spec.Node.Services = map[string]v1.Service{"a": {Packages: []string{"kmod", "jq"}}}
	spec.Cluster.Nodes = append(spec.Cluster.Nodes, spec.Node)
	if got := RequiredPackages(spec.Cluster); !slices.Equal(got, []string{"jq", "kmod", "tzdata"}) {
		t.Errorf("got %q", got)
	}
	spec.Cluster.Kubernetes.Install = nil
	parts, err := spec.parts(&Facts{})
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range parts {
		if others := without(p.Packages, RequiredPackages(spec.Cluster)); len(others) > 0 {
			t.Errorf("%s also installs %q", p.Address, others)
		}
	}
}
