package host

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/remote"
)

// acceptShellRecord gives a record from before strake-node today's digests, if it has the settings that the part has
// now. Its own digests cover the text of scripts that are gone, so the settings are compared one by one.
func (p Part) acceptShellRecord(have, want agent.Record) agent.Record {
	if have.Shell == nil || have.Digest == "" {
		return have
	}
	same := maps.Equal(have.Fields, want.Fields) && slices.Equal(have.Files, want.Files) && slices.Equal(have.Units, want.Units)
	// Two kinds of part have settings that only their scripts held.
	switch p.Address.Kind() {
	case "service":
		if have.Script != sum([]byte(shellForm("bash", p.Script))) {
			return have
		}
		same = same && have.Shell.Check == shellForm("timeout --kill-after=2 30 bash", p.Check)
	case "users":
		for name, block := range p.keys {
			same = same && strings.Contains(have.Shell.Verify, remote.Call("as_user", name, "read_keys", block))
		}
	}
	if have.Script = want.Script; same {
		have.Digest = want.Digest
	}
	return have
}

// shellForm is a user's script as such a record has it.
func shellForm(shell, script string) string {
	if script == "" {
		return ""
	}
	return fmt.Sprintf("if [ -e %[1]s ]; then set -a; . %[1]s; set +a; fi\n%s -e <(printf %%s %s) </dev/null\n", agent.ProxyFile, shell, remote.Quote(script))
}
