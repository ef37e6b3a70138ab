package local

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/config"
)

// parse reads a file that has the given settings, and machines without Kubernetes unless they say otherwise.
func parse(name, settings string) (*config.Cluster, error) {
	text := "apiVersion: strake/v1\nkind: Cluster\nname: " + name + "\n" + settings + "\n"
	for key, value := range map[string]string{"provider:": " {local: {egress: false}}", "kubernetes:": " {install: false}"} {
		if !strings.Contains(settings, key) {
			text += key + value + "\n"
		}
	}
	return config.Parse("cluster.yaml", []byte(text), []config.Rules{Definition().Rules})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestStarterIsValid(t *testing.T) {
	// Also with every setting that it suggests.
	suggested := strings.NewReplacer("# network:", "network:", "#   ", "  ", "# machine:", "machine:", "# labels:", "labels:",
		"# disks:", "disks:", "# stopped:", "stopped:").Replace(starter)
	for _, text := range []string{starter, suggested} {
		file, err := config.Parse("cluster.yaml", []byte(text), []config.Rules{Definition().Rules})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "nodes", len(file.Nodes), 3)
		equal(t, "stopped", file.Stopped, text == suggested)
	}
}

func TestCheck(t *testing.T) {
	node := func(settings string) string { return "pools: {p: {nodes: {a: {" + settings + "}}}}" }
	in := func(cidr string) string { return "\nnetwork: {cidr: '" + cidr + "'}" }
	for settings, want := range map[string]string{
		node("image: debian-13-bare, machine: {cpu: 500m, memory: 1GiB}"): "",
		node("image: ubuntu"):                                                "4:32: the local provider has no image \"ubuntu\": use one of debian-12, debian-12-bare,",
		node("machine: {memory: 4Mi}"):                                       "at least 64Mi",
		node("address: 10.0.0.1"):                                            "cannot honour address",
		node("privateAddress: 10.9.0.5"):                                     "needs network.cidr",
		node("privateAddress: 10.9.0.2") + in("10.9.0.0/29"):                 "",
		node("privateAddress: 10.9.0.1") + in("10.9.0.0/24"):                 "which is this computer's",
		node("privateAddress: 10.9.0.255") + in("10.9.0.0/24"):               "first or last address",
		node("disks: {d: {size: 1Gi, filesystem: swap}}"):                    "cannot have swap",
		node("disks: {d: {size: 1Gi, partitions: {s: {filesystem: swap}}}}"): "cannot have swap",
		node("") + in("fd00::/64"):                                           "must be IPv4",
		node("") + in("127.0.0.0/24"):                                        "a range that machines can have",
		node("") + in("0.0.0.0/0"):                                           "a range that machines can have",
		node("") + in("10.9.0.0/32"):                                         "too small",
		"pools: {p: {count: 4}}" + in("10.9.0.0/28"):                         "",
		"pools: {p: {count: 5}}" + in("10.9.0.0/28"):                         "has 4 addresses",
		"pools: {p: {count: 1001}}":                                          "room for 1000 machines",
	} {
		_, err := parse("demo", settings)
		if (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s\ngot %v\nwant %q", settings, err, want)
		}
	}
}

func TestSharedAddressesLeaveRoom(t *testing.T) {
	const text = "{apiVersion: strake/v1, kind: Cluster, name: a, provider: {local: {}}, network: {cidr: 10.9.0.0/24}, " +
		"pools: {c: {role: control-plane, count: 1}}, kubernetes: {version: 1.37.2, loadBalancer: {addresses: [10.9.0.2-10.9.0.%d]}}}"
	parse := func(last int) (*config.Cluster, error) {
		return config.Parse("cluster.yaml", fmt.Appendf(nil, text, last), []config.Rules{Definition().Rules})
	}
	for last, want := range map[int]string{8: "[10.9.0.10 10.9.0.9]", 20: "[10.9.0.254 10.9.0.253]"} {
		file, err := parse(last)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "spare", fmt.Sprint(spareAddresses(file, netip.MustParsePrefix(file.Network.CIDR))), want)
	}
	_, err := parse(254)
	equal(t, "refused", strings.Contains(fmt.Sprint(err), "too few addresses"), true)
}
