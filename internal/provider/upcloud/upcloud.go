// Package upcloud provides machines as servers on UpCloud.
package upcloud

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/cloudinit"
	"github.com/strake-k8s/strake/internal/provider/upcloud/client"
)

//go:embed starter.yaml
var starter string

// createsAtOnce bounds the servers in the making. UpCloud has a limit of its own, which it does not publish.
const createsAtOnce = 16

// pace holds the times that tests shorten.
type pace struct {
	// lag is the longest that a new object stays out of listings.
	lag time.Duration
	// backoff is the first pause before a failed call is repeated, and poll the first between two looks.
	backoff, poll time.Duration
	// capacity is how long a zone that is full is asked again, and limit how long anything else is waited for.
	capacity, limit time.Duration
}

// Definition returns the upcloud provider.
func Definition() provider.Definition {
	return definition(pace{
		lag: 10 * time.Second, backoff: 200 * time.Millisecond, poll: 100 * time.Millisecond,
		capacity: 15 * time.Second, limit: 25 * time.Minute,
	})
}

func definition(p pace) provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "upcloud",
			Honours: []config.Feature{
				config.FeatureImage, config.FeatureCPU, config.FeatureMemory, config.FeatureMachineType, config.FeatureRootDisk,
				config.FeatureCount, config.FeatureStopped, config.FeatureTags, config.FeatureUserData,
				config.FeatureDiskSize, config.FeatureDiskType, config.FeatureDiskEncrypted, config.FeatureDiskKeep,
				config.FeatureAccessAPI, config.FeatureAccessSSH, config.FeatureFirewall, config.FeatureLoadBalancers,
				config.FeatureBastion, config.FeatureHostKeys, config.FeatureKnownHosts,
			},
			Defaults: v1.Settings{Machine: v1.Machine{Type: "2xCPU-4GB"}},
			Complete: complete,
			Check:    check,
		},
		Starter:    starter,
		ListingLag: p.lag,
		Open:       func(env provider.Env) (provider.Provider, error) { return open(env, p), nil },
		UserData: func(_ provider.Env, node config.Node, boot provider.Boot) ([]byte, error) {
			return userData(node, boot, "")
		},
		Doctor: func(ctx context.Context, env provider.Env) []provider.Finding { return doctor(ctx, env, p) },
	}
}

type upcloud struct {
	provider.Env

	settings *v1.UpCloud
	pace     pace
	// services are the load balancers that the file asks for.
	services map[string]service
	// api is nil where the environment has no credentials.
	api      *client.Client
	creating *semaphore.Weighted
	// operator's credentials are those of api, and forCluster those that the environment has for the cluster's own use.
	operator, forCluster credentials

	// priceList names the zone's price list, once Observe has asked for it.
	priceList string

	// mu guards the observed objects, which steps add and remove.
	mu sync.Mutex
	observed

	// balancing lets one step at a time edit the load balancers.
	balancing sync.Mutex
	// labelling has a lock for each server, by UUID, under which its labels are read and written back. mu guards the map.
	labelling map[string]*sync.Mutex
}

var errNoCredentials = errors.New("there are no credentials for UpCloud: set UPCLOUD_TOKEN, or UPCLOUD_USERNAME and UPCLOUD_PASSWORD")

func open(env provider.Env, p pace) *upcloud {
	operator := readCredentials(operatorVariables, env.Redactor)
	return &upcloud{
		Env: env, settings: env.Cluster.Provider.UpCloud, pace: p, services: servicesOf(env.Cluster, env.Cluster.Nodes),
		api: connect(operator, p), creating: semaphore.NewWeighted(createsAtOnce), labelling: map[string]*sync.Mutex{},
		operator: operator, forCluster: readCredentials(clusterVariables, env.Redactor),
	}
}

func connect(c credentials, p pace) *client.Client {
	if !c.complete() {
		return nil
	}
	return client.New(client.Options{
		URL:      cmp.Or(os.Getenv("UPCLOUD_API_URL"), "https://api.upcloud.com"),
		Username: c.username, Password: c.password, Token: c.token, Backoff: p.backoff,
	})
}

func doctor(ctx context.Context, env provider.Env, p pace) []provider.Finding {
	// Without a cluster file there is no account to check.
	if env.Cluster == nil {
		return nil
	}
	finding := provider.Finding{Subject: "UpCloud's API"}
	if api := connect(readCredentials(operatorVariables, env.Redactor), p); api == nil {
		finding.Detail, finding.Remedy = "no credentials", "set UPCLOUD_TOKEN, or UPCLOUD_USERNAME and UPCLOUD_PASSWORD"
	} else if account, err := api.Account(ctx); err != nil {
		finding.Detail, finding.Remedy = err.Error(), cmp.Or(advice(err), "check the network path from this computer to the API")
	} else {
		finding.Detail = "logged in as " + account.Username
	}
	return []provider.Finding{finding}
}

func userData(node config.Node, boot provider.Boot, token string) ([]byte, error) {
	return cloudinit.UserData(cloudinit.Config{
		User: node.SSH.User, AuthorizedKeys: []string{boot.AuthorizedKey}, HostKey: boot.HostKey(token), Own: node.UserData,
		BootCommands: bootCommands(node),
	})
}

func (*upcloud) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}
