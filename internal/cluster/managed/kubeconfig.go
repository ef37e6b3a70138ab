package managed

import (
	"errors"
	"fmt"

	"github.com/strake-k8s/strake/internal/cluster/model"
	"github.com/strake-k8s/strake/internal/config"
)

// refuseOnPlatform refuses what depends on the cluster's CA, which a platform keeps to itself.
func refuseOnPlatform(file *config.Cluster, request model.KubeconfigRequest) error {
	switch {
	case request.User != nil && file.Provider.EKS != nil:
		return errors.New("EKS signs no client certificates, so --user does not work there. Give the person's IAM role access under " +
			"provider.eks.principals, and run `strake kubeconfig --role ARN` or `--profile NAME`")
	case request.User != nil:
		return fmt.Errorf("the %s provider leaves logins to its platform, so --user does not work there. For a short-lived one, "+
			"make a ServiceAccount and run `kubectl create token NAME --duration 8h`", file.ProviderName)
	case request.Server != "":
		return fmt.Errorf("the %s provider leaves the API's address and certificate to its platform, so --server does not work there. "+
			"To use a tunnel of your own, run `kubectl config set-cluster` with --server and --tls-server-name", file.ProviderName)
	}
	return nil
}
