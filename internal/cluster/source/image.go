package source

import (
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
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

// WithArchiveImage returns the file with the default image that its archive allows.
func WithArchiveImage(file *config.Cluster) *config.Cluster {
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
func Systems(file *config.Cluster) []string {
	known := config.Systems()
	debian := model.Filter(known, isDebian)
	var systems []string
	for _, node := range file.Nodes {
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
