// Command scale measures how Strake grows with the number of nodes: the real program on the simulated EC2, with
// stand-ins for the hosts and for Kubernetes. It needs Linux and root: run it under test/isolate.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
)

func main() {
	var o options
	flag.StringVar(&o.program, "strake", "bin/strake", "the program to measure")
	flag.IntVar(&o.files, "files", 1024, "its limit on open files")
	flag.BoolVar(&o.verbose, "v", false, "show what it prints")
	sizes := flag.String("nodes", "100,1000,5000", "the sizes, smallest first")
	flag.Parse()
	if err := run(o, *sizes); err != nil {
		log.Fatal(err)
	}
}

func run(o options, sizes string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if o.program, err = filepath.Abs(o.program); err != nil {
		return err
	}
	var counts []int
	for size := range strings.SplitSeq(sizes, ",") {
		nodes, err := strconv.Atoi(size)
		if err != nil || nodes <= controlPlanes {
			return fmt.Errorf("-nodes: %q is not a number above %d", size, controlPlanes)
		}
		counts = append(counts, nodes)
	}
	if err := claimAddresses(ctx); err != nil {
		return err
	}
	var misses []error
	var before life
	for i, nodes := range counts {
		l, err := o.live(ctx, nodes)
		if err != nil {
			return err
		}
		l.show()
		misses = append(misses, l.checkBounds())
		if i > 0 {
			l.showGrowth(before)
			misses = append(misses, l.checkCounts(before), l.checkTime(before))
		}
		before = l
	}
	return errors.Join(misses...)
}
