package managed

import (
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon"
)

// afterLoadBalancer returns copies in which every other add-on follows the platform's load balancer controller, if it has
// one. That controller's webhook refuses each new Service until its pods run, and it takes up no Service from before.
func afterLoadBalancer(file *config.Cluster, brought map[string]addon.Builtin) (*config.Cluster, map[string]addon.Builtin) {
	controller := addon.NameOf(config.LoadBalancer)
	if _, ok := brought[controller]; !ok {
		return file, brought
	}
	ordered, builtins := *file, map[string]addon.Builtin{}
	ordered.Addons = map[string]v1.Addon{}
	for name, spec := range file.Addons {
		spec.After = append(slices.Clip(spec.After), controller)
		ordered.Addons[name] = spec
	}
	for name, builtin := range brought {
		if name != controller {
			builtin.After = append(slices.Clip(builtin.After), controller)
		}
		builtins[name] = builtin
	}
	return &ordered, builtins
}
