package config

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config/document"
)

// secretPlaces have a %s where a secret may be written.
var secretPlaces = []string{
	"addons:\n  a:\n    helm:\n      chart: ./c\n      values:\n        db:\n          word: %s\n          word: %[1]s",
	"addons: {a: {helm: {chart: ./c, values: {x: [%s], y: %[1]s}, wrong: 1}}}",
	"addons: {a: {helm: {chart: ./c, values: %s}}}",
	"addons: {a: {helm: {chart: ./c, valeus: {x: %s}}}}",
	"addons: {a: {values: {x: %s}}}",
	"kubernetes: {version: x, kubeadm: {cluster: {apiServer: {extraArgs: {flag: %s}}}}}",
	"kubernetes: {version: x, kubeadm: {cluster: {apiServer: {extraEnvs: [{name: A, value: %s}]}}}}",
	"defaults: {userData: %s, wrong: 1}",
	"defaults:\n  userdata: %s",
	"defaults: {annotations: {a: %s}, swap: x}",
	"defaults: {tags: {token: %s}, swap: x}",
	"defaults: {services: {a: {script: %s, check: %[1]s, env: {A: %[1]s}}}}",
	"defaults: {services: {a: %s}}",
	"defaults:\n  services:\n    a:\n      files:\n        /etc/a: %s",
	"defaults: {services: {a: {files: {/etc/a: {content: %s, mode: x}}}}}",
	"defaults:\n  services:\n    a:\n      script: |\n        ls\n      echo %s\n      mysql -p %[1]s",
	"defaults:\n  services:\n    a:\n      script: ls\n        A: %s",
	"defaults:\n  services:\n    a:\n      script: |\n        ls\n\t%s",
	"defaults:\n  labels: {a: b\n  userData: %s",
	"defaults:\n  timeZone: \"UTC\n  userData: %s",
	"defaults:\n  userData: &u %s\n  swap: *u\n  protect: *u",
	"defaults:\n  swap: x # %s",
	"password: %s",
	"defaults:\n  registries:\n    r.invalid:\n      password: %s",
	"defaults: {registries: {r.invalid: {password: %s, wrong: 1}}}",
	"defaults:\n  services:\n    a:\n      files:\n        /etc/a:\n          source: a = %s",
	`defaults: {"labels": {"a": "b", "userData": %s`,
}

var secretForms = []string{
	"hunter2", `"hunter2"`, "'a hunter2'", "@hunter2", "*hunter2", "&hunter2 *a", "!hunter2", "`hunter2", "%hunter2", "|hunter2",
	"a,hunter2", "a}hunter2", "{hunter2", "[hunter2", `"hunter2`, `"a"hunter2`, `"\hunter2"`, "a: hunter2", "a #hunter2",
	"'it's hunter2'", "a\thunter2", "\x01hunter2", "hunter2\xff", `"a\nhunter2"`, "- hunter2", "? hunter2", "99999999999999999999999",
}

func holdsPlanted(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "unter2") || strings.Contains(err.Error(), "99999999"))
}

func TestDiagnosticsHideFreeFormValues(t *testing.T) {
	for _, where := range secretPlaces {
		for _, form := range secretForms {
			text := file(fmt.Sprintf(where, form))
			if _, err := Parse("cluster.yaml", []byte(text), testRules()); holdsPlanted(err) {
				t.Errorf("%q gives\n%v", fmt.Sprintf(where, form), err)
			}
		}
	}
}

func TestDiagnosticsHideTokensInURLs(t *testing.T) {
	for _, url := range []string{
		"https://hunter2@c.invalid:0", "https://hunter2:@c.invalid:0", "https://hunter2:x-oauth-basic@c.invalid:0", "hunter2@c.invalid",
		"https://c.invalid/?hunter2", "https://c.invalid?a=b&t=hunter2", "https://c.invalid#hunter2", "https://c.invalid?t=a@hunter2",
	} {
		all := diagnose(t, "cluster.yaml", file("addons: {a: {helm: {chart: x, version: 1.0.0, repo: '"+url+"'}}}"), testRules())
		if holdsPlanted(all) {
			t.Errorf("%s gives\n%v", url, all)
		}
	}
}

func TestDiagnosticsHideValuesInJSONWhereverItIsBroken(t *testing.T) {
	const text = `{"apiVersion":"strake/v1","kind":"Cluster","name":"A","defaults":{"labels":{"a":"b"},"userData":"x hunter2"},` +
		`"addons":{"a":{"helm":{"chart":"./c","values":{"name":"hunter2","list":["hunter2"]}}}}}`
	indented, err := json.MarshalIndent(json.RawMessage(text), "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	for _, whole := range []string{text, string(indented)} {
		for i := range whole {
			for _, broken := range []string{whole[:i], whole[:i] + whole[i+1:]} {
				if _, err := Parse("cluster.json", []byte(broken), testRules()); holdsPlanted(err) {
					t.Errorf("%s gives\n%v", broken, err)
				}
			}
		}
	}
}

func TestDiagnosticsOfManifestsHideUserDataAndSecrets(t *testing.T) {
	for _, where := range []string{"spec:\n  userData: %s", "spec: {role: a, userdata: %s, role: b}", "kind: Secret\nstringData: {role: %s, role: %[1]s}"} {
		for _, form := range secretForms {
			text := fmt.Sprintf(where, form)
			mistakes := document.Parse([]byte(text)).Mistakes
			mistakes = append(mistakes, document.Mistake{Position: document.Position{Line: 2, Column: 3}})
			if all := Diagnose("a.yaml", text, mistakes); holdsPlanted(all) {
				t.Errorf("%q gives\n%v", text, all)
			}
		}
	}
}

func TestExcerptsKeepWhatIsHarmless(t *testing.T) {
	// A » marks the caret.
	for fragment, want := range map[string]string{
		"defaults:\n  »lables: {tier: web}":                                  "  »lables: {tier: web}",
		"defaults: {userData: x, »protcet: true} # why":                      "defaults: {»userData: [redacted], protcet: true}",
		"pools:\n  a: {role: control-plane, count: »x}":                      "  a: {role: control-plane, count: »x}",
		"pools:\n  a: {role: control-plane, count: 1}}":                      "  a: {role: control-plane, count: 1}»}",
		"pools: {a: {role: control-plane, »count:1}}":                        "pools: {a: {role: control-plane, »count:[redacted]}}",
		"defaults:\n  swap: off\n  timeZone UTC":                             "  »timeZone [redacted]",
		"defaults:\n  machine: t3.large":                                     "  machine: »t3.large",
		"defaults:\n  labels: *comon":                                        "  labels: »*comon",
		"defaults:\n  modules:\n  - a\n  - b c":                              "  - »b c",
		"addons: {a: {helm: {chart: ./c, values: {user: me, word: @home}}}}": "addons: {a: {helm: {chart: ./c, values: {user: [redacted], word: »[redacted]}}}}",
		"defaults: {proxy: {http: 'http://me:pw@p:1', https: x}}":            "defaults: {proxy: {http: 'http://[redacted]@p:1', https: »x}}",
	} {
		d := diagnose(t, "cluster.yaml", file(strings.ReplaceAll(fragment, "»", "")), testRules())[0]
		if got := string([]rune(d.Source)[:d.Caret-1]) + "»" + string([]rune(d.Source)[d.Caret-1:]); got != want {
			t.Errorf("got  %s\nwant %s\n%s", got, want, d.Message)
		}
	}
}

func FuzzDiagnostics(f *testing.F) {
	for _, where := range secretPlaces {
		f.Add(where)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := newLoader("a.yaml")
		if err != nil {
			t.Fatal(err)
		}
		l.parse(source{name: "a.yaml", exposes: exposedInCluster}, []byte(text), false)
		for _, d := range l.report.diagnostics() {
			if d.Caret < 1 || strings.Contains(d.Source, "\n") {
				t.Errorf("got %#v", d)
			}
		}
	})
}

func TestAProvidersObjectionToAFlagIsMasked(t *testing.T) {
	rules := []Rules{{Name: "local", Honours: []Feature{FeatureCount, FeatureEKS}, Check: func(*Cluster) []Problem {
		return []Problem{{Path: []string{"pools", "a", "eks", "kubeletArgs"}, Message: `"--a hunter2" is not one flag`}}
	}}}
	text := file("pools: {a: {role: control-plane, count: 1, eks: {kubeletArgs: [--v=2,\n    --a hunter2]}}}")
	if all := diagnose(t, "cluster.yaml", text, rules); holdsPlanted(all) || all[0].Line != 2 {
		t.Errorf("got\n%v", all)
	}
}
