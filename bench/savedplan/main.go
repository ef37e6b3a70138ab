// Savedplan compares saving and checking a plan with a plain plan, for many nodes that share a large service file.
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/strake-k8s/strake/internal/sandbox"
	"github.com/strake-k8s/strake/internal/sandbox/awssim"
)

const file = `apiVersion: strake/v1
kind: Cluster
name: demo
provider: {ec2: {region: eu-central-1}}
access: {ssh: [198.51.100.7]}
kubernetes: {version: 1.34.3}
defaults: {services: {tool: {files: {/opt/tool: {source: tool}}}}}
pools:
  control: {role: control-plane, count: 1}
  workers: {count: %d}
`

func main() {
	strake := flag.String("strake", "bin/strake", "the program")
	nodes := flag.Int("nodes", 100, "the number of nodes")
	size := flag.Int("bytes", 4_000_000, "the size of the service file")
	runs := flag.Int("runs", 5, "how often each command runs; the median is shown")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *strake, *nodes, *size, max(*runs, 1))
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, strake string, nodes, size, runs int) error {
	dir, err := os.MkdirTemp("", "strake-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	tool := make([]byte, size)
	rand.Read(tool)
	for name, content := range map[string][]byte{"tool": tool, "cluster.yaml": fmt.Appendf(nil, file, nodes-1)} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	box, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer box.Close()
	box.Add(awssim.New(box))

	saved := filepath.Join(dir, "plan.json")
	var plainSeconds, plainMemory float64
	for i, c := range []struct {
		name, endsWith string
		args           []string
	}{
		{"plan", "to create", []string{"plan", "--until", "infrastructure"}},
		{"plan --out", "to create", []string{"plan", "--until", "infrastructure", "--out", saved}},
		// With no --yes it stops where it would ask, once it has checked the plan.
		{"apply PLAN", "nothing was changed", []string{"apply", saved}},
	} {
		var seconds, memory []float64
		for range runs {
			command := exec.CommandContext(ctx, strake, append(c.args, "-f", filepath.Join(dir, "cluster.yaml"))...)
			command.Env = box.Environ(os.Environ())
			began := time.Now()
			if output, err := command.CombinedOutput(); !bytes.Contains(output, []byte(c.endsWith)) {
				return fmt.Errorf("strake %s: %w\n%s", c.name, err, output)
			}
			seconds = append(seconds, time.Since(began).Seconds())
			memory = append(memory, float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss))
		}
		if i == 0 {
			plainSeconds, plainMemory = median(seconds), median(memory)
		}
		fmt.Printf("%-10s  %.2f s, %.2f times the plan's time, %.2f times its peak memory\n",
			c.name, median(seconds), median(seconds)/plainSeconds, median(memory)/plainMemory)
	}
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
