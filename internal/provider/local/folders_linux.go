package local

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
)

// checkSource is not part of the file's validation, since a destroy has to work after the folder is gone.
func (l *local) checkSource(source string) error {
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s does not exist: make it, or remove the mount", source)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder: mount the folder that holds it", source)
	case within(resolve(source), filepath.Dir(l.folder)):
		return fmt.Errorf("%s is among the machines' own files, which a destroy deletes: move it", source)
	}
	return nil
}

func (l *local) readSources() map[string]error {
	sources := map[string]error{}
	for _, node := range l.cluster.Nodes {
		for _, mount := range node.Mounts {
			if _, read := sources[mount.Source]; !read && !l.cluster.Stopped {
				sources[mount.Source] = l.checkSource(mount.Source)
			}
		}
	}
	return sources
}

// sourceRefusals names each folder once that one of the nodes cannot mount.
func sourceRefusals(seen *observed, nodes []config.Node) (refusals []error) {
	named := map[string]bool{}
	for _, node := range nodes {
		for _, path := range slices.Sorted(maps.Keys(node.Mounts)) {
			if source := node.Mounts[path].Source; seen.sources[source] != nil && !named[source] && !node.Skipped() {
				named[source], refusals = true, append(refusals, fmt.Errorf("cannot mount %s: %w", path, seen.sources[source]))
			}
		}
	}
	return refusals
}

// mountFields lists the mounts that differ. A source is shown as the file has it, so a saved plan can move with its folder.
func (l *local) mountFields(have, want map[string]v1.Mount) (fields []engine.Field) {
	show := func(mount v1.Mount) string {
		switch {
		case mount.Source == "":
			return ""
		case mount.ReadOnly:
			return l.cluster.Portable(mount.Source) + ", read-only"
		}
		return l.cluster.Portable(mount.Source) + ", writable"
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(have)), maps.Keys(want))))) {
		if have[path] != want[path] {
			fields = append(fields, engine.Field{Path: "mounts." + path, From: show(have[path]), To: show(want[path])})
		}
	}
	return fields
}
