package host

import (
	"errors"
	"slices"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

// boots gives the machine the boot id of another kernel, and ends any shutdown.
func (w *machine) boots(id string) {
	w.Sh("rm -rf " + sandboxed.Stopping + " /run/systemd/shutdown; echo " + id + " >/run/boot-" + id +
		"; mount --bind /run/boot-" + id + " /proc/sys/kernel/random/boot_id")
}

func (w *machine) boot() Boot {
	w.t.Helper()
	boot, err := ReadBoot(w.t.Context(), w)
	testenv.Must(w.t, err)
	return boot
}

func TestARebootHandsOverAndStopsThePodsInOrderAndEndsOnlyItsOwnBoot(t *testing.T) {
	w := newMachine(t)
	runtime := w.withKubernetes()
	w.Write("/etc/kubernetes/kubelet.conf", "")
	w.unit("kubelet.service")
	w.unit("strake-api-address.service")
	w.boots("first")
	first := w.boot()
	if w.facts().RebootRequired {
		t.Error("a reboot is required from the start")
	}
	if w.Write(agent.RebootRequiredPath, ""); !w.facts().RebootRequired {
		t.Error("the packages' request is not seen")
	}

	testenv.Must(t, Reboot(t.Context(), w, first))
	contains(t, w.Read("/run/sandbox/calls"), "stop -- strake-api-address.service\nsystemctl stop -- kubelet.service")
	stops := runtime.stopped()
	if api, etcd := slices.Index(stops, "sandbox kube-apiserver-n1"), slices.Index(stops, "container etcd-n1 in 200s"); api < 0 || etcd < api {
		t.Errorf("the API server has to end before its etcd: %q", stops)
	}
	if _, err := Observe(t.Context(), w); !errors.Is(err, ErrRebooting) || !w.boot().Ending {
		t.Errorf("a host on its way down passes for one that works: %v", err)
	}

	w.boots("second")
	testenv.Must(t, Reboot(t.Context(), w, first))
	if now := w.boot(); now.Ending || now.ID == first.ID {
		t.Errorf("a repeated call has ended the next boot, or that looks like the first: %+v", now)
	}
}

func TestThisComputerIsNeverRebooted(t *testing.T) {
	own := agent.BootID{Kernel: "k", InitStarted: "1"}
	for name, c := range map[string]struct {
		own  agent.BootID
		boot Boot
		want bool
	}{
		"itself":                             {own, Boot{ID: own}, true},
		"itself, in a container":             {own, Boot{ID: own, Container: true}, true},
		"the host of Strake's container":     {own, Boot{ID: agent.BootID{Kernel: "k", InitStarted: "2"}}, true},
		"a container that may be Strake's":   {agent.BootID{Kernel: "k"}, Boot{ID: own, Container: true}, true},
		"another container on this computer": {own, Boot{ID: agent.BootID{Kernel: "k", InitStarted: "2"}, Container: true}, false},
		"another kernel":                     {own, Boot{ID: agent.BootID{Kernel: "other", InitStarted: "1"}}, false},
	} {
		if got := runsIn(c.own, c.boot); got != c.want {
			t.Errorf("%s: got %t, want %t", name, got, c.want)
		}
	}

	// The throw-away root shares this computer's kernel, and here says that it is no container.
	w := newMachine(t)
	w.Stub("systemd-detect-virt", "exit 1")
	if err := Reboot(t.Context(), w, w.boot()); !errors.Is(err, ErrThisComputer) || !w.facts().ThisComputer {
		t.Errorf("got %v, want a refusal", err)
	}
	w.gone(sandboxed.Stopping)
}

func TestAScriptThatRebootsRunsOnce(t *testing.T) {
	for name, reboots := range map[string]string{
		"it returns":            "touch " + sandboxed.Stopping,
		"the shutdown ends it":  "touch " + sandboxed.Stopping + "; kill -TERM $PPID $$",
		"it only schedules one": "mkdir /run/systemd/shutdown; echo MODE=reboot >/run/systemd/shutdown/scheduled",
	} {
		t.Run(name, func(t *testing.T) {
			w := newMachine(t)
			w.boots("first")
			w.apply()
			w.unit("web.service")
			w.service("patch", v1.Service{Script: "echo ran >>/runs; " + reboots, Units: []string{"web"}, Check: "test -e /booted", Disruptive: new(true)})
			item := w.plan()[0]
			// The second call is that of a run which began before the first had answered.
			for range 2 {
				if err := item.Change.Apply(t.Context(), nil, w); !errors.Is(err, ErrRebooting) || !w.boot().Ending {
					t.Fatalf("got %v, want a host that reboots", err)
				}
			}
			w.boots("second")
			w.Write("/booted", "")
			if !item.RunsScript() || w.plan()[0].RunsScript() {
				t.Error("the script has to be due before the reboot, and not after it")
			}
			w.apply()
			w.holds("/runs", "ran\n")

			w.Sh("rm /booted")
			if !w.plan()[0].RunsScript() {
				t.Error("a check that fails later has to run the script again")
			}
		})
	}
}

func TestADisruptiveScriptThatFailsIsNotDone(t *testing.T) {
	w := newMachine(t)
	// Someone else has scheduled this.
	w.Write("/run/systemd/shutdown/scheduled", "MODE=reboot\n")
	w.service("patch", v1.Service{Script: "echo ran >>/runs; test -e /ready", Disruptive: new(true)})
	w.fails("the script failed")
	w.Write("/ready", "")
	w.apply()
	w.holds("/runs", "ran\nran\n")
	w.gone(sandboxed.Stopping)
}

func TestTheFlagAloneRunsNothingAndAStoppedUnitTakesNoTurn(t *testing.T) {
	w := newMachine(t)
	w.unit("web.service")
	service := v1.Service{Script: "true", Units: []string{"web"}}
	w.service("patch", service)
	w.apply()
	service.Disruptive = new(true)
	w.service("patch", service)
	if plan := describe(w.plan()); plan != "" {
		t.Errorf("the flag alone changes:\n%s", plan)
	}
	w.Sh("systemctl stop web")
	if item := w.plan()[0]; item.RunsDisruptiveService(w.spec.Node) || !strings.Contains(item.Reason, "not active") {
		t.Errorf("starting a unit counts as running the service: %s", item.Reason)
	}
}
