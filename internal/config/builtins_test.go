package config

import (
	"fmt"
	"testing"

	"k8s.io/client-go/util/cert"
)

func sharingRules() []Rules {
	rules := testRules()
	for i := range rules {
		rules[i].Honours = append(rules[i].Honours, FeatureAPIAddress, FeatureServiceAddresses)
	}
	return rules
}

func TestWhatANewClusterWants(t *testing.T) {
	for fragment, want := range map[string]string{
		"":                      "true true true",
		"provider: {hosts: {}}": "true true false",
		"provider: {hosts: {}}\nkubernetes: {version: 1.34.3, loadBalancer: {addresses: [192.0.2.8/30]}}":                                              "true true true",
		"kubernetes: {version: 1.34.3, storage: false, loadBalancer: false}":                                                                           "false true false",
		"kubernetes: {version: 1.34.3, loadBalancer: {enabled: false}, metrics: false}":                                                                "true false false",
		"kubernetes: {version: 1.34.3, kubeadm: {kubelet: {serverTLSBootstrap: false}}}":                                                               "true false true",
		"kubernetes: {version: 1.34.3, kubeadm: {join: {nodeRegistration: {kubeletExtraArgs: [{name: rotate-server-certificates, value: 'false'}]}}}}": "true false true",
		"kubernetes: {install: false}": "false false false",
	} {
		c, err := Parse("/cluster.yaml", []byte(file(fragment)), sharingRules())
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(c.Wants(Storage), c.Wants(Metrics), c.Wants(LoadBalancer)); got != want {
			t.Errorf("%s: got %s, want %s", fragment, got, want)
		}
	}
}

func TestMistakesInAddressesKubeletsAndRegistries(t *testing.T) {
	const k = "kubernetes: {version: 1.34.3, "
	for _, test := range [][2]string{
		{k + "»loadBalancer: [a]}", "true, false or a map of settings"},
		{k + "loadBalancer: »maybe}", "must be true or false"},
		{k + "loadBalancer: {enabled: false, »addresses: [192.0.2.1]}}", "means nothing with enabled: false"},
		{k + "loadBalancer: {addresses: [»10.96.0.0/28]}}", "is in kubernetes.serviceCIDR"},
		{k + "loadBalancer: {addresses: [»0.0.0.0/1]}}", "a network that machines can be on"},
		{k + "apiServer: {address: 192.0.2.9}, loadBalancer: {addresses: [»192.0.2.8-192.0.2.12]}}", `overlaps "192.0.2.9" on line 1`},
		{k + "apiServer: {address: »api.invalid}}", "address"},
		{k + "apiServer: {address: »192.0.2.9}}\npools: {c: {role: control-plane, nodes: {a: {privateAddress: 192.0.2.9}}}}", `the address of node "a"`},
		{k + "metrics: »true, kubeadm: {kubelet: {serverTLSBootstrap: false}}}", "metrics needs kubelets with certificates"},
		{"pools: {" + control + ", w: {count: 1, »schedulable: true}}", "schedulable is for control planes"},
		{"defaults: {kubelet: {»maxpods: 200}}", `did you mean "maxPods"?`},
		{"defaults: {kubelet: {»maxPods: many}}", "wrong type"},
		{"defaults: {kubelet: {»systemReserved: {cpu: 1}}}", "takes the type string"},
		{"defaults: {kubelet: {»maxPods: -1}}", "cannot be negative"},
		{"defaults: {kubelet: {»maxPods: 300}}", "at most 253"},
		{"defaults: {kubelet: {»cgroupDriver: cgroupfs}}", "containerd"},
		{"defaults: {registries: {»r.invalid: {}}}", "needs a username and a password"},
		{"defaults: {registries: {»r.invalid: {username: a}}}", "username needs a password"},
		{"defaults: {registries: {r.invalid: {username: »'a:b', password: c}}}", "cannot have a colon"},
	} {
		expectWith(t, "/project/cluster.yaml", sharingRules(), test[0], test[1])
	}
}

func TestARegistrysCAMayBeSavedWithAByteOrderMark(t *testing.T) {
	ca, _, err := cert.GenerateSelfSignedCertKey("r.invalid", nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := load(t, fmt.Sprintf("defaults: {registries: {r.invalid: {caCertificate: %q}}}", write(t, t.TempDir(), "ca.pem", "\ufeff"+string(ca))))
	if got := c.Nodes[0].Registries["r.invalid"].CACertificate; got != string(ca) {
		t.Errorf("the node gets %q", got)
	}
}
