// Create times `strake apply` beside stock kubeadm, from no machines until every node and system pod is Ready.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/strake-k8s/strake/test/lab"
)

func main() {
	strake := flag.String("strake", "bin/strake", "the program")
	runs := flag.Int("runs", 3, "how many clusters each side makes of each file")
	flag.Parse()
	files := flag.Args()
	if len(files) == 0 {
		files = []string{"examples/local.yaml", "examples/local-ha.yaml"}
	}
	if err := compare(*strake, files, *runs); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// side makes a cluster, and leaves a kubeconfig for it in the lab.
type side func(context.Context, lab.Lab) error

func withStrake(ctx context.Context, l lab.Lab) error {
	if _, err := l.Run(ctx, "apply", "--yes"); err != nil {
		return err
	}
	return l.FetchKubeconfig(ctx)
}

func compare(strake string, files []string, runs int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	for _, file := range files {
		var times [2][]time.Duration
		// The sides alternate, so that a slow spell of this computer falls on both.
		for range runs {
			for i, create := range []side{withKubeadm, withStrake} {
				took, err := measure(ctx, strake, file, create)
				if err != nil {
					return err
				}
				times[i] = append(times[i], took.Round(100*time.Millisecond))
			}
		}
		baseline, ours := median(times[0]), median(times[1])
		fmt.Printf("%s: kubeadm %s %s, Strake %s %s, ratio %.2f\n", file, baseline, times[0], ours, times[1], float64(ours)/float64(baseline))
	}
	return nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func measure(ctx context.Context, strake, file string, create side) (took time.Duration, err error) {
	dir, err := os.MkdirTemp("", "strake-bench")
	if err != nil {
		return 0, err
	}
	l, err := lab.New(strake, dir, file)
	if err != nil {
		return 0, err
	}
	defer func() {
		_, failed := l.Run(context.WithoutCancel(ctx), "destroy", "--yes")
		if failed == nil {
			failed = os.RemoveAll(dir)
		}
		err = errors.Join(err, failed)
	}()
	described, err := describe(l)
	if err != nil {
		return 0, err
	}
	var nodes []string
	for _, node := range described.Nodes {
		nodes = append(nodes, node.Name)
	}
	began := time.Now()
	if err := create(ctx, l); err != nil {
		return 0, err
	}
	err = l.AwaitReady(ctx, nodes)
	return time.Since(began), err
}
