package config

import "strings"

// checkOrder checks the `after` of named things for unknown names and for cycles.
func checkOrder(things map[string]location, noSuch string) {
	names := sortedKeys(things)
	var (
		trail []string
		open  = map[string]int{}
		done  = map[string]bool{}
		visit func(name string)
	)
	visit = func(name string) {
		if done[name] {
			return
		}
		open[name] = len(trail)
		trail = append(trail, name)
		for _, at := range things[name].at("after").each() {
			next := at.text()
			_, known := things[next]
			start, circular := open[next]
			switch {
			case !at.ok():
			case !known:
				at.fail("after: %s %s%s", noSuch, quoted(next), didYouMean{next, names})
			case circular:
				at.fail("after makes a cycle: %s", cycle(trail[start:]))
			default:
				visit(next)
			}
		}
		trail = trail[:len(trail)-1]
		delete(open, name)
		done[name] = true
	}
	for _, name := range names {
		visit(name)
	}
}

// cycle holds names of which each comes after the next, and the last after the first.
type cycle []string

func (c cycle) String() string {
	const longest = 10
	var text strings.Builder
	for _, name := range c[:min(len(c), longest)] {
		text.WriteString(label(name).String() + " after ")
	}
	if len(c) > longest {
		text.WriteString("… after ")
	}
	return text.String() + label(c[0]).String()
}
