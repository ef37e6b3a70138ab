package eks

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/engine"
	"github.com/strake-k8s/strake/internal/provider"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
	"github.com/strake-k8s/strake/internal/provider/aws/role"
	"github.com/strake-k8s/strake/internal/provider/aws/vpc"
)

// template is one of Strake's launch templates, with its latest version.
type template struct {
	id   string
	tags aws.Tags
	// unmarked says that it has yet to get the cluster's id.
	unmarked bool
	version  int64
	// mark is the version's description: a digest of all that it holds, and one of where its image came from.
	mark string
	data *ec2types.ResponseLaunchTemplateData
}

func templateAddress(pool string) engine.Address { return engine.At("launch-template", pool) }

func digest(values ...string) string {
	return aws.Hash(13, values...)
}

// imageSource returns the SSM parameter that names the pool's image, or the image's id, or "" if EKS chooses.
func (p pool) imageSource() string {
	if !p.ownsImage() {
		return ""
	}
	return cmp.Or(strings.TrimPrefix(p.AMI, "ssm:"), p.image.Parameter(p.Version))
}

// image returns the AMI for a pool's template. Once chosen, it stays until its source changes or the user asks.
func (p *planner) image(pool pool, seen *template) string {
	source := pool.imageSource()
	switch {
	case source == "" || strings.HasPrefix(pool.AMI, "ami-"):
		return source
	case seen != nil && strings.HasSuffix(seen.mark, digest(source)) && !slices.Contains(p.Replace, pool.name):
		return sdk.ToString(seen.data.ImageId)
	case p.seen.images[source] == "":
		p.refuse("pool %s has no image: SSM has no parameter %s in %s", pool.name, source, p.eks.Region)
	}
	return p.seen.images[source]
}

// launchTemplate plans a pool's template, and reports whether it gets a new version.
func (p *planner) launchTemplate(pool pool) (changes bool) {
	seen := p.seen.templates[pool.name]
	t := launchTemplate{cloud: p.cloud, pool: pool, seen: seen, ami: p.image(pool, seen)}
	t.subnets = func() []string { return p.poolSubnets(pool) }
	t.forced = !pool.managed && slices.Contains(p.Replace, pool.name)
	r := engine.Resource{Address: templateAddress(pool.name), Up: t.up, Needs: []engine.Address{
		p.clusterAddress(), vpc.GroupAddress(nodeGroup), vpc.GroupAddress(poolGroup(pool.name)), role.Address(selfManagedRole),
		profileAddress(p.profileName(pool)), keyAddress(pool.RemoteAccess.PublicKey),
	}}
	data, mark, err := t.data()
	switch {
	case err != nil:
		p.refuse("pool %s: %v", pool.name, err)
	case seen == nil:
		r.Diff, changes = creating(engine.Differ("image", "", t.ami)), true
	case mark != seen.mark || t.forced:
		r.Diff = engine.Diff{Action: engine.Update, Reason: "it gets a new version", Fields: engine.DifferMaps("", flatten(seen.data), flatten(data))}
		changes = true
	default:
		r.Diff = updating(seen.tags.Drift(t.ownTags()).Fields)
	}
	if seen != nil {
		r.Identity = fmt.Sprint(seen.id, " ", seen.version)
	}
	// The warning is given once, and again whenever the nodes are replaced anyway.
	if t.inheritsHopLimit() && (seen.unmarked || changes) {
		p.openPools = append(p.openPools, pool.name)
	}
	p.add(r)
	return changes
}

type launchTemplate struct {
	*cloud

	pool pool
	seen *template
	ami  string
	// forced asks for a new version even if it is like the last, so that the nodes are replaced.
	forced bool
	// subnets is a function, since a new subnet has no id until its step has run.
	subnets func() []string
}

func (t launchTemplate) ownTags() aws.Tags {
	tags := t.tags(templateAddress(t.pool.name), t.pool.TemplateTags["launch-template"])
	if t.seen == nil {
		return tags.With(hopLimitTag, "1")
	}
	return tags
}

// joining returns what nodes have to know of the cluster, and the security group that EKS made for it.
func (c *cloud) joining() (cluster node.Cluster, group string) {
	live := c.live.Load()
	if live == nil || live.CertificateAuthority == nil || live.KubernetesNetworkConfig == nil {
		return c.placeholder(), engine.Unknown
	}
	network := live.KubernetesNetworkConfig
	services, _ := netip.ParsePrefix(cmp.Or(sdk.ToString(network.ServiceIpv6Cidr), sdk.ToString(network.ServiceIpv4Cidr)))
	return node.Cluster{Name: c.Name, Endpoint: sdk.ToString(live.Endpoint), CA: sdk.ToString(live.CertificateAuthority.Data), Services: services},
		eksGroupOf(live)
}

// data returns what the template should hold, and its mark.
func (t launchTemplate) data() (*ec2types.RequestLaunchTemplateData, string, error) {
	p := t.pool
	cluster, eksGroup := t.joining()
	userData, err := p.userData(cluster)
	if err != nil {
		return nil, "", err
	}
	// EKS's own group lets a node reach Fargate pods, and is the one that load balancers know the cluster by.
	groups := append([]string{eksGroup, cmp.Or(p.SecurityGroup, t.nodeGroupID())}, p.ExtraSecurityGroups...)
	if len(p.rules()) > 0 {
		groups = append(groups, t.groupID(poolGroup(p.name)))
	}
	groups = slices.DeleteFunc(set(groups), func(id string) bool { return id == "" })
	data := &ec2types.RequestLaunchTemplateData{
		ImageId: optional(t.ami), UserData: optional(base64.StdEncoding.EncodeToString(userData)),
		KeyName:             optional(cmp.Or(p.RemoteAccess.KeyName, t.keyName(p.RemoteAccess.PublicKey))),
		BlockDeviceMappings: []ec2types.LaunchTemplateBlockDeviceMappingRequest{{DeviceName: new(p.image.Device()), Ebs: p.volume()}},
		MetadataOptions:     t.metadataOptions(), SecurityGroupIds: groups, TagSpecifications: t.tagSpecifications(),
	}
	if public := p.PublicIP; public != nil || p.Public {
		data.SecurityGroupIds, data.NetworkInterfaces = nil, []ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			{DeviceIndex: new(int32(0)), AssociatePublicIpAddress: new(orTrue(public)), Groups: groups, DeleteOnTermination: new(true)},
		}
	}
	var subnets []string
	if !p.managed {
		data.InstanceType = ec2types.InstanceType(p.types[0])
		data.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: new(t.profileName(p))}
		if p.spot {
			data.InstanceMarketOptions = &ec2types.LaunchTemplateInstanceMarketOptionsRequest{
				MarketType: ec2types.MarketTypeSpot, SpotOptions: &ec2types.LaunchTemplateSpotMarketOptionsRequest{MaxPrice: optional(p.SpotPrice)},
			}
		}
		// A template holds no subnets, but a new version is what moves the nodes to new ones.
		subnets = set(t.subnets())
	}
	flat, err := json.Marshal(flatten(data))
	// Bottlerocket's system volume stays out of the digest, so that a pool which lacks the entry is not rolled for it.
	if v := p.volume(); p.image.Bottlerocket() && *v.Encrypted {
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, ec2types.LaunchTemplateBlockDeviceMappingRequest{
			DeviceName: new(node.RootDevice), Ebs: &ec2types.LaunchTemplateEbsBlockDeviceRequest{
				VolumeType: ec2types.VolumeTypeGp3, Encrypted: v.Encrypted, KmsKeyId: v.KmsKeyId, DeleteOnTermination: new(true),
			},
		})
	}
	return data, digest(append(subnets, string(flat))...) + " " + digest(p.imageSource()), err
}

// renderUserData has stand-ins for what only the cluster can tell.
func renderUserData(env provider.Env, n config.Node, _ provider.Boot) ([]byte, error) {
	f := fileOf(env.Cluster)
	cluster := f.placeholder()
	cluster.CA = "PLACEHOLDER"
	data, err := f.pool(n.Pool).userData(cluster)
	if err == nil && len(data) == 0 {
		return nil, fmt.Errorf("pool %s gets no user data from Strake, since EKS writes what a managed group's nodes need to join", n.Pool)
	}
	return data, err
}

func (p pool) volume() *ec2types.LaunchTemplateEbsBlockDeviceRequest {
	const gibibyte = 1 << 30
	v := p.RootVolume
	ebs := &ec2types.LaunchTemplateEbsBlockDeviceRequest{
		VolumeSize: new(int32((cmp.Or(p.settings.Machine.RootDisk, "20Gi").Value() + gibibyte - 1) / gibibyte)),
		VolumeType: ec2types.VolumeType(cmp.Or(v.Type, "gp3")), Encrypted: new(orTrue(v.Encrypted)), KmsKeyId: optional(v.KMSKey),
		DeleteOnTermination: new(!v.Keep),
	}
	if v.IOPS > 0 {
		ebs.Iops = new(int32(v.IOPS))
	}
	if v.Throughput > 0 {
		ebs.Throughput = new(int32(v.Throughput))
	}
	return ebs
}

// tagSpecifications carry the pool's tags to its instances, which a node group's own tags do not reach.
func (t launchTemplate) tagSpecifications() []ec2types.LaunchTemplateTagSpecificationRequest {
	var all []ec2types.LaunchTemplateTagSpecificationRequest
	for _, kind := range []string{"instance", "volume", "network-interface", "spot-instances-request"} {
		tags := aws.Tags{}
		if kind == "instance" || kind == "volume" {
			tags["Name"] = t.Name + "-" + t.pool.name
			maps.Copy(tags, t.pool.settings.Tags)
		}
		if maps.Copy(tags, t.pool.TemplateTags[kind]); len(tags) > 0 {
			all = append(all, ec2types.LaunchTemplateTagSpecificationRequest{ResourceType: ec2types.ResourceType(kind), Tags: tags.EC2()})
		}
	}
	return all
}

// addID gives new nodes the cluster's id. It is in neither the digest nor a plan, so no node is replaced to get it.
func (t launchTemplate) addID(data *ec2types.RequestLaunchTemplateData) {
	for i, spec := range data.TagSpecifications {
		if spec.ResourceType == ec2types.ResourceTypeInstance || spec.ResourceType == ec2types.ResourceTypeVolume {
			data.TagSpecifications[i].Tags = slices.Concat(spec.Tags, t.idTag().EC2())
		}
	}
}

// withoutID undoes addID in a version that was read.
func withoutID(data *ec2types.ResponseLaunchTemplateData) *ec2types.ResponseLaunchTemplateData {
	for i, spec := range data.TagSpecifications {
		data.TagSpecifications[i].Tags = slices.DeleteFunc(spec.Tags, func(tag ec2types.Tag) bool { return sdk.ToString(tag.Key) == aws.TagID })
	}
	return data
}

// flatten returns the values that are set, by path. What is not set is left out, so that a field which the SDK gains
// later changes no digest, and rolls no node. User data may be secret, and only shows as a digest.
func flatten[T ec2types.RequestLaunchTemplateData | ec2types.ResponseLaunchTemplateData](data *T) map[string]string {
	flat := map[string]string{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for key, inner := range value {
				walk(strings.TrimPrefix(path+"."+key, "."), inner)
			}
		case []any:
			for i, inner := range value {
				walk(path+"."+strconv.Itoa(i), inner)
			}
		default:
			if text := fmt.Sprint(value); text != "" {
				flat[path] = text
			}
		}
	}
	var decoded any
	encoded, _ := json.Marshal(data) // Both types hold only text, numbers and times.
	_ = json.Unmarshal(encoded, &decoded)
	walk("", decoded)
	if text, ok := flat["UserData"]; ok {
		flat["UserData"] = "digest " + digest(text)
	}
	return flat
}

func (t launchTemplate) up(ctx context.Context, step *engine.Step) error {
	data, mark, err := t.data()
	if err != nil {
		return err
	}
	t.addID(data)
	if t.seen == nil {
		out, err := t.session.EC2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: new(t.resourceName(t.pool.name)), LaunchTemplateData: data, VersionDescription: &mark, ClientToken: &step.Token,
			TagSpecifications: t.ownTags().WithToken(step).On(ec2types.ResourceTypeLaunchTemplate),
		})
		if err == nil {
			t.noteTemplate(t.pool.name, template{id: sdk.ToString(out.LaunchTemplate.LaunchTemplateId), version: 1})
		}
		return err
	}
	if mark != t.seen.mark || t.forced {
		out, err := t.session.EC2.CreateLaunchTemplateVersion(ctx, &ec2.CreateLaunchTemplateVersionInput{
			LaunchTemplateId: &t.seen.id, LaunchTemplateData: data, VersionDescription: &mark,
		})
		if err != nil {
			return err
		}
		t.noteTemplate(t.pool.name, template{id: t.seen.id, version: sdk.ToInt64(out.LaunchTemplateVersion.VersionNumber)})
	}
	return t.session.Retag(ctx, t.seen.tags.Drift(t.ownTags()), t.seen.id)
}

func (c *cloud) noteTemplate(pool string, made template) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made[pool] = made
}

// currentTemplate returns the id and the latest version of a pool's template, also after a step has made them.
func (c *cloud) currentTemplate(pool string) (id, version string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if made, ok := c.made[pool]; ok {
		return made.id, strconv.FormatInt(made.version, 10)
	}
	if seen := c.seen.templates[pool]; seen != nil {
		return seen.id, strconv.FormatInt(seen.version, 10)
	}
	return engine.Unknown, engine.Unknown
}

func (c *cloud) deleteTemplate(ctx context.Context, id string) error {
	_, err := c.session.EC2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: &id})
	return aws.Gone(err)
}
