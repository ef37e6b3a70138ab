package agent_test

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/node/apiproxy/agent"
	"github.com/strake-k8s/strake/internal/node/rpc"
	"github.com/strake-k8s/strake/internal/node/system"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/internal/testenv/sandboxed"
)

func TestUpgradeRestartsOnlyAnotherProgram(t *testing.T) {
	h := sandboxed.New(t)
	h.Write("/etc/systemd/system/"+agent.Unit, "")
	for _, c := range []struct {
		name, change string
		restarts     bool
	}{
		{"nothing runs", "install -D /bin/sleep " + system.Program, false},
		{"the installed program runs", system.Program + " 999 &>/dev/null & echo $! >/run/sandbox/main-pid; sleep 1", false},
		{"a new release is installed", "install /bin/sleep " + system.Program, true},
	} {
		h.Sh(c.change)
		_, err := agent.Upgrade.Call(t.Context(), h, rpc.None{})
		testenv.Must(t, err)
		if calls := h.Calls(); strings.Contains(calls, "daemon-reload\nsystemctl restart") != c.restarts {
			t.Errorf("%s: the calls are\n%s", c.name, calls)
		}
	}
}
