package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/state"
)

// Neighbour is the state of another cluster, in the same .strake or under the same prefix.
type Neighbour struct {
	Name, Where string
	// Store is nil if the state is damaged, or encrypted for other keys than those at hand.
	Store *state.Store

	backend state.Backend
}

// Neighbours reads the state of the other clusters whose names wanted accepts. It leaves out what it may not list or
// fetch, since a user's permissions often end at their own cluster.
func (w *Workspace) Neighbours(ctx context.Context, wanted func(name string) bool) []Neighbour {
	var all []Neighbour
	parent := filepath.Dir(string(w.Folder))
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if folder := filepath.Join(parent, entry.Name()); entry.IsDir() {
			all = append(all, Neighbour{Name: entry.Name(), Where: folder, backend: state.Folder(folder)})
		}
	}
	if w.bucket != nil {
		places, _ := w.bucket.Neighbours(ctx)
		for name, place := range places {
			all = append(all, Neighbour{Name: name, Where: place.String(), backend: place.Reader(ctx)})
		}
	}
	all = slices.DeleteFunc(all, func(n Neighbour) bool { return n.Name == w.name || !wanted(n.Name) })
	slices.SortFunc(all, func(a, b Neighbour) int { return strings.Compare(a.Where, b.Where) })

	errs := make([]error, len(all))
	var group errgroup.Group
	group.SetLimit(16)
	for i, n := range all {
		group.Go(func() error {
			all[i].Store, errs[i] = read(n.Where, n.backend)
			return nil
		})
	}
	_ = group.Wait()
	var found []Neighbour
	for i, err := range errs {
		if err == nil || errors.Is(err, state.ErrDamaged) || errors.Is(err, state.ErrNoIdentity) {
			found = append(found, all[i])
		}
	}
	return found
}
