package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/node/access"
	"github.com/strake-k8s/strake/internal/provider"
)

// Recovery is what Recover has found, for the user to agree to.
type Recovery struct {
	Machines []Found
	// Objects names some of what was not the state's before.
	Objects string
	// Volumes names the kept volumes that the cluster takes over.
	Volumes []string
}

// Found is a machine that Recover got back into.
type Found struct {
	Node, Address string
	// Fingerprint is that of the host key which is now pinned. It is empty for a stopped machine.
	Fingerprint string
}

// Recover rebuilds the state, in the store that the cluster was opened with, from tags and hosts. It changes neither.
func (c *Cluster) Recover(ctx context.Context) (Recovery, error) {
	var recovery Recovery
	taken, err := c.adoptIdentity(ctx)
	if err != nil {
		return recovery, err
	}
	seen, err := c.list(ctx, c.infrastructure())
	if err != nil {
		return recovery, err
	}
	adopted := len(taken) > 0
	if adopted {
		recovery.Objects = describeFound(filter(taken, func(o provider.Object) bool { return !o.Kept }))
		recovery.Volumes = objectNames(filter(c.census.Unmarked, func(o provider.Object) bool { return o.Kept }))
	}
	if c.managed != nil {
		return recovery, c.recoverManaged(ctx, adopted)
	}
	if _, exists := c.record(); adopted && !exists && !c.census.Marked && len(recovery.Volumes) == len(c.census.Unmarked) {
		// Only kept volumes are left, as after a destroy with this state.
		return recovery, errors.Join(c.putDestroyed(), (&world{Cluster: c, volumes: volumesByNode(seen.Volumes)}).rememberVolumes())
	}
	recovery.Machines, err = c.recoverMachines(ctx, seen, adopted)
	return recovery, err
}

// infrastructure is the provider's listing that needs no machine and no API to answer.
func (c *Cluster) infrastructure() listing {
	if c.managed != nil {
		return listingOf(c.managed, provider.Request{Until: engine.Infrastructure})
	}
	return listingOf(c.provider, provider.Request{})
}

// adoptIdentity makes all that carries the cluster's name its own, and returns what was not so before.
func (c *Cluster) adoptIdentity(ctx context.Context) ([]provider.Object, error) {
	seen, err := c.takeCensus(ctx, c.infrastructure())
	if err != nil {
		return nil, err
	}
	found, doubtful := c.weigh(seen)
	if err := c.checkPlace(seen, found && !doubtful); err != nil {
		return nil, err
	}
	if len(c.census.Foreign) == 0 && !doubtful && (c.legacy == nil || !found) {
		return nil, nil
	}
	owner := &provider.Owner{Inherits: slices.Clone(c.ownership.Inherits), TakesUnmarked: c.ownership.TakesUnmarked}
	if c.census.Marked {
		owner.ID = c.ownership.ID
	}
	for _, object := range c.census.Foreign {
		switch {
		case object.Kept:
			owner.Inherits = append(owner.Inherits, object.ClusterID)
		case object.ClusterID == "":
			owner.TakesUnmarked = true
		case owner.ID != "" && owner.ID != object.ClusterID:
			return nil, fmt.Errorf("two clusters are named %s, with the ids %s and %s: destroy one with its own state, "+
				"or delete what carries its id. Found %s", c.File.Name, owner.ID, object.ClusterID, someOf(c.census.Foreign))
		default:
			owner.ID = object.ClusterID
		}
	}
	if err := c.takeID(cmp.Or(owner.ID, c.ownership.ID)); err != nil {
		return nil, err
	}
	owner.ID = c.ownership.ID
	c.ownership = owner
	taken := slices.Concat(c.census.Unmarked, c.census.Foreign)
	if err := errors.Join(c.Close(), c.openProvider()); err != nil {
		return nil, err
	}
	// A provider looks for some objects only within others that it owns.
	_, err = c.takeCensus(ctx, c.infrastructure())
	c.accept(c.census.Unmarked)
	return taken, err
}

// takeID gives the cluster an id. If the state has another, all that it says of that cluster is dropped, but for keys.
func (c *Cluster) takeID(id string) error {
	record, _ := c.record()
	if c.ownership.ID = id; record.ID == "" || record.ID == id {
		return nil
	}
	return c.dropTablesBut(append(access.Tables(), "host")...)
}

func (c *Cluster) recoverMachines(ctx context.Context, seen provider.Observation, adopted bool) ([]Found, error) {
	if err := c.recoverAliases(seen.Machines); err != nil {
		return nil, err
	}
	w, err := c.newWorld(seen, nil)
	if err != nil {
		return nil, err
	}
	stale := w.refuseStaleState() != nil
	var mu sync.Mutex
	var found []Found
	find := func(ctx context.Context, s *site) error {
		one, err := w.recoverSite(ctx, s)
		mu.Lock()
		defer mu.Unlock()
		if one != nil {
			found = append(found, *one)
		}
		return err
	}
	// A node's key has to be pinned before it can be jumped through.
	for _, gated := range []bool{false, true} {
		if err := each(ctx, filter(w.sites(), func(s *site) bool { return gated == (w.gateOf(s.node) != nil) }), find); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 && !adopted && !stale {
		return nil, c.nothingToRecover()
	}
	slices.SortFunc(found, func(a, b Found) int { return strings.Compare(a.Node, b.Node) })
	// A machine that cannot be read may hold the cluster.
	w.founded = w.founded || slices.ContainsFunc(w.sites(), func(s *site) bool { return s.get().status.Done }) ||
		c.File.InstallsKubernetes() && slices.ContainsFunc(found, func(f Found) bool { return f.Fingerprint == "" })
	if err := errors.Join(w.recoverHostsID(), w.remember(nil)); err != nil {
		return nil, err
	}
	return found, w.recoverRecords()
}

// recoverHostsID takes the id from existing hosts, which no listing shows.
func (w *world) recoverHostsID() error {
	var first *site
	for _, s := range filter(w.sites(), w.hasOurName) {
		switch id := s.get().facts.Owner.ID; {
		case id == "" || !w.Provider.Adopts:
		case first == nil:
			first = s
		case first.get().facts.Owner.ID != id:
			return fmt.Errorf("%s and %s belong to two clusters that are both named %s: take one of them out of the file",
				first.node.Name, s.node.Name, w.File.Name)
		}
	}
	if first == nil {
		return nil
	}
	return w.takeID(first.get().facts.Owner.ID)
}

// recoverRecords records the nodes that have left the file and still have machines, and the hosts that have no id.
func (w *world) recoverRecords() error {
	for _, m := range w.members {
		for _, s := range m.sites() {
			unmarked := w.Provider.Adopts && w.hasOurName(s) && s.get().facts.Owner.ID == ""
			if !unmarked && m.site != nil {
				continue
			}
			if err := w.amend(m.Name, func(r *nodeRecord) {
				r.Pool, r.ControlPlane, r.Unmarked = m.Pool, m.ControlPlane(), r.Unmarked || unmarked
				if m.site == nil {
					r.Machine = ""
				}
			}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Cluster) nothingToRecover() error {
	return fmt.Errorf("there is nothing to recover: all that carries the tags of %s is in its state", c.File.Name)
}

func (w *world) recoverSite(ctx context.Context, s *site) (*Found, error) {
	machine := s.get().machine
	found := &Found{Node: s.node.Name, Address: machine.Address}
	// A key that is pinned is never taken on trust again. An existing host is verified as always, and may have another id.
	if !w.Provider.Adopts && w.machines.HostKeyRotated(machine) {
		return nil, nil
	}
	if machine.Status == provider.Stopped {
		return found, nil
	}
	var err error
	if found.Fingerprint, err = w.machines.Recover(ctx, s.node, machine); err != nil {
		return nil, err
	}
	if err := w.readAnyHost(ctx, s); err != nil || !w.Provider.Adopts {
		return found, err
	}
	// An existing host's tag is its owner mark.
	switch {
	case machine.Token != "" && (w.claims(s) || !w.hasOurName(s)):
		return nil, nil
	case !w.hasOurName(s):
		return nil, w.machines.Forget(machine)
	}
	step := &engine.Step{Address: machineAddress(s.node.Name), Action: engine.Create, Token: "recovered"}
	return found, s.learn(w.provider.Create(ctx, step, s.node, provider.Boot{}))
}

// recoverAliases finds the pools that were renamed: their machines have names that another pool's name made.
func (c *Cluster) recoverAliases(machines []provider.Machine) error {
	for _, machine := range machines {
		var err error
		switch alias := c.poolInName(machine.Node); {
		case alias == "" || c.File.Pools[machine.Pool].Count == nil:
		case alias == machine.Pool:
			err = poolAliases.Delete(c.Store, machine.Pool)
		default:
			err = poolAliases.Put(c.Store, machine.Pool, alias)
		}
		if err != nil {
			return err
		}
	}
	c.File.Nodes = withPoolAliases(c.asWritten, c.Store).Nodes
	return nil
}
