package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/provider"
)

// listReport is the JSON of `strake list`.
type listReport struct {
	Clusters []provider.Listed `json:"clusters"`
}

func (inv *invocation) listCommand() *cobra.Command {
	command := &cobra.Command{Use: "list", Short: "List this computer's local clusters, and the folder of each", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = func(*cobra.Command, []string) error {
		report := listReport{Clusters: []provider.Listed{}}
		for _, definition := range inv.providers {
			if definition.List == nil {
				continue
			}
			clusters, err := definition.List()
			if err != nil {
				return err
			}
			report.Clusters = append(report.Clusters, clusters...)
		}
		if format.value == "json" {
			return inv.print(toJSON(report))
		}
		if len(report.Clusters) == 0 {
			inv.err.Linef("This computer has no local cluster.")
			return nil
		}
		rows := [][]string{{"NAME", "STATE", "RUNNING", "FOLDER"}}
		for _, c := range report.Clusters {
			rows = append(rows, []string{view.OneLine(c.Name), string(c.State), fmt.Sprintf("%d/%d", c.Running, c.Machines), showFolder(c)})
		}
		return inv.out.Table(rows)
	}
	return command
}

func showFolder(c provider.Listed) string {
	if c.Folder == "" {
		return "unknown"
	}
	if _, err := os.Stat(c.Folder); errors.Is(err, fs.ErrNotExist) {
		return view.OneLine(c.Folder) + " (gone)"
	}
	return view.OneLine(c.Folder)
}
