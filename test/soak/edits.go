package main

import (
	"fmt"
	"math/rand/v2"
	"os"

	"github.com/strake-k8s/strake/internal/release"
	"github.com/strake-k8s/strake/test/lab"
)

// file is all that varies in the cluster's file.
type file struct {
	planes, workers, tier, maxPods, eventHours int
	stopped                                    bool
}

func (f file) write(l lab.Lab) error {
	return os.WriteFile(l.Path("cluster.yaml"), fmt.Appendf(nil, `apiVersion: strake/v1
kind: Cluster
name: soak
provider: {local: {egress: false}}
stopped: %t
kubernetes:
  version: %s
  kubeadm:
    kubelet: {maxPods: %d}
    cluster: {apiServer: {extraArgs: [{name: event-ttl, value: %dh}]}}
pools:
  control: {role: control-plane, count: %d}
  workers: {count: %d, labels: {tier: t%d}}
`, f.stopped, release.Newest().Patch, f.maxPods, 1+f.eventHours, f.planes, f.workers, f.tier), 0o600)
}

// nodes are sorted by name.
func (f file) nodes() (names []string) {
	for i := range f.planes {
		names = append(names, fmt.Sprint("soak-control-", i+1))
	}
	for i := range f.workers {
		names = append(names, fmt.Sprint("soak-workers-", i+1))
	}
	return names
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

// edit makes one change, and returns the flags that apply needs for it.
func (f *file) edit(random *rand.Rand) (flags []string) {
	switch random.IntN(7) {
	case 0:
		f.planes = 4 - f.planes
		fmt.Printf("%d control planes", f.planes)
	case 1:
		f.workers = 1 + (f.workers+random.IntN(2))%3
		fmt.Printf("%d workers", f.workers)
	case 2:
		f.tier++
		fmt.Print("a label")
	case 3:
		nodes := f.nodes()
		// The only control plane cannot be replaced.
		if f.planes == 1 {
			nodes = nodes[1:]
		}
		flags = []string{"--replace", pick(random, nodes)}
		fmt.Print("replace ", flags[1])
	case 4:
		f.maxPods++
		fmt.Print("a kubelet setting")
	case 5:
		f.eventHours++
		fmt.Print("an API server flag")
	default:
		f.stopped = true
		fmt.Print("stop")
	}
	return flags
}
