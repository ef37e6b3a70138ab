package cli

import "github.com/spf13/cobra"

func (inv *invocation) etcdCommand() *cobra.Command { return &cobra.Command{Use: "etcd"} }
