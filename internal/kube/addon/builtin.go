package addon

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/kube/addon/object"
)

// NameOf returns the name that one of Strake's own add-ons has in plans and in the cluster.
func NameOf(b config.Builtin) string {
	return map[config.Builtin]string{config.Storage: "strake-storage", config.Metrics: "strake-metrics", config.LoadBalancer: "strake-load-balancer"}[b]
}

// IsBuiltin reports whether NameOf gives that name.
func IsBuiltin(name string) bool {
	return slices.ContainsFunc(config.Builtins(), func(b config.Builtin) bool { return NameOf(b) == name })
}

// RecordOf returns the Secret that exists for as long as an add-on has anything in the cluster.
func RecordOf(name string) (namespace, secret string) { return recordNamespace, recordPrefix + name }

// Builtin is an add-on that Strake or a provider brings. It has Helm, Objects or Manifest.
type Builtin struct {
	v1.Addon
	Objects []map[string]any
	// Stamp, if set, adds to each of Objects what must stay out of a plan's digest, such as the cluster's id.
	Stamp func(*unstructured.Unstructured) error
	// Manifest returns YAML. It is asked again as the add-on is applied, and once for a digest, for which it leaves out
	// what is secret or not known until then.
	Manifest func(forDigest bool) (string, error)
	// Privileged exempts a namespace that is created for it from Pod Security.
	Privileged bool
	// BeforePodNetwork marks what the pod network and CoreDNS cannot start without.
	BeforePodNetwork bool
	// NoWait applies the objects without waiting for them to be ready.
	NoWait bool
}

// Add puts such add-ons beside the file's.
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
	if b.Manifest != nil {
		a.privileged, a.beforePodNetwork, a.noWait, a.manifest = b.Privileged, b.BeforePodNetwork, b.NoWait, b.Manifest
		if err := a.render(true); err != nil {
			return nil, err
		}
		a.digestManifests()
		return a, a.render(false)
	}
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

func (a *addon) render(forDigest bool) error {
	text, err := a.manifest(forDigest)
	if err == nil {
		a.manifests, err = object.Rendered("Strake's own manifests", text)
	}
	return err
}

// current returns the add-on with the values that are known by now. It is nil for one that the file no longer has.
func (a *addon) current() (*addon, error) {
	if a == nil || a.manifest == nil {
		return a, nil
	}
	fresh := *a
	return &fresh, fresh.render(false)
}

// Declaration is what is known offline of one of the file's add-ons.
type Declaration struct {
	Addon string
	// Chart is the last part of a chart's name, reference or folder.
	Chart   string
	Objects []object.Object
}

// Declarations returns those of the add-ons, sorted by name.
func (s *Set) Declarations() (all []Declaration) {
	for _, name := range slices.Sorted(maps.Keys(s.addons)) {
		d := Declaration{Addon: name, Objects: s.addons[name].manifests}
		if source := s.addons[name].chart; source != nil {
			chart, _, _ := strings.Cut(source.Name, " from ")
			d.Chart = path.Base(chart)
		}
		all = append(all, d)
	}
	return all
}
