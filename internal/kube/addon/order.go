package addon

import (
	"slices"

	"github.com/strake-k8s/strake/internal/engine"
)

func address(name string) engine.Address { return engine.At(PodNetwork.Kind(), name) }

func (seen *Observed) order(v *view, opts Options) (layer engine.Layer, needs, after []engine.Address) {
	switch {
	case v.addon != nil && v.addon.beforePodNetwork:
		return engine.Kubernetes, slices.Clone(opts.PodNetworkNeeds), nil
	case address(v.name) == PodNetwork:
		return engine.Kubernetes, append(seen.builtins(true), opts.PodNetworkNeeds...), nil
	case IsBuiltin(v.name):
		// None needs DNS, so they start beside CoreDNS.
		return engine.Kubernetes, append(append(seen.builtins(true), opts.PodNetworkNeeds...), PodNetwork), nil
	}
	earlier := v.record.After
	if v.addon != nil {
		earlier = v.addon.after
	}
	needs = append(append(seen.builtins(false), opts.Needs...), PodNetwork)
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

// builtins returns Strake's own add-ons that stay: all of them, or only those that come before the pod network.
func (seen *Observed) builtins(first bool) (found []engine.Address) {
	for _, v := range seen.views {
		if IsBuiltin(v.name) && v.addon != nil && (v.addon.beforePodNetwork || !first) {
			found = append(found, address(v.name))
		}
	}
	return found
}

// BeforeDNS returns the add-ons without which CoreDNS cannot start.
func (s *Set) BeforeDNS() []engine.Address {
	return append(s.unseen().builtins(true), PodNetwork)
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
