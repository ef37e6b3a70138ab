//go:build cluster && linux

package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
	"github.com/strake-k8s/strake/test/lab"
)

// inSandbox runs a top-level test again under `strake-sandbox run --machines`, and reports whether this is that run.
// The test fails if the sandbox leaves anything on this computer.
func inSandbox(t *testing.T) bool {
	t.Helper()
	if os.Getenv("STRAKE_SANDBOX_URL") != "" {
		return true
	}
	needMirror(t)
	testenv.Root(t)
	testenv.Program(t, "kubectl")
	before := footprint(t.Context(), t)
	command := exec.CommandContext(t.Context(), "../../bin/strake-sandbox", "run", "--machines", "--",
		os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	command.Stdout, command.Stderr = t.Output(), t.Output()
	if err := command.Run(); err != nil {
		t.Error(err)
	}
	if after := footprint(t.Context(), t); after != before {
		t.Errorf("before the sandbox:\n%s\nafter it:\n%s", before, after)
	}
	return false
}

// simulated returns the cluster of a cloud file, in a test that is inSandbox. What it does not destroy ends with the
// sandbox.
func simulated(t *testing.T, file string) cluster {
	t.Helper()
	l, err := lab.New("../../bin/strake", t.TempDir(), file)
	testenv.Must(t, err)
	return cluster{Lab: l, t: t}
}

// withoutControllers is simulated for a cloud whose controller and storage driver cannot run here.
func withoutControllers(t *testing.T, file string) cluster {
	t.Helper()
	c := simulated(t, file)
	c.must(c.TurnOff("storage", "loadBalancer"))
	return c
}

// holdings returns the live objects in the simulated clouds.
func holdings(ctx context.Context, t *testing.T) (resources []sandbox.Resource) {
	t.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Getenv("STRAKE_SANDBOX_URL")+"/_sandbox/resources", nil)
	testenv.Must(t, err)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(t, err)
	defer response.Body.Close()
	testenv.Must(t, json.NewDecoder(response.Body).Decode(&resources))
	return resources
}

// leavesNothing destroys a cluster on a simulated cloud.
func leavesNothing(c cluster) {
	c.stage("destroy")
	c.strake("destroy", "--yes")
	if left := holdings(c.t.Context(), c.t); len(left) > 0 {
		c.t.Errorf("after destroy the sandbox holds %v", left)
	}
}
