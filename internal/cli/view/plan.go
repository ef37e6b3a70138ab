package view

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/engine"
)

// group holds changes with the same text, which share a line.
type group struct {
	engine.Diff
	kinds, names []string
}

// Plan prints a plan by layer, with alike changes folded together.
func (s Screen) Plan(plan *engine.Plan) {
	if plan.Empty() {
		s.Linef("No changes: %s is as the file says.", plan.Cluster)
		return
	}
	changes := withoutFiller(plan)
	for _, layer := range engine.Layers() {
		groups := fold(changes, layer)
		if len(groups) > 0 {
			s.Linef("%s", s.paint(bold, string(layer)))
		}
		for i, g := range groups {
			// Things that come or go together have one reason.
			if shared := g.Action == engine.Create || g.Action == engine.Delete; shared && i > 0 && g.Action == groups[i-1].Action && g.Reason == groups[i-1].Reason {
				g = &group{Diff: g.Diff, kinds: g.kinds, names: g.names}
				g.Reason = ""
			}
			s.group(g)
		}
	}
	s.Linef("")
	s.Wrapf(2, "%s", s.summary(plan))
}

// withoutFiller leaves out why the parts of a new cluster are made, and the fields that the cluster's own change shows.
func withoutFiller(plan *engine.Plan) []engine.Change {
	changes := slices.Clone(plan.Changes)
	i := slices.IndexFunc(changes, func(c engine.Change) bool { return c.Address == engine.At("cluster", plan.Cluster) })
	if i < 0 {
		return changes
	}
	whole := changes[i]
	for j := range changes {
		switch c := &changes[j]; {
		case whole.Action == engine.Create && c.Action == engine.Create && !c.Destructive && c.Disruption == "":
			c.Reason = ""
		case j != i && c.Layer == whole.Layer && c.Action == engine.Update && whole.Action == engine.Update:
			c.Fields = slices.DeleteFunc(slices.Clone(c.Fields), func(f engine.Field) bool { return slices.Contains(whole.Fields, f) })
		}
	}
	return changes
}

func (s Screen) summary(plan *engine.Plan) string {
	destructive := 0
	for _, change := range plan.Changes {
		if change.Destructive {
			destructive++
		}
	}
	var counts []string
	for i, count := range []int{plan.Summary.Create, plan.Summary.Update, plan.Summary.Replace, plan.Summary.Delete} {
		if count > 0 {
			counts = append(counts, fmt.Sprintf("%d to %s", count, []string{"create", "update", "replace", "delete"}[i]))
		}
	}
	summary := fmt.Sprintf("Plan for %s: %s.", plan.Cluster, strings.Join(counts, ", "))
	if destructive > 0 {
		summary += s.paint(red, fmt.Sprintf(" Destructive: %d.", destructive))
	}
	return summary
}

// routine reports whether a change is part of preparing a new host, where the details would only hide the rest.
func routine(c engine.Change) bool {
	return c.Layer == engine.Hosts && c.Action == engine.Create && !c.Destructive && !strings.Contains(c.Address.Name(), "/")
}

func fold(changes []engine.Change, layer engine.Layer) []*group {
	var groups, routines []*group
	byKey := map[string]*group{}
	for _, c := range changes {
		if c.Layer != layer {
			continue
		}
		list := &groups
		if routine(c) {
			c.Diff, list = engine.Diff{Action: engine.Create}, &routines
		}
		key := fmt.Sprintf("%s %#v", c.Address.Kind(), c.Diff)
		if byKey[key] == nil {
			byKey[key] = &group{Diff: c.Diff, kinds: []string{c.Address.Kind()}}
			*list = append(*list, byKey[key])
		}
		byKey[key].names = append(byKey[key].names, c.Address.Name())
	}
	var merged []*group
	for _, g := range routines {
		if i := slices.IndexFunc(merged, func(other *group) bool { return slices.Equal(other.names, g.names) }); i >= 0 {
			merged[i].kinds = append(merged[i].kinds, g.kinds...)
		} else {
			merged = append(merged, g)
		}
	}
	return append(merged, groups...)
}

func (s Screen) group(g *group) {
	sign := map[engine.Action]string{
		engine.Create: s.paint(green, "+"), engine.Update: s.paint(yellow, "~"),
		engine.Replace: s.paint(red, "±"), engine.Delete: s.paint(red, "-"),
	}[g.Action]
	most := 10
	if g.Destructive {
		most = 30
	}
	names := strings.Join(g.names, ", ")
	if len(g.names) > most {
		names = fmt.Sprintf("%s and %d more (see -o json)", strings.Join(g.names[:most/2], ", "), len(g.names)-most/2)
	}
	switch {
	case len(g.kinds) > 1:
		s.Wrapf(4, "  %s %s", sign, names)
		s.Wrapf(6, "      %s", s.paint(dim, strings.Join(g.kinds, ", ")))
	case g.Reason == "":
		s.Wrapf(4, "  %s %s/%s", sign, g.kinds[0], names)
	default:
		s.Wrapf(4, "  %s %s/%s  %s", sign, g.kinds[0], names, s.paint(dim, "("+OneLine(g.Reason)+")"))
	}
	for _, field := range g.Fields {
		if g.Action == engine.Create && field.From == "" {
			s.Wrapf(8, "      %s: %s", field.Path, value(field.To))
		} else {
			s.Wrapf(8, "      %s: %s → %s", field.Path, value(field.From), value(field.To))
		}
	}
	if g.Disruption != "" {
		s.Wrapf(8, "      %s", s.paint(yellow, "! "+g.Disruption))
	}
	if g.Destructive {
		s.Wrapf(8, "      %s", s.paint(red, "! destructive: data is lost"))
	}
}

func value(text string) string {
	switch {
	case text == "":
		return "(none)"
	case OneLine(text) != text:
		return strconv.Quote(text)
	}
	return text
}
