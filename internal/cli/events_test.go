package cli_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/testenv"
)

func succeed(context.Context, *engine.Step) error { return nil }

func TestANewNodeIsOneLineAndAFirstApplyEndsWithTheNextCommand(t *testing.T) {
	part := creating("kernel/a", succeed, "machine/a")
	part.Layer = engine.Hosts
	s := scripted{resources: []engine.Resource{creating("machine/a", succeed), part, creating("cluster/demo", succeed, "kernel/a")}}
	p := s.project(t)
	said := p.run(0, "apply --yes", "create a: done in", "(2/3)", "create cluster/demo: done in", "demo is ready", "strake kubeconfig --merge -f ")
	if strings.Contains(said, "create kernel/a") {
		t.Errorf("a part of a new host has a line:\n%s", said)
	}
	p.run(0, "apply --yes --verbose", "create kernel/a: done in")
}

func TestApplyPrintsOneEventALine(t *testing.T) {
	const password = "planted-password"
	failing := func(_ context.Context, step *engine.Step) error {
		step.Note("trying " + password)
		return errors.New("refused " + password)
	}
	s := scripted{resources: []engine.Resource{creating("network/a", succeed), creating("network/b", failing, "network/a")}}
	var got []string
	for line := range strings.Lines(s.project(t, password).run(1, "apply --yes -o json")) {
		// The rest is on stderr.
		if !strings.HasPrefix(line, "{") {
			continue
		}
		var event struct {
			Type, Address, Message string
			Plan                   engine.Plan
			OK                     *bool
		}
		testenv.Must(t, json.Unmarshal([]byte(line), &event))
		got = append(got, strings.Join(strings.Fields(fmt.Sprintln(event.Type, event.Address, event.Plan.Cluster, event.OK != nil && !*event.OK)), " "))
		if strings.Contains(line, password) || event.Type == "failed" && !strings.HasPrefix(event.Message, "refused") {
			t.Errorf("an event is %s", line)
		}
	}
	const want = "plan demo false, started network/a false, done network/a false, started network/b false, note network/b false, failed network/b false, end true"
	if strings.Join(got, ", ") != want {
		t.Errorf("the events are %q", got)
	}
}

func TestValidateDoctorAndVerifyPrintJSONAlsoWhenTheyFail(t *testing.T) {
	p := (&scripted{}).project(t)
	p.run(0, "validate -o json", `"ok": true`, `"errors": []`)
	p.run(0, "doctor -o json", `"ok": true`, `"subject": "cache"`)
	p.run(1, "verify -o json", `"ok": false`, `"checks": []`, `"error": "the cluster demo has not been made yet`)
	p.file("stoped: true")
	p.run(1, "validate -o json", `"ok": false`, `"line": 5`, `"column": 1`, `"message": "unknown key`)
}
