package config

import (
	"fmt"
	"slices"
)

// Checker collects the problems that a provider finds in a file. It stands at one position in the file, and those that
// At, Node and Pool derive from it add to the same list.
type Checker struct {
	found    *[]Problem
	position Problem
}

// NewChecker returns a Checker at the top of the file.
func NewChecker() Checker { return Checker{found: new([]Problem)} }

// At returns a Checker further down, by keys and list indexes.
func (c Checker) At(keys ...string) Checker {
	c.position.Path = slices.Concat(c.position.Path, keys)
	return c
}

// Node returns a Checker at a node's settings, wherever each was written.
func (c Checker) Node(name string) Checker { return Checker{c.found, Problem{Node: name}} }

// Pool returns a Checker at a pool's settings, wherever each was written.
func (c Checker) Pool(name string) Checker { return Checker{c.found, Problem{Pool: name}} }

// Failf reports a problem at this position.
func (c Checker) Failf(format string, args ...any) {
	c.position.Message = fmt.Sprintf(format, args...)
	*c.found = append(*c.found, c.position)
}

// FailIf reports a problem at this position if wrong is set.
func (c Checker) FailIf(wrong bool, format string, args ...any) {
	if wrong {
		c.Failf(format, args...)
	}
}

// Require reports a problem at this position unless ok is set.
func (c Checker) Require(ok bool, format string, args ...any) { c.FailIf(!ok, format, args...) }

// Problems returns all that were reported, in that order.
func (c Checker) Problems() []Problem { return *c.found }
