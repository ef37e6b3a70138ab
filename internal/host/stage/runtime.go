package stage

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/host"
)

// Add returns a host's items with the bundle's. That one follows the runtime's, unless a running containerd is about
// to get another sandbox image: it could start no pod until the image had come.
func Add(items []host.Item, spec Spec, f *host.Facts) []host.Item {
	items, bundle := slices.Clone(items), Item(spec, f)
	answers := f != nil && slices.Contains(strings.Split(f.Sections[sectionName], "\n"), "containerd")
	for i, item := range items {
		newSandbox := slices.ContainsFunc(item.Fields, func(field engine.Field) bool { return field.Path == "sandboxImage" })
		if answers && newSandbox && item.Action == engine.Update {
			items[i].Needs, bundle.Needs = append(slices.Clone(item.Needs), bundle.Address), nil
		}
	}
	return append(items, bundle)
}
