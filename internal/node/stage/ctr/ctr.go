// Package ctr reads and changes containerd's images and containers through its ctr program, in Kubernetes' namespace.
package ctr

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/node/system"
)

const (
	// Socket is where containerd listens.
	Socket = "/run/containerd/containerd.sock"
	// HostsDir holds the mirrors and logins of registries.
	HostsDir = "/etc/containerd/certs.d"
)

// command is one run of ctr.
type command struct {
	// flags come before the subcommand.
	flags []string
	env   []string
	stdin io.Reader
}

// run also returns what a run that failed had printed.
func (c command) run(ctx context.Context, args ...string) (string, error) {
	cmd := system.Command(ctx, "ctr", slices.Concat(c.flags, []string{"-n", "k8s.io"}, args)...)
	cmd.Env, cmd.Stdin = append(os.Environ(), c.env...), c.stdin
	out, err := system.Output(cmd)
	return string(out), err
}

func run(ctx context.Context, args ...string) error {
	_, err := command{}.run(ctx, args...)
	return err
}

func (c command) list(ctx context.Context, args ...string) ([]string, error) {
	out, err := c.run(ctx, args...)
	return strings.Fields(out), err
}

// rows returns the columns of each line of a table, without its heading.
func rows(table string) [][]string {
	var rows [][]string
	for line := range strings.Lines(table) {
		if columns := strings.Fields(line); len(columns) > 1 && columns[0] != "CONTAINER" && columns[0] != "TASK" {
			rows = append(rows, columns)
		}
	}
	return rows
}
