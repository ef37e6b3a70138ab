package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestASavedPlanMovesWithItsFolderToAnotherUser(t *testing.T) {
	_, p := newCloud(t)
	p.write("env/key", "the-key")
	p.write("env/base.yaml", machines(1)+"\ninventory: {path: hosts.ini}\ndefaults: {services: {s: {files: {/key: {content: {$file: key}}}}}}")
	p.file("include: [env/base.yaml]")
	t.Chdir(p.dir)
	digest := func() string {
		p.run(0, planMachines+" --out plan")
		var saved cluster.SavedPlan
		testenv.Must(t, json.Unmarshal([]byte(p.read("plan")), &saved))
		return saved.Digest
	}
	if first := digest(); first == digest() {
		t.Error("a secret could be looked up by its digest")
	}

	copied := p
	copied.dir = t.TempDir()
	testenv.Must(t, os.CopyFS(copied.dir, os.DirFS(p.dir)))
	t.Setenv("HOME", t.TempDir())
	saved, err := cluster.ReadSavedPlan(copied.path("plan"))
	if err != nil || saved.File != copied.path("cluster.yaml") {
		t.Fatalf("the copy of the plan leads to %v: %v", saved, err)
	}
	// The plan may also come apart from the checkout.
	apart := filepath.Join(t.TempDir(), "plan")
	testenv.Must(t, os.Rename(copied.path("plan"), apart))
	t.Chdir(copied.dir)
	if saved, err = cluster.ReadSavedPlan(apart); err != nil || saved.File != "cluster.yaml" {
		t.Fatalf("the plan leads to %v: %v", saved, err)
	}
	copied.write("env/key", "another-key")
	copied.run(1, "apply --yes "+apart, "stale", "a secret that it names")
	testenv.Must(t, os.Remove(copied.path("env/key")))
	copied.run(1, "apply --yes "+apart, "base.yaml:4:", "key cannot be read")
	copied.write("env/key", "the-key\n")
	copied.run(0, "apply --yes "+apart)
	testenv.Must(t, os.Remove(copied.path("env/key")))
	copied.run(0, "status")
	copied.run(0, "destroy --yes")
}
