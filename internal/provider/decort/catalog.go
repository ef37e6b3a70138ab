package decort

import (
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/provider/decort/api"
)

// item returns the spec's catalogue item, or the zero value if the catalogue no longer has it.
func (m *Manager) item() api.CatalogItem {
	if i := slices.IndexFunc(m.seen.catalog, func(item api.CatalogItem) bool { return item.ID == m.CatalogItem }); i >= 0 {
		return m.seen.catalog[i]
	}
	return api.CatalogItem{}
}

func usable(item api.CatalogItem) bool {
	return item.ID != 0 && !slices.Contains([]string{api.Disabled, api.Deleted, api.Destroyed}, item.Status)
}

// checkItem checks a new cluster against what its catalogue item offers.
func (p *planner) checkItem() {
	item := p.item()
	if !usable(item) {
		offered := []string{}
		for _, other := range p.seen.catalog {
			if usable(other) {
				offered = append(offered, fmt.Sprintf("%d (%s)", other.ID, other.Name))
			}
		}
		p.refusef("the catalogue has no enabled item %d. It has these: [%s]", p.CatalogItem, strings.Join(offered, ", "))
		return
	}
	if len(item.Plugins) > 0 && !slices.Contains(item.Plugins, p.Plugin) {
		p.refusef("catalogue item %d (%s) has no network plugin %s: use %s", item.ID, item.Name, p.Plugin, strings.Join(item.Plugins, " or "))
	}
	if item.MaxMasters > 0 && p.Masters.Num > item.MaxMasters {
		p.refusef("catalogue item %d (%s) limits masters to %d, and %d are asked for: use fewer, or another item",
			item.ID, item.Name, item.MaxMasters, p.Masters.Num)
	}
	p.checkVersion()
}

func (p *planner) checkVersion() {
	item := p.item()
	if p.Version != "" && item.Version != "" && !strings.HasPrefix(strings.TrimPrefix(item.Version, "v")+".", p.Version+".") {
		p.refusef("kubernetes.version is %s, and catalogue item %d (%s) has %s. The item fixes the version, and the platform "+
			"cannot upgrade: remove the field, or choose another item for a new cluster", p.Version, item.ID, item.Name, item.Version)
	}
}

// checkWorkers checks the number of workers against the item's limit. Groups that are not in the spec and stay count too.
func (p *planner) checkWorkers(others int) {
	if item, total := p.item(), p.workers()+others; item.MaxWorkers > 0 && total > item.MaxWorkers {
		p.refusef("catalogue item %d (%s) limits workers to %d, and the cluster would have %d: use fewer, or another item",
			item.ID, item.Name, item.MaxWorkers, total)
	}
}

func (s *Spec) workers() (total int) {
	for _, group := range s.Groups {
		total += group.Num
	}
	return total
}
