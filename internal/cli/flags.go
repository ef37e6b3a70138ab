package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// takesManyFiles is the annotation of a command that works on each -f.
const takesManyFiles = "takes-many-files"

// recorded wraps a single-value flag and remembers every value given, since pflag silently keeps only the last.
type recorded struct {
	pflag.Value

	given []string
}

func (r *recorded) Set(value string) error {
	r.given = append(r.given, value)
	return r.Value.Set(value)
}

func recordFlags(command *cobra.Command) {
	for _, child := range command.Commands() {
		recordFlags(child)
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		_, list := flag.Value.(pflag.SliceValue)
		if _, done := flag.Value.(*recorded); !list && !done {
			flag.Value = &recorded{Value: flag.Value}
		}
	})
}

// refuseRepeatedFlags fails a command that would drop one of the values that it was given. Set cannot do so, since
// completion parses a line twice.
func (inv *invocation) refuseRepeatedFlags(root *cobra.Command) {
	file := root.PersistentFlags().Lookup("file")
	inv.files = &recorded{Value: file.Value}
	file.Value = inv.files
	recordFlags(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		if _, many := cmd.Annotations[takesManyFiles]; len(inv.files.given) > 1 && !many {
			return fmt.Errorf("-f is given more than once, and `%s` works on one file: run it for each", cmd.CommandPath())
		}
		cmd.Flags().Visit(func(flag *pflag.Flag) {
			if r, ok := flag.Value.(*recorded); ok && r != inv.files {
				if values := slices.Compact(slices.Clone(r.given)); len(values) > 1 {
					err = fmt.Errorf("--%s takes one value, and is given both %q and %q", flag.Name, values[0], values[1])
				}
			}
		})
		return err
	}
}
