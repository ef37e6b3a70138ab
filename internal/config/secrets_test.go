package config

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/secret"
)

func everything(string) bool { return true }

func TestSecretsStandForText(t *testing.T) {
	t.Setenv("PASSWORD", "12345 #{$env: HOME}")
	t.Setenv("REPO", "https://user:planted@charts.invalid")
	project(t, "line", "\ufeffone line\r\n", "lines", "the first line\r\nthe second line\r\n", "cluster.yaml", file(`
defaults:
  registries: {r.invalid: {username: ci, password: &p {$env: PASSWORD}}}
  services:
    s:
      script:
        $file: lines
addons: {a: {helm: {chart: c, version: 1.0.0, repo: {$env: REPO}, values: {a: *p, b: [{$file: line}], c: "x${PASSWORD}", $ref: x}}}}`))
	c := loadFile(t, "cluster.yaml")
	same(t, "node", []string{c.Nodes[0].Registries["r.invalid"].Password, c.Nodes[0].Services["s"].Script},
		[]string{"12345 #{$env: HOME}", "the first line\nthe second line\n"})
	same(t, "chart", c.Addons["a"].Helm, &v1.Helm{Chart: "c", Version: "1.0.0", Repo: "https://user:planted@charts.invalid",
		Values: v1.Object{"a": "12345 #{$env: HOME}", "b": []any{"one line"}, "c": "x${PASSWORD}", "$ref": "x"}})
	same(t, "missing", c.NeedSecrets(everything), nil)
	same(t, "warnings", len(c.Warnings()), 0)
	var redactor secret.Redactor
	c.MaskSecrets(&redactor)
	same(t, "masked", redactor.Redact("one line, the second line, planted"), "[redacted], [redacted], [redacted]")
}

func TestEveryMissingSecretIsNamedAndTheFileIsValid(t *testing.T) {
	t.Setenv("EMPTY", "")
	t.Setenv("SHORT", "abc")
	t.Setenv("BYTES", "abc\xff")
	project(t, "env/binary", "\x00\x01\x02\x03", "env/base.yaml", file(`
defaults:
  proxy: {http: {$env: UNSET}}
  registries: {r.invalid: {username: {$env: SHORT}, password: {$env: EMPTY}, caCertificate: {$env: UNSET}}}
  users: {u: {publicKeys: [{$file: gone}]}}
addons:
  a: {helm: {chart: {$env: UNSET}, version: 1.0.0, values: {a: {$file: binary}, b: {$env: BYTES}}}}
  b: {manifests: [{$env: UNSET}]}`), "cluster.yaml", "include: [env/base.yaml]")
	c := loadFile(t, "cluster.yaml")
	missing := c.NeedSecrets(everything)
	wantIn(t, missing, "env/base.yaml:2:17: the variable UNSET is not set", "SHORT has fewer than 4 characters", "EMPTY is empty",
		"env/base.yaml:4:28: the file env/gone cannot be read: no such file", "env/binary is not UTF-8", "BYTES is not UTF-8")
	same(t, "all", strings.Count(fmt.Sprint(missing), "env/base.yaml:"), 9)
	same(t, "add-ons", strings.Count(fmt.Sprint(c.NeedSecrets(func(section string) bool { return section == "addons" })), "env/base.yaml:"), 4)
}

func TestMistakesWithSecretsQuoteNone(t *testing.T) {
	t.Setenv("PLAIN", "planted")
	t.Setenv("LINES", "planted\nplanted")
	t.Setenv("QUERY", "ftp://planted.invalid/?planted")
	const values = "addons: {a: {helm: {chart: c, values: %s}}}"
	for fragment, want := range map[string]string{
		"name: {$env: PLAIN}":                        "1:1: name cannot come from $env",
		"defaults: {labels: {a: {$env: UNSET}}}":     "a cannot come from $env",
		"defaults: {kubelet: {a: [{$env: PLAIN}]}}":  "cannot come from $env",
		"stopped: {$env: PLAIN}":                     "$env gives text, which stopped does not take",
		"defaults: {proxy: {http: {$env: PLAIN}}}":   "only as a valid URL with a login",
		"defaults: {proxy: {http: {$env: QUERY}}}":   "http: the text in the variable QUERY is not a URL",
		"addons: {a: {manifests: [{$env: PLAIN}]}}":  "only as a valid URL with a login",
		fmt.Sprintf(values, "{$file: a.yaml}"):       "use valuesFiles",
		fmt.Sprintf(values, "{a: {$env: A, b: c}}"):  "no other key",
		fmt.Sprintf(values, "{a: {$ENV: A}}"):        "a secret is written as",
		fmt.Sprintf(values, "{a: {$env:A}}"):         "a space after the colon",
		fmt.Sprintf(values, "{a: {$env: $planted}}"): "with no $",
		fmt.Sprintf(values, "{a: {$file: [a]}}"):     "the path of a file",

		fmt.Sprintf(values, "{a: &s {$env: PLAIN}}") + "\nname: *s":           "name cannot come from $env",
		"defaults: {registries: {r: {username: u, password: {$env: LINES}}}}": "one line without control characters, not the text in the variable LINES",
		"defaults: {registries: {r: {caCertificate: {$env: PLAIN}}}}":         "must be whole PEM certificates",
	} {
		got := diagnose(t, "a.yaml", file(fragment), testRules()).Error()
		if !strings.Contains(got, want) || strings.Contains(got, "planted") {
			t.Errorf("%s: want %q and no value, got\n%s", fragment, want, got)
		}
	}
}

func TestAShellVariableDrawsAWarning(t *testing.T) {
	project(t, "cluster.yaml", file("addons: {a: {helm: {chart: c, valuesFiles: [v.yaml], values: {a: '${ONE}', b: '${A}${B}'}}}}"), "v.yaml", "c:\n- ${TWO}\n")
	warnings := loadFile(t, "cluster.yaml").Warnings()
	same(t, "count", len(warnings), 2)
	wantIn(t, warnings, "${ONE} on line 1 of cluster.yaml", "{$env: ONE}", "${TWO} on line 2 of v.yaml")
}

func TestRenderMasksSecrets(t *testing.T) {
	t.Setenv("SET", "planted-1")
	checksum := "#sha256=" + strings.Repeat("0a", 32)
	rendered, err := Render("a.yaml", []byte(file(`
defaults:
  proxy: {http: "http://user:planted-2@proxy.invalid"}
  registries: {r.invalid: {username: ci, password: planted-3}}
  services: {s: {script: "export DB_PASSWORD=planted-4", check: "test -e /x"}}
addons:
  m: {manifests: ["https://a.invalid/x.yaml?token=planted-5`+checksum+`"]}
  a:
    helm:
      chart: c
      values:
        a: {$env: SET}
        b: {$env: UNSET}
        auth: {root: planted-6, enabled: true}
        env: [{name: API_TOKEN, value: planted-7}, {name: MODE, value: "1.10"}]
        dsn: postgres://app:planted-8@db/app
        image: nginx`)), testRules())
	if err != nil || strings.Contains(string(rendered), "planted") {
		t.Errorf("got %v and\n%s", err, rendered)
	}
	wantIn(t, string(rendered), "a: {$env: SET}", "b: {$env: UNSET}", "@proxy.invalid", "username: ci", "check: test -e /x", checksum,
		"enabled: true", `value: "1.10"`, "image: nginx")
}
