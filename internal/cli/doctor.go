package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/config"
)

func (inv *invocation) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Check that this computer has what the file needs", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var file *config.Cluster
			if _, err := os.Stat(inv.file); err == nil || cmd.Flags().Changed("file") {
				if file, err = inv.app().Load(); err != nil {
					return err
				}
			}
			findings, err := inv.app().Doctor(cmd.Context(), file)
			for _, finding := range findings {
				inv.out.Linef("%s %s: %s", inv.out.Mark(finding.Remedy == ""), finding.Subject, finding.Detail)
				if finding.Remedy != "" {
					inv.out.Linef("    %s", finding.Remedy)
					err = errReported
				}
			}
			return err
		},
	}
}
