package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cli/view"
	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/kube"
)

// verification is the JSON output of verify.
type verification struct {
	FormatVersion int     `json:"formatVersion"`
	OK            bool    `json:"ok"`
	Checks        []check `json:"checks"`
	Error         string  `json:"error,omitempty"`
}

type check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Error  string `json:"error,omitempty"`
}

func (inv *invocation) verifyCommand() *cobra.Command {
	command := &cobra.Command{Use: "verify", Short: "Prove pod traffic, Services, DNS, logs and exec with real pods", Args: cobra.NoArgs}
	format := outputFlag(command, "text", "json")
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		redact, result := inv.redactor.Redact, verification{FormatVersion: reportFormatVersion, Checks: []check{}}
		waiting := engine.Aside(func(note string) {
			if inv.err.Passing(view.OneLine(redact(note))); inv.verbose {
				inv.Note(note)
			}
		})
		err := inv.app().Open(cmd.Context(), func(c *cluster.Cluster) error {
			defer inv.err.Passing("")
			return c.Verify(cmd.Context(), waiting, func(done kube.Check) {
				result.Checks = append(result.Checks, check{Name: done.Name, OK: done.Err == nil, Detail: redact(done.Detail), Error: redact(errorText(done.Err))})
				if inv.err.Passing(""); format.value == "text" {
					inv.out.Wrapf(2, "%s %s: %s", inv.out.Mark(done.Err == nil), done.Name, redact(done.Detail))
				}
			})
		})
		if format.value == "text" {
			return err
		}
		result.OK, result.Error = err == nil, redact(errorText(err))
		return errors.Join(err, inv.print(toJSON(result)))
	}
	return command
}
