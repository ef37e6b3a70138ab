package cli

import "github.com/spf13/cobra"

func (inv *invocation) secretsCommand() *cobra.Command { return &cobra.Command{Use: "secrets"} }
