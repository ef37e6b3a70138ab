// Cluster times Strake on real local clusters, each time beside a baseline in the same run.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"

	"github.com/strake-k8s/strake/test/lab"
)

// bench is one run of the program.
type bench struct {
	strake string
	runs   int
	// imageMB is the size of the image in the benchmark load.
	imageMB int
}

func main() {
	var b bench
	flag.StringVar(&b.strake, "strake", "bin/strake", "the program")
	flag.IntVar(&b.runs, "runs", 5, "how many times each side runs")
	flag.IntVar(&b.imageMB, "image-mb", 500, "the size of the image for load, in MB")
	flag.Parse()
	benchmarks := map[string]func(context.Context) error{
		"create":       func(ctx context.Context) error { return b.create(ctx, "examples/local.yaml") },
		"create-ha":    func(ctx context.Context) error { return b.create(ctx, "examples/local-ha.yaml") },
		"workers":      b.workers,
		"plan":         b.plan,
		"upgrade":      b.upgrade,
		"availability": b.availability,
		"largest":      b.largest,
		"load":         b.load,
	}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"create", "create-ha", "workers", "plan", "upgrade"}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	for _, name := range names {
		if benchmarks[name] == nil {
			err = fmt.Errorf("there is no benchmark %q: use %v", name, slices.Sorted(maps.Keys(benchmarks)))
		} else {
			fmt.Println(name)
			err = benchmarks[name](ctx)
		}
		if err != nil {
			break
		}
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// finish ends every timed run: it waits until kubectl shows each node of the file and each system pod as Ready.
func finish(ctx context.Context, l lab.Lab) error {
	file, err := l.File()
	if err != nil {
		return err
	}
	var nodes []string
	for _, node := range file.Nodes {
		nodes = append(nodes, node.Name)
	}
	return l.AwaitReady(ctx, nodes)
}

func apply(ctx context.Context, l lab.Lab, flags ...string) error {
	if _, err := l.Run(ctx, append([]string{"apply", "--yes"}, flags...)...); err != nil {
		return err
	}
	return l.FetchKubeconfig(ctx)
}

// applyToFinish is Strake's side of most comparisons.
func applyToFinish(ctx context.Context, l lab.Lab) error {
	if err := apply(ctx, l); err != nil {
		return err
	}
	return finish(ctx, l)
}
