package eks

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// modes are EKS's names for v1.EKSAuthentication's options, in the same order.
var modes = []types.AuthenticationMode{
	types.AuthenticationModeConfigMap, types.AuthenticationModeApiAndConfigMap, types.AuthenticationModeApi,
}

func (f file) mode() int {
	return slices.Index(f.authentication().Options(), string(f.authentication()))
}

func modeOf(cluster *types.Cluster) int {
	if cluster.AccessConfig == nil {
		return 0
	}
	return max(slices.Index(modes, cluster.AccessConfig.AuthenticationMode), 0)
}

func secretsKeyOf(cluster *types.Cluster) string {
	for _, config := range cluster.EncryptionConfig {
		if config.Provider != nil && config.Provider.KeyArn != nil {
			return *config.Provider.KeyArn
		}
	}
	return ""
}

// secretsKeyFor returns the key that a cluster should have. EKS keeps only the key behind an alias, so any key fits one.
func (f file) secretsKeyFor(cluster *types.Cluster) string {
	if strings.Contains(f.eks.SecretsKey, ":alias/") {
		return cmp.Or(secretsKeyOf(cluster), f.eks.SecretsKey)
	}
	return f.eks.SecretsKey
}

func (f file) ipFamily() types.IpFamily {
	if f.eks.VPCCNI.IPv6 {
		return types.IpFamilyIpv6
	}
	return types.IpFamilyIpv4
}

func (f file) clusterAddress() engine.Address { return engine.At("cluster", f.Name) }

func (p *planner) cluster() {
	r := engine.Resource{
		Address: p.clusterAddress(), Up: p.upCluster, Down: p.deleteCluster,
		Needs: slices.Concat(p.subnetAddresses(), []engine.Address{role.Address(clusterRole), vpc.GroupAddress(clusterGroup)}),
	}
	seen := p.seen.cluster
	if seen == nil {
		if !p.Destroy {
			p.warnOfExamples()
			r.Diff = creating(p.newClusterFields())
			p.add(r)
		}
		return
	}
	r.Identity = fmt.Sprint(sdk.ToString(seen.Arn), " ", sdk.ToTime(seen.CreatedAt).Unix())
	if p.Destroy {
		if sdk.ToBool(seen.DeletionProtection) {
			p.refuse("the cluster has deletion protection: set provider.eks.deletionProtection to false and apply that first")
		}
		r.Diff = engine.Diff{Action: engine.Delete, Reason: p.unwanted(), Destructive: true}
		p.add(r)
		return
	}
	p.checkClusterChange(seen)
	r.Diff = updating(fieldsOf(p.clusterChanges(), seen))
	if sdk.ToString(seen.Version) != p.Kubernetes.Version {
		r.Reason = "the version changed"
	}
	if seen.Status != types.ClusterStatusActive {
		r.Diff = unfinished(r.Diff, seen.Status)
	}
	p.add(r)
}

// checkClusterChange refuses what EKS cannot change.
func (p *planner) checkClusterChange(seen *types.Cluster) {
	fixed := func(what, from, to string) {
		if from != to {
			p.refuse("%s cannot change on an EKS cluster: it is %s, and the file asks for %s. Put it back, or destroy the cluster and make it anew",
				what, cmp.Or(from, "not set"), cmp.Or(to, "none"))
		}
	}
	if seen.Status == types.ClusterStatusDeleting || seen.Status == types.ClusterStatusFailed {
		p.refuse("EKS has the cluster as %s: run `strake destroy`, then apply again", seen.Status)
		return
	}
	fixed("the cluster's role", sdk.ToString(seen.RoleArn), p.clusterRoleARN())
	if network := seen.KubernetesNetworkConfig; network != nil {
		fixed("the IP family", string(cmp.Or(network.IpFamily, types.IpFamilyIpv4)), string(p.ipFamily()))
		fixed("kubernetes.serviceCIDR", sdk.ToString(network.ServiceIpv4Cidr), cmp.Or(p.Kubernetes.ServiceCIDR, sdk.ToString(network.ServiceIpv4Cidr)))
	}
	if key := secretsKeyOf(seen); key != "" {
		want := p.secretsKeyFor(seen)
		fixed("provider.eks.secretsKey", key, want)
		if want != p.eks.SecretsKey {
			p.warn("the cluster keeps the key %s, whichever the alias names now: put that in provider.eks.secretsKey", key)
		}
	}
	switch mode := modeOf(seen); {
	case mode > p.mode():
		fixed("provider.eks.authentication", p.authentication().Options()[mode], string(p.authentication()))
	case mode == p.mode() || p.authentication() != v1.EKSAuthAPI:
	case mode == 0 && len(p.principals()) > 0:
		p.refuse("the people and nodes in aws-auth would be shut out until they have access entries: apply provider.eks.authentication: both first")
	default:
		p.warn("aws-auth stops counting for good: whoever has only a row there loses access")
	}
	p.checkNetworkChange(seen, fixed)

	from, to := sdk.ToString(seen.Version), p.Kubernetes.Version
	switch step := minor(to) - minor(from); {
	case step < 0:
		p.refuse("the cluster runs Kubernetes %s, and cannot go back to %s: set kubernetes.version to %s", from, to, from)
	case step > 1:
		p.refuse("the cluster runs Kubernetes %s, and EKS upgrades one minor version at a time: apply 1.%d first", from, minor(from)+1)
	case step == 1:
		for _, g := range p.seen.groups {
			if g.managed != nil && g.managed.AmiType != types.AMITypesCustom && minor(sdk.ToString(g.managed.Version)) < minor(from) {
				p.refuse("pool %s still runs Kubernetes %s, and EKS upgrades no cluster ahead of its managed groups: bring the pool to %s first",
					g.pool, sdk.ToString(g.managed.Version), from)
			}
		}
	}
}

func (c *cloud) logging() *types.Logging {
	on, off := types.LogSetup{Enabled: new(true)}, types.LogSetup{Enabled: new(false)}
	for _, name := range v1.EKSLog("").Options() {
		if slices.Contains(c.eks.Logs, v1.EKSLog(name)) {
			on.Types = append(on.Types, types.LogType(name))
		} else {
			off.Types = append(off.Types, types.LogType(name))
		}
	}
	return &types.Logging{ClusterLogging: slices.DeleteFunc([]types.LogSetup{on, off}, func(s types.LogSetup) bool { return s.Types == nil })}
}

func logsOf(cluster *types.Cluster) []string {
	var logs []string
	for _, setup := range cmp.Or(cluster.Logging, &types.Logging{}).ClusterLogging {
		if sdk.ToBool(setup.Enabled) {
			logs = append(logs, texts(setup.Types)...)
		}
	}
	return logs
}

func (c *cloud) endpoints() *types.VpcConfigRequest {
	public, _ := c.apiSources()
	return &types.VpcConfigRequest{
		EndpointPublicAccess: new(orTrue(c.eks.Endpoint.Public)), EndpointPrivateAccess: new(orTrue(c.eks.Endpoint.Private)),
		PublicAccessCidrs: public,
	}
}

func (c *cloud) encryption() []types.EncryptionConfig {
	if c.eks.SecretsKey == "" {
		return nil
	}
	return []types.EncryptionConfig{{Resources: []string{"secrets"}, Provider: &types.Provider{KeyArn: &c.eks.SecretsKey}}}
}

// configure is a change through UpdateClusterConfig, which takes one kind at a time.
func (c *cloud) configure(in eks.UpdateClusterConfigInput, fields func(*types.Cluster) []engine.Field) change[types.Cluster] {
	return change[types.Cluster]{fields, func(ctx context.Context, _ *types.Cluster) (*types.Update, error) {
		in := in // The SDK writes a token into its input.
		in.Name = &c.Name
		out, err := c.api.UpdateClusterConfig(ctx, &in)
		return cmp.Or(out, &eks.UpdateClusterConfigOutput{}).Update, err
	}}
}

func (p *planner) clusterChanges() []change[types.Cluster] {
	endpoints := p.endpoints()
	placement := &types.VpcConfigRequest{SubnetIds: p.controlPlaneSubnets(), SecurityGroupIds: []string{p.clusterGroupID()}}
	changes := []change[types.Cluster]{
		retag(p.cloud, p.tags(p.clusterAddress(), p.eks.ClusterTags), func(k *types.Cluster) (*string, aws.Tags) { return k.Arn, k.Tags }),
		p.configure(eks.UpdateClusterConfigInput{DeletionProtection: &p.eks.DeletionProtection}, func(k *types.Cluster) []engine.Field {
			return engine.Differ("deletionProtection", sdk.ToBool(k.DeletionProtection), p.eks.DeletionProtection)
		}),
		p.configure(eks.UpdateClusterConfigInput{ResourcesVpcConfig: endpoints}, func(k *types.Cluster) []engine.Field {
			have := k.ResourcesVpcConfig
			fields := slices.Concat(engine.Differ("endpoint.public", have.EndpointPublicAccess, *endpoints.EndpointPublicAccess),
				engine.Differ("endpoint.private", have.EndpointPrivateAccess, *endpoints.EndpointPrivateAccess))
			if *endpoints.EndpointPublicAccess {
				fields = append(fields, engine.DifferSets("access.api", have.PublicAccessCidrs, endpoints.PublicAccessCidrs)...)
			}
			return fields
		}),
		p.configure(eks.UpdateClusterConfigInput{ResourcesVpcConfig: placement}, func(k *types.Cluster) []engine.Field {
			return slices.Concat(engine.DifferSets("subnets", k.ResourcesVpcConfig.SubnetIds, placement.SubnetIds),
				engine.DifferSets("securityGroups", k.ResourcesVpcConfig.SecurityGroupIds, placement.SecurityGroupIds))
		}),
		p.configure(eks.UpdateClusterConfigInput{Logging: p.logging()}, func(k *types.Cluster) []engine.Field {
			return engine.DifferSets("logs", logsOf(k), texts(p.eks.Logs))
		}),
	}
	names := p.authentication().Options()
	for mode := 1; mode <= p.mode(); mode++ {
		in := eks.UpdateClusterConfigInput{AccessConfig: &types.UpdateAccessConfigRequest{AuthenticationMode: modes[mode]}}
		changes = append(changes, p.configure(in, func(k *types.Cluster) []engine.Field {
			if modeOf(k) >= mode {
				return nil
			}
			return engine.Differ("authentication", names[mode-1], names[mode])
		}))
	}
	return append(changes, change[types.Cluster]{
		func(k *types.Cluster) []engine.Field {
			return engine.Differ("secretsKey", secretsKeyOf(k), p.secretsKeyFor(k))
		},
		func(ctx context.Context, _ *types.Cluster) (*types.Update, error) {
			out, err := p.api.AssociateEncryptionConfig(ctx, &eks.AssociateEncryptionConfigInput{ClusterName: &p.Name, EncryptionConfig: p.encryption()})
			return cmp.Or(out, &eks.AssociateEncryptionConfigOutput{}).Update, err
		},
	}, change[types.Cluster]{
		func(k *types.Cluster) []engine.Field {
			return engine.Differ("version", sdk.ToString(k.Version), p.Kubernetes.Version)
		},
		func(ctx context.Context, _ *types.Cluster) (*types.Update, error) {
			out, err := p.api.UpdateClusterVersion(ctx, &eks.UpdateClusterVersionInput{Name: &p.Name, Version: &p.Kubernetes.Version})
			return cmp.Or(out, &eks.UpdateClusterVersionOutput{}).Update, err
		},
	})
}

func (p *planner) upCluster(ctx context.Context, step *engine.Step) error {
	if step.Action == engine.Update {
		return converge(ctx, p.cloud, step, eks.DescribeUpdateInput{Name: &p.Name}, p.idleCluster, p.clusterChanges())
	}
	network := p.endpoints()
	network.SubnetIds, network.SecurityGroupIds = p.controlPlaneSubnets(), []string{p.clusterGroupID()}
	in := &eks.CreateClusterInput{
		Name: &p.Name, Version: &p.Kubernetes.Version, RoleArn: new(p.clusterRoleARN()), ResourcesVpcConfig: network,
		Logging: p.logging(), EncryptionConfig: p.encryption(), DeletionProtection: &p.eks.DeletionProtection,
		AccessConfig: &types.CreateAccessConfigRequest{AuthenticationMode: modes[p.mode()], BootstrapClusterCreatorAdminPermissions: new(true)},
		KubernetesNetworkConfig: &types.KubernetesNetworkConfigRequest{
			IpFamily: p.ipFamily(), ServiceIpv4Cidr: optional(p.Kubernetes.ServiceCIDR),
		},
		// The managed add-ons take the place of the copies that EKS would install and never upgrade.
		BootstrapSelfManagedAddons: new(false),
		ClientRequestToken:         requestToken(step), Tags: p.tags(step.Address, p.eks.ClusterTags).WithToken(step),
	}
	err := p.retry(ctx, step, func(ctx context.Context) error {
		return aws.Ignore(aws.Failed(p.api.CreateCluster(ctx, in)), inUse)
	})
	if err != nil {
		return err
	}
	return p.await(ctx, step, workTimeout, func(ctx context.Context) error {
		_, err := p.idleCluster(ctx)
		return unlisted(err)
	})
}

// requestToken is long enough for EKS, which wants 33 characters.
func requestToken(step *engine.Step) *string { return new("strake-" + step.Token) }

// unlisted marks that an object which was just made cannot be found yet.
func unlisted(err error) error {
	if aws.Is(err, notFound) {
		return pending{err}
	}
	return err
}

// idleCluster returns the cluster once it is ACTIVE, and keeps it for the steps that follow.
func (c *cloud) idleCluster(ctx context.Context) (*types.Cluster, error) {
	out, err := c.api.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.Name})
	if err != nil {
		return nil, err
	}
	if err := c.mustOwn("the EKS cluster "+c.Name, out.Cluster.Tags); err != nil {
		return nil, err
	}
	switch cluster := out.Cluster; cluster.Status {
	case types.ClusterStatusActive:
		c.live.Store(cluster)
		return cluster, nil
	case types.ClusterStatusFailed, types.ClusterStatusDeleting:
		return nil, fmt.Errorf("EKS has the cluster as %s: run `strake destroy`, then apply again", cluster.Status)
	default:
		return nil, notYet("the control plane is %s", cluster.Status)
	}
}

func (c *cloud) deleteCluster(ctx context.Context, step *engine.Step) error {
	return c.until(ctx, step, workTimeout, func(ctx context.Context) error {
		out, err := c.api.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.Name})
		if err == nil {
			err = c.mustOwn("the EKS cluster "+c.Name, out.Cluster.Tags)
		}
		if err == nil && out.Cluster.Status != types.ClusterStatusDeleting {
			if err := c.markEKSGroup(ctx, out.Cluster); err != nil {
				return err
			}
			_, err = c.api.DeleteCluster(ctx, &eks.DeleteClusterInput{Name: &c.Name})
		}
		return gone(err, "the control plane")
	})
}

// eksGroupOf returns the security group that EKS made for a cluster, or "".
func eksGroupOf(cluster *types.Cluster) string {
	if cluster == nil || cluster.ResourcesVpcConfig == nil {
		return ""
	}
	return sdk.ToString(cluster.ResourcesVpcConfig.ClusterSecurityGroupId)
}

// markEKSGroup lets a destroy that was cut off find EKS's group in a shared VPC, when no cluster names it any more.
func (c *cloud) markEKSGroup(ctx context.Context, cluster *types.Cluster) error {
	if c.eks.VPC == nil || eksGroupOf(cluster) == "" {
		return nil
	}
	return aws.Gone(c.session.TagEC2(eksGroupOf(cluster))(ctx, c.idTag()))
}

// gone turns the result of describing or deleting an object into that of one poll for its disappearance.
func gone(err error, what string) error {
	if err == nil {
		return notYet("%s is DELETING", what)
	}
	return busy(aws.Ignore(err, notFound))
}
