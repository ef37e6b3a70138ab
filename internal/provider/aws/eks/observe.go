package eks

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	astypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"golang.org/x/sync/errgroup"

	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

// observed is one reading of what lies beside the network and the roles. Each map has one reader.
type observed struct {
	// cluster is nil unless it is this one, and foreign unless another has its name.
	cluster, foreign *types.Cluster
	// foreignGroups are the node groups that Strake did not make.
	foreignGroups []string
	groups        []group
	// namedGroups are the security groups that EKS made for any cluster of this name, and eksGroups those of this one.
	namedGroups []ec2types.SecurityGroup
	eksGroups   []string
	// instances are the running ones that Kubernetes' tags tie to the cluster's name.
	instances []ec2types.Instance
	// noDNS says that a VPC which exists resolves no private names.
	noDNS bool
	// offersHostNetwork says that the EBS driver which would be installed has the settings of ebsDefaults.
	offersHostNetwork bool

	addons     map[string]*types.Addon
	offers     map[string]offer
	profiles   map[string]*types.FargateProfile
	entries    map[string]*accessEntry
	identities map[string]*types.PodIdentityAssociation

	// templates and givenTemplates are by pool, keys by name, and images by the parameter that names them.
	templates      map[string]*template
	givenTemplates map[string]*ec2types.ResponseLaunchTemplateData
	keys           map[string]*ec2types.KeyPairInfo
	images         map[string]string

	// issuers are by ARN, and instanceProfiles and givenProfiles by name.
	issuers          map[string]issuer
	instanceProfiles map[string]*instanceProfile
	givenProfiles    map[string]string

	queue *queue
	rules map[string]*eventRule

	inside  inside
	classes classes
	leaving leaving

	mu     sync.Mutex
	tokens []string
}

// fresh reports whether the cluster has yet to hold anything.
func (w *observed) fresh() bool {
	return w.cluster == nil || w.cluster.Status == types.ClusterStatusCreating
}

type reader func(context.Context, *observed) error

func (w *observed) read(ctx context.Context, readers ...reader) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, read := range readers {
		group.Go(func() error { return read(ctx, w) })
	}
	return group.Wait()
}

// describeEach reads the objects that a listing named, several at a time. It leaves out those that have gone since.
func describeEach[T any](ctx context.Context, names []string, describe func(ctx context.Context, name string) (T, error)) (map[string]T, error) {
	all := map[string]T{}
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, name := range names {
		group.Go(func() error {
			object, err := describe(ctx, name)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				all[name] = object
			}
			return aws.Gone(err)
		})
	}
	return all, group.Wait()
}

// Observe implements provider.Managed.
func (c *cloud) Observe(ctx context.Context, request provider.Request) (provider.Observation, error) {
	c.askFilePrices(ctx)
	w, until := &observed{}, request.Until
	c.theirs = c.inFile()
	err := w.read(ctx, c.readCluster, c.readScalingGroups, c.readTemplates, c.readKeys, c.readImages, c.readProfiles,
		c.readGivenProfiles, c.readGivenTemplates, c.readInstances, c.readQueue, c.readRules,
		func(ctx context.Context, _ *observed) (err error) {
			c.account, _, err = c.session.Caller(ctx)
			return err
		},
		func(ctx context.Context, _ *observed) error { return c.roles.Observe(ctx) },
		func(ctx context.Context, w *observed) error {
			if err := c.net.Observe(ctx); err != nil {
				return err
			}
			return w.read(ctx, c.readEKSGroups, c.readDNS, func(ctx context.Context, _ *observed) error { return c.net.ObserveVolumes(ctx) })
		})
	if err != nil {
		return provider.Observation{}, err
	}
	c.sortEKSGroups(w)
	c.seen = w
	c.live.Store(w.cluster)
	c.askSeenPrices(ctx)
	if until.Reaches(engine.Kubernetes) {
		c.readInside(ctx, w)
	}
	if until.Reaches(engine.Addons) && !w.fresh() {
		w.classes.err = c.readClasses(ctx, w)
	}
	c.theirs = c.survey(w)
	if err := c.readLeaving(ctx, w, until); err != nil {
		return provider.Observation{}, err
	}
	return provider.Observation{
		Tokens: append(append(c.net.Tokens(), c.roles.Tokens()...), w.tokens...),
		Place:  c.session.Place(c.account), KubernetesVersion: c.kubernetesVersion(),
	}, nil
}

func (c *cloud) tagged() bool { return len(c.seen.tokens) > 0 || c.net.Tagged() || c.roles.Tagged() }

func (c *cloud) readCluster(ctx context.Context, w *observed) error {
	out, err := c.api.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &c.Name})
	if aws.Gone(err) != nil {
		return err
	}
	if err == nil {
		object := c.eksObject("the EKS cluster "+c.Name, out.Cluster.Arn, out.Cluster.Tags)
		if object.Made = sdk.ToTime(out.Cluster.CreatedAt); c.own(w, object) {
			w.cluster = out.Cluster
		} else {
			w.foreign = out.Cluster
		}
	}
	readers := []reader{c.readIssuers}
	if k := w.cluster; k != nil && (k.Status == types.ClusterStatusActive || k.Status == types.ClusterStatusUpdating) {
		readers = append(readers, c.readNodegroups, c.readFargate, c.readAddons, c.readEntries, c.readIdentities)
	}
	if err := w.read(ctx, readers...); err != nil {
		return err
	}
	if err := c.readOffers(ctx, w); err != nil {
		return err
	}
	return c.readHostNetwork(ctx, w)
}

func (w *observed) addGroup(g group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups = append(w.groups, g)
	sortGroups(w.groups)
}

func (c *cloud) readNodegroups(ctx context.Context, w *observed) error {
	names, err := aws.All(ctx, eks.NewListNodegroupsPaginator(c.api, &eks.ListNodegroupsInput{ClusterName: &c.Name}),
		func(page *eks.ListNodegroupsOutput) []string { return page.Nodegroups })
	if err != nil {
		return err
	}
	all, err := describeEach(ctx, names, c.describeNodegroup)
	for _, name := range sortedKeys(all) {
		if tags := aws.Tags(all[name].Tags); c.own(w, c.eksObject("the node group "+name, all[name].NodegroupArn, tags)) {
			w.addGroup(group{pool: tags.Address().Name(), name: name, tags: tags, managed: all[name]})
		} else {
			w.foreignGroups = append(w.foreignGroups, name)
		}
	}
	return err
}

func (c *cloud) readScalingGroups(ctx context.Context, w *observed) error {
	in := &autoscaling.DescribeAutoScalingGroupsInput{Filters: []astypes.Filter{{Name: new("tag:" + aws.TagCluster), Values: []string{c.Name}}}}
	all, err := aws.All(ctx, autoscaling.NewDescribeAutoScalingGroupsPaginator(c.scaling, in),
		func(page *autoscaling.DescribeAutoScalingGroupsOutput) []astypes.AutoScalingGroup {
			return page.AutoScalingGroups
		})
	for i := range all {
		g := scalingGroup(&all[i])
		object := aws.Object{Name: "the Auto Scaling group " + g.name, Tags: g.tags, Tag: scalingPool{cloud: c}.tagger(g.name)}
		if g.tags[nodegroupTag] == "" && c.own(w, object) {
			w.addGroup(g)
		}
	}
	return err
}

func (c *cloud) readFargate(ctx context.Context, w *observed) error {
	names, err := aws.All(ctx, eks.NewListFargateProfilesPaginator(c.api, &eks.ListFargateProfilesInput{ClusterName: &c.Name}),
		func(page *eks.ListFargateProfilesOutput) []string { return page.FargateProfileNames })
	if err != nil {
		return err
	}
	w.profiles, err = describeEach(ctx, names, func(ctx context.Context, name string) (*types.FargateProfile, error) {
		return fargate{cloud: c, name: name}.describe(ctx)
	})
	for name, profile := range w.profiles {
		c.own(w, c.eksObject("the Fargate profile "+name, profile.FargateProfileArn, profile.Tags))
	}
	return err
}

func (c *cloud) readAddons(ctx context.Context, w *observed) error {
	names, err := aws.All(ctx, eks.NewListAddonsPaginator(c.api, &eks.ListAddonsInput{ClusterName: &c.Name}),
		func(page *eks.ListAddonsOutput) []string { return page.Addons })
	if err != nil {
		return err
	}
	w.addons, err = describeEach(ctx, names, func(ctx context.Context, name string) (*types.Addon, error) {
		out, err := c.api.DescribeAddon(ctx, &eks.DescribeAddonInput{ClusterName: &c.Name, AddonName: &name})
		if err != nil {
			return nil, err
		}
		c.own(w, c.eksObject("the add-on "+name, out.Addon.AddonArn, out.Addon.Tags))
		return out.Addon, nil
	})
	return err
}

func (c *cloud) launchTemplates(ctx context.Context, filters []ec2types.Filter) ([]ec2types.LaunchTemplate, error) {
	return aws.All(ctx, ec2.NewDescribeLaunchTemplatesPaginator(c.session.EC2, &ec2.DescribeLaunchTemplatesInput{Filters: filters}),
		func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
}

func (c *cloud) latestVersion(ctx context.Context, id string) (*ec2types.LaunchTemplateVersion, error) {
	out, err := c.session.EC2.DescribeLaunchTemplateVersions(ctx, &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: &id, Versions: []string{"$Latest"}})
	if err != nil {
		return nil, err
	}
	if len(out.LaunchTemplateVersions) == 0 {
		return nil, fmt.Errorf("EC2 lists no version of the launch template %s: try again", id)
	}
	return &out.LaunchTemplateVersions[0], nil
}

func (c *cloud) readTemplates(ctx context.Context, w *observed) error {
	listed, err := c.launchTemplates(ctx, c.owner().Filter())
	if err != nil {
		return err
	}
	byPool := map[string]*template{}
	for _, t := range listed {
		// EKS makes copies of its own, under other names.
		tags := aws.FromEC2(t.Tags)
		pool, id, unmarked := tags.Address().Name(), *t.LaunchTemplateId, tags[aws.TagID] == ""
		if sdk.ToString(t.LaunchTemplateName) == c.resourceName(pool) && c.own(w, c.session.EC2Object("launch template", id, tags)) {
			byPool[pool] = &template{id: id, tags: tags, unmarked: unmarked}
		}
	}
	w.templates, err = describeEach(ctx, sortedKeys(byPool), func(ctx context.Context, pool string) (*template, error) {
		t := byPool[pool]
		v, err := c.latestVersion(ctx, t.id)
		if err != nil {
			return nil, err
		}
		t.version, t.mark, t.data = sdk.ToInt64(v.VersionNumber), sdk.ToString(v.VersionDescription), withoutID(v.LaunchTemplateData)
		return t, nil
	})
	return err
}

func (c *cloud) readKeys(ctx context.Context, w *observed) error {
	keys, err := c.session.KeyPairs(ctx, c.owner().Filter())
	if err != nil {
		return err
	}
	w.keys = map[string]*ec2types.KeyPairInfo{}
	for _, key := range keys {
		if c.own(w, c.session.EC2Object("key pair", *key.KeyPairId, aws.FromEC2(key.Tags))) {
			w.keys[*key.KeyName] = &key
		}
	}
	return nil
}

func (c *cloud) readImages(ctx context.Context, w *observed) (err error) {
	var names []string
	for _, p := range c.pools() {
		if source := p.imageSource(); source != "" && !strings.HasPrefix(p.AMI, "ami-") {
			names = append(names, source)
		}
	}
	w.images, err = describeEach(ctx, set(names), func(ctx context.Context, name string) (string, error) {
		out, err := c.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
		if err != nil {
			return "", err
		}
		return sdk.ToString(out.Parameter.Value), nil
	})
	return err
}

func (c *cloud) readEKSGroups(ctx context.Context, w *observed) error {
	id := c.vpcID()
	if id == "" {
		return nil
	}
	out, err := c.session.EC2.DescribeSecurityGroups(ctx, &ec2.DescribeSecurityGroupsInput{
		Filters: append(aws.Where("vpc-id", id), aws.Where("tag:"+eksClusterTag, c.Name)...),
	})
	if err != nil {
		return err
	}
	w.namedGroups = out.SecurityGroups
	return nil
}

// sortEKSGroups picks the cluster's own. A VPC that Strake did not make may hold one that an earlier cluster has left.
func (c *cloud) sortEKSGroups(w *observed) {
	for _, g := range w.namedGroups {
		id := aws.FromEC2(g.Tags)[aws.TagID]
		if c.eks.VPC == nil || *g.GroupId == eksGroupOf(w.cluster) || id != "" && id == c.idTag()[aws.TagID] {
			w.eksGroups = append(w.eksGroups, *g.GroupId)
		}
	}
}

func (c *cloud) readDNS(ctx context.Context, w *observed) error {
	if c.eks.VPC == nil {
		return nil
	}
	for _, name := range []ec2types.VpcAttributeName{ec2types.VpcAttributeNameEnableDnsSupport, ec2types.VpcAttributeNameEnableDnsHostnames} {
		out, err := c.session.EC2.DescribeVpcAttribute(ctx, &ec2.DescribeVpcAttributeInput{VpcId: new(c.vpcID()), Attribute: name})
		if err != nil {
			return err
		}
		on := cmp.Or(out.EnableDnsSupport, out.EnableDnsHostnames)
		w.noDNS = w.noDNS || on == nil || !sdk.ToBool(on.Value)
	}
	return nil
}
