package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
)

// cost is what one command took.
type cost struct {
	wall, cpu, pace                        time.Duration
	cloudCalls, apiCalls, commands, logins int64
	// writes counts snapshots and journal entries, and written their bytes. Entries that come together share one sync.
	writes, written int64
	// These three are peaks.
	memory, connections, files int64
	lines                      int
}

// work is the CPU time in units of pace.
func (c cost) work() int64 { return int64(c.cpu / c.pace) }

// meter runs Strake in a folder.
type meter struct {
	options
	dir   string
	box   *sandbox.Sandbox
	hosts *fleet
}

// typical runs a plan three times, since it is short and its CPU time uneven. It keeps the run in the middle, with
// the highest peak of memory.
func (m meter) typical(ctx context.Context, args string) (cost, error) {
	if !strings.HasPrefix(args, "plan") {
		return m.run(ctx, args)
	}
	var runs [3]cost
	for i := range runs {
		var err error
		if runs[i], err = m.run(ctx, args); err != nil {
			return cost{}, err
		}
	}
	slices.SortFunc(runs[:], func(a, b cost) int { return cmp.Compare(a.work(), b.work()) })
	runs[1].memory = max(runs[0].memory, runs[1].memory, runs[2].memory)
	return runs[1], nil
}

func (m meter) run(ctx context.Context, args string) (c cost, err error) {
	var output bytes.Buffer
	// The shell lowers the hard limit too, up to which Go would raise the soft one.
	command := exec.CommandContext(ctx, "bash", "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" %s`, m.files, args), m.program)
	command.Dir, command.Env, command.Stdout = m.dir, m.box.Environ([]string{"HOME=" + m.dir}), &output
	if m.verbose {
		command.Stdout = io.MultiWriter(&output, os.Stderr)
	}
	command.Stderr = command.Stdout
	m.box.ResetCalls()
	m.hosts.take(&cost{})
	state := stateFiles{dir: filepath.Join(m.dir, ".strake", "bench")}
	state.look()
	old, began := len(state.files), time.Now()
	if err := command.Start(); err != nil {
		return c, err
	}
	pacing, stopPacing := context.WithCancel(ctx)
	ended, paced := make(chan error), make(chan time.Duration)
	go func() { paced <- pace(pacing) }()
	go func() { ended <- command.Wait() }()
	for sample, running := time.Tick(10*time.Millisecond), true; running; {
		select {
		case <-sample:
			c.sample(command.Process.Pid)
		case err = <-ended:
			running = false
		}
		state.look()
	}
	stopPacing()
	if c.pace = <-paced; err != nil {
		return c, fmt.Errorf("strake %s: %w\n%s", args, err, output.Bytes()[max(0, output.Len()-4000):])
	}
	c.wall, c.cpu = time.Since(began), command.ProcessState.UserTime()+command.ProcessState.SystemTime()
	c.cloudCalls, c.lines = int64(len(m.box.Calls())), bytes.Count(output.Bytes(), []byte("\n"))
	m.hosts.take(&c)
	return c, state.count(&c, old)
}

// sample reads the kernel's own peak of memory from /proc, since that of wait4 is never less than the parent's.
func (c *cost) sample(pid int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, _ = fmt.Sscan(peak, &kibibytes) // A process that has just ended has none.
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	c.memory, c.files = max(c.memory, kibibytes<<10), max(c.files, int64(len(files)))
}

// stateFiles holds each snapshot and journal open, so that it can be read after the next has replaced it.
type stateFiles struct {
	dir   string
	files []*os.File
	infos []os.FileInfo
}

func (s *stateFiles) look() {
	for _, name := range []string{"state.json", "journal.jsonl"} {
		file, err := os.Open(filepath.Join(s.dir, name))
		if err != nil {
			continue
		}
		info, _ := file.Stat()
		if slices.ContainsFunc(s.infos, func(known os.FileInfo) bool { return os.SameFile(known, info) }) {
			file.Close()
		} else {
			s.files, s.infos = append(s.files, file), append(s.infos, info)
		}
	}
}

// count adds up all files but the old ones, to which a new run never appends.
func (s *stateFiles) count(c *cost, old int) error {
	for i, file := range s.files {
		data, err := io.ReadAll(file)
		file.Close()
		if err != nil {
			return err
		}
		if i >= old {
			c.writes, c.written = c.writes+int64(len(slices.Collect(bytes.Lines(data)))), c.written+int64(len(data))
		}
	}
	return nil
}
