package host

import (
	"encoding/json"
	"testing"

	"github.com/strake-k8s/strake/internal/node/host/agent"
)

// Whatever a host answers is facts or an error, and can be planned from.
func FuzzFacts(f *testing.F) {
	f.Add(`{"Addresses": [{"IP": "10.0.0.5"}], "Routes": [{"To": ""}], "Resolvers": {"Current": "nameserver 10.0.0.2\nsearch a b\n"}}`)
	f.Add(`{"Records": {"a": {"digest": "a", "files": [{"path": "/etc/a"}], "shell": {}}, "dns%2F": 7}, "Files": {"/etc/a": {"Mode": "644"}}}`)
	f.Fuzz(func(t *testing.T, answer string) {
		var found agent.Facts
		if json.Unmarshal([]byte(answer), &found) != nil {
			return
		}
		spec, facts := testSpec(true), NewFacts(found)
		if _, err := Items(spec, facts); err != nil {
			t.Fatal(err)
		}
		_ = Check(spec.Cluster, []Candidate{{spec.Node, facts, spec.Address}}) // It may object.
	})
}
