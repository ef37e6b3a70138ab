package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/strake-k8s/strake/test/lab"
)

// largest grows one cluster until this computer is nearly full. Going on until it fails could take the computer down.
func (b bench) largest(ctx context.Context) error {
	const first, step, mostBusy, leastFree = 15, 5, 0.8, 2 << 30
	return b.with(ctx, "examples/local.yaml", func(l lab.Lab) error {
		for was, workers := 2, first-1; ; was, workers = workers, workers+step {
			if err := l.Edit(fmt.Sprint("count: ", was), fmt.Sprint("count: ", workers)); err != nil {
				return err
			}
			grew, err := timed(func() error { _, err := l.Run(ctx, "apply", "--yes"); return err })
			if err != nil {
				return err
			}
			// New nodes can starve etcd for some seconds after they are Ready, so the checks run once the cluster is
			// idle.
			busy, free, err := atRest()
			if err != nil {
				return err
			}
			plan, err := timed(func() error { _, err := l.Run(ctx, "plan", "--detailed-exitcode"); return err })
			if err != nil {
				return err
			}
			if _, err := l.Run(ctx, "verify"); err != nil {
				return err
			}
			fmt.Printf("  %d nodes: apply %.0f s, empty plan %.1f s; at rest %.0f%% busy, with %.1f GiB free\n",
				workers+1, grew.wall.Seconds(), plan.wall.Seconds(), 100*busy, float64(free)/(1<<30))
			if busy > mostBusy || free < leastFree {
				return nil
			}
		}
	})
}

// atRest waits for the cluster to go idle, and returns its share of the CPUs and the bytes of memory still free.
func atRest() (busy float64, free int64, err error) {
	time.Sleep(10 * time.Second)
	rest, err := timed(func() error { time.Sleep(10 * time.Second); return nil })
	if err != nil {
		return 0, 0, err
	}
	memory, err := os.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, 0, err
	}
	_, kibibytes, _ := strings.Cut(string(memory), "MemAvailable:")
	_, err = fmt.Sscan(kibibytes, &free)
	return rest.busy.Seconds() / rest.wall.Seconds() / float64(runtime.NumCPU()), free << 10, err
}
