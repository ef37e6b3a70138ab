package view

import (
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
)

// row is what one line of progress stands for: a step, or all steps of a node that comes or goes.
type row struct {
	label string
	// left counts the steps that have not ended well.
	left   int
	folded bool
	began  time.Time
	// running are its steps that have begun and not ended, and note is the last thing that one of them said.
	running []*engine.Step
	note    string
}

// nodeRows returns a shared row for the steps of each node that a plan makes or deletes as a whole.
func nodeRows(plan *engine.Plan) map[engine.Address]*row {
	nodes := map[string]*row{}
	for _, c := range plan.Changes {
		if kind := c.Address.Kind(); kind == "machine" && (c.Action == engine.Create || c.Action == engine.Delete) {
			nodes[c.Address.Name()] = &row{label: string(c.Action) + " " + c.Address.Name(), folded: true}
		}
	}
	layers := map[engine.Address]engine.Layer{}
	for _, c := range plan.Changes {
		layers[c.Address] = c.Layer
	}
	rows := map[engine.Address]*row{}
	for _, address := range plan.StepAddresses() {
		node, _, _ := strings.Cut(address.Name(), "/")
		// Another kind of thing may have a node's name.
		ofNode := layers[address] == engine.Hosts || address.Kind() == "machine" || address.Kind() == "node"
		if r := nodes[node]; r != nil && ofNode {
			rows[address] = r
			r.left++
		}
	}
	return rows
}

// doing says what the row's steps are at.
func (r *row) doing() string {
	switch {
	case r.note != "" || !r.folded:
		return r.note
	case len(r.running) == 0:
		return "waiting for its turn"
	}
	return r.running[len(r.running)-1].Address.Kind()
}
