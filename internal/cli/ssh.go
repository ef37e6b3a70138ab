package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/strake-k8s/strake/internal/cluster"
)

func (inv *invocation) sshCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ssh NODE|POOL [-- COMMAND]", Short: "Open a shell on a node, or run a command there or on each node of a pool",
		ValidArgsFunction: inv.completeNodeArgument,
	}
	parallel := command.Flags().Int("parallel", 1, "run the command on this `number` of a pool's nodes at a time")
	command.RunE = inv.reading(func(ctx context.Context, c *cluster.Cluster, args []string) error {
		if len(args) == 0 {
			return errors.New("name a node or a pool; `strake status` lists them")
		}
		if *parallel < 1 {
			return errors.New("--parallel must be at least 1")
		}
		nodes, err := c.Nodes(ctx)
		if err != nil {
			return err
		}
		names, pool, err := inv.loginTargets(nodes, args[0])
		switch {
		case err != nil:
			return err
		case pool && len(args) > 1:
			return inv.onEach(ctx, nodes, names, args[1:], *parallel)
		}
		// If none runs, the first one's error says why.
		name := names[max(0, slices.IndexFunc(names, nodes.Running))]
		if pool {
			inv.err.Linef("Opening a shell on %s.", name)
		}
		var in io.Reader = strings.NewReader("")
		if inv.in != nil {
			in = inv.in
		}
		return runOn(ctx, nodes, name, args[1:], in, inv.stdout, inv.stderr)
	})
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; a command with flags of its own goes after --, as in `strake ssh NODE -- ls -l`", err)
	})
	return command
}

// loginTargets leaves out a pool's skipped nodes, which the file asks to be left as they are.
func (inv *invocation) loginTargets(nodes cluster.Nodes, name string) (names []string, pool bool, err error) {
	named, pool, err := nodes.Named(name)
	for _, n := range named {
		if pool && n.Skipped() {
			inv.err.Warning(n.Name + " is left out, since it has `skip: true`")
		} else {
			names = append(names, n.Name)
		}
	}
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("every node of %s is skipped: name one of them", name)
	}
	return names, pool, err
}

func runOn(ctx context.Context, nodes cluster.Nodes, name string, command []string, in io.Reader, out, errOut io.Writer) error {
	conn, err := nodes.Login(ctx, name)
	if err != nil {
		return err
	}
	status, err := conn.Shell(ctx, command, in, out, errOut)
	if err == nil && status != 0 {
		return fmt.Errorf("%s: exit status %d", name, status)
	}
	return err
}

// onEach runs a command on every node, whatever becomes of it on the others.
func (inv *invocation) onEach(ctx context.Context, nodes cluster.Nodes, names, command []string, parallel int) error {
	input := &sharedInput{from: strings.NewReader("")}
	if inv.in != nil && !term.IsTerminal(int(inv.in.Fd())) {
		input.from = inv.in
	}
	var printing sync.Mutex
	var group errgroup.Group
	group.SetLimit(parallel)
	errs := make([]error, len(names))
	for i, name := range names {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			out := &prefixed{to: inv.out, prefix: name + ": ", printing: &printing}
			errOut := &prefixed{to: inv.err, prefix: name + ": ", printing: &printing}
			errs[i] = errors.Join(runOn(ctx, nodes, name, command, input.reader(), out, errOut), out.flush(), errOut.flush())
			return nil
		})
	}
	interrupted := group.Wait()
	return errors.Join(append(errs, interrupted)...)
}
