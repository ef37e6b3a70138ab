package upcloud

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
	"github.com/strake-k8s/strake/internal/secret"
)

// The prefixes of the variables that hold the operator's credentials and the cluster's own.
const (
	operatorVariables = "UPCLOUD_"
	clusterVariables  = "UPCLOUD_CLUSTER_"
)

// credentials are a token, or a user name and a password. A token wins.
type credentials struct{ token, username, password string }

func readCredentials(prefix string, redactor *secret.Redactor) credentials {
	c := credentials{token: os.Getenv(prefix + "TOKEN"), username: os.Getenv(prefix + "USERNAME"), password: os.Getenv(prefix + "PASSWORD")}
	redactor.Add(c.token)
	redactor.Add(c.password)
	return c
}

func (c credentials) complete() bool { return c.token != "" || c.username != "" && c.password != "" }

// secretData leaves out a password that the token makes needless.
func (c credentials) secretData() map[string]string {
	if c.token != "" {
		return map[string]string{"token": c.token}
	}
	return map[string]string{"username": c.username, "password": c.password}
}

// Controllers implements provider.Cloud.
func (u *upcloud) Controllers() provider.Controllers {
	c := provider.Controllers{Region: u.settings.Zone, LoadBalancerPlan: u.settings.LoadBalancerPlan}
	switch {
	case u.forCluster.complete():
		c.Credentials, c.OwnCredentials = u.forCluster.secretData(), true
	case u.operator.complete():
		c.Credentials = u.operator.secretData()
	}
	return c
}

// refuseHalfCredentials keeps a forgotten variable from handing the cluster the operator's credentials.
func (u *upcloud) refuseHalfCredentials() error {
	if u.forCluster == (credentials{}) || u.forCluster.complete() {
		return nil
	}
	return errors.New("only one of UPCLOUD_CLUSTER_USERNAME and UPCLOUD_CLUSTER_PASSWORD is set: set both, or UPCLOUD_CLUSTER_TOKEN")
}

// controllerWarnings say what follows from running UpCloud's controller and driver for nodes.
func (u *upcloud) controllerWarnings(nodes []config.Node) (warnings []string) {
	given := u.Cluster.EarlierBuiltins
	var added []string
	for _, b := range []config.Builtin{config.Storage, config.LoadBalancer} {
		if u.Cluster.Wants(b) && !given[b] {
			added = append(added, "kubernetes."+string(b))
		}
	}
	if len(added) > 0 && !u.forCluster.complete() {
		warnings = append(warnings, fmt.Sprintf("for %s, the cluster gets your own UpCloud credentials, in a Secret that its administrators "+
			"and control planes can read. To give it others, set UPCLOUD_CLUSTER_TOKEN", phrase(added)))
	}
	if !u.Cluster.Wants(config.Storage) {
		return warnings
	}
	for _, node := range nodes {
		if i := slices.IndexFunc(u.otherServers, func(s client.Server) bool { return s.Hostname == node.Name }); i >= 0 {
			warnings = append(warnings, fmt.Sprintf("the server %s is not this cluster's and has the host name %s. UpCloud's CSI driver finds a node "+
				"by that name alone, and may attach its volumes there: rename one of them", u.otherServers[i].UUID, node.Name))
		}
	}
	return warnings
}

// placement has the id, region and zone that UpCloud's controller would set. That sets no type, and keeps this one.
func (s *server) placement() provider.Placement {
	return provider.Placement{ProviderID: "upcloud:////" + s.UUID, Region: s.Zone, Zone: s.Zone, Type: s.Plan}
}
