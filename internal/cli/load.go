package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/node/stage/imagearchive"
)

// loadReport is the JSON of `strake load`.
type loadReport struct {
	Images []string           `json:"images"`
	Nodes  []cluster.NodeLoad `json:"nodes"`
}

func (inv *invocation) loadCommand() *cobra.Command {
	command := &cobra.Command{Use: "load ARCHIVE...", Short: "Put Docker or OCI image archives on the nodes; - is stdin", Args: cobra.MinimumNArgs(1)}
	nodes := command.Flags().StringSlice("nodes", nil, "only on these nodes or pools, by their `names`")
	_ = command.RegisterFlagCompletionFunc("nodes", inv.completeNode) // The flag exists.
	format := outputFlag(command, "text", "json")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, paths []string) error {
		// An empty list, as from an unset variable, must not mean every node.
		if command.Flags().Changed("nodes") && len(*nodes) == 0 {
			return errors.New("--nodes is empty: name a node or a pool, or leave it out")
		}
		images := &imagearchive.Set{TempDir: c.CacheDir}
		defer images.Close()
		for _, path := range paths {
			file, err := inv.openArchive(path)
			if err != nil {
				return err
			}
			defer file.Close()
			if err := images.Add(ctx, file); err != nil {
				return fmt.Errorf("%s: %w", file.Name(), err)
			}
		}
		return inv.load(ctx, c, images, *nodes, format.value == "json")
	})
	return command
}

func (inv *invocation) openArchive(path string) (*os.File, error) {
	if path != "-" {
		return os.Open(path)
	}
	if inv.in == nil || term.IsTerminal(int(inv.in.Fd())) {
		return nil, errors.New("- reads an archive from a pipe, as in `docker save app:v1 | strake load -`")
	}
	return inv.in, nil
}

func (inv *invocation) load(ctx context.Context, c *cluster.Cluster, images *imagearchive.Set, nodes []string, asJSON bool) error {
	report := loadReport{Images: images.Names()}
	var mu sync.Mutex
	var failed []string
	err := c.Load(ctx, images, nodes, func(node cluster.NodeLoad) {
		mu.Lock()
		defer mu.Unlock()
		report.Nodes = append(report.Nodes, node)
		outcome := fmt.Sprintf("sent %d of %d layers, %.1f MiB", node.LayersSent, node.Layers, float64(node.BytesSent)/(1<<20))
		if node.Problem != "" {
			outcome, failed = view.OneLine(node.Problem), append(failed, node.Name)
		}
		inv.err.Linef("%s %s: %s", inv.err.Mark(node.Problem == ""), node.Name, outcome)
	})
	if err != nil {
		return err
	}
	if asJSON {
		slices.SortFunc(report.Nodes, func(a, b cluster.NodeLoad) int { return cmp.Compare(a.Name, b.Name) })
		if err := inv.print(toJSON(report)); err != nil {
			return err
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%d of %d nodes did not get the images", len(failed), len(report.Nodes))
	}
	for _, image := range report.Images {
		if !asJSON {
			inv.out.Linef("Loaded %s", image)
		}
		if strings.HasSuffix(image, ":latest") {
			inv.err.Warning("Kubernetes pulls a :latest image anew, unless the pod has `imagePullPolicy: IfNotPresent`. Set that for " + image)
		}
	}
	return nil
}
