package model

import (
	"slices"
)

// RefuseStaleState stops a run whose state is an older copy. Every apply records which machines it is about to make,
// and `state mv` records a pool before a machine is tagged with it.
func (v View) RefuseStaleState() error {
	if v.ExistingHosts {
		return nil
	}
	var unknown []string
	for _, n := range v.Nodes {
		record, known := v.Record(n.Name)
		_, recordedInFile := v.File.Pools[record.Pool]
		moved := n.Current == nil && record.Pool != n.Pool && !recordedInFile && v.File.Pools[n.Pool].Count != nil
		if slices.ContainsFunc(n.Machines(), func(m *Machine) bool {
			id := v.State(m).Instance.ID
			return id != "" && (!known || moved || record.Machine != "" && id != record.Machine && id != record.Outgoing)
		}) {
			unknown = append(unknown, n.Name)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	return OlderStateError(v.File.Name, "made or moved "+FirstFew(unknown))
}
