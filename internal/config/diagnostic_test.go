package config

import (
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestDiagnosticsShowTheLine(t *testing.T) {
	text := file("defaults:\n  labels: {é: x}\n  swap: of")
	for _, text := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		got := diagnose(t, "sub/cluster.yaml", text, testRules())[1:].Error()
		want := `sub/cluster.yaml:3:9: swap must be off or keep, not "of"; did you mean "off"?
    3 |   swap: of
      |         ^`
		if got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestTheCaretFollowsCutsAndRedactions(t *testing.T) {
	padding := strings.Repeat("é", 5000)
	for _, fragment := range []string{
		"defaults: {annotations: {a: " + padding + "}, swap: wrong, image: " + padding + "}",
		"defaults: {proxy: {http: 'http://u:a-long-long-password@p'}, swap: wrong}",
	} {
		d := diagnose(t, "cluster.yaml", file(fragment), testRules())[0]
		if source := []rune(d.Source); len(source) > 210 || !strings.HasPrefix(string(source[d.Caret-1:]), "wrong") {
			t.Errorf("got\n%s", d)
		}
	}
}

func TestDiagnosticsHideCredentialsInOrdinaryFields(t *testing.T) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	for _, fragment := range []string{
		"defaults: {proxy: {http: http://me:hunter2@p:3128, htps: x}}",
		"defaults: {proxy: {http: http://me:hunter2@p:99999}}",
		"defaults: {proxy: {http: 'http://me:hunter2/hunter2@p'}}",
		"defaults: {proxy: {http: 'http://me:hunter2 hunter2@p'}}",
		"defaults: {proxy: {http: 'http://me:x@hunter2 y@p'}}",
		"defaults: {proxy: {http: 'me:hunter2@p:3128'}}",
		"defaults: {proxy: {http:http://me:hunter2@p}}",
		"defaults: {proxy: 'http://me:" + strings.Repeat("hunter2", 30) + "@p'}",
		"defaults: {proxy: {http: 'http://me:hunter2@p}}",
		"defaults: {proxy: {http://me:hunter2" + strings.Repeat("x", 80) + "@p: 1, http://me:hunter2" + strings.Repeat("x", 80) + "@p: 2}}",
		`defaults: {proxy: {"http": "http:\/\/me:hunter2@p", "x": 1}}`,
		`ssh: {privateKey: "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n-----END OPENSSH PRIVATE KEY-----"}`,
		"backup: {recipients: [" + identity.String() + "]}",
	} {
		got := fmt.Sprintf("%#v", diagnose(t, "cluster.yaml", file(fragment), testRules()))
		if strings.Contains(got, "hunter2") || strings.Contains(got, identity.String()[16:30]) {
			t.Errorf("a secret shows in %s", got)
		}
	}
}

func TestTheNumberOfDiagnosticsIsBounded(t *testing.T) {
	fragment := "defaults: {modules: [" + strings.Repeat("a b, ", 2*maxDiagnostics) + "]}"
	all := diagnose(t, "cluster.yaml", file(fragment), testRules())
	if len(all) != maxDiagnostics+1 || !strings.Contains(all[maxDiagnostics].Message, "more mistakes") {
		t.Errorf("got %d diagnostics, the last of them %s", len(all), all[len(all)-1])
	}
}
