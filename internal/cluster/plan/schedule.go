package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// scheduler is the one order of all that disrupts a node, in whatever layer. A turn waits for the one before it, so one
// node is down at a time, or maxUnavailable workers of a pool, and a failure stops all that would follow.
//
// The order begins with machineRestarts, and goes on with one of runningCluster, hostsOnly, renewals and reboots.
type scheduler struct {
	*planner

	// last are the changes that the next turn waits for.
	last []engine.Address
	// hadHostTurn has the nodes whose hosts' changes are in the order already.
	hadHostTurn map[*model.Node]bool
	// mayStopEtcd are the control planes on which a disruptive service is to run.
	mayStopEtcd []*model.Node

	// tasks and etcd are set in a running cluster. etcd is as it will be after the turns so far.
	tasks map[*model.Node]task
	etcd  model.Etcd
}

// machineRestarts has the machines that an update takes down go one at a time, and first, since their hosts depend on them.
func (s *scheduler) machineRestarts() error {
	for _, n := range model.Filter(s.Nodes, s.restarts) {
		r := s.byAddress[model.MachineAddress(n.Name)]
		switch {
		case r == nil:
			continue
		case s.partial:
			r.Diff = engine.Diff{}
			continue
		case s.Bootstrapped && !s.until.Reaches(engine.Kubernetes):
			return fmt.Errorf("the machine of %s would be disrupted, since %s, but this plan stops short of draining it. "+
				"Apply that change without --until", n.Name, n.Diff.Reason)
		case s.API != nil && n.ControlPlane():
			if err := s.API.Etcd.CanStop(n.Current.Observed.Address); err != nil {
				return fmt.Errorf("%s cannot be restarted: %w", n.Name, err)
			}
		}
		if s.DrainsFirst(n) {
			r.Disruption += ", after a drain"
			s.warnOfBudgets(n)
		}
		s.turn(r.Address)
		if s.until.Reaches(engine.Hosts) {
			r.Up = model.DrainAndUpdateMachine{Node: n}
		}
	}
	return nil
}

// hostsOnly gives the hosts their turns in a plan that changes no running cluster's nodes. Without Kubernetes,
// replacements take turns too.
func (s *scheduler) hostsOnly() {
	// What all machines depend on can be replaced only while all of them are gone.
	together := slices.ContainsFunc(s.resources, func(r *model.Change) bool {
		return r.Action == engine.Replace && r.Address.Kind() != "machine"
	})
	replaced := model.Filter(s.active(), func(n *model.Node) bool { return len(n.Outgoing) > 0 && !s.File.InstallsKubernetes() && !together })
	for _, n := range replaced {
		s.hadHostTurn[n] = true
	}
	s.hostTurns(s.active())
	s.rollByPool(replaced, func(n *model.Node) {
		s.turn(model.MachineAddress(n.Name))
		s.await(s.prepared(n)...)
	})
}

// renewals has the kubelets go first: one without a certificate exits, and then restarts no pod.
func (s *scheduler) renewals() {
	s.rollByPool(s.Nodes, func(n *model.Node) { s.turn(kubeletCertificateAddress(n.Name)) })
	for _, m := range s.ControlPlanes() {
		s.turn(certificatesAddress(m.Config.Name))
	}
}

// reboots gives turns to the nodes that are back from a reboot, then to those that are down, and then to those that work.
func (s *scheduler) reboots(back, down, working []*model.Node) error {
	for _, nodes := range [][]*model.Node{back, down, working} {
		s.rollByPool(nodes, func(n *model.Node) { s.turn(model.RebootAddress(n.Name)) })
	}
	if s.API == nil {
		return nil
	}
	s.etcd = model.Etcd{Members: s.API.Etcd.Members, Healthy: maps.Clone(s.API.Etcd.Healthy)}
	for _, n := range slices.Concat(back, down, working) {
		if err := s.restartEtcd(n); err != nil && !slices.Contains(back, n) {
			return fmt.Errorf("%s cannot be rebooted: %w", n.Name, err)
		}
	}
	return nil
}

// restartEtcd simulates a turn that stops a node's etcd member, if it has one, and ends only once that serves again.
func (s *scheduler) restartEtcd(n *model.Node) error {
	address := n.Current.Observed.Address
	err := s.etcd.CanStop(address)
	if member, ok := s.etcd.At(address); ok {
		s.etcd.Healthy[member.ID] = true
	}
	return err
}

// turn makes the changes at addresses the next turn.
func (s *scheduler) turn(addresses ...engine.Address) {
	if addresses = model.Filter(addresses, s.changes); len(addresses) > 0 {
		for _, address := range addresses {
			s.after(address, s.last...)
		}
		s.last = addresses
		s.insertBarrier()
	}
}

// await has the next turn wait for the changes at addresses too, which themselves wait for no turn.
func (s *scheduler) await(addresses ...engine.Address) {
	s.last = slices.Concat(s.last, model.Filter(addresses, s.changes))
	s.insertBarrier()
}

// insertBarrier puts a barrier in the place of many last changes, since each change of the next turn waits for all of them.
func (s *scheduler) insertBarrier() {
	if len(s.last) > 2 {
		barrier := engine.At("turn", strconv.Itoa(len(s.resources)))
		// In the lowest layer, so that --until never drops it.
		s.add(model.Change{Address: barrier, Layer: engine.Infrastructure, Barrier: true, After: s.last})
		s.last = []engine.Address{barrier}
	}
}

// rollByPool has take give nodes their turns: control planes one by one, and then workers pool by pool, maxUnavailable at a time.
func (s *scheduler) rollByPool(nodes []*model.Node, take func(*model.Node)) {
	pools := map[string][]*model.Node{}
	for _, n := range nodes {
		if n.ControlPlane() || n.HasOutgoingControlPlane() {
			take(n)
		} else {
			pools[n.Pool] = append(pools[n.Pool], n)
		}
	}
	for _, pool := range slices.Sorted(maps.Keys(pools)) {
		width := max(1, s.File.Pools[pool].MaxUnavailable)
		lanes := slices.Repeat([][]engine.Address{s.last}, min(width, len(pools[pool])))
		for i, n := range pools[pool] {
			s.last = lanes[i%width]
			take(n)
			lanes[i%width] = s.last
		}
		s.last = slices.Concat(lanes...)
		s.insertBarrier()
	}
}

// needsHostTurn reports whether a node's host has changes that disrupt and are not in the order yet.
func (s *scheduler) needsHostTurn(n *model.Node) bool { return !s.hadHostTurn[n] && s.disruptsHost(n) }

// hostTurn gives a host's disruptive changes a turn, if they need one. It lasts until the host's other changes are done.
func (s *scheduler) hostTurn(n *model.Node) {
	if s.needsHostTurn(n) {
		s.hadHostTurn[n] = true
		disruptions := s.hostDisruptions(n)
		s.turn(disruptions...)
		s.await(model.Filter(s.items[n.Name], func(item engine.Address) bool { return !slices.Contains(disruptions, item) })...)
	}
}

func (s *scheduler) hostTurns(nodes []*model.Node) {
	s.rollByPool(model.Filter(nodes, s.needsHostTurn), s.hostTurn)
}

// hostDisruptions returns the changes to a node's host that running work will notice.
func (p *planner) hostDisruptions(n *model.Node) []engine.Address {
	// A host that is new to the cluster runs nothing for it yet.
	if p.changes(model.HostAddress(n.Name)) {
		return nil
	}
	return model.Filter(p.items[n.Name], func(item engine.Address) bool { return disrupts(p.byAddress[item].Diff) })
}

func (p *planner) disruptsHost(n *model.Node) bool { return len(p.hostDisruptions(n)) > 0 }

func disrupts(diff engine.Diff) bool { return diff.Action != engine.None && diff.Disruption != "" }

// isDown reports whether a node is known to be out of service already, so that a change to it takes nothing down and may
// be its repair.
func (p *planner) isDown(n *model.Node) bool {
	v := n.Current.Observed
	switch {
	case !p.Bootstrapped:
		return false
	case !v.Status.Joined() || !v.Status.KubeletActive:
		return true
	case p.API == nil:
		return n.ControlPlane() && p.APIErr != nil
	}
	node, registered := p.API.Nodes[n.Name]
	voter, _ := p.API.Etcd.At(v.Address)
	return !registered || !node.Ready && p.HasPodNetwork() || node.CordonedByStrake || n.ControlPlane() && !p.API.Etcd.Healthy[voter.ID]
}
