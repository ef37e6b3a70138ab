package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"
	"sigs.k8s.io/yaml"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/sandbox/sandboxtest"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestTheCIExampleAppliesItsPlanInAnotherCheckout(t *testing.T) {
	t.Parallel()
	read := func(path ...string) string {
		data, err := os.ReadFile(filepath.Join(path...))
		testenv.Must(t, err)
		return string(data)
	}
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	testenv.Must(t, yaml.Unmarshal([]byte(read("../../examples/ci/github.yaml")), &workflow))
	key, err := age.GenerateX25519Identity()
	testenv.Must(t, err)
	w := sandboxtest.Start(t, sandbox.Options{})
	sim := awssim.New(w.Sandbox)
	w.Add(sim)
	sim.CreateBucket("eu-central-1", "states")
	w.Env = []string{"BE_STRAKE=" + withoutLag, "STRAKE_AGE_KEY=" + key.String(), "NUMBER=7", "GITHUB_STEP_SUMMARY=summary.md"}

	// No machine of the simulator boots, so the plan ends at them.
	const tools = `strake() { if [ "$1" = plan ]; then "$0" "$@" --until infrastructure; else "$0" "$@"; fi; }; gh() { cp "$5" "comment-$3"; }; `
	run := func(job string) {
		w.Write(job+"/cluster.yaml", read("../../examples/ec2.yaml")+fmt.Sprintf("state: {s3: {bucket: states, region: eu-central-1}, recipients: [%s]}\n", key.Recipient()))
		for _, step := range workflow.Jobs[job].Steps {
			strake := w.Command(t.Context(), "")
			script := exec.CommandContext(t.Context(), "bash", "-ec", tools+step.Run, strake.Path)
			script.Dir, script.Env = filepath.Join(w.Dir, job), strake.Env
			if output, err := script.CombinedOutput(); err != nil {
				t.Fatalf("%s: %v\n%s", step.Run, err, output)
			}
		}
	}
	run("plan")
	if comment := read(w.Dir, "plan/comment-7"); !strings.HasPrefix(comment, "### Plan for demo: ") || !strings.Contains(comment, "\n+ machine/demo-apps-1") {
		t.Errorf("the comment is:\n%s", comment)
	}
	w.Write("apply/cluster.plan", read(w.Dir, "plan/cluster.plan"))
	testenv.Must(t, os.RemoveAll(filepath.Join(w.Dir, "plan")))
	run("apply")
	w.Strake(0, "plan -f apply/cluster.yaml --until infrastructure --detailed-exitcode -o markdown", "### No changes for demo")
}
