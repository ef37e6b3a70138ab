package upcloudsim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

const (
	started     = "started"
	stopped     = "stopped"
	maintenance = "maintenance"
)

// Secret is the console password in every server's details, for tests to search output for.
const Secret = "dummy-console-password"

type server struct {
	entity
	size

	hostname, firewall, metadata, group string
	bootOrder                           string
	// booted is set from a start that finds a system to the next start.
	booted         bool
	user, userData string
	keys           []string
	links          []link
	rules          []rule

	// state becomes next when phase is over. held, if set, is shown in its place.
	state, next, held string
	phase             *phase
}

// link is an interface with its one address.
type link struct {
	index         int
	kind, network string
	address       netip.Prefix
}

func (one *server) status() string { return cmp.Or(one.held, one.state) }

// in refuses a call unless the server is in one of states.
func (one *server) in(states ...string) reply {
	if one.phase == nil && slices.Contains(states, one.status()) {
		return reply{}
	}
	return refuse(409, "SERVER_STATE_ILLEGAL", "The operation is not allowed while the server %s is in state '%s'.", one.uuid, one.status())
}

// move shows a server in one state for a time, and then in another.
func (s *Sim) move(one *server, meanwhile, next string, cloud time.Duration) {
	one.state, one.next, one.phase = meanwhile, next, s.begin(cloud)
	s.publish(one)
}

// powerOn starts a server. Its system runs only if it may boot from its disk, since no CD-ROM or boot server is simulated.
func (s *Sim) powerOn(one *server, cloud time.Duration) {
	if one.booted = strings.Contains(one.bootOrder, "disk"); one.booted {
		s.boots = append(s.boots, Boot{
			Hostname: one.hostname, Filtered: one.firewall == "on" && len(one.rules) > 0,
			Public: slices.ContainsFunc(one.links, func(l link) bool { return l.kind == "public" }),
		})
	}
	s.move(one, maintenance, started, cloud)
}

func (s *Sim) advanceServer(one *server) {
	if one.phase == nil || !one.phase.over() {
		return
	}
	switch err := s.sb.Machines.Converged(one.uuid); {
	case err == nil:
		one.state, one.phase = one.next, nil
	case !errors.Is(err, sandbox.ErrPending):
		one.state, one.phase = "error", nil
	}
}

func (s *Sim) serverRoutes() {
	route := func(action, pattern string, handle func(*request, *server) reply) {
		s.route(action, pattern, on(&s.servers, "SERVER", handle))
	}
	s.route("CreateServer", "POST /server", s.createServer)
	s.route("ListServers", "GET /server", func(r *request) reply {
		return page(r, listed(s, r, s.servers, (*server).summary), 25, legacyList("servers", "server"))
	})
	route("GetServer", "GET /server/{uuid}", func(_ *request, one *server) reply {
		one.phase.look()
		return s.details(200, one)
	})
	route("ModifyServer", "PUT /server/{uuid}", s.modifyServer)
	route("StartServer", "POST /server/{uuid}/start", s.startServer)
	route("StopServer", "POST /server/{uuid}/stop", s.stopServer)
	route("DeleteServer", "DELETE /server/{uuid}", s.deleteServer)
	route("CreateInterface", "POST /server/{uuid}/networking/interface", s.createInterface)
	s.route("ListIPAddresses", "GET /ip_address", s.listAddresses)
}

// settings are what both a create and a modify take.
type settings struct {
	Hostname     string    `json:"hostname"`
	Title        string    `json:"title"`
	Plan         string    `json:"plan"`
	Cores        number    `json:"core_number"`
	Memory       number    `json:"memory_amount"`
	Firewall     string    `json:"firewall"`
	Metadata     string    `json:"metadata"`
	BootOrder    string    `json:"boot_order"`
	RemoteAccess string    `json:"remote_access_enabled"`
	Labels       labelList `json:"labels"`
}

func (s *Sim) modifyServer(r *request, one *server) reply {
	body, bad := unwrap[settings](r, "server")
	size, badSize := s.resize(one.size, body)
	if bad := first(bad, body.check(), badSize, one.in(started, stopped)); bad.refused() {
		return bad
	}
	if size != one.size && one.state != stopped {
		if size.cores < one.cores || size.memory < one.memory {
			return one.in(stopped)
		}
		return refuse(409, "HOT_RESIZE_UNAVAILABLE", "The server cannot be resized while it runs.")
	}
	one.size, one.name, one.hostname = size, cmp.Or(body.Title, one.name), cmp.Or(body.Hostname, one.hostname)
	one.firewall, one.metadata = cmp.Or(body.Firewall, one.firewall), cmp.Or(body.Metadata, one.metadata)
	one.bootOrder = cmp.Or(body.BootOrder, one.bootOrder)
	one.labels.replace(body.Labels.Label)
	s.publish(one)
	return s.details(202, one)
}

// resize works out the size that a request leaves, from the one before.
func (s *Sim) resize(before size, body settings) (size, reply) {
	after := size{plan: cmp.Or(body.Plan, before.plan, "custom"), cores: int(body.Cores), memory: int(body.Memory)}
	i := slices.IndexFunc(plans(), func(p size) bool { return p.plan == after.plan })
	switch {
	case after.plan == "custom":
		after.cores, after.memory = cmp.Or(after.cores, before.cores, 1), cmp.Or(after.memory, before.memory, 1024)
	case i < 0:
		return after, invalid(false, "plan")
	case after.cores != 0 && after.cores != plans()[i].cores:
		return after, refuse(403, "PLAN_CORE_NUMBER_ILLEGAL", "The number of cores is not the plan's.")
	case after.memory != 0 && after.memory != plans()[i].memory:
		return after, refuse(403, "PLAN_MEMORY_AMOUNT_ILLEGAL", "The amount of memory is not the plan's.")
	default:
		after = plans()[i]
	}
	if after.cores < 1 || after.cores > mostCores || after.memory < 1024 || after.memory > mostMemory || after.memory%1024 != 0 {
		return after, refuse(400, "CORE_MEMORY_UNSUPPORTED", "The combination of cores and memory is not supported.")
	}
	used := after.cores - before.cores
	for _, other := range s.servers {
		used += other.cores
	}
	if after.cores > before.cores && used > s.coreQuota {
		return after, refuse(403, "SERVER_CORE_LIMIT_REACHED", "The account's limit of %d cores would be exceeded.", s.coreQuota)
	}
	return after, reply{}
}

func (s *Sim) startServer(r *request, one *server) reply {
	body, bad := unwrap[struct {
		Type string `json:"start_type"`
	}](r, "server")
	if bad := first(bad, invalid(oneOf(body.Type, "", "sync", "async"), "start_type"), one.in(stopped)); bad.refused() {
		return bad
	}
	s.powerOn(one, 10*time.Second)
	var running func() reply
	running = func() reply {
		if one.phase.look(); one.phase != nil && body.Type != "async" {
			return reply{later: running}
		}
		return s.details(200, one)
	}
	return running()
}

func (s *Sim) stopServer(r *request, one *server) reply {
	body, bad := unwrap[struct {
		Type    string `json:"stop_type"`
		Timeout number `json:"timeout"`
	}](r, "stop_server")
	if bad := first(bad, invalid(oneOf(body.Type, "", "soft", "hard"), "stop_type"),
		invalid(body.Type == "hard" || body.Timeout <= 600, "timeout"), one.in(started)); bad.refused() {
		return bad
	}
	takes := 15 * time.Second
	// With no system to answer it, a soft stop lasts until it turns hard.
	if body.Type != "hard" && !one.booted {
		takes += time.Duration(body.Timeout) * time.Second
	}
	s.move(one, started, stopped, takes)
	return s.details(200, one)
}

func (s *Sim) deleteServer(r *request, one *server) reply {
	if bad := one.in(stopped); bad.refused() {
		return bad
	}
	s.servers = remove(s.servers, one)
	s.sb.Machines.RemoveServer(one.uuid)
	for _, disk := range s.disksOf(one) {
		if disk.server = nil; r.URL.Query().Get("storages") == "1" {
			s.erase(disk)
		}
	}
	return done()
}

func (one *server) summary() object {
	shown := object{
		"uuid": one.uuid, "title": one.name, "hostname": one.hostname, "zone": one.zone, "state": one.status(),
		"plan": one.plan, "core_number": strconv.Itoa(one.cores), "memory_amount": strconv.Itoa(one.memory),
		"created": one.made.Unix(), "host": int64(5872304771), "license": 0, "plan_ipv4_bytes": "0", "plan_ipv6_bytes": "0",
		"simple_backup": "no", "server_group": nil, "labels": labelList{some(one.labels)}, "tags": object{"tag": []string{}},
	}
	if one.group != "" {
		shown["server_group"] = one.group
	}
	return shown
}

func (l link) family() string {
	if l.address.Addr().Is6() {
		return "IPv6"
	}
	return "IPv4"
}

func (l link) mac() string {
	b := l.address.Addr().As16()
	return fmt.Sprintf("da:45:%02x:%02x:%02x:%02x", b[12], b[13], b[14], b[15])
}

func (l link) show() object {
	return object{
		"index": l.index, "type": l.kind, "network": l.network, "mac": l.mac(), "bootable": "no", "source_ip_filtering": "yes",
		"ip_addresses": object{"ip_address": []object{{
			"address": l.address.Addr().String(), "family": l.family(), "floating": "no", "dhcp_provided": "yes", "release_policy": "release",
		}}},
	}
}

func (s *Sim) details(status int, one *server) reply {
	addresses, interfaces, devices := []object{}, []object{}, []object{}
	for _, l := range one.links {
		address := l.address.Addr().String()
		if l.kind != "private" {
			addresses = append(addresses, object{"access": l.kind, "address": address, "family": l.family()})
		}
		interfaces = append(interfaces, l.show())
	}
	for _, disk := range s.disksOf(one) {
		devices = append(devices, object{
			"address": disk.slot, "storage": disk.uuid, "storage_size": disk.size, "storage_tier": disk.tier, "storage_title": disk.name,
			"storage_encrypted": disk.encrypted, "type": "disk", "boot_disk": "0", "labels": some(disk.labels),
		})
	}
	shown := one.summary()
	maps.Copy(shown, object{
		"firewall": one.firewall, "metadata": one.metadata, "boot_order": one.bootOrder, "nic_model": "virtio", "video_model": "cirrus", "timezone": "UTC",
		"remote_access_enabled": "no", "remote_access_type": "vnc", "remote_access_password": Secret,
		"ip_addresses": object{"ip_address": addresses}, "networking": object{"interfaces": object{"interface": interfaces}},
		"storage_devices": object{"storage_device": devices}, "devices": object{"device": []object{}},
	})
	if one.status() == maintenance {
		shown["progress"] = "0"
	}
	return answer(status, object{"server": shown})
}

func (s *Sim) listAddresses(*request) reply {
	all := []object{}
	for _, one := range s.servers {
		for _, l := range one.links {
			if l.kind != "private" {
				all = append(all, object{
					"access": l.kind, "address": l.address.Addr().String(), "family": l.family(), "floating": "no",
					"mac": l.mac(), "ptr_record": "", "server": one.uuid, "zone": one.zone,
				})
			}
		}
	}
	return answer(200, legacyList("ip_addresses", "ip_address")(all))
}
