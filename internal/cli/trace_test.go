package cli_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/testenv"
)

// scripted is a platform whose plan is given.
type scripted struct {
	*platform

	resources []engine.Resource
	outputs   string
}

func (s scripted) Plan(provider.Request) (provider.Changes, error) {
	return provider.Changes{Resources: slices.Clone(s.resources), Kept: []string{s.outputs}}, nil
}

func (s scripted) Status(context.Context) (provider.ManagedStatus, error) {
	outputs, err := json.Marshal(map[string]string{"login": s.outputs})
	return provider.ManagedStatus{Nodes: []provider.ManagedNode{{Name: "a", Problem: s.outputs}}, Outputs: outputs}, err
}

func (s *scripted) project(t *testing.T, secrets ...string) project {
	t.Helper()
	s.platform = &platform{}
	definition := s.definition()
	definition.ListingLag = 0
	definition.OpenManaged = func(env provider.Env) (provider.Managed, error) {
		for _, secret := range secrets {
			env.Redactor.Add(secret)
		}
		return s, nil
	}
	p := newProject(t, definition)
	p.file("")
	return p
}

func creating(address engine.Address, up engine.Act, needs ...engine.Address) engine.Resource {
	return engine.Resource{Address: address, Layer: engine.Infrastructure, Needs: needs, Diff: engine.Diff{Action: engine.Create}, Up: up}
}

func TestATraceHasStepsNotesAndTheCriticalPathAlsoAfterAFailure(t *testing.T) {
	noting := func(_ context.Context, step *engine.Step) error {
		for _, note := range []string{"one", "one", "two"} {
			step.Note(note)
		}
		return nil
	}
	s := &scripted{resources: []engine.Resource{
		creating("a/1", noting),
		creating("b/1", func(context.Context, *engine.Step) error { return nil }, "a/1"),
		creating("c/1", func(context.Context, *engine.Step) error { return fs.ErrPermission }, "b/1"),
	}}
	p := s.project(t)
	p.run(1, "apply --yes --trace "+p.path("cluster.yaml"), "is no trace")
	p.run(1, "apply --yes --trace "+p.path("trace.json"), "permission denied")
	data, err := os.ReadFile(p.path("trace.json"))
	testenv.Must(t, err)
	type event struct {
		Name, Cat, Ph string
		Ts, Dur, Tid  int
		Args          struct {
			Error    string
			Critical bool
		}
	}
	var trace struct{ TraceEvents []event }
	testenv.Must(t, json.Unmarshal(data, &trace))
	var got []string
	var step event
	for _, e := range slices.DeleteFunc(trace.TraceEvents, func(e event) bool { return e.Ph != "X" }) {
		got = append(got, fmt.Sprint(e.Cat, ":", e.Name, e.Args))
		if e.Cat == "step" {
			step = e
		}
		if e.Cat == "note" && (e.Tid != step.Tid || e.Ts < step.Ts || e.Ts+e.Dur > step.Ts+step.Dur) {
			t.Errorf("%+v is not within %+v", e, step)
		}
	}
	want := []string{
		"phase:observe and plan{ false}", "phase:apply{ false}", "step:create a/1{ true}", "note:one{ false}", "note:two{ false}",
		"step:create b/1{ true}", "step:create c/1{permission denied false}", "critical:create a/1{ false}", "critical:create b/1{ false}",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	p.run(1, "destroy --yes --trace "+p.path("trace.json"), "permission denied")
}

func TestPlantedSecretsAreInNoOutputPlanOrTrace(t *testing.T) {
	const secret = `planted "pass/word" <&>`
	forms := []string{secret, url.QueryEscape(secret), base64.StdEncoding.EncodeToString([]byte(secret))}
	leak := "it says " + strings.Join(forms, " and ") + " at https://me:planted-in-a-url@example.invalid"
	r := creating("a/1", func(_ context.Context, step *engine.Step) error {
		step.Note(leak)
		return fmt.Errorf("refused: %s", leak)
	})
	r.Reason, r.Disruption, r.Fields = leak, leak, []engine.Field{{Path: "login", From: leak, To: leak}}
	s := &scripted{resources: []engine.Resource{r}, outputs: leak}
	p := s.project(t, secret)
	all := p.run(0, "plan") + p.run(0, "plan -o json --out "+p.path("plan.json")) +
		p.run(1, "apply --yes --trace "+p.path("trace.json")+" "+p.path("plan.json"), "refused") +
		p.run(0, "status", "it says") + p.run(0, "status -o json", "it says") + p.run(0, "state show")
	testenv.Must(t, filepath.WalkDir(p.dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path)
		all += string(content)
		return err
	}))
	s.resources = nil
	all += p.run(0, "destroy --yes", "Kept: it says")
	for line := range strings.Lines(all) {
		if strings.Contains(line, "planted") || strings.Contains(line, forms[2][:20]) {
			t.Errorf("a secret is in: %.200s", line)
		}
	}
}
