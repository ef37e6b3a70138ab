package builtins_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster/builtins"
	"github.com/strake-k8s/strake/internal/cluster/model"
	st "github.com/strake-k8s/strake/internal/cluster/snapshottest"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/builtin"
)

func TestWhichAddonsAClusterGets(t *testing.T) {
	type set = map[config.Builtin]bool
	const running, all, none = true, "true true true", "false false false"
	for name, c := range map[string]struct {
		settings, bundle string
		running          bool
		recorded         set
		survey           builtin.Survey
		want, note       string
	}{
		"a new cluster":                        {want: all},
		"one from before the add-ons":          {running: running, want: none, note: "set `storage: true`, `metrics: true`, `loadBalancer: true`"},
		"the same after an apply":              {running: running, recorded: set{}, want: none},
		"the same with one asked for":          {settings: ", metrics: true", running: running, recorded: set{}, want: "false true false"},
		"a first apply that was cut off":       {running: running, recorded: set{config.Storage: true}, want: "true false false"},
		"a state that was lost":                {running: running, survey: builtin.Survey{Installed: set{config.Storage: true, config.Metrics: true, config.LoadBalancer: true}}, want: all},
		"one that is turned off":               {settings: ", storage: false", running: running, recorded: set{config.Storage: true}, survey: builtin.Survey{Installed: set{config.Storage: true}}, want: none},
		"one that the user runs":               {settings: ", metrics: true", survey: builtin.Survey{Theirs: map[config.Builtin]string{config.Metrics: "the add-on top"}}, want: "true false true", note: "since the add-on top does its work"},
		"a chart in the place of ours":         {running: running, survey: builtin.Survey{Installed: set{config.Metrics: true}, Theirs: map[config.Builtin]string{config.Metrics: "the add-on top"}}, want: "the add-on top would take the place of kubernetes.metrics"},
		"the user's default class":             {survey: builtin.Survey{DefaultClass: "nfs"}, want: "false true true", note: "the default StorageClass nfs"},
		"a default class for our driver":       {survey: builtin.Survey{DefaultClass: "fast", NeedsDriver: true}, want: all},
		"storage asked for beside that":        {settings: ", storage: true", survey: builtin.Survey{DefaultClass: "nfs"}, want: all},
		"a bundle with no images":              {bundle: "from: packages", want: none, note: "the bundle has no images for it"},
		"such a bundle, once it has run":       {bundle: "from: packages", running: running, recorded: set{}, want: none},
		"such a bundle, and one that is there": {bundle: "from: packages", running: running, survey: builtin.Survey{Installed: set{config.Storage: true}}, want: "the cluster has kubernetes.storage, and the bundle has no images"},
	} {
		file := st.Parse(t, st.WithBundle(st.HAWith(st.V134+c.settings), c.bundle))
		file.EarlierBuiltins = c.recorded
		snapshot := &model.Snapshot{File: file, Bootstrapped: c.running}
		got := fmt.Sprint(builtins.Settle(snapshot, c.survey))
		if got == "<nil>" {
			got = fmt.Sprint(file.Wants(config.Storage), file.Wants(config.Metrics), file.Wants(config.LoadBalancer))
		}
		if notes := strings.Join(snapshot.Notes, "\n"); !strings.HasPrefix(got, c.want) || !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
			t.Errorf("%s: got %s and the notes %q, want %s and %q", name, got, notes, c.want, c.note)
		}
	}
}
