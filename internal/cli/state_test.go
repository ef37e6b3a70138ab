package cli_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/testenv"
)

const inBucket = "state: {s3: {bucket: states, region: us-east-1}}\n"

func startBucket(t *testing.T) *sandbox.Sandbox {
	t.Helper()
	sb, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { sb.Close() })
	sim := awssim.New(sb)
	sb.Add(sim)
	sim.CreateBucket("us-east-1", "states")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for _, setting := range sb.Environ(nil) {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return sb
}

func TestTwoPeopleShareAClusterThroughS3(t *testing.T) {
	sb := startBucket(t)
	c, ann := newCloud(t)
	bob := newProject(t, ann.definition)
	shared := bucketFor(newKeys(t, 1)...)
	ann.file(shared + machines(2))
	bob.file(shared + machines(3))
	ann.run(0, "render user-data")
	if calls := sb.Calls(); len(calls) > 0 {
		t.Errorf("render made %v", calls)
	}
	ann.run(0, "apply --yes --until infrastructure")
	sb.ResetCalls()
	bob.run(2, "plan --until infrastructure --detailed-exitcode", "1 to create")
	if calls := sb.Calls().Mutating(); len(calls) > 0 {
		t.Errorf("plan made %v", calls)
	}
	if bob.run(0, "destroy --yes"); len(c.machines) > 0 {
		t.Errorf("%v are left", c.machines)
	}
	ann.run(0, "state show", `"tables": {}`)
}

func TestAnApplyWhoseLockIsTakenAwayBeginsNoMoreSteps(t *testing.T) {
	startBucket(t)
	s := &scripted{}
	ann := s.project(t)
	bob := newProject(t, ann.definition)
	ann.file(inBucket)
	bob.file(inBucket)
	running, unlocked, ended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	s.resources = []engine.Resource{
		creating("a/1", func(context.Context, *engine.Step) error { close(running); <-unlocked; return nil }),
		creating("b/1", func(context.Context, *engine.Step) error { t.Error("the next step ran"); return nil }, "a/1"),
	}
	go func() {
		defer close(ended)
		defer close(unlocked)
		<-running
		bob.run(1, "apply --yes", "is locked by `strake apply`")
		bob.run(1, "state unlock", "is still running", "--yes")
		bob.run(0, "state unlock --yes", "is not locked")
	}()
	ann.run(1, "apply --yes", "has lost its lock")
	<-ended
	bob.run(0, "state show", "a/1")
}
