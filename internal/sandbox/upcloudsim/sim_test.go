package upcloudsim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/testenv"
)

type account struct {
	*Sim

	t *testing.T
}

func start(t *testing.T) account {
	t.Helper()
	sb, err := sandbox.Start(t.Context(), sandbox.Options{})
	testenv.Must(t, err)
	t.Cleanup(func() { sb.Close() })
	a := account{New(sb), t}
	sb.Add(a.Sim)
	return a
}

func (a account) call(method, path, body string) (int, string) {
	a.t.Helper()
	request, err := http.NewRequestWithContext(a.t.Context(), method, a.sb.URL+"/1.3"+path, strings.NewReader(body))
	testenv.Must(a.t, err)
	request.Header.Set("Authorization", "Bearer "+Token)
	response, err := http.DefaultClient.Do(request)
	testenv.Must(a.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	testenv.Must(a.t, err)
	return response.StatusCode, string(reply)
}

// wants checks the status and a part of the reply, and returns the UUID in it.
func (a account) wants(status int, part, method, path, body string) string {
	a.t.Helper()
	got, reply := a.call(method, path, body)
	if got != status || !strings.Contains(reply, part) {
		a.t.Fatalf("%s %s %s: got %d %s, want %d and %s", method, path, body, got, reply, status, part)
	}
	return append(identities(reply), "")[0]
}

// awaitIdle polls whatever is on its way.
func (a account) awaitIdle() {
	for _, r := range a.Resources() {
		a.call("GET", "/"+strings.TrimPrefix(r.Kind, "upcloud:")+"/"+r.ID, "")
	}
}

const (
	newNetwork = `{"network": {"name": "n", "zone": "fi-hel1", "ip_networks": {"ip_network": [{"address": "172.16.0.0/24", "family": "IPv4", "dhcp": "yes"}]}}}`
	aServer    = `{"server": {"zone": "fi-hel1", "hostname": "a", "title": "a", "plan": "2xCPU-4GB", "metadata": "yes",
 "login_user": {"create_password": "no", "ssh_keys": {"ssh_key": ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"]}},
 "storage_devices": {"storage_device": [{"action": "clone", "storage": "01000000-0000-4000-8000-000030240200", "title": "root", "size": 10}]},
 "networking": {"interfaces": {"interface": [{"type": "private", "network": "NET", "ip_addresses": {"ip_address": [{"family": "IPv4"}]}}]}}}}`
	aRule = `{"firewall_rules": {"firewall_rule": [{"direction": "in", "action": "accept", "family": "IPv4", "protocol": "tcp",
 "source_address_start": "192.0.2.1", "source_address_end": "192.0.2.9", "destination_port_start": "22", "destination_port_end": "22"}]}}`
	stop = `{"stop_server": {"stop_type": "soft", "timeout": "60"}}`
)

func TestRefusedServers(t *testing.T) {
	a := start(t)
	server := strings.Replace(aServer, "NET", a.wants(201, "", "POST", "/network/", newNetwork), 1)
	for _, c := range []struct {
		from, to string
		status   int
		code     string
	}{
		{`"yes"`, `true`, 400, "METADATA_INVALID"},
		{`"yes"`, `"no"`, 409, "METADATA_DISABLED_ON_CLOUD-INIT"},
		{`"create_password": "no"`, `"create_password": "yes"`, 409, "CAN_NOT_CREATE_PASSWORD"},
		{`"hostname": "a"`, `"hostname": "A_b"`, 400, "HOSTNAME_INVALID"},
		{`"hostname": "a"`, `"host_name": "a"`, 400, "UNKNOWN_ATTRIBUTE"},
		{`"title": "a"`, `"title": "a", "labels": {"label": [{"key": "k", "value": ""}]}`, 400, "INVALID_LABEL_KEY"},
		{`"title": "a"`, `"title": "a", "core_number": 3`, 403, "PLAN_CORE_NUMBER_ILLEGAL"},
		{`"2xCPU-4GB"`, `"custom", "memory_amount": "1500"`, 400, "CORE_MEMORY_UNSUPPORTED"},
		{"ssh-ed25519 AAAA", "ssh-ed25519 ", 400, "SSH_KEYS_INVALID"},
		{"fi-hel1", "fi-hel2", 409, "ZONE_MISMATCH"},
		{"fi-hel1", "moon1", 404, "ZONE_NOT_FOUND"},
		{`"size": 10`, `"size": 9`, 400, "SIZE_INVALID"},
	} {
		a.wants(c.status, c.code, "POST", "/server", strings.Replace(server, c.from, c.to, 1))
	}
	if held := a.Resources(); len(held) != 1 {
		t.Errorf("refusals left %v", held)
	}
}

func TestStatesAndOrder(t *testing.T) {
	a := start(t)
	network := a.wants(201, "", "POST", "/network", newNetwork)
	request := strings.Replace(aServer, "NET", network, 1)
	a.sb.SetDelayScale(1000)
	slow := "/server/" + a.wants(202, `"state":"maintenance"`, "POST", "/server", request)
	a.wants(409, "SERVER_STATE_ILLEGAL", "PUT", slow+"/firewall_rule", aRule)
	a.wants(409, "SERVER_STATE_ILLEGAL", "POST", slow+"/stop", stop)
	a.sb.SetDelayScale(0)

	server := "/server/" + a.wants(202, `"address":"172.16.0.3"`, "POST", "/server", request)
	volume := a.wants(201, `"tier":"hdd"`, "POST", "/storage", `{"storage": {"zone": "fi-hel1", "title": "pvc", "size": "2"}}`)
	attach := fmt.Sprintf(`{"storage_device": {"storage": %q}}`, volume)
	a.awaitIdle()
	a.wants(400, "SOURCE_ADDRESS_INVALID", "PUT", server+"/firewall_rule", strings.Replace(aRule, "192.0.2.9", "", 1))
	a.wants(400, "DESTINATION_PORT_INVALID", "PUT", server+"/firewall_rule", strings.Replace(aRule, "tcp", "icmp", 1))
	a.wants(204, "", "PUT", server+"/firewall_rule", aRule)
	a.wants(200, `"address":"virtio:1"`, "POST", server+"/storage/attach", attach)
	a.wants(409, "STORAGE_ATTACHED", "POST", server+"/storage/attach", attach)
	a.wants(409, "STORAGE_ATTACHED", "PUT", "/storage/"+volume, `{"storage": {"size": "3"}}`)
	a.wants(409, "STORAGE_ATTACHED", "DELETE", "/storage/"+volume, "")
	a.wants(409, "SERVER_STATE_ILLEGAL", "PUT", server, `{"server": {"plan": "1xCPU-1GB"}}`)
	a.wants(409, "SERVER_STATE_ILLEGAL", "POST", server+"/start", `{"server": {}}`)
	a.wants(409, "SERVER_STATE_ILLEGAL", "DELETE", server, "")
	a.wants(200, `"state":"started"`, "POST", server+"/stop", stop)
	a.awaitIdle()
	a.wants(400, "SIZE_INVALID", "PUT", "/storage/"+volume, `{"storage": {"size": "1"}}`)
	a.wants(204, "", "DELETE", server+"/?storages=1", "")
	a.wants(404, "STORAGE_NOT_FOUND", "GET", "/storage/"+volume, "")
	a.wants(409, "NETWORK_NOT_EMPTY", "DELETE", "/network/"+network, "")
}

func TestASystemBootsOnlyFromItsDisk(t *testing.T) {
	a := start(t)
	request := strings.Replace(aServer, "NET", a.wants(201, "", "POST", "/network", newNetwork), 1)
	a.wants(400, "BOOT_ORDER_INVALID", "POST", "/server", strings.Replace(request, `"title": "a"`, `"title": "a", "boot_order": "none"`, 1))
	a.wants(202, "", "POST", "/server", request)
	server := "/server/" + a.wants(202, "", "POST", "/server", strings.Replace(request, `"hostname": "a"`, `"hostname": "b", "boot_order": "cdrom"`, 1))
	const public = `{"interface": {"type": "public", "ip_addresses": {"ip_address": [{"family": "IPv4"}]}}}`
	a.awaitIdle()
	a.wants(409, "SERVER_STATE_ILLEGAL", "POST", server+"/networking/interface", public)
	a.wants(200, "", "POST", server+"/stop", stop)
	a.awaitIdle()
	a.wants(201, `"index":2`, "POST", server+"/networking/interface", public)
	a.wants(202, `"boot_order":"disk"`, "PUT", server, `{"server": {"boot_order": "disk", "firewall": "on"}}`)
	a.wants(200, "", "POST", server+"/start", `{"server": {}}`)
	if got := a.Boots(); !slices.Equal(got, []Boot{{Hostname: "a"}, {Hostname: "b", Public: true}}) {
		t.Errorf("the boots were %+v", got)
	}
}

func TestLoadBalancers(t *testing.T) {
	a := start(t)
	network := a.wants(201, "", "POST", "/network", newNetwork)
	request := func(n int) string {
		return fmt.Sprintf(`{"name": "lb%d", "plan": "development", "zone": "fi-hel1", "configured_status": "started", "network_uuid": %q,
 "backends": [{"name": "b"}], "frontends": [{"name": "f", "mode": "tcp", "port": 80, "default_backend": "b"}]}`, n, network)
	}
	a.wants(400, `"name":"default_backend"`, "POST", "/load-balancer", strings.Replace(request(0), `[{"name": "b"}]`, "[]", 1))
	path := "/load-balancer/" + a.wants(201, `"timeout_client":10}`, "POST", "/load-balancer", request(0))
	a.wants(409, "#ERROR_RESOURCE_ALREADY_EXISTS", "POST", "/load-balancer", request(0))
	a.wants(400, "default_backend", "DELETE", path+"/backends/b", "")
	a.sb.SetDelayScale(1000)
	a.wants(204, "", "DELETE", path, "")
	a.wants(200, `"operational_state":"delete-server"`, "GET", path, "")
	a.wants(409, "NETWORK_NOT_EMPTY", "DELETE", "/network/"+network, "")
	for n := range 11 {
		a.wants(201, `"nodes":[]`, "POST", "/load-balancer", request(n+1))
	}
	if _, page := a.call("GET", "/load-balancer", ""); strings.Count(page, `"configured_status"`) != 10 {
		t.Errorf("the default page is %s", page)
	}
}
