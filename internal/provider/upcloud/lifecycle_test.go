package upcloud

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/upcloudsim"
	"github.com/strake-k8s/strake/internal/testenv"
)

func TestCreateAndDestroy(t *testing.T) {
	a := start(t, "count: 1", "count: 3")
	a.plans("create network/demo", "create server-group/control-plane", "create load-balancer/demo-api", "create load-balancer/demo-lb",
		"create machine/a", "create machine/b", "create machine/demo-control-1", "create machine/demo-control-2", "create machine/demo-control-3")
	made := a.applies("Debian GNU/Linux 12 (Bookworm)", "80Gi")
	a.shows("server", "demo-a", `"hostname":"a"`, `"plan":"custom"`, `"memory_amount":"4096"`, `"firewall":"on"`, `"state":"started"`,
		`"storage_size":20`, `"storage_tier":"maxiops","storage_title":"demo-a-data"`, `"server_group":null`)
	a.shows("server", "demo-control-2", `"plan":"2xCPU-4GB"`, `"storage_size":80`, a.object("server-group", "demo-control-plane").ID)
	a.shows("server-group", "demo-control-plane", `"anti_affinity":"yes"`)
	api := a.shows("load-balancer", "demo-api", `"timeout_client":86400`, `"timeout_server":86400`, `"timeout_tunnel":86400`,
		`"inverse":true,"match_src_ip":{"value":"198.51.100.0/28"}`, `"operational_state":"running"`)
	http := a.shows("load-balancer", "demo-lb", `"port":80`, `"rules":[]`)
	if api, http := strings.Count(api, `"port":6443,"weight"`), strings.Count(http, `"port":30080`); api != 3 || http != 2 {
		t.Errorf("the load balancers have %d and %d members", api, http)
	}

	written := made.Stdout + made.Stderr
	files, err := filepath.Glob(filepath.Join(a.Dir, ".strake/demo/*.json*"))
	testenv.Must(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		testenv.Must(t, err)
		written += string(data)
	}
	if len(files) == 0 || strings.Contains(written, upcloudsim.Secret) || strings.Contains(written, upcloudsim.Password) {
		t.Errorf("a password is in the output or in %q", files)
	}

	a.attachVolume("demo-a")
	a.plans()
	a.Strake(0, "destroy --yes", "pvc-1 on a), which Strake did not make")
	a.holds("upcloud:storage pvc-1")
}

func TestSample(t *testing.T) {
	sample, err := os.ReadFile(testenv.Shared(t, "examples/upcloud.yaml"))
	testenv.Must(t, err)
	a := start(t, base, string(sample))
	a.applies()
	a.Strake(0, "destroy --yes")
	a.holds()
}

func TestStarter(t *testing.T) {
	a := start(t)
	testenv.Must(t, os.Remove(filepath.Join(a.Dir, "cluster.yaml")))
	a.Strake(0, "init upcloud")
	a.Strake(0, "doctor", "logged in as "+upcloudsim.Username)
	a.Strake(0, "render user-data", "#cloud-config")
	a.applies()
}

func TestManyServers(t *testing.T) {
	const servers = 120
	a := start(t, "count: 1}", fmt.Sprintf("count: 3}\n  many: {count: %d, disks: {data: {size: 1Gi, keep: false}}}", servers-5))
	a.Strake(0, "apply --yes"+until)
	calls := a.Strake(0, "plan --detailed-exitcode"+until).Calls
	counts := calls.Counts()
	if len(calls) != 9+2*servers || counts["upcloud:GetServer"] != servers || counts["upcloud:ListServers"] != 2 || counts["upcloud:ListStorages"] != 3 {
		t.Errorf("the second plan made %d calls: %v", len(calls), counts)
	}

	a.byHand("DELETE", a.path("server", "demo-many-97")+"/firewall_rule/1", "")
	a.byHand("PUT", a.path("server", "demo-many-98"), `{"server": {"firewall": "off"}}`)
	a.byHand("POST", a.path("server", "demo-many-99")+"/storage/detach", `{"storage_device": {"address": "virtio:1"}}`)
	a.attachVolume("demo-many-96")
	a.Inject(sandbox.Fault{Kind: sandbox.Throttle, Action: "GetServer", Times: 7})
	a.plans("update machine/demo-many-97", "update machine/demo-many-98", "update machine/demo-many-99")
	a.Strake(0, "destroy --yes")
	a.holds("upcloud:storage pvc-1")
}

func TestScale(t *testing.T) {
	a := start(t)
	a.applies()
	b := a.object("server", "demo-b").ID
	a.edit("      a:\n        disks:\n          data: {size: 10Gi, keep: false}\n", "      c: {}\n", "count: 1", "count: 3")
	a.plans("create load-balancer/demo-api", "update load-balancer/demo-lb", "delete machine/a", "create machine/c", "create machine/demo-control-2", "create machine/demo-control-3")
	a.applies()
	if members := a.shows("load-balancer", "demo-lb", `"name":"b-`+b[:8], `"name":"c-`); strings.Contains(members, `"name":"a-`) {
		t.Errorf("a is still a member: %s", members)
	}
	a.edit("count: 3", "count: 1", "loadBalancers:\n  http: {port: 80, targetPort: 30080, pools: [web]}\n", "")
	a.applies()
	a.holds("upcloud:network demo-network", "upcloud:server demo-b", "upcloud:server demo-c", "upcloud:server demo-control-1",
		"upcloud:server-group demo-control-plane", "upcloud:storage demo-b-root", "upcloud:storage demo-c-root", "upcloud:storage demo-control-1-root")
}

func TestResizeAndDisks(t *testing.T) {
	a := start(t)
	a.applies()
	a.attachVolume("demo-a")
	server, data := a.object("server", "demo-a").ID, a.object("storage", "demo-a-data").ID
	for _, step := range []struct {
		from, to           string
		stops, destructive bool
		shows              string
	}{
		{"      a:\n", "      a:\n        machine: {type: 4xCPU-8GB}\n", true, false, `"core_number":"4"`},
		{"type: 4xCPU-8GB", "cpu: 1, rootDisk: 1500Gi", true, false, `"storage_size":1500`},
		{"size: 10Gi", "size: 15G", true, false, `"storage":"` + data + `","storage_encrypted":"yes","storage_size":14`},
		{"          data:", "          logs: {size: 1Gi, type: hdd, encrypted: true}\n          data:", false, false, `"storage_encrypted":"yes","storage_size":1,"storage_tier":"hdd"`},
		{"          data: {size: 15G, keep: false}\n", "", true, true, "pvc-1"},
	} {
		a.edit(step.from, step.to)
		change := a.plans("update machine/a")[0]
		stopped := a.applies().Calls.Counts()["upcloud:StopServer"] > 0
		if strings.Contains(change.Disruption, "stops the server") != step.stops || stopped != step.stops || change.Destructive != step.destructive {
			t.Errorf("with %q the server stopped: %t, and the plan said %+v", step.to, stopped, change)
		}
		a.shows("server", "demo-a", server, `"state":"started"`, step.shows)
	}
	if strings.Contains(fmt.Sprint(a.Holdings()), "demo-a-data") {
		t.Error("the disk that left the file is still there")
	}

	before := a.file
	for to, want := range map[[2]string]string{
		{"rootDisk: 1500Gi", "rootDisk: 30Gi"}:                 "cannot shrink from 1500Gi to 30Gi",
		{"type: hdd", "type: maxiops"}:                         "cannot change its tier",
		{"encrypted: true", "encrypted: false"}:                "cannot change from `encrypted: true`",
		{"fi-hel1", "fi-hel2"}:                                 "cannot move to fi-hel2",
		{"access:", "network: {cidr: 172.20.0.0/24}\naccess:"}: "network.cidr cannot change",
	} {
		a.file = before
		a.edit(to[0], to[1])
		a.Strake(1, "plan"+until, want)
	}
	// A file that cannot be applied can still be destroyed.
	a.Strake(0, "destroy --yes")
	a.holds("upcloud:storage demo-a-logs", "upcloud:storage pvc-1")
}

func TestReplace(t *testing.T) {
	a := start(t)
	a.applies()
	a.attachVolume("demo-a")
	before, holdings := a.object("server", "demo-a").ID, a.Holdings()
	a.edit("debian-12", "Debian GNU/Linux 12 (Bookworm)")
	a.plans("update machine/a", "update machine/b", "update machine/demo-control-1")
	a.applies()
	a.edit("      a:\n", "      a:\n        image: 01000000-0000-4000-8000-000030240200\n")
	a.plans("replace machine/a")
	a.applies()
	after := a.object("server", "demo-a").ID
	if members := a.shows("load-balancer", "demo-lb", "a-"+after[:8]); before == after || strings.Contains(members, before[:8]) {
		t.Errorf("%s became %s, and the load balancer has %s", before, after, members)
	}
	a.Strake(0, "apply --yes --replace b"+until)
	a.plans()
	a.holds(holdings...)

	a.edit("      b: {}", "      b: {protect: true, userData: \"#!/bin/sh\\ntrue\"}")
	a.Strake(1, "plan"+until, "b is protected", "the user data changed")
	a.Strake(1, "destroy --yes", "b is protected")
}

func TestKeep(t *testing.T) {
	a := start(t, ", keep: false", "")
	a.applies()
	data := a.object("storage", "demo-a-data").ID
	a.Strake(0, "apply --yes --replace a"+until)
	a.shows("server", "demo-a", data)

	a.edit("        disks:\n          data: {size: 10Gi}\n", "        labels: {}\n")
	a.applies()
	a.Strake(0, "plan"+until, data, "still billed")
	a.edit("        labels: {}\n", "        disks:\n          data: {size: 12Gi}\n")
	a.applies()
	a.Strake(0, "destroy --yes", "the volume "+data)
	a.holds("upcloud:storage demo-a-data")

	a.edit("12Gi", "11Gi")
	a.Strake(1, "plan"+until, "cannot shrink from 12Gi to 11Gi")
	a.edit("11Gi}", "13Gi, keep: false}")
	a.applies()
	a.shows("server", "demo-a", `"storage":"`+data+`","storage_encrypted":"yes","storage_size":13`)
	a.Strake(0, "destroy --yes")
	a.holds()
}

func TestStopped(t *testing.T) {
	a := start(t)
	a.applies()
	a.edit("access:", "stopped: true\naccess:")
	a.applies("stops the machine")
	a.shows("server", "demo-a", `"state":"stopped"`)
	a.edit("stopped: true\n", "")
	a.applies()
	a.shows("server", "demo-a", `"state":"started"`)
}

func TestStart(t *testing.T) {
	a := startAlone(t)
	a.applies()
	a.edit("access:", "stopped: true\naccess:")
	a.applies()
	a.StartsStopped(definition(testPace), "a")
}

func TestSettingsChangeInPlace(t *testing.T) {
	a := start(t, "defaults:", "defaults:\n  tags: {team: red, old: ''}")
	a.applies()
	labels := `{"key": "billing", "value": "7"}`
	for key, value := range a.object("network", "demo-network").Tags {
		labels += fmt.Sprintf(`, {"key": %q, "value": %q}`, key, value)
	}
	a.byHand("PUT", a.path("network", "demo-network"), `{"network": {"labels": [`+labels+`]}}`)
	a.plans()

	a.edit("team: red, old: ''", "team: blue", "targetPort: 30080, pools: [web]}", "targetPort: 30081, nodes: [b]}\n  https: {port: 443, pools: [web]}",
		"zone: fi-hel1", `zone: fi-hel1
    loadBalancerPlan: production-small
    proxyProtocol: [http]
    firewall: {enabled: false}
    serverGroups: {control-plane: {antiAffinity: strict}, web: {pools: [web]}}`)
	counts := a.applies("open to the world", "closes the connections").Calls.Counts()
	if counts["upcloud:StopServer"]+counts["upcloud:CreateServer"]+counts["upcloud:CreateLoadBalancer"] > 0 {
		t.Errorf("it took %v", counts)
	}
	for _, r := range a.Resources() {
		if _, old := r.Tags["old"]; old || r.Tags["team"] != "blue" || r.Kind == "upcloud:network" && r.Tags["billing"] != "7" {
			t.Errorf("%s has the labels %v", r.Name, r.Tags)
		}
	}
	a.shows("load-balancer", "demo-lb", "production-small", `"outbound_proxy_protocol":"v2"`, `"port":30081,"weight":100,"max_sessions":50000`, `"port":443`)
	a.shows("server-group", "demo-control-plane", `"anti_affinity":"strict"`)
	a.shows("server", "demo-b", `"firewall":"off"`, a.object("server-group", "demo-web").ID)

	a.edit("web: {pools: [web]}", "one: {nodes: [a]}")
	a.applies()
	a.shows("server", "demo-a", a.object("server-group", "demo-one").ID)
	a.shows("server", "demo-b", `"server_group":null`)
}

func TestABackendKeepsItsMembers(t *testing.T) {
	a := start(t, "ports: 30080", "ports: 30080-30081")
	a.applies()
	a.edit("zone: fi-hel1", "zone: fi-hel1\n    loadBalancerPlan: production-small", "targetPort: 30080", "targetPort: 30081")
	counts := a.applies().Calls.Mutating().Counts()
	if !maps.Equal(counts, map[string]int{"upcloud:ModifyLoadBalancer": 1, "upcloud:ModifyMember": 2}) {
		t.Errorf("it took %v", counts)
	}
}

func TestAnOverlappingNetworkIsNamed(t *testing.T) {
	a := start(t)
	for name, where := range map[string][2]string{"old": {"fi-hel1", "172.16.0.0/16"}, "far": {"fi-hel2", "172.16.0.0/24"}, "beside": {"fi-hel1", "172.17.0.0/24"}} {
		a.byHand("POST", "/network", fmt.Sprintf(`{"network": {"name": %q, "zone": %q,
			"ip_networks": {"ip_network": [{"address": %q, "family": "IPv4", "dhcp": "yes"}]}}}`, name, where[0], where[1]))
	}
	a.Strake(0, "plan"+until, "172.16.0.0/24 overlaps the private network old (172.16.0.0/16) in fi-hel1", "another network.cidr")
	a.Inject(sandbox.Fault{Kind: sandbox.Error, Action: "CreateNetwork", Status: 409, Code: "CONFLICT", Message: "It overlaps."})
	a.Strake(1, "apply --yes"+until, "from POST /network): if the range overlaps")
	a.edit("access:", "network: {cidr: 10.20.0.0/24}\naccess:")
	if plan := a.Strake(0, "plan"+until); strings.Contains(plan.Stdout+plan.Stderr, "overlaps") {
		t.Error(plan.Stdout, plan.Stderr)
	}
}

func TestDrift(t *testing.T) {
	a := start(t)
	a.applies()
	holdings := a.Holdings()
	server, balancer := a.path("server", "demo-a"), a.path("load-balancer", "demo-lb")
	for _, drift := range [][4]string{
		{"POST", server + "/firewall_rule", `{"firewall_rule": {"position": "1", "direction": "in", "action": "accept", "family": "IPv4"}}`, "machine/a"},
		{"PUT", server, `{"server": {"firewall": "off"}}`, "machine/a"},
		{"POST", server + "/storage/detach", `{"storage_device": {"address": "virtio:1"}}`, "machine/a"},
		{"PATCH", a.path("server-group", "demo-control-plane"), `{"server_group": {"servers": {"server": []}}}`, "machine/demo-control-1"},
		{"PATCH", balancer + "/frontends/http", `{"properties": {"timeout_client": 10}}`, "load-balancer/demo-lb"},
		{"PATCH", balancer + "/backends/http/members/a-" + a.object("server", "demo-a").ID[:8], `{"enabled": false}`, "load-balancer/demo-lb"},
	} {
		a.byHand(drift[0], drift[1], drift[2])
		a.plans("update " + drift[3])
		a.applies()
	}
	a.deleteServer("demo-a")
	a.applies("no server has it")
	a.holds(holdings...)
}

func TestLostState(t *testing.T) {
	a := start(t, "access:", "stopped: false\naccess:")
	a.applies()
	a.edit("stopped: false", "stopped: true")
	a.applies()
	testenv.Must(t, os.RemoveAll(filepath.Join(a.Dir, ".strake")))
	a.Strake(1, "plan"+until, "state recover")
	a.Strake(0, "state recover --yes")
	a.plans()
	a.Strake(0, "destroy --yes")
	a.holds()
}

func TestForeignBalancerIsNamedAndLeft(t *testing.T) {
	a := start(t)
	a.applies()
	a.byHand("POST", "/load-balancer", fmt.Sprintf(`{"name": "ingress", "plan": "development", "zone": "fi-hel1",
		"configured_status": "started", "network_uuid": %q}`, a.object("network", "demo-network").ID))
	a.Strake(1, "destroy --yes", "is used by the load balancer ingress", "remove that, and destroy again")
	a.holds("upcloud:load-balancer ingress", "upcloud:network demo-network")
	a.byHand("DELETE", a.path("load-balancer", "ingress"), "")
	a.Strake(0, "destroy --yes")
	a.holds()
}
