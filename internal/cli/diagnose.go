package cli

import "github.com/spf13/cobra"

func (inv *invocation) logsCommand() *cobra.Command { return &cobra.Command{Use: "logs"} }

func (inv *invocation) supportCommand() *cobra.Command { return &cobra.Command{Use: "support"} }
