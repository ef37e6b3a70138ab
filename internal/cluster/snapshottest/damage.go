package snapshottest

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/node/host"
	hostagent "github.com/strake-k8s/strake/internal/node/host/agent"
	"github.com/strake-k8s/strake/internal/node/kubeadm"
	stageagent "github.com/strake-k8s/strake/internal/node/stage/agent"
	"github.com/strake-k8s/strake/internal/provider"
)

// BreakEtcd makes a node's member unhealthy.
func (s *Scenario) BreakEtcd(node string) {
	for _, member := range s.API.Etcd.Members {
		if member.Name == node {
			s.API.Etcd.Healthy[member.ID] = false
		}
	}
}

// CutOff makes a machine unreachable. model.ErrStopped also stops it.
func (s *Scenario) CutOff(node string, why error) {
	s.Hosts[node] = &model.State{Unreachable: why}
	s.BreakEtcd(node)
	for i := range s.Machines {
		if s.Machines[i].ID == node && errors.Is(why, model.ErrStopped) {
			s.Machines[i].Status = provider.Stopped
		}
	}
}

// Reset does what `kubeadm reset` by hand does to a machine.
func (s *Scenario) Reset(node string) {
	s.Hosts[node].Status = kubeadm.Status{Began: true, Done: true}
	s.BreakEtcd(node)
}

// Lose deletes a machine without Strake's knowledge.
func (s *Scenario) Lose(node string) {
	s.Machines = slices.DeleteFunc(s.Machines, func(m provider.Machine) bool { return m.ID == node })
	s.BreakEtcd(node)
}

// SetStaged says what is staged on nodes, and which runtime they have.
func (s *Scenario) SetStaged(inventory stageagent.Inventory, nodes ...string) {
	for _, node := range nodes {
		host.SetSection(s.Hosts[node].Facts, stageagent.Survey, inventory)
	}
}

// SetBundledRuntime gives nodes a bundle's runtime. mark has the versions of containerd, runc and the CNI plugins.
func (s *Scenario) SetBundledRuntime(mark string, nodes ...string) {
	s.SetStaged(stageagent.Inventory{Runtime: mark}, nodes...)
}

// SetPackagedRuntime gives nodes a version of their distribution's containerd.
func (s *Scenario) SetPackagedRuntime(version string, nodes ...string) {
	s.SetStaged(stageagent.Inventory{Packaged: version}, nodes...)
}

// Parts are a host's records of its parts, by their keys.
type Parts map[string]json.RawMessage

// OldRuntime is a record that takes a restart of containerd to bring up to date.
func OldRuntime() Parts { return Parts{"runtime%2F": []byte(`{"digest": "old"}`)} }

// OldService is the record of a running service, named old, that no file has.
func OldService() Parts {
	return Parts{"service%2F%2Fold": []byte(`{"digest": "old", "units": ["old.service"]}`)}
}

// SetParts gives hosts the records of parts.
func (s *Scenario) SetParts(parts Parts, nodes ...string) {
	for _, node := range nodes {
		old := s.Hosts[node].Facts
		facts := host.NewFacts(hostagent.Facts{Arch: old.Arch, MachineID: old.MachineID, Owner: old.Owner, Records: parts})
		facts.Sections, s.Hosts[node].Facts = old.Sections, facts
	}
}

// JoinedByHand returns a Ready Node, at 192.0.2.9, that Strake did not join.
func JoinedByHand(name string) kube.Node {
	return kube.Node{Name: name, MachineID: "theirs", InternalIP: netip.MustParseAddr("192.0.2.9"), Ready: true}
}
