// Package eks is the provider for Amazon EKS. It calls AWS's APIs itself, and needs neither kubectl nor the AWS CLI.
package eks

import (
	"context"
	_ "embed"
	"sync"
	"sync/atomic"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/eventbridge"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
	"github.com/strake-k8s/strake/internal/state"
)

//go:embed starter.yaml
var starter string

// Definition returns the provider.
func Definition() provider.Definition { return Timed(aws.RealTiming()) }

// Timed returns the provider for a cloud that is not as slow as AWS.
func Timed(timing aws.Timing) provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "eks", Managed: true,
			Honours: []config.Feature{
				config.FeatureCount, config.FeatureScale, config.FeatureAccessAPI, config.FeatureAccessSSH, config.FeatureFirewall,
				config.FeatureTags, config.FeatureUserData, config.FeatureMachineType, config.FeatureArch, config.FeatureRootDisk,
				config.FeatureSpot, config.FeatureEKS,
			},
			Allows:   []string{"network.cidr", "kubernetes.drain", "maxUnavailable", "kubernetes.storage", "kubernetes.metrics", "kubernetes.loadBalancer"},
			Complete: complete, Check: check,
		},
		Starter:     starter,
		ListingLag:  timing.Lag,
		OpenManaged: func(env provider.Env) (provider.Managed, error) { return open(env, timing) },
		UserData:    renderUserData,
		Renderers:   map[string]func(provider.Env) ([]byte, error){"karpenter": renderKarpenter},
		Token:       execCredential,
		Doctor:      doctor,
	}
}

// cloud is one cluster's resources in AWS.
type cloud struct {
	file

	store   *state.Store
	session *aws.Session
	// admin acts as the creation role, if the file has one.
	admin   sdk.Config
	api     *eks.Client
	scaling *autoscaling.Client
	queues  *sqs.Client
	events  *eventbridge.Client
	ssm     *ssm.Client
	net     *vpc.Network
	roles   *role.Set

	// inFile is the part of theirs that the file's add-ons declare. It is read late, once their downloads are there.
	inFile func() theirs

	account string
	seen    *observed

	// live is the cluster as it was last seen, and made, under mu, has a template for each pool whose step has changed it.
	live atomic.Pointer[types.Cluster]
	mu   sync.Mutex
	made map[string]template
}

func (f file) options() aws.Options {
	return aws.Options{Region: f.eks.Region, Profile: f.eks.Profile, Proxy: f.eks.Proxy}
}

func open(env provider.Env, timing aws.Timing) (*cloud, error) {
	f := fileOf(env.Cluster)
	f.identity = env.Owner
	options := f.options()
	options.Redactor, options.Timing = env.Redactor, timing
	session, err := aws.Open(context.Background(), options)
	if err != nil {
		return nil, err
	}
	admin := session.Config
	if f.eks.CreationRole != "" {
		admin = aws.Assume(admin, f.eks.CreationRole, env.Redactor)
	}
	var existing *vpc.Existing
	if f.eks.VPC != nil {
		existing = &vpc.Existing{ID: f.eks.VPC.ID}
	}
	return &cloud{
		file: f, store: env.State, session: session, admin: admin, api: eks.NewFromConfig(admin),
		scaling: autoscaling.NewFromConfig(session.Config), queues: sqs.NewFromConfig(session.Config),
		events: eventbridge.NewFromConfig(session.Config), ssm: ssm.NewFromConfig(session.Config),
		net: vpc.New(session, f.owner(), existing), roles: role.New(session, f.owner()), seen: &observed{},
		inFile: sync.OnceValue(func() theirs { return f.declared(env.CacheDir) }), made: map[string]template{},
	}, nil
}

// ownedTag is how Kubernetes' controllers know what is the cluster's.
func (f file) ownedTag() string { return "kubernetes.io/cluster/" + f.Name }

// resourceName names an object among all of a region's. A cluster's name holds no underscore.
func (f file) resourceName(name string) string { return "strake_" + f.Name + "_" + name }

// shortName is resourceName with at most 40 characters before name, for services that allow few.
func (f file) shortName(name string) string {
	if len(f.Name) <= 32 {
		return f.resourceName(name)
	}
	return "strake_" + f.Name[:24] + aws.Hash(8, f.Name) + "_" + name
}

// arn returns that of an object in the cluster's account and region.
func (c *cloud) arn(service, resource string) string {
	return "arn:" + aws.Partition(c.eks.Region) + ":" + service + ":" + c.eks.Region + ":" + c.account + ":" + resource
}

func (c *cloud) iamARN(resource string) string {
	return "arn:" + aws.Partition(c.eks.Region) + ":iam::" + c.account + ":" + resource
}
