package config

import "testing"

func TestAMisspeltSecretIsNoChartsValue(t *testing.T) {
	const chart = "addons: {a: {helm: {chart: oci://a.invalid/a, version: 1.0.0, values: "
	for _, key := range []string{"$evn", "$ENV", "$files", "$fiel"} {
		expect(t, chart+"{»password: {"+key+": A}}}}}", "a secret is written as")
	}
	load(t, chart+"{schema: {$ref: a}, other: {$if: a}}}}}")
}
