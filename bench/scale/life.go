package main

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

//go:embed cluster.yaml
var clusterFile string

// These two are as cluster.yaml has them.
const (
	region        = "us-east-1"
	controlPlanes = 3
)

const (
	version     = "1.33.4"
	nextVersion = "1.34.3"
)

type phase struct{ name, version, args string }

var phases = []phase{
	{"first plan", version, "plan"},
	{"apply", version, "apply --yes"},
	// It exits with 2 unless the apply did all of its work.
	{"empty plan", version, "plan --detailed-exitcode"},
	{"plan of an upgrade", nextVersion, "plan"},
	{"destroy", version, "destroy --yes"},
}

type options struct {
	program string
	files   int
	verbose bool
}

// life has the cost of each phase for one cluster.
type life struct {
	nodes int
	costs []cost
}

// live takes a cluster through the phases, in a sandbox of its own.
func (o options) live(ctx context.Context, nodes int) (life, error) {
	l := life{nodes: nodes}
	dir, err := os.MkdirTemp("", "bench-scale-")
	if err != nil {
		return l, err
	}
	defer os.RemoveAll(dir)
	box, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return l, err
	}
	defer box.Close()
	cloud := awssim.New(box)
	box.Add(cloud)
	hosts, err := startFleet(ctx, cloud)
	if err != nil {
		return l, err
	}
	defer hosts.close()

	m := meter{options: o, dir: dir, box: box, hosts: hosts}
	for _, p := range phases {
		file := strings.NewReplacer(
			"VERSION", p.version, "WORKERS", strconv.Itoa(nodes-controlPlanes), "UNAVAILABLE", strconv.Itoa(max(1, nodes/10)),
		).Replace(clusterFile)
		if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(file), 0o600); err != nil {
			return l, err
		}
		c, err := m.typical(ctx, p.args)
		if err != nil {
			return l, fmt.Errorf("%d nodes, %s: %w", nodes, p.name, err)
		}
		l.costs = append(l.costs, c)
	}
	if left := box.Resources(); len(left) > 0 {
		return l, fmt.Errorf("%d nodes: destroy left %d objects, such as %s", nodes, len(left), left[0].ID)
	}
	return l, nil
}
