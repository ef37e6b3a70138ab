package workspace_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
	"github.com/strake-k8s/strake/internal/state"
	"github.com/strake-k8s/strake/internal/testenv"
)

func startSimulator(t *testing.T) *awssim.Sim {
	t.Helper()
	onlyCredentials(t)
	sb, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { sb.Close() })
	sim := awssim.New(sb)
	sb.Add(sim)
	for _, setting := range sim.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
	return sim
}

func TestS3OnTheSimulator(t *testing.T) { testS3(t, startSimulator(t).Sandbox.URL) }

func TestTheManualsPolicySuffices(t *testing.T) {
	page, err := os.ReadFile("../../../docs/state.md")
	testenv.Must(t, err)
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		text, _, _ := strings.Cut(rest, "```")
		return text
	}
	sim := startSimulator(t)
	sim.CreateBucket("eu-west-1", "acme-clusters")
	ann := newUser(t, "s3: {bucket: acme-clusters, region: eu-west-1, prefix: production}")
	testenv.Must(t, sim.SetPolicy(block("json")))
	testenv.Must(t, ann.put("a", "b"))

	testenv.Must(t, sim.SetPolicy(strings.Replace(block("json"), `, "s3:PutObject", "s3:DeleteObject"`, "", 1)))
	ann.sees("a b")
	testenv.WantError(t, ann.put("c"), "s3:PutObject")

	testenv.Must(t, sim.SetPolicy(block("json")))
	testenv.Must(t, change(t.Context(), ann.Workspace, func(_ context.Context, store *state.Store) error { return store.Erase() }))
	ann.sees("")
	_, err = ann.with(fmt.Sprintf("s3: {bucket: acme-clusters, region: eu-west-1, role: %q}", "arn:aws:iam::123456789012:role/none")).Read(t.Context())
	testenv.WantError(t, err, "AssumeRole")
}
