// Package ec2 is the provider of machines on Amazon EC2.
package ec2

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"net"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
	"github.com/strake-k8s/strake/internal/provider/cloudinit"
	"github.com/strake-k8s/strake/internal/state"
)

//go:embed starter.yaml
var starter string

// Definition returns the provider.
func Definition() provider.Definition { return WithTiming(aws.RealTiming()) }

// WithTiming returns the provider for a cloud that is quicker than AWS.
func WithTiming(timing aws.Timing) provider.Definition {
	return provider.Definition{
		Rules: config.Rules{
			Name: "ec2",
			Honours: []config.Feature{
				config.FeatureImage, config.FeatureCPU, config.FeatureMemory, config.FeatureCount, config.FeaturePrivateAddress,
				config.FeatureDiskSize, config.FeatureSSHPort, config.FeatureHostKeys, config.FeatureKnownHosts, config.FeatureBastion,
				config.FeatureInstallerUser, config.FeatureStopped, config.FeatureAccessAPI, config.FeatureAccessSSH,
				config.FeatureLoadBalancers, config.FeatureFirewall, config.FeatureTags, config.FeatureUserData, config.FeatureMachineType,
				config.FeatureArch, config.FeatureRootDisk, config.FeatureSpot, config.FeatureDiskType, config.FeatureDiskEncrypted,
				config.FeatureDiskKeep, config.FeatureDiskEC2, config.FeatureEC2,
			},
			// The images' default accounts differ, and Debian's admin is the name of a group on Ubuntu.
			Defaults: v1.Settings{SSH: v1.SSH{User: "strake"}},
			Complete: complete,
			Check:    check,
		},
		Starter:    starter,
		ListingLag: timing.Lag,
		Open:       func(env provider.Env) (provider.Provider, error) { return open(env, timing) },
		UserData: func(env provider.Env, node config.Node, boot provider.Boot) ([]byte, error) {
			return userData(env.Cluster, node, boot.AuthorizedKey, boot.HostKey(""))
		},
		Doctor: func(ctx context.Context, env provider.Env) []provider.Finding { return doctor(ctx, env, timing) },
	}
}

// cloud is one cluster on EC2.
type cloud struct {
	file     *config.Cluster
	settings *v1.EC2
	store    *state.Store
	session  *aws.Session
	owner    aws.Owner
	network  *vpc.Network
	roles    *role.Set

	// Observe sets these. Plans and steps only read them.
	seen *observed
	// wants has what was chosen for each node of the file.
	wants map[string]*want

	// mu guards what steps share: the spare interfaces and the target groups in seen, and registering.
	mu      sync.Mutex
	batches func() map[string]*batch

	describing                               *batcher[types.Instance]
	starting, stopping, terminating, marking *batcher[struct{}]
	// registering has a batcher for each target group.
	registering map[string]*batcher[struct{}]
}

func connect(ctx context.Context, env provider.Env, timing aws.Timing) (*aws.Session, error) {
	settings := env.Cluster.Provider.EC2
	return aws.Open(ctx, aws.Options{
		Region: settings.Region, Profile: settings.Profile, Role: settings.Role, Redactor: env.Redactor, Timing: timing,
	})
}

func open(env provider.Env, timing aws.Timing) (*cloud, error) {
	session, err := connect(context.Background(), env, timing)
	if err != nil {
		return nil, err
	}
	c := &cloud{
		file: env.Cluster, settings: env.Cluster.Provider.EC2, store: env.State, session: session, seen: &observed{},
		owner: aws.Owner{Cluster: env.Cluster.Name, Common: env.Cluster.Defaults.Tags, Identity: env.Owner}, registering: map[string]*batcher[struct{}]{},
	}
	var existing *vpc.Existing
	if given := c.settings.VPC; given != nil {
		existing = &vpc.Existing{ID: given.ID, Name: given.Name}
	}
	c.network, c.roles = vpc.New(session, c.owner, existing), role.New(session, c.owner)
	c.makeBatchers()
	return c, nil
}

func (*cloud) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, address)
}

// outputs is what `strake status` shows.
type outputs struct {
	Region         string            `json:"region"`
	VPC            string            `json:"vpc,omitempty"`
	Subnets        map[string]string `json:"subnets,omitempty"`
	SecurityGroups map[string]string `json:"securityGroups,omitempty"`
	LoadBalancers  map[string]string `json:"loadBalancers,omitempty"`
	Instances      map[string]string `json:"instances,omitempty"`
}

func (c *cloud) outputs() (json.RawMessage, error) {
	out := outputs{
		Region: c.settings.Region, VPC: c.network.ID(vpc.Address), Subnets: map[string]string{},
		SecurityGroups: map[string]string{}, LoadBalancers: map[string]string{}, Instances: map[string]string{},
	}
	for _, address := range c.network.Addresses() {
		switch {
		case address.Kind() == "subnet":
			out.Subnets[address.Name()] = c.network.ID(address)
		case address == vpc.GroupAddress(address.Name()):
			out.SecurityGroups[address.Name()] = c.network.ID(address)
		}
	}
	for address, balancer := range c.seen.balancers {
		out.LoadBalancers[address.Name()] = balancer.endpoint()
	}
	for _, m := range c.seen.machines {
		out.Instances[m.node] = m.id()
	}
	return json.Marshal(out)
}

// userDataLimit is EC2's, before base64.
const userDataLimit = 16 << 10

func userData(file *config.Cluster, node config.Node, authorizedKey string, hostKey []byte) ([]byte, error) {
	return cloudinit.UserData(cloudinit.Config{
		User: node.SSH.User, Installer: node.SSH.InstallerUser, AuthorizedKeys: []string{authorizedKey}, HostKey: hostKey,
		Own: node.UserData, Hotplug: file.Provider.EC2.PrivateNetwork != nil, Limit: userDataLimit, Gzip: true,
	})
}

func doctor(ctx context.Context, env provider.Env, timing aws.Timing) []provider.Finding {
	if env.Cluster == nil {
		return nil
	}
	identity := provider.Finding{Subject: "AWS credentials"}
	session, err := connect(ctx, env, timing)
	if err == nil {
		_, identity.Detail, err = session.Caller(ctx)
	}
	if err != nil {
		identity.Detail, identity.Remedy = err.Error(), "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
		return []provider.Finding{identity}
	}
	reading := provider.Finding{Subject: "EC2 in " + session.Region(), Detail: "the cluster's network can be read"}
	c, err := open(env, timing)
	if err == nil {
		err = c.network.Observe(ctx)
	}
	if err != nil {
		reading.Detail, reading.Remedy = err.Error(), "check provider.ec2, and that the credentials have the policy in docs/ec2.md"
	}
	return []provider.Finding{identity, reading}
}

func is(flag *bool) bool { return flag != nil && *flag }

func isNot(flag *bool) bool { return flag != nil && !*flag }

func field(path, from, to string) engine.Field { return engine.Field{Path: path, From: from, To: to} }

func volumeType(given string) types.VolumeType { return types.VolumeType(cmp.Or(given, "gp3")) }

// gib rounds a size up to EBS's unit.
func gib(size v1.Quantity) int32 { return int32(min((size.Value()+1<<30-1)>>30, 1<<30)) }

// optional leaves a zero out of a request.
func optional[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}
