package cli

import "github.com/spf13/cobra"

// completeFlags has the shell offer the values of the flags of a command, and of those below it, in place of files.
func (a *app) completeFlags(command *cobra.Command) {
	for _, child := range command.Commands() {
		a.completeFlags(child)
	}
	// Registering fails only for a flag that the command does not have.
	_ = command.RegisterFlagCompletionFunc("replace", a.completeNode)
	for _, name := range []string{"output", "until"} {
		if flag := command.Flags().Lookup(name); flag != nil {
			if words, ok := flag.Value.(*choice); ok {
				_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words.allowed, cobra.ShellCompDirectiveNoFileComp))
			}
		}
	}
}

func (a *app) completeNode(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if file, err := a.load(); err == nil {
		for _, node := range file.Nodes {
			names = append(names, node.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeNodeArgument(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return a.completeNode(command, args, typed)
}
