package eks

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"os/exec"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// Status implements provider.Managed.
func (c *cloud) Status(ctx context.Context) (provider.ManagedStatus, error) {
	nodes, err := c.managedNodes(ctx)
	if err != nil {
		return provider.ManagedStatus{}, err
	}
	outputs, err := c.outputs()
	return provider.ManagedStatus{Nodes: nodes, Outputs: outputs}, err
}

// Recover has no record to rebuild: on EKS, tags say what is the cluster's.
func (*cloud) Recover(context.Context) error { return nil }

func (c *cloud) managedNodes(ctx context.Context) ([]provider.ManagedNode, error) {
	if c.seen.cluster == nil {
		return nil, nil
	}
	instances, err := c.session.Instances(ctx, append(aws.Where("tag:"+c.ownedTag(), "owned"), aws.Where("instance-state-name", "pending", "running", "stopping", "stopped")...))
	pools := map[string]string{}
	for _, g := range c.seen.groups {
		pools[g.name] = g.pool
	}
	var nodes []provider.ManagedNode
	for _, instance := range instances {
		tags := aws.FromEC2(instance.Tags)
		n := provider.ManagedNode{
			Name: cmp.Or(sdk.ToString(instance.PrivateDnsName), *instance.InstanceId), Address: sdk.ToString(instance.PrivateIpAddress),
			Pool: cmp.Or(pools[tags[nodegroupTag]], pools[tags[scalingGroupTag]], tags[nodePoolTag]),
		}
		if cmp.Or(pools[tags[nodegroupTag]], pools[tags[scalingGroupTag]]) == "" && !c.ownsInstance(c.seen, instance) {
			continue
		}
		if instance.State.Name != ec2types.InstanceStateNameRunning {
			n.Problem = "its instance is " + string(instance.State.Name)
		}
		nodes = append(nodes, n)
	}
	return nodes, err
}

// outputs are what `strake status` shows of a cluster.
type outputs struct {
	ARN                  string                 `json:"arn,omitempty"`
	Status               string                 `json:"status,omitempty"`
	Version              string                 `json:"version,omitempty"`
	Endpoint             string                 `json:"endpoint,omitempty"`
	Issuer               string                 `json:"issuer,omitempty"`
	OIDCProvider         string                 `json:"oidcProvider,omitempty"`
	ClusterRole          string                 `json:"clusterRole,omitempty"`
	SecretsKey           string                 `json:"secretsKey,omitempty"`
	VPC                  string                 `json:"vpc,omitempty"`
	PublicSubnets        []string               `json:"publicSubnets,omitempty"`
	PrivateSubnets       []string               `json:"privateSubnets,omitempty"`
	EKSSecurityGroup     string                 `json:"eksSecurityGroup,omitempty"`
	ClusterSecurityGroup string                 `json:"clusterSecurityGroup,omitempty"`
	NodeSecurityGroup    string                 `json:"nodeSecurityGroup,omitempty"`
	Tags                 map[string]string      `json:"tags,omitempty"`
	Pools                map[string]poolOutputs `json:"pools,omitempty"`
	Fargate              map[string]string      `json:"fargate,omitempty"`
	Addons               map[string]string      `json:"addons,omitempty"`
	ServiceAccounts      map[string]string      `json:"serviceAccounts,omitempty"`
	Principals           []string               `json:"principals,omitempty"`
	StorageClasses       []string               `json:"storageClasses,omitempty"`
	KarpenterQueue       string                 `json:"karpenterQueue,omitempty"`
}

type poolOutputs struct {
	NodeGroup        string   `json:"nodeGroup,omitempty"`
	AutoScalingGroup string   `json:"autoScalingGroup,omitempty"`
	Count            int32    `json:"count"`
	Role             string   `json:"role,omitempty"`
	LaunchTemplate   string   `json:"launchTemplate,omitempty"`
	Image            string   `json:"image,omitempty"`
	SecurityGroups   []string `json:"securityGroups,omitempty"`
}

// kubernetesVersion returns that of the control plane, or "" if there is none.
func (c *cloud) kubernetesVersion() string {
	if c.seen.cluster == nil {
		return ""
	}
	return sdk.ToString(c.seen.cluster.Version)
}

func (c *cloud) outputs() (json.RawMessage, error) {
	w, out := c.seen, outputs{
		VPC: c.vpcID(), Pools: map[string]poolOutputs{}, Fargate: map[string]string{}, Addons: map[string]string{}, ServiceAccounts: map[string]string{},
		ClusterSecurityGroup: c.net.GroupID(cmp.Or(c.eks.ClusterSecurityGroup.ID, clusterGroup)),
		NodeSecurityGroup:    c.net.GroupID(cmp.Or(c.eks.NodeSecurityGroup.ID, nodeGroup)),
	}
	k := w.cluster
	if k == nil {
		return json.Marshal(out)
	}
	out.ARN, out.Status, out.Version, out.Endpoint = sdk.ToString(k.Arn), string(k.Status), sdk.ToString(k.Version), sdk.ToString(k.Endpoint)
	out.Issuer, out.ClusterRole, out.SecretsKey, out.Tags = c.issuer(), sdk.ToString(k.RoleArn), secretsKeyOf(k), maps.Clone(k.Tags)
	// Before its first apply, a cluster of an earlier release has another id in each run.
	delete(out.Tags, aws.TagID)
	out.EKSSecurityGroup, out.Principals = eksGroupOf(k), sortedKeys(w.entries)
	if _, ok := w.issuers[c.issuerARN()]; ok {
		out.OIDCProvider = c.issuerARN()
	}
	for _, id := range set(k.ResourcesVpcConfig.SubnetIds) {
		if c.isPublic(id) {
			out.PublicSubnets = append(out.PublicSubnets, id)
		} else {
			out.PrivateSubnets = append(out.PrivateSubnets, id)
		}
	}
	for _, g := range w.groups {
		if _, newer := out.Pools[g.pool]; !newer {
			out.Pools[g.pool] = c.poolOutputs(g)
		}
	}
	for name, profile := range w.profiles {
		out.Fargate[cmp.Or(aws.Tags(profile.Tags).Address().Name(), name)] = sdk.ToString(profile.FargateProfileArn)
	}
	for name, a := range w.addons {
		out.Addons[name] = sdk.ToString(a.AddonVersion) + " " + string(a.Status)
	}
	for key := range c.accounts() {
		out.ServiceAccounts[key] = c.accountRoleARN(key)
	}
	out.StorageClasses = sortedKeys(c.storageClasses())
	if w.queue != nil {
		out.KarpenterQueue = c.queueName()
	}
	return json.Marshal(out)
}

func (c *cloud) poolOutputs(g group) poolOutputs {
	out := poolOutputs{Count: g.size().count}
	if t := c.seen.templates[g.pool]; t != nil {
		out.LaunchTemplate, out.Image, out.SecurityGroups = t.id, sdk.ToString(t.data.ImageId), templateGroups(t.data)
	}
	m := g.managed
	if m == nil {
		out.AutoScalingGroup, out.Role = g.name, c.poolRoleARN(c.pool(g.pool))
		return out
	}
	out.NodeGroup, out.Role, out.Image = sdk.ToString(m.NodegroupArn), sdk.ToString(m.NodeRole), sdk.ToString(m.ReleaseVersion)
	for _, scaling := range cmp.Or(m.Resources, &types.NodegroupResources{}).AutoScalingGroups {
		out.AutoScalingGroup = sdk.ToString(scaling.Name)
	}
	return out
}

// doctor checks nothing without a file, since it would not know which account and region are meant.
func doctor(ctx context.Context, env provider.Env) []provider.Finding {
	if env.Cluster == nil {
		return nil
	}
	f := fileOf(env.Cluster)
	options := f.options()
	options.Role, options.Redactor = f.eks.CreationRole, env.Redactor
	credentials := provider.Finding{Subject: "AWS credentials"}
	session, err := aws.Open(ctx, options)
	if err == nil {
		_, credentials.Detail, err = session.Caller(ctx)
	}
	if err != nil {
		credentials.Detail, credentials.Remedy = err.Error(), "log in to AWS, or set provider.eks.profile or the AWS_ variables"
	}
	onPath := provider.Finding{Subject: "strake on PATH"}
	if onPath.Detail, err = exec.LookPath("strake"); err != nil {
		onPath.Detail, onPath.Remedy = "not found", "put it there, since kubectl runs `strake token` for an EKS cluster"
	}
	return []provider.Finding{credentials, onPath}
}
