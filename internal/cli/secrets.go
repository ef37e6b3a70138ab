package cli

import "github.com/spf13/cobra"

func (inv *invocation) secretsCommand() *cobra.Command {
	rotate := &cobra.Command{Use: "rotate", Short: "Encrypt every Secret with a new key, and drop the old one", Args: cobra.NoArgs}
	inv.yesFlag(rotate)
	rotate.RunE = func(cmd *cobra.Command, _ []string) error { return inv.app().RotateSecrets(cmd.Context()) }
	return parent("secrets", "Look after the key that Secrets are encrypted with", rotate)
}
