package image

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestFullImagesNeedNoApt(t *testing.T) {
	for name, recipe := range recipes() {
		for _, needed := range host.RequiredPackages(&config.Cluster{}) {
			if has := slices.Contains(recipe.packages, needed); has == strings.HasSuffix(name, "-bare") {
				t.Errorf("%s has %s: %t", name, needed, has)
			}
		}
	}
}

// bootstrap stands in for mmdebstrap. It leaves a mount, as a killed one does, and a root whose shell does nothing.
const bootstrap = `#!/bin/sh -e
for root; do :; done
echo >>"$0.calls"
mkdir "$root" "$root/proc" "$root/bin"
mount -t tmpfs tmpfs "$root/proc"
touch "$root/proc/mounted"
if [ -e "$0.offline" ]; then echo "E: cannot resolve the mirror"; exit 25; fi
cp /bin/true "$root/bin/sh"
cp --parents -L -t "$root" $(ldd /bin/true | grep -o '/[^ ]*')
`

func TestBuiltOnceAndWhole(t *testing.T) {
	testenv.Root(t)
	cache, program := t.TempDir(), filepath.Join(t.TempDir(), "mmdebstrap")
	t.Setenv("PATH", filepath.Dir(program)+":"+os.Getenv("PATH"))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ensure := func() (string, error) { return Ensure(t.Context(), cache, "debian-12", func(string) {}) }
	must(os.WriteFile(program, []byte(bootstrap), 0o700))

	must(os.WriteFile(program+".offline", nil, 0o600))
	if _, err := ensure(); err == nil || !strings.Contains(err.Error(), "cannot resolve the mirror") {
		t.Fatalf("a failed build gave %v", err)
	}
	if root, built := Find(cache, "debian-12"); built {
		t.Fatalf("a failed build left %s", root)
	}
	must(os.Remove(program + ".offline"))
	must(os.MkdirAll(filepath.Join(Folder(cache, "debian-12"), "unfinished", "killed"), 0o700))

	roots := make([]string, 4)
	var all sync.WaitGroup
	for i := range roots {
		all.Go(func() {
			var err error
			if roots[i], err = ensure(); err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	calls, _ := os.ReadFile(program + ".calls")
	if len(slices.Compact(slices.Clone(roots))) != 1 || len(calls) != 2 {
		t.Fatalf("%d builds gave %v", len(calls), roots)
	}
	for _, leftover := range []string{"proc/mounted", "killed"} {
		if _, err := os.Stat(filepath.Join(roots[0], leftover)); err == nil {
			t.Errorf("the image has %s", leftover)
		}
	}

	must(os.RemoveAll(filepath.Join(cache, "machines")))
	if again, err := ensure(); err != nil || again == roots[0] {
		t.Fatalf("a second build took the first's place: %s, %v", again, err)
	}
}
