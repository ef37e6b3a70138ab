package cli

import "github.com/spf13/cobra"

func (inv *invocation) rebootCommand() *cobra.Command { return &cobra.Command{Use: "reboot"} }
