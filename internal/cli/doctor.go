package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/config"
)

// diagnosis is the JSON output of doctor.
type diagnosis struct {
	FormatVersion int       `json:"formatVersion"`
	OK            bool      `json:"ok"`
	Findings      []finding `json:"findings"`
}

type finding struct {
	Subject string `json:"subject"`
	OK      bool   `json:"ok"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy,omitempty"`
}

func (inv *invocation) doctorCommand() *cobra.Command {
	command := &cobra.Command{Use: "doctor", Short: "Check that this computer has what the file needs", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		var file *config.Cluster
		if _, err := os.Stat(inv.file); err == nil || cmd.Flags().Changed("file") {
			if file, err = inv.app().Load(); err != nil {
				return err
			}
		}
		findings, err := inv.app().Doctor(cmd.Context(), file)
		if err != nil {
			return err
		}
		result := diagnosis{FormatVersion: reportFormatVersion, OK: true}
		for _, f := range findings {
			result.Findings = append(result.Findings, finding{Subject: f.Subject, OK: f.Remedy == "", Detail: f.Detail, Remedy: f.Remedy})
			result.OK = result.OK && f.Remedy == ""
		}
		if format.value == "json" {
			err = inv.print(toJSON(result))
		} else {
			inv.showFindings(result.Findings)
		}
		if err == nil && !result.OK {
			return errReported
		}
		return err
	}
	return command
}

func (inv *invocation) showFindings(findings []finding) {
	for _, f := range findings {
		inv.out.Wrapf(2, "%s %s: %s", inv.out.Mark(f.OK), f.Subject, f.Detail)
		if !f.OK {
			inv.out.Wrapf(4, "    %s", f.Remedy)
		}
	}
}
