package host

import (
	"strings"
	"unique"
)

// nameSet is a set of names that hold no line break. Hosts from one image have the same hundreds of packages and
// modules, and so share one copy. The zero value is empty.
type nameSet struct{ lines unique.Handle[string] }

func newNameSet(names ...string) nameSet {
	return nameSet{unique.Make("\n" + strings.Join(names, "\n") + "\n")}
}

func (s nameSet) has(name string) bool {
	return s != nameSet{} && strings.Contains(s.lines.Value(), "\n"+name+"\n")
}
