package upcloudsim

import (
	"fmt"
	"slices"
	"strconv"
)

const (
	mostCores  = 20
	mostMemory = 128 * 1024
)

func zones() []string {
	return []string{"de-fra1", "es-mad1", "fi-hel1", "fi-hel2", "nl-ams1", "pl-waw1", "se-sto1", "sg-sin1", "uk-lon1", "us-chi1", "us-nyc1", "us-sjo1"}
}

func checkZone(zone string) reply {
	if zone != "" && !slices.Contains(zones(), zone) {
		return refuse(404, "ZONE_NOT_FOUND", "The zone %s does not exist.", zone)
	}
	return missing(zone, "zone")
}

// size has memory in MiB and the included disk in GiB.
type size struct {
	plan                string
	cores, memory, disk int
}

func plans() (all []size) {
	for _, p := range [][3]int{{1, 1, 25}, {1, 2, 50}, {2, 4, 80}, {4, 8, 160}, {6, 16, 320}, {8, 32, 640}, {12, 48, 960}, {16, 64, 1280}, {20, 96, 1920}, {20, 128, 2048}} {
		all = append(all, size{fmt.Sprintf("%dxCPU-%dGB", p[0], p[1]), p[0], p[1] * 1024, p[2]})
	}
	return append(all, size{"CLOUDNATIVE-2xCPU-4GB", 2, 4096, 0})
}

type template struct {
	uuid, title, kind string
}

func templates() []template {
	const prefix = "01000000-0000-4000-8000-"
	return []template{
		{prefix + "000010070200", "Windows Server 2019 Datacenter", "native"},
		{prefix + "000020060100", "Debian GNU/Linux 11 (Bullseye)", "native"},
		{prefix + "000020070100", "Debian GNU/Linux 12 (Bookworm)", "cloud-init"},
		{prefix + "000020080100", "Debian GNU/Linux 13 (Trixie)", "cloud-init"},
		{prefix + "000030200200", "Ubuntu Server 20.04 LTS (Focal Fossa)", "native"},
		{prefix + "000030220200", "Ubuntu Server 22.04 LTS (Jammy Jellyfish)", "cloud-init"},
		{prefix + "000030240200", "Ubuntu Server 24.04 LTS (Noble Numbat)", "cloud-init"},
	}
}

func shownTemplates() (all []object) {
	for _, t := range templates() {
		all = append(all, object{
			"uuid": t.uuid, "title": t.title, "template_type": t.kind, "access": "public", "type": "template", "size": 5, "state": "online", "license": 0,
		})
	}
	return all
}

func balancerPlans() []object {
	return []object{
		{"name": "development", "server_number": 1, "per_server_max_sessions": 1000},
		{"name": "production-small", "server_number": 2, "per_server_max_sessions": 50000},
	}
}

func (s *Sim) catalogRoutes() {
	s.route("GetAccount", "GET /account", func(*request) reply {
		return answer(200, object{"account": object{"username": s.user, "credits": 10000, "resource_limits": object{"cores": s.coreQuota}}})
	})
	s.route("ListZones", "GET /zone", func(*request) reply {
		var all []object
		for _, zone := range zones() {
			all = append(all, object{"id": zone, "description": zone, "public": "yes"})
		}
		return answer(200, legacyList("zones", "zone")(all))
	})
	s.route("ListPlans", "GET /plan", func(*request) reply {
		var all []object
		for _, p := range plans() {
			all = append(all, object{
				"name": p.plan, "core_number": p.cores, "memory_amount": p.memory, "storage_size": p.disk, "storage_tier": "maxiops", "public_traffic_out": p.memory,
			})
		}
		return answer(200, legacyList("plans", "plan")(all))
	})
	s.route("ListServerSizes", "GET /server_size", func(*request) reply {
		var all []object
		for cores := 1; cores <= mostCores; cores++ {
			for memory := 1024; memory <= mostMemory; memory += 1024 {
				all = append(all, object{"core_number": strconv.Itoa(cores), "memory_amount": strconv.Itoa(memory)})
			}
		}
		return answer(200, legacyList("server_sizes", "server_size")(all))
	})
	s.route("ListTemplates", "GET /storage/template", func(r *request) reply {
		return page(r, shownTemplates(), 25, legacyList("storages", "storage"))
	})
	s.route("ListLoadBalancerPlans", "GET /load-balancer/plans", func(r *request) reply { return page(r, balancerPlans(), 10, plainList) })
}
