package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"
)

// cost is the wall time of a run, and the CPU time that the whole computer used during it.
type cost struct{ wall, busy time.Duration }

// side is one of the two things that are compared.
type side struct {
	name string
	run  func() (cost, error)
}

// compare prints the medians and their ratio. The sides alternate, so that background load affects both alike.
func (b bench) compare(baseline, ours side) error {
	sides := []side{baseline, ours}
	var wall, busy [2][]time.Duration
	for range b.runs {
		for i, s := range sides {
			took, err := s.run()
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			wall[i], busy[i] = append(wall[i], took.wall.Round(time.Millisecond)), append(busy[i], took.busy)
		}
	}
	for i, s := range sides {
		fmt.Printf("  %s: %s of %s, with %s of work on %d cores\n", s.name, median(wall[i]), wall[i], median(busy[i]), runtime.NumCPU())
	}
	fmt.Printf("  ratio: %.2f\n", float64(median(wall[1]))/float64(median(wall[0])))
	return nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timed(work func() error) (cost, error) {
	before, err := busyTime()
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	failure := work()
	wall := time.Since(began)
	after, err := busyTime()
	return cost{wall, after - before}, errors.Join(failure, err)
}

func busyTime() (time.Duration, error) {
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	var user, nice, system, idle, disk, hard, soft int64
	_, err = fmt.Sscanf(string(stat), "cpu %d %d %d %d %d %d %d", &user, &nice, &system, &idle, &disk, &hard, &soft)
	return time.Duration(user+nice+system+hard+soft) * 10 * time.Millisecond, err
}
