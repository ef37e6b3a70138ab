package selfmanaged

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/node/host"
	"github.com/strake-k8s/strake/internal/node/stage"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
)

// Load puts images on the named nodes and pools, or else on every node. One that fails does not stop the others, and
// has its error in its result. done is called as each node ends, concurrently.
func (c *Cluster) Load(ctx context.Context, images *imagearchive.Set, names []string, done func(model.NodeLoad)) error {
	switch file := c.env.File; {
	case !file.InstallsKubernetes():
		return errors.New("this file installs no Kubernetes, so its nodes have no containerd to load images into")
	case !c.env.Identity.Exists():
		return fmt.Errorf("%s does not exist yet: run `strake apply`", file.Name)
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	targets, err := nodes.toLoad(names)
	if err != nil {
		return err
	}
	return connect.Each(ctx, targets, func(ctx context.Context, name string) error {
		load := stage.Load{Images: images}
		result := model.NodeLoad{Name: name}
		if err := nodes.load(ctx, name, &load); err != nil {
			result.Problem = strings.TrimPrefix(err.Error(), name+": ")
		} else {
			result.Layers, result.LayersSent, result.BytesSent = load.Sent.AllLayers, load.Sent.Layers, load.Sent.Bytes
		}
		done(result)
		return nil
	})
}

// toLoad leaves out the nodes that are skipped or have left the file.
func (s Nodes) toLoad(names []string) (targets []string, err error) {
	var chosen []*model.Node
	if len(names) == 0 {
		chosen = s.All()
	}
	for _, name := range names {
		nodes, pool, err := s.Named(name)
		if err != nil {
			return nil, err
		}
		if !pool && !nodes[0].Active() {
			return nil, fmt.Errorf("%s is skipped, or has left the file, so Strake puts nothing on it", name)
		}
		chosen = append(chosen, nodes...)
	}
	for _, n := range model.Filter(chosen, (*model.Node).Active) {
		targets = append(targets, n.Name)
	}
	if len(targets) == 0 {
		return nil, errors.New("all of these nodes are skipped")
	}
	return slices.Compact(slices.Sorted(slices.Values(targets))), nil
}

func (s Nodes) load(ctx context.Context, name string, load *stage.Load) error {
	m, err := s.running(name)
	if err != nil {
		return err
	}
	// No listing tells whose an existing host is.
	if s.session.ExistingHosts {
		if err := s.session.Read(ctx, m); err != nil {
			return err
		}
		if !s.session.IsOurs(m) {
			return errors.New("it is not a node of this cluster yet: run `strake apply`")
		}
	}
	conn, err := s.session.Connect(ctx, m)
	if err != nil {
		return err
	}
	return conn.Apply(ctx, nil, host.Item{Change: load})
}
