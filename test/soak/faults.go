package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/test/lab"
)

// applyWithFault starts an apply and injects a fault shortly after one of its steps begins. That apply's result is
// ignored.
func (s *soak) applyWithFault(ctx context.Context, random *rand.Rand, before file, flags []string) error {
	fault, node := random.IntN(4), pick(random, before.nodes())
	step, delay := random.Float64(), time.Duration(math.Pow(random.Float64(), 4)*float64(10*time.Second)).Round(time.Millisecond)
	printed, err := s.Run(ctx, append([]string{"plan", "-o", "json"}, flags...)...)
	if err != nil {
		return err
	}
	var plan engine.Plan
	if err := json.Unmarshal([]byte(printed), &plan); err != nil {
		return err
	}
	apply := s.Command(ctx, append([]string{"apply", "--yes", "--verbose"}, flags...)...)
	reached, ended, err := start(apply, int(step*float64(len(plan.Changes))))
	if err != nil {
		return err
	}
	// An apply whose machine is gone would wait for it for minutes.
	defer func() { _ = apply.Process.Kill(); <-ended }()
	fmt.Printf("; %s after %s", delay, <-reached)
	select {
	case <-ended:
		fmt.Print(", past the end")
	case <-time.After(delay):
		s.midway++
	}
	switch fault {
	case 0, 1:
		fmt.Print(", kill Strake")
		return nil
	case 2:
		fmt.Printf(", kill %s", node)
		err = s.Kill(ctx, node)
	default:
		fmt.Printf(", cut %s off", node)
		err = s.Cut(ctx, node, 5*time.Second)
	}
	if errors.Is(err, lab.ErrNotRunning) {
		fmt.Print(" (down already)")
		return nil
	}
	time.Sleep(3 * time.Second)
	return err
}

// start runs an apply. reached gives the name of the step that begins after so many others.
func start(apply *exec.Cmd, others int) (reached chan string, ended chan struct{}, err error) {
	progress, err := apply.StderrPipe()
	if err != nil {
		return nil, nil, err
	}
	if err := apply.Start(); err != nil {
		return nil, nil, err
	}
	reached, ended = make(chan string, 1), make(chan struct{})
	go func() {
		for lines := bufio.NewScanner(progress); lines.Scan(); {
			_, text, _ := strings.Cut(lines.Text(), "] ")
			if step, began := strings.CutSuffix(text, ": started"); began {
				if others--; others == -1 {
					reached <- step
				}
			}
		}
		_ = apply.Wait()
		close(reached)
		close(ended)
	}()
	return reached, ended, nil
}
