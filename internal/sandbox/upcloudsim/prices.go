package upcloudsim

import "encoding/json"

// shownPrices are made up, and near UpCloud's own. Each is in cents for an hour, and every zone has the same.
func shownPrices() object {
	price := func(amount int, cents float64) object { return object{"amount": amount, "price": cents} }
	var all []object
	for _, zone := range zones() {
		prices := object{
			"name": zone, "server_core": price(1, 1), "server_memory": price(256, 0.125), "ipv4_address": price(1, 0.5), "ipv6_address": price(1, 0),
			"storage_maxiops": price(1, 0.03), "storage_standard": price(1, 0.0125), "storage_hdd": price(1, 0.0075),
			"firewall": price(1, 0), "network_private_vlan": price(1, 0),
		}
		for _, p := range plans() {
			prices["server_plan_"+p.plan] = price(1, 0.5*float64(p.cores)+0.5*float64(p.memory)/1024+0.0125*float64(p.disk))
		}
		all = append(all, prices)
	}
	return object{"prices": object{"currency": "EUR", "zone": all}}
}

// SetPrices has GET /price answer with a body, such as a recorded one.
func (s *Sim) SetPrices(body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prices = json.RawMessage(body)
}

func (s *Sim) priceRoutes() {
	s.route("ListPrices", "GET /price", func(*request) reply {
		if s.prices != nil {
			return answer(200, s.prices)
		}
		return answer(200, shownPrices())
	})
}
