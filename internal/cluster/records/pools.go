package records

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/state"
)

// WithPoolAliases returns the file with the nodes of renamed pools under the names that they already have. A Node
// cannot be renamed in Kubernetes.
func WithPoolAliases(file *config.Cluster, store *state.Store) *config.Cluster {
	renamed := *file
	renamed.Nodes = slices.Clone(file.Nodes)
	for i, node := range renamed.Nodes {
		alias, ok := PoolAliases.Get(store, node.Pool)
		if !ok || file.Pools[node.Pool].Count == nil {
			continue
		}
		number, _ := strconv.Atoi(node.Name[strings.LastIndex(node.Name, "-")+1:])
		node.Name = config.NodeName(file.Name, alias, number)
		node.Hostname = node.Name
		renamed.Nodes[i] = node
	}
	slices.SortFunc(renamed.Nodes, func(a, b config.Node) int { return strings.Compare(a.Name, b.Name) })
	return &renamed
}

// MovePool records that the file has renamed a pool, so that its nodes keep their names and machines.
func MovePool(file *config.Cluster, store *state.Store, from, to string) error {
	stored := Read(store, file.Name)
	pool, inFile := file.Pools[to]
	if _, still := file.Pools[from]; still || !inFile {
		return fmt.Errorf("rename the pool %s to %s in the file first", from, to)
	}
	inPool := func(name string) []string {
		return model.Filter(Nodes.Keys(store), func(node string) bool {
			record, _ := Nodes.Get(store, node)
			return record.Pool == name
		})
	}
	keptVolumes := slices.ContainsFunc(Volumes.Keys(store), func(key string) bool {
		node, _, _ := strings.Cut(key, "/")
		return stored.PoolOf(file.Name, node) == from
	})
	switch {
	case len(inPool(from)) == 0 && !keptVolumes:
		return fmt.Errorf("the cluster has no node in the pool %s", from)
	case len(inPool(to)) > 0:
		return fmt.Errorf("the pool %s has nodes of its own already", to)
	case pool.Count == nil:
		return errors.New("nodes that have names of their own keep them, so this rename needs no `state mv`")
	}
	alias, renamedBefore := PoolAliases.Get(store, from)
	if !renamedBefore {
		alias = from
	}
	errs := []error{PoolAliases.Put(store, to, alias), PoolAliases.Delete(store, from)}
	for _, node := range inPool(from) {
		errs = append(errs, AmendNode(store, node, func(record *model.NodeRecord) { record.Pool = to }))
	}
	return errors.Join(errs...)
}

// RecoverAliases finds the pools that were renamed: their machines have names that another pool's name made.
func RecoverAliases(file *config.Cluster, store *state.Store, machines []provider.Machine) error {
	for _, machine := range machines {
		var err error
		switch alias := model.PoolInName(file.Name, machine.Node); {
		case alias == "" || file.Pools[machine.Pool].Count == nil:
		case alias == machine.Pool:
			err = PoolAliases.Delete(store, machine.Pool)
		default:
			err = PoolAliases.Put(store, machine.Pool, alias)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
