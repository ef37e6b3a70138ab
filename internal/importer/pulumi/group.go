package pulumi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

const (
	// shorthand are the inputs of a cluster that describe its default group.
	shorthand = "instanceType desiredCapacity minSize maxSize gpu nodeAmiId nodeSubnetIds nodeAssociatePublicIpAddress nodePublicKey " +
		"nodeRootVolumeSize nodeRootVolumeEncrypted nodeUserData encryptRootBlockDevice encryptRootBockDevice instanceProfileName"
	// ofTemplate are the inputs of a managed group that end up in its launch template.
	ofTemplate = "amiId diskSize remoteAccess enableIMDSv2 userData kubeletExtraArgs bootstrapExtraArgs bottlerocketSettings nodeadmExtraOptions"
)

func (p *program) groups() {
	f := p.inputs
	switch skipped := f.Get("skipDefaultNodeGroup").Bool(); {
	case skipped || p.onFargate() || f.Lookup("autoMode").Lookup("enabled").Peek() == "true":
		toeks.Retire(f, shorthand+" nodeGroupOptions", "the cluster has no default group")
	case f.Get("nodeGroupOptions") != nil:
		toeks.Retire(f, shorthand, "nodeGroupOptions takes its place")
		p.selfManaged("default", f.Get("nodeGroupOptions"), p.cluster.Field)
	default:
		p.selfManaged("default", f, p.cluster.Field)
	}
	var forced []*importer.Field
	for _, r := range p.members("cluster", groupKind, groupV2Kind, managedKind) {
		inputs := r.Get("properties")
		switch {
		case strings.HasPrefix(inputs.Lookup("amiType").Peek(), "WINDOWS"):
			r.Skip("Strake has no Windows nodes")
		case r.kind == managedKind:
			p.managed(r, inputs)
		default:
			p.selfManaged(r.Key, inputs, r.Field)
		}
		if force := inputs.Get("forceUpdateVersion"); force.Bool() {
			forced = append(forced, force)
		}
	}
	if p.Cluster.Kubernetes.Drain.Force = len(forced) > 0 && len(forced) == len(p.Cluster.Pools); !p.Cluster.Kubernetes.Drain.Force {
		for _, force := range forced {
			force.Skip("kubernetes.drain.force holds for all pools, and not all have this")
		}
	}
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

// poolName turns spotNodeGroup into spot-node-group.
func poolName(name string) string { return wordStart.ReplaceAllString(name, "$1-$2") }

func (p *program) managed(r *resource, f *importer.Field) {
	pool := p.Pool(cmp.Or(f.Get("nodeGroupName").Text(), f.Get("nodeGroupNamePrefix").Text(), poolName(r.Key)), true)
	defer pool.Done()
	f.Lookup("clusterName").Reclaim()
	if template := f.Lookup("launchTemplate"); template.Incomplete() {
		refuse(template, "the template is not known until Pulumi has run: name one that exists under eks.launchTemplate")
		p.Comment(pool.At(), "It had a launch template of its own, whose settings are not here.")
	} else if template.IsMap() {
		pool.Template(template)
		toeks.Retire(f, ofTemplate, "it belongs in the launch template that the group names")
	}
	p.size(pool, r.Field, f.Get("scalingConfig"), "desiredSize")
	pool.Types(f.Get("instanceTypes").Texts()...)
	if kind := f.Get("capacityType"); kind.Text() == "SPOT" {
		pool.Machine.Spot = new(true)
	} else if kind.Text() != "ON_DEMAND" {
		kind.Skip("a pool is on demand or spot")
	}
	pool.Machine.RootDisk = importer.GiB(f.Get("diskSize").Int())
	p.place(pool, f.Lookup("subnetIds"))
	p.nodeRole(pool, cmp.Or(f.Lookup("nodeRole"), f.Lookup("nodeRoleArn")))
	pool.SetLabels(f.Get("labels"))
	pool.TaintList(f.Get("taints"))
	pool.EKS.GroupTags = toeks.Tags(f.Get("tags"), false)
	current := p.image(pool, f, "amiId")
	if release := f.Get("releaseVersion"); current && pool.EKS.AMI == "" {
		pool.EKS.Release = p.Pinned(release)
	} else {
		release.Skip("it is a release of another image")
	}
	p.boot(pool, f, "userData")
	f.Get("enableIMDSv2").Use()
	f.Get("ignoreScalingChanges").Use()
	ownTemplate := slices.ContainsFunc(strings.Fields(ofTemplate+" launchTemplate enableEfaSupport"), func(key string) bool {
		return key != "diskSize" && key != "remoteAccess" && f.Lookup(key) != nil
	})
	if !ownTemplate && current && !pool.Bottlerocket() {
		// A group with no launch template kept its pods from the node's role too.
		pool.EKS.Metadata.HopLimit = 1
	}
	remoteAccess(pool, f.Get("remoteAccess"))
	toeks.Retire(f, "enableEfaSupport placementGroupAvailabilityZone", "Strake's launch template has no such setting: name your own under eks.launchTemplate")
}

func remoteAccess(pool *toeks.Pool, f *importer.Field) {
	access := &pool.EKS.RemoteAccess
	if access.KeyName = f.Get("ec2SshKey").Text(); access.KeyName == "" {
		toeks.Retire(f, "sourceSecurityGroupIds", "the key is not known, so port 22 stays closed")
		return
	}
	if access.SecurityGroups = f.Get("sourceSecurityGroupIds").Texts(); len(access.SecurityGroups) == 0 && !f.Incomplete() {
		pool.OpenSSH(toeks.Everyone)
	}
}

// selfManaged reads a NodeGroup, a NodeGroupV2, nodeGroupOptions or the cluster's shorthand for them.
func (p *program) selfManaged(name string, f, source *importer.Field) {
	pool := p.Pool(poolName(name), false)
	defer pool.Done()
	count := p.size(pool, source, f, "desiredCapacity")
	if healthy := f.Get("minRefreshPercentage"); healthy != nil {
		pool.MaxUnavailable = max(count*(100-healthy.Int())/100, 1)
		healthy.Guess(pool.At("maxUnavailable"), "%d%% of %d nodes stay, as a number that may go", healthy.Int(), count)
	}
	pool.Types(cmp.Or(f.Get("instanceType").Text(), p.defaultType()))
	pool.EKS.SpotPrice = f.Get("spotPrice").Text()
	// A node has a public address by default, which is of use only in a public subnet. The default VPC's give one anyway.
	given, inDefault := toeks.Flag(f.Get("nodeAssociatePublicIpAddress")), p.EKS.VPC != nil && p.EKS.VPC.ID == "default"
	if f.Skipped("nodeAssociatePublicIpAddress") {
		given = new(false)
	}
	switch public := p.place(pool, f.Lookup("nodeSubnetIds")); {
	case given != nil && !*given && (public || p.EKS.VPC != nil):
		pool.EKS.PublicIP = given
	case public && !pool.EKS.Public && !inDefault:
		pool.EKS.PublicIP = new(true)
	case given != nil && *given && !public:
		f.Get("nodeAssociatePublicIpAddress").Skip("the nodes are in private subnets, where a public address is of no use")
	}
	p.profile(pool, cmp.Or(f.Lookup("instanceProfile"), f.Lookup("instanceProfileName")))
	pool.SetLabels(f.Get("labels"))
	for _, taint := range f.Get("taints").Entries() {
		if taint.Incomplete() {
			taint.Skip("a part of it is not known")
		} else {
			pool.Taint(taint.Key, taint.Get("value").Text(), taint.Get("effect").Text())
		}
	}
	if f == p.inputs {
		p.image(pool, f, "nodeAmiId")
	} else {
		p.image(pool, f, "amiId")
	}
	p.boot(pool, f, "nodeUserDataOverride")
	volume(pool, f)
	p.security(pool, f)
	groupTags(pool, f)
	f.Get("ignoreScalingChanges").Use()
	toeks.Retire(f, "defaultInstanceWarmup", "Strake waits until each new node is Ready")
	toeks.Retire(f, "enableDetailedMonitoring", "Strake's launch template has no such setting")
}

// defaultType is t2.medium before release 3 of the package.
func (p *program) defaultType() string {
	if major, _, _ := strings.Cut(strings.TrimPrefix(p.cluster.Get("options", "version").Peek(), "v"), "."); slices.Contains([]string{"0", "1", "2"}, major) {
		return "t2.medium"
	}
	return "t3.medium"
}

// size sets the count and its range, each of which has its own default, and returns the count.
func (p *program) size(pool *toeks.Pool, source, f *importer.Field, countKey string) int {
	count, least, most := toeks.IntOr(f.Get(countKey), 2), toeks.IntOr(f.Get("minSize"), 1), toeks.IntOr(f.Get("maxSize"), 2)
	if f.Skipped(countKey) {
		if count = max(count, least); !f.Skipped("maxSize") {
			count = min(count, most)
		}
	}
	if f.Skipped("minSize") {
		least = min(least, count)
	}
	if f.Skipped("maxSize") {
		most = max(most, count)
	}
	if slices.ContainsFunc([]string{countKey, "minSize", "maxSize"}, f.Skipped) {
		p.Comment(pool.At(), "Check the size: not all of it can be worked out offline.")
	}
	pool.Size(source, count, least, most)
	return count
}

// image chooses the pool's image, and reports whether the input's system is one that Strake still has.
func (p *program) image(pool *toeks.Pool, f *importer.Field, amiKey string) (current bool) {
	kind, system, ami := f.Get("amiType"), f.Get("operatingSystem"), f.Get(amiKey)
	// A self-managed group may name its kind by a part of the image's path in SSM.
	name := strings.ToLower(kind.Text() + " " + system.Text())
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
	}
	pool.Image(mentions("bottlerocket"), f.Get("gpu").Bool() || mentions("gpu", "nvidia"))
	if given := v1.EKSAMIType(kind.Text()); slices.Contains(given.Options(), kind.Text()) {
		if pool.EKS.AMIType = given; strings.HasSuffix(kind.Text(), "_STANDARD") && pool.Machine.Type+cmp.Or(pool.EKS.InstanceTypes...) != "" {
			pool.Image(false, false)
		}
	}
	if current = mentions("2023") || !mentions("al2", "amazon-linux-2"); !current {
		cmp.Or(kind, system).Alter("EKS no longer has images of Amazon Linux 2, so the pool has AL2023")
		p.Comment(pool.At(), "It ran Amazon Linux 2, and now runs AL2023.")
		ami.Skip("Strake can only join an image of AL2023 or Bottlerocket, so the pool has EKS's own")
	} else if pool.EKS.AMI = p.Pinned(ami); pool.EKS.AMI != "" && strings.TrimSpace(name) == "" {
		ami.Guess(pool.At("eks", "ami"), "this is an image of AL2023, which is the only kind that Strake can join beside Bottlerocket")
	}
	if version := f.Get("version"); f != p.inputs && pool.EKS.AMI != "" {
		version.Skip("the pool's own image decides its version")
	} else if f != p.inputs {
		pool.EKS.Version = p.Pinned(version)
	}
	if pool.EKS.Version != "" && p.inputs.Get("version") == nil && pool.EKS.Version != p.Cluster.Kubernetes.Version {
		pool.EKS.Version = ""
		f.Get("version").Skip("the cluster names no version, so the pool has the one that was chosen for it")
	}
	return current
}

func volume(pool *toeks.Pool, f *importer.Field) {
	pool.Machine.RootDisk = importer.GiB(f.Get("nodeRootVolumeSize").Int())
	v := &pool.EKS.RootVolume
	v.Type, v.IOPS, v.Throughput = v1.EBSType(f.Get("nodeRootVolumeType").Text()), f.Get("nodeRootVolumeIops").Int(), f.Get("nodeRootVolumeThroughput").Int()
	v.Keep = !f.Get("nodeRootVolumeDeleteOnTermination").BoolOr(true)
	for _, key := range []string{"nodeRootVolumeEncrypted", "encryptRootBlockDevice", "encryptRootBockDevice"} {
		if on := encryption(f, key); on != nil && (*on || v.Encrypted == nil) {
			v.Encrypted = on
		}
	}
}

func (p *program) security(pool *toeks.Pool, f *importer.Field) {
	for _, key := range []string{"nodeSecurityGroup", "nodeSecurityGroupId"} {
		if group := f.Lookup(key); p.target(group, clusterKind) == p.cluster || p.target(group, firewallKind) != nil {
			group.Reclaim()
		} else if f == p.inputs.Get("nodeGroupOptions") {
			group.Skip("Pulumi gives the default group the cluster's own")
		} else {
			pool.EKS.SecurityGroup = cmp.Or(pool.EKS.SecurityGroup, group.Text())
		}
	}
	// Every node is in EKS's own group, which reaches the API.
	f.Lookup("clusterIngressRule").Reclaim()
	f.Lookup("clusterIngressRuleId").Reclaim()
	pool.EKS.ExtraSecurityGroups = f.Get("extraNodeSecurityGroups").Texts()
	pool.EKS.RemoteAccess = v1.EKSRemoteAccess{KeyName: f.Get("keyName").Text(), PublicKey: strings.TrimSpace(f.Get("nodePublicKey").Screen().Text())}

	metadata := f.Get("metadataOptions")
	pool.EKS.Metadata = v1.EKSMetadata{AllowV1: metadata.Get("httpTokens").Text() == "optional", HopLimit: metadata.Get("httpPutResponseHopLimit").Int()}
	if endpoint := metadata.Get("httpEndpoint"); endpoint.Text() == "disabled" || metadata.Incomplete() {
		pool.EKS.Metadata = v1.EKSMetadata{HopLimit: 1}
		metadata.Alter("a node needs the metadata service, so only pods are kept from it")
	}
	metadata.SkipRest("Strake's launch template has no such setting")
}

func groupTags(pool *toeks.Pool, f *importer.Field) {
	// An Auto Scaling group passes its tags on to its instances.
	pool.Tags = toeks.Tags(f.Get("autoScalingGroupTags"), true)
	pool.EKS.GroupTags = toeks.Tags(f.Get("cloudFormationTags"), false)
	for _, item := range f.Get("launchTemplateTagSpecifications").Items() {
		kind := item.Get("resourceType").Text()
		if !slices.Contains([]string{"instance", "volume", "network-interface"}, kind) && (kind != "spot-instances-request" || pool.EKS.SpotPrice == "") {
			item.Skip("the pool makes no such thing to tag")
			continue
		}
		for key, value := range toeks.Tags(item.Get("tags"), false) {
			tags := pool.EKS.TemplateTags[kind]
			importer.Set(&tags, key, value)
			importer.Set(&pool.EKS.TemplateTags, kind, tags)
		}
	}
}
