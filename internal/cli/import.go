package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/formats"
	"github.com/strake-k8s/strake/internal/provider"
)

func (inv *invocation) importCommand() *cobra.Command {
	const short = "Print a cluster file for another tool's configuration"
	var (
		all    = formats.All()
		names  []string
		strict bool
	)
	long := short + ". It converts files offline, and adopts no running machine.\n"
	for _, format := range all {
		names = append(names, format.Name)
		long += fmt.Sprintf("\n    %-14s%s", format.Name, format.Takes)
	}
	command := &cobra.Command{
		Use: "import FORMAT PATH", Short: short, Long: long,
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return names, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 && !slices.Contains(names, args[0]) {
				return fmt.Errorf("%q is not a format: use %s", args[0], strings.Join(names, ", "))
			}
			if len(args) != 2 {
				return fmt.Errorf("name a format and a path: strake import %s PATH", strings.Join(names, "|"))
			}
			result, err := importer.Run(all[slices.Index(names, args[0])], args[1], provider.Rules(inv.providers))
			if err != nil {
				return err
			}
			for _, remark := range slices.Concat(result.Left, result.Guesses) {
				inv.err.Linef("%s", inv.redactor.Redact(remark.String()))
			}
			if strict && len(result.Left) > 0 {
				return fmt.Errorf("%d of %d fields cannot be imported; without --strict they are left out", result.Fields-result.Mapped, result.Fields)
			}
			inv.err.Linef("Imported %d of %d fields.", result.Mapped, result.Fields)
			return inv.print(result.File, nil)
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "fail if any field cannot be imported")
	return command
}
