package addon

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// Builtin is an add-on that a provider brings. It has Helm or Objects.
type Builtin struct {
	v1.Addon

	Objects []map[string]any
	// Stamp, if set, adds to each of Objects what must stay out of a plan's digest, such as the cluster's id.
	Stamp func(*unstructured.Unstructured) error
}

// Add puts a provider's add-ons beside the file's.
func (s *Set) Add(builtins map[string]Builtin, cacheDir string) error {
	for _, name := range slices.Sorted(maps.Keys(builtins)) {
		if s.addons[name] != nil {
			return fmt.Errorf("the provider installs an add-on %s itself: give yours another name", name)
		}
		a, err := builtins[name].load(name, cacheDir)
		if err != nil {
			return fmt.Errorf("%w (add-on %s)", err, name)
		}
		s.addons[name] = a
	}
	return s.repeats()
}

func (b Builtin) load(name, cacheDir string) (*addon, error) {
	if b.Helm != nil {
		return load(name, b.Addon, cacheDir)
	}
	a := newAddon(name, b.Addon)
	for _, content := range b.Objects {
		encoded, err := json.Marshal(content)
		found, readErr := object.Rendered("the provider's settings", string(encoded))
		if err := errors.Join(err, readErr); err != nil {
			return nil, err
		}
		a.manifests = append(a.manifests, found...)
	}
	a.digestManifests()
	if b.Stamp == nil {
		return a, nil
	}
	for _, o := range a.manifests {
		if err := b.Stamp(o.Unstructured); err != nil {
			return nil, err
		}
	}
	return a, nil
}
