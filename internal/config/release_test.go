package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/release"
)

func TestEveryReleaseIsAccepted(t *testing.T) {
	for _, r := range release.All() {
		same(t, "version", load(t, "kubernetes: {version: v"+r.Patch+"}").Kubernetes.Version, r.Patch)
	}
}

func TestRemovedSettingsAreRefusedFromTheirVersionOn(t *testing.T) {
	const gate, flag = "cluster: {featureGates: {»%s: false}}", "%s: {nodeRegistration: {kubeletExtraArgs: [{»name: %s, value: a}]}}"
	for _, c := range []struct{ setting, accepts, refuses, want string }{
		{fmt.Sprintf(gate, "WaitForAllControlPlaneComponents"), "1.34.3", "1.35.0", "1.35 removed the kubeadm feature gate WaitForAll"},
		{fmt.Sprintf(gate, "ControlPlaneKubeletLocalMode"), "1.35.4", "1.37.2", "1.36 removed the kubeadm feature gate Control"},
		{fmt.Sprintf(gate, "PublicKeysECDSA"), "1.36.3", "1.37.2", "1.37 removed the kubeadm feature gate PublicKeysECDSA"},
		{fmt.Sprintf(flag, "init", "cloud-config"), "1.33.4", "1.34.3", "1.34 removed the kubelet flag --cloud-config"},
		{fmt.Sprintf(flag, "join", "pod-infra-container-image"), "1.34.3", "1.36.3", "1.35 removed the kubelet flag --pod-infra"},
		{fmt.Sprintf(flag, "join", "machine_id_file"), "1.36.3", "1.37.2", "1.37 removed the kubelet flag --machine-id-file"},
	} {
		const file = "kubernetes: {version: %s, kubeadm: {%s}}"
		load(t, fmt.Sprintf(file, c.accepts, strings.ReplaceAll(c.setting, "»", "")))
		expect(t, fmt.Sprintf(file, c.refuses, c.setting), c.want)
	}
}

func TestAFlagIsNamedWithoutItsDashes(t *testing.T) {
	for _, list := range []string{"join: {nodeRegistration: {kubeletExtraArgs: %s}}", "cluster: {scheduler: {extraArgs: %s}}"} {
		expect(t, "kubernetes: {version: 1.37.2, kubeadm: {"+fmt.Sprintf(list, "[{»name: --v, value: '2'}]")+"}}", "write it without them")
	}
}

func TestPackagesAreRefusedForVersionsThatTheyLack(t *testing.T) {
	load(t, "kubernetes: {version: 1.34.3}\nbundle: {from: packages}")
	expect(t, "kubernetes: {version: 1.35.4}\nbundle: {from: »packages}", "conda-forge has no Kubernetes from 1.35 on")
	load(t, "kubernetes: {version: 1.36.3, install: false}\nbundle: {from: packages}")
	expect(t, "kubernetes: {version: v1.36.3}\nbundle: {from: »packages}", "etcd 3.5 is too old")
}

func TestVXLANSettings(t *testing.T) {
	same(t, "default port", load(t, "").Kubernetes.VXLAN.UDPPort(), 8472)
	set := load(t, "kubernetes: {version: 1.37.2, vxlan: {port: 4789, mtu: 1300}}").Kubernetes.VXLAN
	same(t, "port and MTU", []int{set.UDPPort(), set.MTU}, []int{4789, 1300})
	expect(t, "kubernetes: {version: 1.37.2, vxlan: {port: »0, mtu: »575}}", "port", "from 576 to 65485")
	expect(t, "kubernetes: {version: 1.37.2, cni: calico, »vxlan: {port: 4789}}", "cni is calico")
	expect(t, "kubernetes: {install: false, »vxlan: {port: 4789}}", "means nothing")
}

func TestRuntimeMirror(t *testing.T) {
	same(t, "mirror", load(t, "bundle: {mirrors: {runtime: https://m.invalid/gh/}}").Bundle.Mirrors.Runtime, "https://m.invalid/gh")
	all := diagnose(t, "cluster.yaml", file("bundle: {mirrors: {runtime: 'me:hunter2@m.invalid'}}"), testRules()).Error()
	if !strings.Contains(all, "starts with https://") || strings.Contains(all, "hunter2") {
		t.Errorf("got %s", all)
	}
}
