package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/release/bundle"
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
	usable := func(system string) bool { return isDebian(system) && slices.Contains(held, system) }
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

// Systems returns the systems that the file's images name. A node that names none counts for every Debian: a new machine
// gets the newest, but an existing one keeps what was the default when it was made.
func (c *Cluster) Systems() []string {
	known := config.Systems()
	debian := filter(known, isDebian)
	var systems []string
	for _, node := range c.File.Nodes {
		if i := slices.IndexFunc(known, func(name string) bool { return strings.HasPrefix(node.Image, name) }); i >= 0 && !node.DefaultImage {
			systems = append(systems, known[i])
		} else {
			systems = append(systems, debian...)
		}
	}
	if len(systems) == 0 {
		systems = debian
	}
	return slices.Compact(slices.Sorted(slices.Values(systems)))
}

func isDebian(system string) bool { return strings.HasPrefix(system, "debian-") }

// refuseSystemsNotInArchive keeps a machine from being made, and paid for, if the archive could not prepare it.
func (p *planner) refuseSystemsNotInArchive() error {
	// A provider that prepares its own images puts the packages in them.
	if p.File.Bundle.Path == "" || !p.File.InstallsKubernetes() || p.Provider.Adopts || p.Provider.Prepare != nil {
		return nil
	}
	held, err := bundle.ArchiveSystems(p.File.Bundle.Path)
	if err != nil {
		return err
	}
	for _, m := range p.active() {
		if m.managed() && !m.site.get().exists() && slices.Contains(config.Systems(), m.Image) && !slices.Contains(held, m.Image) {
			return fmt.Errorf("%s would be made from %s, and %s holds no packages for that system: choose an image that it has "+
				"packages for (%s), or make it again with `strake bundle create -o`",
				m.Name, m.Image, p.File.Bundle.Path, strings.Join(slices.Compact(slices.Sorted(slices.Values(held))), ", "))
		}
	}
	return nil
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
