package cli

import (
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/strake-k8s/strake/internal/cluster"
	"github.com/strake-k8s/strake/internal/kube"
	"github.com/strake-k8s/strake/internal/provider"
)

func (inv *invocation) kubeconfigCommand() *cobra.Command {
	command := &cobra.Command{Use: "kubeconfig", Short: "Print an administrator's kubeconfig, or a person's", Args: cobra.NoArgs}
	flags := command.Flags()
	merge := flags.Bool("merge", false, "put it into your own kubeconfig instead")
	server := flags.String("server", "", "reach the API at this `URL`, such as that of your own load balancer")
	var user kube.User
	flags.StringVar(&user.Name, "user", "", "make a short-lived login with this `name`, and no rights until RBAC gives them")
	flags.StringArrayVar(&user.Groups, "group", nil, "with --user, a `group` of that user; may be repeated")
	flags.DurationVar(&user.TTL, "ttl", 8*time.Hour, "with --user, how long the login lasts, from 10m to 720h")
	as := identityFlags(command)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		request := cluster.KubeconfigRequest{As: *as, Server: *server}
		// An empty name, as from an unset variable, must not yield the administrator's.
		if flags.Changed("user") {
			request.User = &user
		} else if flags.Changed("group") || flags.Changed("ttl") {
			return errors.New("--group and --ttl are for a personal login: give --user too")
		}
		if *merge {
			if err := checkKubeconfig(); err != nil {
				return err
			}
		}
		kubeconfig, err := inv.app().Kubeconfig(cmd.Context(), request)
		if err != nil {
			return err
		}
		if request.User != nil {
			inv.explainLogin(user.Name, kubeconfig.Ends)
		}
		if !*merge {
			return inv.print(kubeconfig.Data, nil)
		}
		path, err := kube.MergeMarked(kubeconfig.Data, kubeconfig.ClusterID)
		if err == nil {
			inv.out.Wrapf(2, "%s has the context %s. To select it: `kubectl config use-context %[2]s`", path, kubeconfig.Context)
		}
		return err
	}
	return command
}

func (inv *invocation) explainLogin(name string, ends time.Time) {
	inv.err.Linef("The login of %s ends at %s, and cannot be revoked before then.", name, ends.UTC().Format(time.RFC3339))
	inv.err.Linef("It has no rights until RBAC gives them, as with:")
	inv.err.Linef("  kubectl create rolebinding %s-edit --clusterrole edit --user %[1]s --namespace default", name)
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
