package config

import (
	"path/filepath"
	"testing"
)

func TestAnAuditPolicyIsCheckedAndReadTheSameHoweverItIsWritten(t *testing.T) {
	const head, want = "apiVersion: audit.k8s.io/v1\nkind: Policy\n", `{"apiVersion":"audit.k8s.io/v1","kind":"Policy","rules":[{"level":"None"},{"level":"None"}]}`
	dir := t.TempDir()
	fragment := func(audit string) string { return "kubernetes: {version: 1.34.3, apiServer: {audit: " + audit + "}}" }
	for _, text := range []string{want, head + "rules: [&a {level: None}, *a] # twice\n", "\ufeff" + head + "rules:\r\n- level: None\r\n- level: None\r\n"} {
		write(t, dir, "audit.yaml", text)
		c, err := Load(write(t, dir, "cluster.yaml", file(fragment("{policy: audit.yaml}"))), testRules())
		if err != nil {
			t.Fatal(err)
		}
		same(t, "the policy", c.Kubernetes.APIServer.Audit.Policy, want)
	}
	for text, message := range map[string]string{
		"":                                   "line 1",
		"rules: [{level: None}]":             "kind: Policy",
		head:                                 "no rules",
		head + "rules: [{level: Some}]":      "rules[0].level",
		head + "rules: [{verb: [get]}]":      `unknown field "rules[0].verb"`,
		head + "rules: [{level: None}\na: b": "line ",
	} {
		write(t, dir, "audit.yaml", text)
		expectWith(t, filepath.Join(dir, "cluster.yaml"), testRules(), fragment("{policy: »audit.yaml}"), message)
	}
	expect(t, fragment("{enabled: false, »policy: audit.yaml}"), "means nothing")
}
