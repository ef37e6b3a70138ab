package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// killCases kill an apply after each of its writes in turn, and then apply the same file or a different one.
func killCases() []testCase {
	var cases []testCase
	for _, kind := range []string{"Manifests", "Chart"} {
		for _, c := range []struct{ name, from, killed, then string }{
			{"Install", "", "ab", "ab"},
			{"InstallThenRemoved", "", "ab", ""},
			{"UpgradeThenChanged", "ab", "ac", "ad"},
			{"UpgradeThenReverted", "ab", "ac", "ab"},
			{"Removal", "ab", "", ""},
			{"RemovalThenRestored", "ab", "", "ab"},
		} {
			cases = append(cases, testCase{"Killed" + kind + c.name, func(w *fixture) {
				for writes, killed := 1, true; killed; writes++ {
					w.must(w.run(w.t.Context(), w.plan(w.letters(kind, c.from))))
					killed = w.killAfter(writes, w.letters(kind, c.killed))
					w.apply(w.letters(kind, c.then))
					w.holds(kind, c.then)
				}
			}})
		}
	}
	return cases
}

// letters returns an add-on with a ConfigMap for each letter, or none if there is no letter.
func (w *fixture) letters(kind, letters string) string {
	var objects string
	for _, letter := range letters {
		objects += configMap("letter-"+string(letter), "of: "+letters)
	}
	switch {
	case letters == "":
		return ""
	case kind == "Chart":
		w.chart("chart", "1.0.0", objects)
		return oneChart
	}
	w.write("app.yaml", objects)
	return oneAddon
}

// killAfter lets a write reach the server, drops its reply and sends nothing more. It reports whether the apply made that
// many writes.
func (w *fixture) killAfter(writes int, addons string) bool {
	plan := w.plan(addons)
	ctx, cancel := context.WithCancel(w.t.Context())
	defer cancel()
	w.writesLeft, w.kill = writes, cancel
	err := w.run(ctx, plan)
	w.mu.Lock()
	defer w.mu.Unlock()
	killed := w.dead
	w.writesLeft, w.dead = 0, false
	if !killed {
		w.must(err)
	}
	return killed
}

func (w *fixture) holds(kind, letters string) {
	w.t.Helper()
	list, err := w.plane.Client.CoreV1().ConfigMaps("default").List(w.t.Context(), metav1.ListOptions{LabelSelector: object.Owner})
	w.must(err)
	var got, want []string
	for _, item := range list.Items {
		got = append(got, item.Name+" "+item.Data["of"])
	}
	for _, letter := range letters {
		want = append(want, "letter-"+string(letter)+" "+letters)
	}
	w.same(fmt.Sprint(got), fmt.Sprint(want))
	if releases := w.releases(); slices.Contains(strings.Fields(releases), "deployed") != (kind == "Chart" && letters != "") || letters == "" && releases != "" {
		w.t.Fatalf("the releases are %q", releases)
	}
}
