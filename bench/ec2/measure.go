package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// cost is what one command took.
type cost struct {
	time time.Duration
	// work is the CPU time of the command and its cloud, which other load hardly changes.
	work  time.Duration
	calls int
	// bytes is the peak of the resident memory of all its processes together.
	bytes int64
}

// life holds the costs of a create, of the empty plan after it, and of the destroy.
type life [3]cost

var phases = [...]string{"apply", "empty plan", "destroy"}

// cloud is a server that counts its calls.
type cloud struct {
	// env points a program at it.
	env   []string
	calls func() int
	pid   int
}

// work returns the CPU time that the server's process has used.
func (c cloud) work() time.Duration {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.pid))
	var ticks int
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > 12 {
		user, _ := strconv.Atoi(fields[11])
		system, _ := strconv.Atoi(fields[12])
		ticks = user + system
	}
	return time.Duration(ticks) * 10 * time.Millisecond
}

// tool runs a program in a folder of its own.
type tool struct {
	program, dir string
	cloud
}

func (t tool) live(ctx context.Context, commands ...string) (l life, err error) {
	for i, args := range commands {
		if l[i], err = t.run(ctx, args); err != nil {
			return l, err
		}
	}
	return l, nil
}

func (t tool) run(ctx context.Context, args string) (c cost, err error) {
	var output bytes.Buffer
	command := exec.CommandContext(ctx, t.program, strings.Fields(args)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = t.dir, slices.Concat(t.env, []string{"HOME=" + t.dir}), &output, &output
	before, worked, began := t.calls(), t.work(), time.Now()
	if err := command.Start(); err != nil {
		return c, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	pids := []string{strconv.Itoa(command.Process.Pid)}
	// Finding the descendants reads a file for each thread, which at every sample would slow the larger program down.
	for sample, search := time.Tick(10*time.Millisecond), time.Tick(250*time.Millisecond); ; {
		select {
		case <-search:
			pids = family(pids[0])
		case <-sample:
			c.bytes = max(c.bytes, resident(pids))
		case err := <-ended:
			if c.time, c.calls = time.Since(began), t.calls()-before; err != nil {
				return c, fmt.Errorf("%s %s: %w\n%s", t.program, args, err, output.Bytes()[max(0, output.Len()-4000):])
			}
			c.work = t.work() - worked + command.ProcessState.UserTime() + command.ProcessState.SystemTime()
			return c, nil
		}
	}
}

// resident returns the memory of processes together. One that has just ended counts as nothing.
func resident(pids []string) (total int64) {
	for _, pid := range pids {
		var size, pages int64
		if statm, err := os.ReadFile("/proc/" + pid + "/statm"); err == nil {
			_, _ = fmt.Sscan(string(statm), &size, &pages)
		}
		total += pages * int64(os.Getpagesize())
	}
	return total
}

// family returns a process, and then its descendants.
func family(pid string) []string {
	pids := []string{pid}
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, thread := range threads {
		children, _ := os.ReadFile(thread)
		for child := range strings.FieldsSeq(string(children)) {
			pids = append(pids, family(child)...)
		}
	}
	return pids
}
