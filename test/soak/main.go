// Soak edits a real cluster's file at random while it kills Strake, cuts links and kills machines. After each round one
// apply has to give a healthy cluster, an empty plan, every acknowledged write and no stray object.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/strake-k8s/strake/test/lab"
)

func main() {
	strake := flag.String("strake", "bin/strake", "the program")
	seed := flag.Uint64("seed", 1, "the seed of the first round; each later round has the next")
	rounds := flag.Uint64("rounds", 10, "how many rounds to run on one cluster")
	hold := flag.Bool("hold", false, "after a failure, keep the cluster until Ctrl-C")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *strake, *seed, *rounds, *hold)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// soak is one cluster, and the data that it must keep.
type soak struct {
	lab.Lab
	file file
	// written are the ConfigMaps whose creation was acknowledged.
	written []string
	// midway counts the faults that came before their apply had ended.
	midway int
}

func run(ctx context.Context, strake string, first, rounds uint64, hold bool) (err error) {
	s := &soak{file: file{planes: 3, workers: 2, maxPods: 110}}
	if s.Strake, err = filepath.Abs(strake); err != nil {
		return err
	}
	if s.Dir, err = os.MkdirTemp("", "strake-soak"); err != nil {
		return err
	}
	defer func() {
		if err != nil && hold {
			fmt.Printf("%v\nThe cluster is in %s, in the network namespace of process %d\n", err, s.Dir, os.Getpid())
			<-ctx.Done()
		}
		if _, failed := s.Run(context.WithoutCancel(ctx), "destroy", "--yes"); failed != nil {
			err = errors.Join(err, failed)
		} else {
			err = errors.Join(err, os.RemoveAll(s.Dir))
		}
	}()
	if err := s.converge(ctx); err != nil {
		return err
	}
	for seed := first; seed < first+rounds; seed++ {
		began := time.Now()
		fmt.Printf("seed %d: ", seed)
		if err := s.round(ctx, rand.New(rand.NewPCG(seed, 0))); err != nil {
			return fmt.Errorf("\n%w\nTo run this again: -seed %d -rounds %d", err, first, seed-first+1)
		}
		fmt.Printf("; passed after %s\n", time.Since(began).Round(time.Second))
	}
	fmt.Printf("%d rounds, %d with the fault during the apply; %d acknowledged writes, none lost. The next batch: -seed %d\n",
		rounds, s.midway, len(s.written), first+rounds)
	return nil
}

func (s *soak) round(ctx context.Context, random *rand.Rand) error {
	before := s.file
	flags := s.file.edit(random)
	if err := s.file.write(s.Lab); err != nil {
		return err
	}
	stopWriting := s.keepWriting(ctx)
	err := s.applyWithFault(ctx, random, before, flags)
	if err == nil {
		// A cluster that was being stopped is started again.
		s.file.stopped = false
		err = s.converge(ctx)
	}
	stopWriting()
	if err != nil {
		return err
	}
	return s.check(ctx)
}

// converge runs the one apply that must leave the cluster healthy.
func (s *soak) converge(ctx context.Context) error {
	if err := s.file.write(s.Lab); err != nil {
		return err
	}
	if _, err := s.Run(ctx, "apply", "--yes"); err != nil {
		return err
	}
	return s.Reconnect(ctx)
}
