// Package engine turns resources into a plan and applies it. It knows no cloud and no Kubernetes.
//
// Whoever contributes resources observes what exists first, in bulk and read only, and then compares it with the file
// in a pure function. Each Resource is the outcome of that comparison, with the means to act on it.
package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Address identifies a resource, as kind/name.
type Address string

// At makes an address. Several names are joined with slashes: disk/NODE/DISK.
func At(kind string, names ...string) Address {
	return Address(kind + "/" + strings.Join(names, "/"))
}

// Kind returns the part before the first slash.
func (a Address) Kind() string {
	kind, _, _ := strings.Cut(string(a), "/")
	return kind
}

// Name returns the part after the first slash.
func (a Address) Name() string {
	_, name, _ := strings.Cut(string(a), "/")
	return name
}

// Layer groups resources for display and for --until. It does not order them.
type Layer string

// The layers.
const (
	Infrastructure Layer = "infrastructure"
	Hosts          Layer = "hosts"
	Kubernetes     Layer = "kubernetes"
	Addons         Layer = "addons"
)

// Layers returns all layers, lowest first.
func Layers() []Layer { return []Layer{Infrastructure, Hosts, Kubernetes, Addons} }

// ParseLayer reads a layer's name.
func ParseLayer(name string) (Layer, error) {
	if !slices.Contains(Layers(), Layer(name)) {
		return "", fmt.Errorf("%q is not a layer: use infrastructure, hosts, kubernetes or addons", name)
	}
	return Layer(name), nil
}

// Reaches reports whether work that goes up to l includes other.
func (l Layer) Reaches(other Layer) bool {
	return slices.Index(Layers(), other) <= slices.Index(Layers(), l)
}

// Action is what a resource needs.
type Action string

// The actions.
const (
	None    Action = ""
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Field is one value that changes. It never holds a secret. An empty side means absent.
type Field struct {
	Path string `json:"path"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Unknown stands in a Field for a value that only apply will tell.
const Unknown = "(known after apply)"

// Diff is the outcome of comparing one resource. The zero value means that it is as the file says.
type Diff struct {
	Action Action `json:"action"`
	// Reason is a lower-case phrase: "the image changed".
	Reason string  `json:"reason"`
	Fields []Field `json:"fields"`
	// Destructive marks a change that loses data.
	Destructive bool `json:"destructive,omitempty"`
	// Disruption says what running work will notice: "drains the node".
	Disruption string `json:"disruption,omitempty"`
	// Scope names the observed things that the change erases or disrupts, where Fields do not: files, devices, mount
	// points. A saved plan is stale once it differs. Reason and Disruption are only for display, and are never compared.
	Scope string `json:"-"`
}

// Act does one step. It must be safe to run again after it was killed at any point.
type Act func(ctx context.Context, step *Step) error

// Resource is one thing that the file asks for, or that exists and the file no longer asks for.
type Resource struct {
	Address Address
	Layer   Layer
	// Needs are made before this resource and deleted after it. An address that the plan lacks is ignored.
	Needs []Address
	// After orders changes whatever they are: this resource's begins when theirs have ended.
	After []Address
	// Barrier marks a resource with no change of its own. Waiting for it means waiting for everything in its After, so that
	// N changes can wait for M others with N+M edges.
	Barrier bool
	// Identity tells the observed object from any other at this address. A saved plan is refused once it differs.
	Identity string

	Diff

	// Up creates or updates; Down deletes. A replacement is Down and then Up. Either may be nil if it takes no work.
	Up, Down Act
	// UpFirst makes a replacement create the new object before it deletes the old, unless something that it
	// needs is replaced the other way round.
	UpFirst bool
}
