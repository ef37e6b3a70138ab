package addon

import (
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
)

func address(name string) engine.Address { return engine.At(PodNetwork.Kind(), name) }

func (seen *Observed) order(v *view, opts Options) (layer engine.Layer, needs, after []engine.Address) {
	if address(v.name) == PodNetwork {
		return engine.Kubernetes, slices.Clone(opts.PodNetworkNeeds), nil
	}
	earlier := v.record.After
	if v.addon != nil {
		earlier = v.addon.after
	}
	needs = append(slices.Clone(opts.Needs), PodNetwork)
	for _, name := range earlier {
		needs = append(needs, address(name))
	}
	if v.addon != nil || !slices.ContainsFunc(seen.views, func(other *view) bool { return len(seen.dependants(other)) > 0 }) {
		return engine.Addons, needs, nil
	}
	// Removals now run after the add-ons that stay, so they cannot also run before the replacement of one that stays.
	needs = slices.DeleteFunc(needs, func(need engine.Address) bool {
		return !slices.ContainsFunc(seen.views, func(other *view) bool { return other.addon == nil && address(other.name) == need })
	})
	return engine.Addons, needs, slices.Concat(opts.Needs, seen.dependants(v))
}

// dependants returns the remaining add-ons that came after a removed one. They are updated first, to stop using it.
func (seen *Observed) dependants(v *view) []engine.Address {
	var found []engine.Address
	for _, other := range seen.views {
		if v.addon == nil && other.addon != nil && slices.Contains(other.record.After, v.name) {
			found = append(found, address(other.name))
		}
	}
	return found
}
