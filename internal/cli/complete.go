package cli

import (
	"context"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
)

// completeFlags makes the shell complete flag values instead of file names, for a command and its subcommands.
func (inv *invocation) completeFlags(command *cobra.Command) {
	for _, child := range command.Commands() {
		inv.completeFlags(child)
	}
	// Registering fails only for a flag that the command does not have.
	_ = command.RegisterFlagCompletionFunc("replace", inv.completeNode)
	for _, name := range []string{"output", "until"} {
		if flag := command.Flags().Lookup(name); flag != nil {
			if words, ok := flag.Value.(*choice); ok {
				offer(command, name, words.allowed...)
			}
		}
	}
}

func offer(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// completeNode reads the state too, since nodes keep their names after `state mv`.
func (inv *invocation) completeNode(command *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	// A file with mistakes offers no names.
	_ = inv.offline(func(_ context.Context, c *cluster.Cluster, _ []string) error {
		if slices.Contains([]string{"user-data", "ssh", "load", "support"}, command.Name()) || c.File.Managed {
			names = slices.Sorted(maps.Keys(c.File.Pools))
		}
		// A platform names its own nodes.
		for _, node := range c.File.Nodes {
			if !c.File.Managed {
				names = append(names, node.Name)
			}
		}
		return nil
	})(command, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (inv *invocation) completeNodeArgument(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return inv.completeNode(command, args, typed)
}
