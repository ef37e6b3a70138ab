package cli

import (
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

func (inv *invocation) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{Use: "kubeconfig", Short: "Print an administrator's kubeconfig", Args: cobra.NoArgs}
	merge := command.Flags().Bool("merge", false, "put it into your own kubeconfig instead")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if *merge {
			if err := checkKubeconfig(); err != nil {
				return err
			}
		}
		kubeconfig, name, err := inv.app().Kubeconfig(cmd.Context(), *as)
		if err != nil || !*merge {
			return inv.print(kubeconfig, err)
		}
		path, err := kube.Merge(kubeconfig)
		if err == nil {
			inv.out.Linef("%s has the context %s. To select it: kubectl config use-context %[2]s", path, name)
		}
		return err
	}
	return command
}

func identityFlags(command *cobra.Command) *provider.Identity {
	var as provider.Identity
	command.Flags().StringVar(&as.Profile, "profile", "", "on EKS, get tokens with this AWS `profile`")
	command.Flags().StringVar(&as.Role, "role", "", "on EKS, get tokens as the IAM role with this `ARN`")
	return &as
}

func (inv *invocation) tokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "token --cluster NAME", Short: "Print a token for an EKS cluster; its kubeconfig runs this", Args: cobra.NoArgs,
	}
	name := command.Flags().String("cluster", "", "the cluster's `name` in EKS")
	region := command.Flags().String("region", "", "its `region`")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		i := slices.IndexFunc(inv.providers, func(d provider.Definition) bool { return d.Token != nil })
		switch {
		case i < 0:
			return errors.New("this build has no provider that makes tokens")
		case *name == "":
			return errors.New("name the cluster with --cluster; `strake kubeconfig` writes the whole command")
		}
		return inv.print(inv.providers[i].Token(cmd.Context(), provider.TokenRequest{Cluster: *name, Region: *region, Identity: *as}))
	}
	return command
}
