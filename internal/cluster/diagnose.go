package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/cluster/connect"
	"github.com/strake-k8s/strake/internal/cluster/managed"
	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/cluster/selfmanaged"
	"github.com/strake-k8s/strake/internal/kube/addon"
	diagnose "github.com/strake-k8s/strake/internal/node/diagnose/agent"
	"github.com/strake-k8s/strake/internal/node/diagnose/support"
)

// defaultNodes is how many nodes a support archive has if none is named.
const defaultNodes = 20

// Nodes reaches nodes one by one.
type Nodes = selfmanaged.Nodes

// Nodes lists the machines. It contacts none.
func (c *Cluster) Nodes(ctx context.Context) (Nodes, error) {
	backend, err := c.selfManaged()
	if err != nil {
		return Nodes{}, err
	}
	return backend.Nodes(ctx)
}

// Logs passes each line of a node's log to show. It contacts no other node, and needs no API.
func (c *Cluster) Logs(ctx context.Context, name string, request diagnose.LogsRequest, show func(line string)) error {
	if err := request.Check(); err != nil {
		return err
	}
	nodes, err := c.Nodes(ctx)
	if err != nil {
		return err
	}
	node, err := nodes.Diagnose(ctx, name)
	if err != nil {
		return err
	}
	return node.Logs(ctx, request, show)
}

// Collection is what a support archive is asked for.
type Collection struct {
	// Names are nodes and pools. With none, the nodes are chosen.
	Names   []string
	Timeout time.Duration
	// Version is Strake's.
	Version string
	Now     time.Time
}

// Collect gathers a support archive. It fails only for a wrong name or an interrupt: the archive lists what is lacking.
func (c *Cluster) Collect(ctx context.Context, want Collection) (*support.Archive, error) {
	if c.Provider.Managed && len(want.Names) > 0 {
		return nil, fmt.Errorf("the %s provider's nodes are its platform's, so the archive has only the API's part: name none", c.File.ProviderName)
	}
	archive := support.New(c.File, c.Redactor)
	archive.AddText("versions.txt", fmt.Sprintf("strake: %s %s/%s\nprovider: %s\nkubernetes in the file: %s\ncollected: %s\n",
		want.Version, runtime.GOOS, runtime.GOARCH, c.File.ProviderName, c.File.Kubernetes.Version, want.Now.UTC().Format(time.RFC3339)))
	if c.File.NeedSecrets(func(string) bool { return true }) != nil {
		const gap = "some of the file's $env and $file values are not at hand, so they were not looked for in the logs"
		archive.Lacks("the file's secrets", errors.New(gap))
		c.note("Read the archive before you share it: " + gap + ".")
	}
	if addons, err := addon.Load(c.File, c.CacheDir); err == nil {
		archive.Hide(addons.Secrets()...)
	} else {
		archive.Lacks("add-ons", errors.New("their files cannot be read, so what their Secrets hold was not looked for in the logs"))
	}

	limited, cancel := context.WithTimeoutCause(ctx, want.Timeout, fmt.Errorf("the time of %s was up", want.Timeout))
	defer cancel()
	if platform, ok := c.backend.(*managed.Cluster); ok {
		c.collectStatus(limited, archive, want)
		collectAPI(limited, archive, platform.DiagnosticAPI, nil)
	} else if err := c.collectMachines(limited, archive, want); err != nil {
		return nil, err
	}
	return archive, context.Cause(ctx)
}

// collectStatus returns the nodes that are not ready. It asks every host, so one that hangs must not use all the time.
func (c *Cluster) collectStatus(ctx context.Context, archive *support.Archive, want Collection) (unready []string) {
	const name = "status.json"
	ctx, cancel := context.WithTimeout(ctx, want.Timeout/3)
	defer cancel()
	status, err := c.Status(ctx)
	if err != nil {
		archive.Lacks(name, err)
		return nil
	}
	c.AddSupport(status, want.Now)
	// A platform's own account of the cluster is not ours to vouch for.
	status.Outputs = nil
	support.AddJSON(archive, name, status)
	for _, node := range status.Nodes {
		if !node.Ready {
			unready = append(unready, node.Name)
		}
	}
	return unready
}

func (c *Cluster) collectMachines(ctx context.Context, archive *support.Archive, want Collection) error {
	nodes, listErr := c.Nodes(ctx)
	if listErr != nil {
		archive.Lacks("the status, the nodes and the API", listErr)
		return nil
	}
	var chosen []string
	for _, name := range want.Names {
		named, _, err := nodes.Named(name)
		if err != nil {
			return err
		}
		for _, n := range named {
			if !slices.Contains(chosen, n.Name) {
				chosen = append(chosen, n.Name)
			}
		}
	}
	c.note("reading the status")
	unready := c.collectStatus(ctx, archive, want)
	if len(want.Names) == 0 {
		chosen = chooseNodes(nodes.All(), unready)
		if left := len(nodes.All()) - len(chosen); left > 0 {
			archive.Lacks("nodes", fmt.Errorf("%d are skipped or beyond the first %d: name them or their pools", left, defaultNodes))
		}
	}

	c.note(fmt.Sprintf("collecting from %d of %d nodes", len(chosen), len(nodes.All())))
	var group errgroup.Group
	group.SetLimit(defaultNodes + 1)
	if c.File.InstallsKubernetes() {
		group.Go(func() error {
			collectAPI(ctx, archive, nodes.DiagnosticAPI, chosen)
			return nil
		})
	}
	for _, name := range chosen {
		group.Go(func() error {
			if err := collectNode(ctx, archive, nodes, name); err != nil {
				archive.Lacks("nodes/"+name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// chooseNodes takes the control planes first, and then the nodes that are not ready.
func chooseNodes(all []*model.Node, unready []string) (names []string) {
	rank := func(n *model.Node) int {
		switch {
		case n.ControlPlane():
			return 0
		case slices.Contains(unready, n.Name):
			return 1
		}
		return 2
	}
	nodes := model.Filter(all, func(n *model.Node) bool { return !n.Skipped() })
	slices.SortStableFunc(nodes, func(a, b *model.Node) int { return cmp.Compare(rank(a), rank(b)) })
	for _, n := range nodes[:min(len(nodes), defaultNodes)] {
		names = append(names, n.Name)
	}
	return names
}

func collectNode(ctx context.Context, archive *support.Archive, nodes Nodes, name string) error {
	if err := archive.Room(); err != nil {
		return err
	}
	node, err := nodes.Diagnose(ctx, name)
	if err != nil {
		return err
	}
	files, err := node.Collect(ctx)
	archive.AddNode(name, files)
	return err
}

func collectAPI(ctx context.Context, archive *support.Archive, open func(context.Context) (connect.API, error), nodes []string) {
	client, err := open(ctx)
	if err != nil {
		archive.Lacks("api", err)
		return
	}
	defer client.Close()
	archive.AddAPI(ctx, client.OpenPath, nodes)
}
