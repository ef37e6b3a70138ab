package cli_test

import (
	"strings"
	"testing"
	"time"
)

const oneControlPlane = "\npools: {control: {role: control-plane, count: 1}}"

func TestValidateAndPlanWarnOfTheEndOfLife(t *testing.T) {
	_, p := newCloud(t)
	p.file("kubernetes: {version: 1.35.4}" + oneControlPlane)
	p.run(0, "apply --yes --until infrastructure")
	for _, command := range []string{"validate", "plan --until infrastructure", "plan --until infrastructure -o json"} {
		p.now = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)
		if text := p.run(0, command); strings.Contains(text, "end of life") {
			t.Errorf("%s warns too early:\n%s", command, text)
		}
		p.now = p.now.AddDate(0, 1, 0)
		p.run(0, command, "Kubernetes 1.35 reaches its end of life on 2027-02-28")
	}
	p.file("kubernetes: {version: 1.35.4, install: false}" + oneControlPlane)
	if text := p.run(0, "validate"); strings.Contains(text, "warning") {
		t.Errorf("machines without Kubernetes get\n%s", text)
	}
}

func TestValidateWarnsOfHarmfulSettings(t *testing.T) {
	_, p := newCloud(t)
	for kubernetes, want := range map[string]string{
		"version: 1.34.3, kubeadm: {kubeProxy: {mode: ipvs}}":             "",
		"version: 1.36.3, kubeadm: {kubeProxy: {mode: ipvs}}":             "ipvs mode is deprecated since Kubernetes 1.35",
		"version: 1.37.2, kubeadm: {kubelet: {serverTLSBootstrap: true}}": "",
	} {
		p.file("kubernetes: {" + kubernetes + "}" + oneControlPlane)
		if text := p.run(0, "validate", want); strings.Contains(text, "warning") != (want != "") {
			t.Errorf("%s gives\n%s", kubernetes, text)
		}
	}
}
