package app

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/config"
)

// renameWarnings catches a file whose name was edited. If this cluster has no state, it names each other cluster that
// has state in the same place and no file of its own.
func (s session) renameWarnings(ctx context.Context) (warnings []string) {
	c := s.cluster
	// A caller that passes the content may hold the other clusters' files too, where they cannot be seen.
	if s.Content != nil || cluster.Exists(c.Store, c.File.Name) {
		return nil
	}
	described := sync.OnceValue(func() []string { return clustersIn(filepath.Dir(c.File.Path)) })
	for _, other := range s.workspace.Neighbours(ctx, func(name string) bool { return !slices.Contains(described(), name) }) {
		runs := "It is still running"
		if other.Store == nil {
			runs = "Unless it was destroyed, it is still running"
		} else if !cluster.Exists(other.Store, other.Name) {
			continue
		}
		warnings = append(warnings, fmt.Sprintf("%[1]s has no state, but %[2]s holds the state of the cluster %[3]s, which no file here describes. "+
			"%[4]s, and on a cloud it is billed. A cluster cannot be renamed: if %[3]s was this file's name, put `name: %[3]s` back to keep it, "+
			"or to remove it with `strake destroy`", c.File.Name, other.Where, other.Name, runs))
	}
	return warnings
}

// clustersIn returns the names in the cluster files of a folder, whether those are valid or not.
func clustersIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			continue
		}
		if name := config.NameIn(path); name != "" {
			names = append(names, name)
		}
	}
	return names
}
