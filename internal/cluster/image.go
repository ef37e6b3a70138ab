package cluster

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/bundle"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// defaultSystem is that of a new machine whose file names no image. Behind an air gap it is the newest Debian that the
// archive has packages for, since no other could be prepared.
func defaultSystem(file *config.Cluster) string {
	known := config.Systems()
	if file.Bundle.Path == "" {
		return known[0]
	}
	// An archive that cannot be read is reported by the commands that need it.
	held, _ := bundle.ArchiveSystems(file.Bundle.Path)
	usable := func(system string) bool { return strings.HasPrefix(system, "debian-") && slices.Contains(held, system) }
	return known[max(0, slices.IndexFunc(known, usable))]
}

// withArchiveImage returns the file with the default image that its archive allows.
func withArchiveImage(file *config.Cluster) *config.Cluster {
	if file.Bundle.Path == "" || !slices.ContainsFunc(file.Nodes, func(n config.Node) bool { return n.DefaultImage }) {
		return file
	}
	fitted, system := *file, defaultSystem(file)
	fitted.Nodes = slices.Clone(file.Nodes)
	for i, node := range fitted.Nodes {
		if node.DefaultImage {
			fitted.Nodes[i].Image = system
		}
	}
	return &fitted
}

// Systems returns the systems that the file's images name, with the default for a node whose image names none.
func (c *Cluster) Systems() []string {
	known, fallback := config.Systems(), defaultSystem(c.File)
	var systems []string
	for _, node := range c.File.Nodes {
		system := fallback
		if i := slices.IndexFunc(known, func(name string) bool { return strings.HasPrefix(node.Image, name) }); i >= 0 {
			system = known[i]
		}
		systems = append(systems, system)
	}
	if len(systems) == 0 {
		return []string{fallback}
	}
	return slices.Compact(slices.Sorted(slices.Values(systems)))
}

// defaultImageFields shows that a machine which is replaced for another reason gets today's default image.
func defaultImageFields(m *member) []engine.Field {
	if m.site == nil || m.site.get().exists() || !m.DefaultImage {
		return nil
	}
	if have := m.outgoing[0].get().machine.Image; have != "" && have != m.Image {
		return []engine.Field{{Path: "image", From: have, To: m.Image}}
	}
	return nil
}
