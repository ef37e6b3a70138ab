// Package addon keeps Helm charts and manifests installed in any cluster that a rest.Config reaches.
//
// Ownership is recorded in the cluster: a label on each release and object, and a record for each add-on.
package addon

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/chart"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

const defaultTimeout = 5 * time.Minute

// Set holds the add-ons that a file asks for.
type Set struct {
	addons map[string]*addon
}

// addon has either manifests or a chart.
type addon struct {
	name, namespace string
	after           []string
	timeout         time.Duration
	// privileged exempts a namespace that is created for it from Pod Security.
	privileged bool
	// digest covers its local files.
	digest string

	manifests []object.Object
	// manifest, beforePodNetwork and noWait are those of a Builtin.
	manifest                 func(forDigest bool) (string, error)
	beforePodNetwork, noWait bool

	chart   *chart.Source
	release string
	// encodedValues are JSON, as in a release.
	encodedValues []byte
	// addresses may hold passwords.
	addresses []string
	// pin is set for the pod network, whose chart's version follows from that of Kubernetes.
	pin pin
}

// Load reads the manifests and chart folders that the file names. It uses no network, so Download comes first.
func Load(c *config.Cluster, cacheDir string) (*Set, error) {
	s := &Set{addons: map[string]*addon{}}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(c.Addons)) {
		if name == PodNetwork.Name() {
			errs = append(errs, fmt.Errorf("the add-on name %s belongs to kubernetes.cni: choose another", name))
			continue
		}
		if IsBuiltin(name) {
			errs = append(errs, fmt.Errorf("the add-on name %s belongs to one of Strake's own: choose another", name))
			continue
		}
		a, err := load(name, c.Addons[name], cacheDir)
		if err != nil {
			errs = append(errs, fmt.Errorf("%w (add-on %s)", err, name))
			continue
		}
		s.addons[name] = a
	}
	network, err := loadPodNetwork(c, cacheDir)
	if err != nil {
		return nil, err
	}
	if network != nil {
		s.addons[network.name] = network
	}
	if err := errors.Join(append(errs, s.repeats())...); err != nil {
		return nil, err
	}
	return s, nil
}

func newAddon(name string, spec v1.Addon) *addon {
	return &addon{
		name:      name,
		namespace: cmp.Or(spec.Namespace, "default"),
		after:     slices.Compact(slices.Sorted(slices.Values(spec.After))),
		timeout:   cmp.Or(spec.Timeout.Value(), defaultTimeout),
	}
}

func load(name string, spec v1.Addon, cacheDir string) (*addon, error) {
	a := newAddon(name, spec)
	if spec.Helm == nil {
		return a, a.readManifests(spec.Manifests, cacheDir)
	}
	var err error
	if a.chart, err = chart.Open(*spec.Helm, cacheDir); err != nil {
		return nil, err
	}
	a.release, a.digest, a.addresses = name, a.chart.Digest, []string{spec.Helm.Repo, spec.Helm.Chart}
	if a.encodedValues, err = json.Marshal(spec.Helm.Values); err != nil {
		return nil, errors.New("helm.values has a number that is not finite: put it in quotes")
	}
	return a, nil
}

func (a *addon) readManifests(manifests []string, cacheDir string) error {
	var names []string
	var errs []error
	for _, manifest := range manifests {
		name, found, err := readManifest(manifest, cacheDir)
		a.manifests, names, errs = append(a.manifests, found...), append(names, name), append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// A file that a failed download left empty must not prune everything.
	if len(a.manifests) == 0 {
		return fmt.Errorf("%s: the manifests hold no object; to delete all of them, remove the add-on", cmp.Or(names...))
	}
	a.digestManifests()
	return nil
}

func (a *addon) digestManifests() {
	digests := make([]string, len(a.manifests))
	for i, o := range a.manifests {
		digests[i] = digest(o.Object)
	}
	slices.Sort(digests)
	a.digest = digest(append(digests, a.namespace))
}

// values returns a fresh copy, since Helm changes the one that it is given.
func (a *addon) values() map[string]any {
	var values map[string]any
	if json.Unmarshal(a.encodedValues, &values) != nil || values == nil {
		return map[string]any{}
	}
	return values
}

// repeats finds the objects that are declared twice, as far as it can without knowing which kinds are namespaced. Observe
// finds the rest.
func (s *Set) repeats() error {
	seen := declarations{}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(s.addons)) {
		a := s.addons[name]
		for _, o := range a.manifests {
			ref := o.Ref()
			if !ref.IsNamespace() {
				ref.Namespace = cmp.Or(ref.Namespace, a.namespace)
			}
			errs = append(errs, seen.add(name, ref, o))
		}
	}
	return errors.Join(errs...)
}

// declarations says where each object is declared.
type declarations map[object.Ref]string

func (d declarations) add(name string, ref object.Ref, o object.Object) error {
	here := fmt.Sprintf("%s (add-on %s)", o.Source, name)
	if first, repeated := d[ref]; repeated {
		return fmt.Errorf("%s: %s is also declared at %s: keep one of them", here, o.Ref(), first)
	}
	d[ref] = here
	return nil
}

// digest hashes decoded JSON, and plain values that hold it.
func digest(value any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value) // What came from JSON can be JSON again.
	return hex.EncodeToString(sum.Sum(nil))
}
