package addon

import (
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

func TestErrorsHideWhatObjectsPassToPrograms(t *testing.T) {
	objects, err := object.Rendered("a.yaml", `---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: "one\n  hunter2-line\n"}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{args: ['hunter2"arg'], env: [{name: A, value: hunter2-env}]}]}}
`)
	if err != nil {
		t.Fatal(err)
	}
	v := &view{name: "web", addon: &addon{manifests: objects}}
	for text, want := range map[string]string{
		`bad: "one\n  hunter2-line", "hunter2\"arg", "hunter2-env" in web`:                `bad: "one\n  [redacted]", "[redacted]", "[redacted]" in web`,
		`spec.template: Invalid value: {"Env":[{"Value":"old"}]}: field is immutable`:     `spec.template: Invalid value: [redacted]: field is immutable`,
		`spec: Invalid value: core.PodSpec{Env:[]core.EnvVar{"old"}}: field is immutable`: `spec: Invalid value: [redacted]: field is immutable`,
		"YAML parse error: yaml: unknown anchor 'abc' referenced":                         "YAML parse error: yaml: unknown anchor referenced",
		`spec.replicas: Invalid value: -1: must be greater than or equal to 0`:            `spec.replicas: Invalid value: -1: must be greater than or equal to 0`,
	} {
		if got := v.mask(text); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestShortAndNumericValuesArePrivate(t *testing.T) {
	got := object.Private("", map[string]any{"db": []any{map[string]any{"password": "abcd", "level": "info"}}, "replicas": int64(2)})
	if got = append(got, object.Private("code", int64(918273645))...); strings.Join(got, " ") != "abcd 918273645" {
		t.Errorf("got %q", got)
	}
}
