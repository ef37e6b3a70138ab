package program_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/testenv"
)

// pause is a program on the machine. While /run/hold exists, it makes /run/paused and waits.
const pause = `while [ -e /run/hold ]; do touch /run/paused; sleep 0.05; done`

// strakeNodes lists the processes of the machine that run an installed strake-node. It has a PID namespace of its own.
const strakeNodes = `{ find /proc/[0-9]*/exe -lname '/opt/strake/node/*' 2>/dev/null || true; } | cut -d/ -f3`

// callKind is a kind of call, with a way to stop it halfway.
type callKind struct {
	prepare func(*machine)
	// first is the apply that stops halfway, if that differs from apply.
	first, apply func(context.Context, rpc.Caller) error
	// halfway succeeds once the call has stopped, and process prints the PID that serves it. Both have defaults.
	halfway, process string
	// finished succeeds on a node that has all that the apply was for.
	finished string
	// endsAlone marks a call that comes to its end with no connection.
	endsAlone bool
}

func applying(service *v1.Service) func(context.Context, rpc.Caller) error {
	return func(ctx context.Context, node rpc.Caller) error { return applyService(ctx, node, service) }
}

// pauseUpload stops an upload of strake-node after its first megabyte. Until it is whole, a shell serves the call.
func pauseUpload(m *machine) {
	m.Stub("gzip", `echo $PPID >/run/receiver; { dd bs=1M count=1 iflag=fullblock status=none; pause; cat; } | /bin/gzip "$@"`)
}

func callKinds() map[string]callKind {
	checked := &v1.Service{Check: "pause"}
	withUnit := &v1.Service{Files: map[string]v1.File{"/etc/systemd/system/web.service": {Content: new("")}}, Units: []string{"web"}}
	return map[string]callKind{
		"temporary copy": {
			prepare: pauseUpload, process: "cat /run/receiver",
			apply:    func(ctx context.Context, node rpc.Caller) error { _, err := host.Observe(ctx, node); return err },
			finished: `[ -z "$(find /dev/shm /opt -mindepth 1)" ]`,
		},
		"installation": {
			prepare: pauseUpload, process: "cat /run/receiver", apply: applying(nil),
			finished: "cmp /opt/strake/node/strake-node /proc/self/fd/3",
		},
		"facts": {
			prepare: func(m *machine) { testenv.Must(m.t, applyService(m.t.Context(), m.strake(), checked)) },
			apply:   applying(checked), finished: "grep -q digest /var/lib/strake/parts/service*",
		},
		"part": {
			apply:    applying(&v1.Service{Files: writesFile.Files, Script: "pause; touch /srv/ran"}),
			finished: "test -s /srv/file -a -e /srv/ran; grep -q digest /var/lib/strake/parts/service*", endsAlone: true,
		},
		"removal": {
			prepare: func(m *machine) {
				testenv.Must(m.t, applyService(m.t.Context(), m.strake(), withUnit))
				m.Stub("systemctl", `[ "$1" != stop ] || pause; exec /usr/bin/systemctl "$@"`)
			},
			apply: applying(nil), endsAlone: true,
			finished: `[ -z "$(find /var/lib/strake/parts /run/sandbox/active -type f)" -a ! -e /etc/systemd/system/web.service ]`,
		},
		"packages": {
			prepare: func(m *machine) {
				m.Stub("apt-get", `[[ $* == *install* ]] || exit 0; pause; touch /var/lib/dpkg/info/tool.{list,md5sums}
					printf 'Package: tool\nStatus: install ok installed\nVersion: 1\nArchitecture: all\nMaintainer: t\nDescription: t\n' >/var/lib/dpkg/status`)
			},
			apply: applying(&v1.Service{Packages: []string{"tool"}}), finished: "grep -q tool /var/lib/dpkg/status", endsAlone: true,
		},
		"stream": {
			first: func(ctx context.Context, node rpc.Caller) error {
				return sendKubelet(ctx, node, io.MultiReader(strings.NewReader(kubelet[:1<<20]), stalled(ctx.Done())))
			},
			apply: func(ctx context.Context, node rpc.Caller) error {
				return sendKubelet(ctx, node, strings.NewReader(kubelet))
			},
			halfway:  "test -s " + bin + "/.partial-*",
			finished: `[ "$(cd ` + bin + `; echo $(ls -A) $(wc -c <kubelet))" = ".kubelet kubelet 8388608" ]`,
		},
		"kubeadm": {
			prepare: func(m *machine) {
				m.Write(bin+"/kubeadm", `#!/bin/bash -e
case $1 in
join) mkdir /run/joining; pause; mkdir -p /var/lib/kubelet; touch /var/lib/kubelet/{config.yaml,kubeadm-flags.env} /run/joined ;;
reset) rm /run/joined; rmdir /run/joining ;;
esac`)
				m.Sh("chmod +x " + bin + "/kubeadm")
			},
			apply: join, finished: "test -e /var/lib/strake/kubeadm/done -a -e /run/joined -a ! -e /run/strake-kubeadm", endsAlone: true,
		},
	}
}

func (k callKind) applyFirst(ctx context.Context, node rpc.Caller) error {
	if k.first != nil {
		return k.first(ctx, node)
	}
	return k.apply(ctx, node)
}

// fault starts the first apply, and returns a way to break it and a channel for its end.
type fault func(m *machine, name string, kind callKind) (inflict func(), ended <-chan error)

func inBackground(work func() error) <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- work() }()
	return ended
}

func cutConnection(m *machine, _ string, kind callKind) (func(), <-chan error) {
	strake := m.strake()
	return strake.network.Cut, inBackground(func() error { return kind.applyFirst(m.t.Context(), strake) })
}

func killStrakeNode(m *machine, _ string, kind callKind) (func(), <-chan error) {
	strake := m.strake()
	kill := func() { m.Sh("kill -KILL $(" + cmp.Or(kind.process, strakeNodes) + ")") }
	return kill, inBackground(func() error { return kind.applyFirst(m.t.Context(), strake) })
}

const strakeCommand = "strake"

func killStrake(m *machine, name string, _ callKind) (func(), <-chan error) {
	embedded := filepath.Join(m.t.TempDir(), "program.gz")
	testenv.Must(m.t, os.WriteFile(embedded, compressed(), 0o600))
	strake := exec.CommandContext(m.t.Context(), "/proc/self/exe", strakeCommand, name, embedded, m.namespace, m.keyFile, m.user)
	strake.Stderr = os.Stderr
	testenv.Must(m.t, strake.Start())
	return func() { testenv.Must(m.t, strake.Process.Kill()) }, inBackground(strake.Wait)
}

// runStrake is the process that killStrake starts.
func runStrake(args []string) error {
	embedded, err := os.ReadFile(args[1])
	if err != nil {
		return err
	}
	strake := login{namespace: args[2], keyFile: args[3], user: args[4]}.connect(embedding(embedded))
	return callKinds()[args[0]].applyFirst(context.Background(), strake)
}

func TestNextApplyFinishesAfterAFaultInEachKindOfCall(t *testing.T) {
	for name, kind := range callKinds() {
		for _, f := range []struct {
			name, user string
			start      fault
			nodeLives  bool
		}{
			{"connection cut", "operator1", cutConnection, true},
			{"Strake killed", "root", killStrake, true},
			{"strake-node killed", "root", killStrakeNode, false},
		} {
			t.Run(fmt.Sprintf("%s/%s", name, f.name), func(t *testing.T) {
				m := newMachine(t)
				m.user = f.user
				m.Stub("pause", pause)
				if kind.prepare != nil {
					kind.prepare(m)
				}
				m.Write("/run/hold", "")
				inflict, ended := f.start(m, name, kind)
				m.await(cmp.Or(kind.halfway, "test -e /run/paused"))
				inflict()
				if f.nodeLives {
					testenv.WantError(t, <-ended)
				}
				m.Sh("rm /run/hold")
				if !f.nodeLives {
					testenv.WantError(t, <-ended, "n1")
				}
				if f.nodeLives && kind.endsAlone {
					m.await(kind.finished)
				}

				testenv.Must(t, kind.apply(t.Context(), m.strake()))
				m.Sh(kind.finished)
				m.await(`[ -z "$(` + strakeNodes + `)" ]`)
			})
		}
	}
}
