package plan

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/engine"
)

// runningCluster gives the changes to a running cluster's hosts and nodes their turns, repairs first. It simulates each
// change to etcd as it goes, and refuses one that would cost the quorum.
func (s *scheduler) runningCluster(tasks map[*model.Node]task) error {
	s.tasks = tasks
	s.etcd = model.Etcd{Members: slices.Clone(s.API.Etcd.Members), Healthy: maps.Clone(s.API.Etcd.Healthy)}
	var planes, workers []*model.Node
	for _, n := range s.Nodes {
		if s.excluded(n) {
			continue
		}
		// A successor's host stands on its machine, and so is changed within the turn of the replacement.
		s.hadHostTurn[n] = s.replacesMachine(n)
		if n.ControlPlane() || n.HasOutgoingControlPlane() {
			planes = append(planes, n)
		} else {
			workers = append(workers, n)
		}
	}
	if s.repairsOnly {
		s.repairs(s.with(s.Nodes, taskRepair))
		s.hostTurns(s.Nodes)
		return nil
	}
	if s.needsNewKubeadm() {
		s.hostTurns(planes)
	}
	s.turn(s.ClusterAddress())
	s.repairs(s.with(s.Nodes, taskRepair))
	s.countRestoredEtcd()
	if err := s.controlPlaneTurns(planes); err != nil {
		return err
	}
	s.workers(workers)
	return nil
}

func (s *scheduler) with(nodes []*model.Node, tasks ...task) []*model.Node {
	return model.Filter(nodes, func(n *model.Node) bool { return slices.Contains(tasks, s.tasks[n]) })
}

// repairs has all that drifted put right before anything else is taken down. A repair that restarts something takes a turn.
func (s *scheduler) repairs(nodes []*model.Node) {
	var quiet []engine.Address
	var disruptive []*model.Node
	for _, n := range nodes {
		switch address := model.NodeAddress(n.Name); {
		case s.byAddress[address].Disruption != "" || s.needsHostTurn(n) && s.isDown(n):
			disruptive = append(disruptive, n)
		case !s.needsHostTurn(n):
			quiet = append(quiet, address)
		}
	}
	// A node that is unreachable may never answer, and the others' repairs must not depend on that.
	if !s.repairsOnly {
		s.await(quiet...)
	}
	s.rollByPool(model.Filter(disruptive, s.isDown), s.nodeTurn)
	s.rollByPool(model.Filter(disruptive, func(n *model.Node) bool { return !s.isDown(n) }), s.nodeTurn)
}

// replacesMachine reports whether a node's old machine goes with a change to the node. If its successor has joined in an
// earlier apply, the old machine has left the cluster by then.
func (p *planner) replacesMachine(n *model.Node) bool {
	return len(n.Outgoing) > 0 && (n.Current == nil || !p.InService(n.Current))
}

// nodeTurn gives a node its turn, after that of its host. A new machine is no part of it, and so boots at once.
func (s *scheduler) nodeTurn(n *model.Node) {
	s.hostTurn(n)
	if s.replacesMachine(n) {
		s.turn(model.NodeAddress(n.Name), model.MachineAddress(n.Name))
	} else {
		s.turn(model.NodeAddress(n.Name))
	}
}

func (s *scheduler) controlPlaneTurns(planes []*model.Node) error {
	if err := s.staleMembers(); err != nil {
		return err
	}
	// What is broken goes first, since it holds the quorum down; what leaves goes last, when its successors are in.
	broken := s.with(planes, taskRecover)
	slices.SortStableFunc(broken, func(a, b *model.Node) int { return s.votes(a) - s.votes(b) })
	for _, n := range slices.Concat(broken, s.with(planes, taskJoin)) {
		if err := s.change(n); err != nil {
			return err
		}
	}
	for _, n := range s.mayStopEtcd {
		// Each step asks etcd again, so a member that the plan repairs first is no reason to refuse.
		if err := s.restartEtcd(n); err != nil && len(s.with(planes, taskRepair)) == 0 {
			return fmt.Errorf("%s cannot run its disruptive service: %w", n.Name, err)
		}
	}
	s.hostTurns(planes)
	// Every API server is upgraded before any kubelet.
	for _, n := range planes {
		update := s.byAddress[model.ControlPlaneAddress(n.Name)]
		if update == nil || update.Action == engine.None {
			continue
		}
		if err := s.etcd.CanStop(n.Current.Observed.Address); err != nil && update.Disruption != "" && n.Current.Observed.Status.KubeletActive {
			return fmt.Errorf("%s cannot be restarted: %w", n.Name, err)
		}
		s.turn(update.Address)
	}
	for _, n := range slices.Concat(s.with(planes, taskUpdate), s.with(planes, taskReplace), s.with(planes, taskLeave)) {
		if err := s.change(n); err != nil {
			return err
		}
	}
	return s.leftovers(planes)
}

// votes is what a node does for etcd's quorum: a member that is down counts against it. One that is up may belong to
// a node that has not fully joined, as after a joint start that was cut off.
func (s *scheduler) votes(n *model.Node) (votes int) {
	for _, m := range n.Machines() {
		switch voter, ok := s.etcd.At(m.Observed.Address); {
		case !ok:
		case s.etcd.Healthy[voter.ID]:
			votes++
		default:
			votes--
		}
	}
	return votes
}

// change gives a control plane its turn, and simulates what that does to etcd.
func (s *scheduler) change(n *model.Node) error {
	s.nodeTurn(n)
	if s.tasks[n] == taskUpdate {
		if v := n.Current.Observed; s.RuntimeOf(v).Switches() {
			if err := s.etcd.CanStop(v.Address); err != nil {
				return fmt.Errorf("%s cannot be restarted for its new runtime: %w", n.Name, err)
			}
		}
		return nil
	}
	for _, m := range n.Machines() {
		voter, ok := s.etcd.At(m.Observed.Address)
		if !ok {
			continue
		}
		if err := s.remove(voter); err != nil {
			return fmt.Errorf("%s cannot leave etcd: %w", n.Name, err)
		}
	}
	if n.Current != nil && n.ControlPlane() {
		// Real IDs are hashes, so a small one is free.
		id := uint64(len(s.etcd.Healthy) + 1)
		s.etcd.Members, s.etcd.Healthy[id] = append(s.etcd.Members, model.EtcdMember{ID: id, Name: n.Name, Started: true}), true
	}
	return nil
}

func (s *scheduler) remove(voter model.EtcdMember) error {
	if err := s.etcd.CanRemove(voter); err != nil {
		return err
	}
	s.etcd.Members = slices.DeleteFunc(s.etcd.Members, func(other model.EtcdMember) bool { return other.ID == voter.ID })
	return nil
}

// staleMembers plans the removal of etcd members of ours that belong to no machine. Each would block every later join.
func (s *scheduler) staleMembers() error {
	var addresses []netip.Addr
	for _, n := range s.Nodes {
		for _, m := range model.Filter(n.Machines(), func(m *model.Machine) bool { return m.Config.ControlPlane() && m.Observed.Exists() }) {
			// Any member may be that of a skipped machine whose address was never seen.
			if n.Skipped() && !m.Observed.Address.IsValid() {
				return nil
			}
			addresses = append(addresses, m.Observed.Address)
		}
	}
	for _, stale := range s.API.Etcd.Members {
		if slices.Contains(addresses, stale.PeerAddress) && stale.PeerAddress.IsValid() {
			continue
		}
		if !s.OwnsEtcdMember(stale) {
			s.warnf("the etcd member %s, at %s, is not one that Strake added, so it stays and counts as down. "+
				"If it is gone, remove it with `etcdctl member remove %x`", stale, stale.PeerURL, stale.ID)
			continue
		}
		if err := s.remove(stale); err != nil {
			return fmt.Errorf("the etcd member %s belongs to no control plane, and cannot be removed: %w", stale, err)
		}
		address := engine.At("etcd-member", fmt.Sprintf("%x", stale.ID))
		s.add(model.Change{
			Address: address, Layer: engine.Kubernetes,
			Diff: engine.Diff{Action: engine.Delete, Reason: "no control plane has its address, " + stale.PeerURL},
			Down: model.RemoveEtcdMember{Member: stale},
		})
		s.turn(address)
	}
	return nil
}

// leftovers covers the old machines whose successors joined in an earlier apply. They have left etcd by then.
func (s *scheduler) leftovers(planes []*model.Node) error {
	for _, n := range s.with(planes, taskNone, taskRepair, taskUpdate) {
		for _, m := range n.Outgoing {
			if voter, ok := s.etcd.At(m.Observed.Address); ok {
				return fmt.Errorf("the old machine of %s is still the etcd member %s, although its successor has joined", n.Name, voter)
			}
		}
	}
	return nil
}

// workers come after the control planes: new ones all at once, the others pool by pool, maxUnavailable at a time.
func (s *scheduler) workers(workers []*model.Node) {
	joining := s.with(workers, taskJoin)
	s.hostTurns(joining)
	var joins []engine.Address
	for _, n := range joining {
		joins = append(joins, model.NodeAddress(n.Name))
	}
	s.turn(joins...)
	// Those that do not work go first, and those that leave go last, when their pods have the most room.
	s.rollByPool(s.with(workers, taskRecover), s.nodeTurn)
	updated := s.with(workers, taskUpdate)
	s.rollByPool(model.Filter(updated, s.isDown), s.nodeTurn)
	s.hostTurns(workers)
	s.rollByPool(slices.DeleteFunc(updated, s.isDown), s.nodeTurn)
	for _, what := range []task{taskReplace, taskLeave} {
		s.rollByPool(s.with(workers, what), s.nodeTurn)
	}
}

// countRestoredEtcd takes a member for healthy if the plan brings it back before another is stopped: one whose new etcd
// never ran, or whose switch of runtime was cut off. Each step that stops one checks that.
func (s *scheduler) countRestoredEtcd() {
	for _, m := range s.ControlPlanes() {
		v := m.Observed
		returns := v.Status.EtcdNeverRan && len(v.Status.Repairable()) > 0 || s.ResumesSwitch(m, engine.At("runtime", m.Config.Name))
		if voter, ok := s.etcd.At(v.Address); ok && returns {
			s.etcd.Healthy[voter.ID] = true
		}
	}
}
