package stage

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/host"
)

// Add returns a host's items with the bundle's. That one follows the runtime's, unless a running containerd is about
// to get another sandbox image: it could start no pod until the image had come.
func Add(items []host.Item, spec Spec, f *host.Facts) []host.Item {
	items, bundle := slices.Clone(items), Item(spec, f)
	i := slices.IndexFunc(items, func(item host.Item) bool { return item.Address == engine.At("runtime", spec.Node.Name) })
	var runtime host.Item
	if i >= 0 {
		runtime = items[i]
	}
	newSandbox := slices.ContainsFunc(runtime.Fields, func(field engine.Field) bool { return field.Path == "sandboxImage" })
	if newSandbox && runtime.Action == engine.Update && InstalledRuntime(f).Running {
		items[i].Needs, bundle.Needs = append(slices.Clone(runtime.Needs), bundle.Address), nil
	}
	for i, item := range items {
		// Such a service restarts containerd, which would cut off the images.
		name, isService := strings.CutPrefix(string(item.Address), string(engine.At("service", spec.Node.Name))+"/")
		if isService && host.RestartsContainerd(spec.Node.Services[name]) && slices.Contains(item.Needs, runtime.Address) {
			items[i].Needs = append(slices.Clone(item.Needs), bundle.Address)
		}
	}
	if spec.WithRuntime {
		// The programs need what the runtime needs, such as a disk that they would be stored on.
		files := RuntimeItem(spec, f)
		files.Needs = slices.DeleteFunc(slices.Clone(runtime.Needs), func(need engine.Address) bool { return need == files.Address })
		items, bundle.Needs = append(items, files), append(bundle.Needs, files.Address)
	}
	return append(items, bundle)
}
