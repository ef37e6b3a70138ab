package engine

import (
	"fmt"
	"slices"
	"strings"
)

// vertex is the delete half or the create half of a resource. Unchanged resources have both too, so that ordering passes
// through them.
type vertex struct {
	resource *Resource
	action   Action // None for a half that does nothing
	act      Act
	prev     []*vertex
	next     []*vertex
}

type halves struct{ down, up *vertex }

func split(r *Resource) halves {
	h := halves{down: &vertex{resource: r}, up: &vertex{resource: r}}
	switch r.Action {
	case Create, Update:
		h.up.action, h.up.act = r.Action, r.Up
	case Delete:
		h.down.action, h.down.act = Delete, r.Down
	case Replace:
		h.up.action, h.up.act = Create, r.Up
		h.down.action, h.down.act = Delete, r.Down
	case None:
	}
	return h
}

// changing returns the halves that After orders.
func (h halves) changing() []*vertex {
	if h.up.resource.Barrier {
		return []*vertex{h.up}
	}
	return slices.DeleteFunc([]*vertex{h.down, h.up}, func(v *vertex) bool { return v.action == None })
}

func link(first, then *vertex) {
	first.next = append(first.next, then)
	then.prev = append(then.prev, first)
}

func buildGraph(resources []Resource) ([]*vertex, error) {
	byAddress := make(map[Address]halves, len(resources))
	vertices := make([]*vertex, 0, 2*len(resources))
	for i := range resources {
		r := &resources[i]
		if _, twice := byAddress[r.Address]; twice {
			return nil, fmt.Errorf("two resources have the address %s", r.Address)
		}
		h := split(r)
		byAddress[r.Address] = h
		vertices = append(vertices, h.down, h.up)
	}
	gaps := map[Address]bool{}
	for _, r := range resources {
		own := byAddress[r.Address]
		switch {
		case r.Action != Replace:
		case hasGap(r.Address, byAddress, gaps):
			link(own.down, own.up)
		default:
			link(own.up, own.down)
		}
		for _, address := range r.Needs {
			if need, ok := byAddress[address]; ok {
				link(need.up, own.up)
				link(own.down, need.down)
			}
		}
		for _, address := range r.After {
			if earlier, ok := byAddress[address]; ok {
				linkAll(earlier.changing(), own.changing())
			}
		}
	}
	return vertices, refuseCycle(vertices)
}

// hasGap reports whether a resource, or anything that it depends on, is deleted before it is made again. In that case the
// old and the new object cannot exist side by side.
func hasGap(address Address, all map[Address]halves, known map[Address]bool) bool {
	h, ok := all[address]
	if gap, seen := known[address]; seen || !ok {
		return gap
	}
	r := h.up.resource
	known[address] = false // ends a cycle, which is reported later
	known[address] = r.Action == Replace && !r.UpFirst ||
		slices.ContainsFunc(r.Needs, func(need Address) bool { return hasGap(need, all, known) })
	return known[address]
}

func linkAll(first, then []*vertex) {
	for _, a := range first {
		for _, b := range then {
			link(a, b)
		}
	}
}

func refuseCycle(vertices []*vertex) error {
	done := make(map[*vertex]bool, len(vertices))
	var path []*vertex
	var visit func(*vertex) error
	visit = func(v *vertex) error {
		finished, entered := done[v]
		if finished {
			return nil
		}
		if entered {
			var names []string
			for _, member := range append(path[slices.Index(path, v):], v) {
				names = append(names, string(member.resource.Address))
			}
			return fmt.Errorf("these changes wait for one another: %s", strings.Join(names, " → "))
		}
		done[v], path = false, append(path, v)
		for _, earlier := range v.prev {
			if err := visit(earlier); err != nil {
				return err
			}
		}
		done[v], path = true, path[:len(path)-1]
		return nil
	}
	for _, v := range vertices {
		if err := visit(v); err != nil {
			return err
		}
	}
	return nil
}
