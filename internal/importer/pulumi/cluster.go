package pulumi

import (
	"cmp"
	"maps"
	"strings"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

func (p *program) controlPlane() {
	f := p.inputs
	p.Version(f.Get("version"))
	p.Logs(f.Get("enabledClusterLogTypes"))
	if p.EKS.SecretsKey = f.Get("encryptionConfigKeyArn").Text(); f.Skipped("encryptionConfigKeyArn") {
		p.Comment(toeks.At(), "The input encrypts Secrets with a key whose ARN cannot be worked out offline. Put it under secretsKey.")
	}
	p.EKS.Proxy = f.Get("proxy").Screen().Text()
	protected := p.cluster.Get("options", "protect").Bool()
	p.EKS.DeletionProtection = f.Get("deletionProtection").Bool() || protected
	p.AutoMode(f.Get("autoMode"))
	if policy := f.Get("upgradePolicy"); policy.Get("supportType").Text() == "STANDARD" {
		policy.Skip("Strake leaves EKS's default, extended support")
	}
	toeks.Retire(f, "deployDashboard", "Heapster has ended: use the add-on metrics-server")
	toeks.Retire(f, "skipDefaultSecurityGroups", "Strake makes its two groups, which let in only the cluster's own traffic")
	// Strake changes aws-auth in place, and makes a role for the pools that need one.
	f.Get("enableConfigMapMutable").Use()
	f.Get("createInstanceRole").Use()

	for key, value := range toeks.Tags(f.Get("tags"), true) {
		importer.Set(&p.Cluster.Defaults.Tags, key, value)
	}
	p.EKS.ClusterTags = p.ownTags(f.Get("clusterTags"), false)
	p.EKS.NodeSecurityGroup.Tags = p.ownTags(f.Get("nodeSecurityGroupTags"), true)
	for _, r := range p.members("eksCluster", firewallKind) {
		group := r.Get("properties")
		reclaim(group.Lookup("vpcId"))
		reclaim(group.Lookup("clusterSecurityGroup"))
		for key, value := range p.ownTags(group.Get("tags"), true) {
			importer.Set(&p.EKS.NodeSecurityGroup.Tags, key, value)
		}
	}
	if p.EKS.ClusterSecurityGroup.ID = f.Get("clusterSecurityGroup").Text(); p.EKS.ClusterSecurityGroup.ID != "" {
		toeks.Retire(f, "clusterSecurityGroupTags", "Strake does not change a group that it is given")
	}
	p.EKS.ClusterSecurityGroup.Tags = p.ownTags(f.Get("clusterSecurityGroupTags"), true)
}

// ownTags returns the tags of one object. In Pulumi, those for all objects win over them.
func (p *program) ownTags(f *importer.Field, shared bool) map[string]string {
	tags := toeks.Tags(f, shared)
	maps.DeleteFunc(tags, func(key, value string) bool {
		common := p.inputs.Get("tags", key)
		if common != nil && common.Peek() != value {
			f.Get(key).Skip("the cluster's tags has another value for it, which wins")
		}
		return common != nil
	})
	return tags
}

func (p *program) access() {
	f := p.inputs
	p.Authentication(f.Get("authenticationMode"), v1.EKSAuthConfigMap)
	p.EKS.OIDCProvider = f.Get("createOidcProvider").Bool()
	p.EKS.ClusterRole = p.standIn(f.Lookup("serviceRole"), "AmazonEKSClusterPolicy", "AmazonEKSServicePolicy")
	if creator := f.Lookup("creationRoleProvider"); creator != nil {
		if p.EKS.CreationRole = roleARN(creator.Get("role")); p.EKS.CreationRole == "" {
			refuse(creator, "Strake does not make the role that creates the cluster: give the ARN of one as provider.eks.creationRole")
		}
		creator.Lookup("provider").Reclaim()
	}
	for _, row := range f.Get("roleMappings").Items() {
		p.Mapping(row, row.Get("roleArn"))
	}
	for _, row := range f.Get("userMappings").Items() {
		p.Mapping(row, row.Get("userArn"))
	}
	for _, entry := range f.Get("accessEntries").Entries() {
		if p.target(entry.Lookup("principalArn"), roleKind) != nil && entry.Lookup("type").Peek() == "EC2_LINUX" {
			// It lets in the nodes of a pool, which Strake does by itself.
			reclaim(entry)
			continue
		}
		p.Entry(entry, entry.Get("principalArn"), entry.Get("username"), entry.Get("accessPolicies").Entries(), "policyArn")
		toeks.Retire(entry, "tags", "an access entry takes the tags under defaults")
	}
}

// creator returns the resource that makes the role that creates the cluster, if there is one.
func (p *program) creator() *resource {
	f := p.inputs.Lookup("creationRoleProvider")
	return cmp.Or(p.target(f, creatorKind), p.target(f.Lookup("role"), creatorKind))
}

func (p *program) fargate() {
	f := p.inputs.Get("fargate")
	if !p.onFargate() {
		return
	}
	profile := v1.EKSFargate{Selectors: []v1.EKSSelector{{Namespace: "default"}, {Namespace: "kube-system"}}}
	if f.IsMap() {
		if f.Lookup("selectors") != nil {
			profile.Selectors = toeks.Selectors(f.Get("selectors"))
		}
		if len(profile.Selectors) == 0 {
			f.Skip("it has no selector that is known")
			return
		}
		profile.Subnets, _ = p.subnets(f.Lookup("subnetIds"))
		profile.Role = p.standIn(f.Lookup("podExecutionRoleArn"), "AmazonEKSFargatePodExecutionRolePolicy")
	}
	p.needWayOut()
	p.EKS.Fargate = map[string]v1.EKSFargate{"default": profile}
}

func (p *program) onFargate() bool {
	f := p.inputs.Get("fargate")
	return f.IsMap() || f.Bool()
}

func (p *program) storage() {
	f := p.inputs.Get("storageClasses")
	add := func(source *importer.Field, name string, class v1.EKSStorageClass) {
		if name = importer.NodeName(name); name == "gp2" {
			name = "ebs-gp2"
			source.Note(toeks.At("storageClasses", name), "EKS has a class gp2 of its own, so this one is called %s", name)
		}
		if class.Type == "gp3" {
			class.Type = ""
		}
		// This is Kubernetes' default, and not Strake's.
		class.VolumeBindingMode = cmp.Or(class.VolumeBindingMode, "Immediate")
		importer.Put(&p.EKS.StorageClasses, name, class)
	}
	if !f.IsMap() {
		if kind := f.Text(); kind != "" {
			add(f, kind, v1.EKSStorageClass{Type: v1.EBSType(kind), Default: true})
		}
		return
	}
	for _, class := range f.Entries() {
		meta, key := class.Get("metadata"), class.Get("kmsKeyId")
		if key.Text() != "" && !strings.HasPrefix(key.Text(), "arn:") {
			key.Skip("Strake needs the key's whole ARN, under kmsKey: until then the account's default key encrypts the volumes")
		}
		add(class, cmp.Or(meta.Get("name").Text(), class.Key), v1.EKSStorageClass{
			Type: v1.EBSType(class.Get("type").Text()), Default: class.Get("default").Bool(), IOPSPerGB: class.Get("iopsPerGb").Int(),
			Encrypted: encryption(class, "encrypted"), KMSKey: class.Get("kmsKeyId").Text(), Zones: class.Get("zones").Texts(),
			AllowVolumeExpansion: toeks.Flag(class.Get("allowVolumeExpansion")), MountOptions: class.Get("mountOptions").Screen().Texts(),
			ReclaimPolicy:     v1.ReclaimPolicy(class.Get("reclaimPolicy").Text()),
			VolumeBindingMode: v1.VolumeBindingMode(class.Get("volumeBindingMode").Text()),
			Labels:            meta.Get("labels").ScreenParts().TextMap(), Annotations: meta.Get("annotations").ScreenParts().TextMap(),
		})
		meta.SkipRest("a class takes only a name, labels and annotations")
	}
}

// encryption returns a switch that is on if its value is not known.
func encryption(f *importer.Field, key string) *bool {
	if f.Skipped(key) {
		return new(true)
	}
	return toeks.Flag(f.Get(key))
}
