package provider

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
)

// Owner decides which objects belong to a cluster. Two clusters can have one name, so a provider lists by name, passes
// each object to Owns, and leaves out of everything that it plans or does those for which the answer is no.
type Owner struct {
	// ID is put on each new object, in the call that makes it. A new cluster has another in each run until its first
	// apply saves one, so neither a plan's text nor an object's name or digest may depend on it.
	ID string
	// Inherits are the ids of destroyed clusters whose kept volumes pass to this one.
	Inherits []string
	// TakesUnmarked is set while the cluster may have objects from before ids were put on them.
	TakesUnmarked bool

	mu     sync.Mutex
	marked bool
	others map[string]Object
}

// Object is something that carries a cluster's name.
type Object struct {
	// Name is for messages, and differs from that of any other object: "the volume vol-1 of demo-db-1".
	Name string
	// ClusterID is the id that it carries, or "".
	ClusterID string
	// Address and Token are those of the step that made it, where it has them.
	Address engine.Address
	Token   string
	// Made, if known, is when it was created. A state that was last written before then is not its own.
	Made time.Time
	// Folder, if known, holds the cluster file that it was made from.
	Folder string
	// Kept says that it is a volume marked keep.
	Kept bool
	// Recorded says that a table of the provider's own in the state names this very object.
	Recorded bool
	// Mark puts Owner.ID on the object, and changes nothing else. An object that is gone by then is no error.
	Mark func(context.Context) error
}

// Owns reports whether an object is the cluster's. It may be called concurrently, and again for the same object.
//
// The answer can be yes for an object with another id or none. The run then stops before any change, or calls Mark
// first, so the provider compares such an object as if it had the id already. A destroy marks only kept volumes.
func (o *Owner) Owns(object Object) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if object.ClusterID == o.ID {
		o.marked = true
		return true
	}
	if o.others == nil {
		o.others = map[string]Object{}
	}
	o.others[object.Name] = object
	return o.takes(object)
}

func (o *Owner) takes(object Object) bool {
	return object.ClusterID == "" && o.TakesUnmarked || object.Kept && slices.Contains(o.Inherits, object.ClusterID)
}

// Census sorts the objects that Owns was asked about.
type Census struct {
	// Marked says that at least one carries the cluster's id.
	Marked bool
	// Unmarked are the cluster's and lack its id. Foreign are not the cluster's. Both are sorted by name.
	Unmarked, Foreign []Object
}

// Census returns what Owns has been asked since the last call.
func (o *Owner) Census() Census {
	o.mu.Lock()
	defer o.mu.Unlock()
	census := Census{Marked: o.marked}
	for _, object := range slices.SortedFunc(maps.Values(o.others), func(a, b Object) int { return strings.Compare(a.Name, b.Name) }) {
		if o.takes(object) {
			census.Unmarked = append(census.Unmarked, object)
		} else {
			census.Foreign = append(census.Foreign, object)
		}
	}
	o.marked, o.others = false, nil
	return census
}
