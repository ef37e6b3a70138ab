package eks

import (
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws/eks/node"
)

// maxSkew is how many minor versions a kubelet may be behind the control plane.
const maxSkew = 3

var (
	typeForm     = formOf(`[a-z0-9-]+\.[a-z0-9-]+`, "an instance type, such as m6i.large")
	amiForm      = formOf(`ami-[0-9a-f]+|ssm:[\w./:-]+`, "the id of an AMI, or ssm: and the name of a parameter")
	priceForm    = formOf(`[0-9]+(\.[0-9]+)?`, "a price in dollars, such as 0.05")
	templateForm = formOf(`lt-[0-9a-f]+`, "the id of a launch template")
	flagForm     = formOf(`--\S+`, "one flag with no space in it, such as --max-pods=58")
	taggedForm   = formOf(`instance|volume|network-interface|spot-instances-request|launch-template`,
		"instance, volume, network-interface, spot-instances-request or launch-template")
)

// given is a field of a pool, by its path, with whether the file sets it.
type given struct {
	path string
	set  bool
}

func exclude(at config.Checker, why string, fields ...given) {
	for _, field := range fields {
		at.At(strings.Split(field.path, ".")...).FailIf(field.set, "%s %s", field.path, why)
	}
}

func (f file) checkPool(at config.Checker, p pool) {
	eks := at.At("eks")
	at.At("role").FailIf(f.Pools[p.name].Role == v1.RoleControlPlane, "EKS runs the control plane itself: remove this pool, or its role")
	at.FailIf(p.managed && len(p.name) > 58, "a managed pool's name has up to 58 characters")
	at.At("maxUnavailable").FailIf(p.managed && p.maxUnavailable > 100, "EKS rolls at most 100 nodes at a time")
	at.At("taints").FailIf(p.managed && len(p.taints) > 50, "a managed group takes up to 50 taints")
	checkTags(at.At("tags"), f.Pools[p.name].Tags, true)
	if own, cluster := minor(p.Version), minor(f.Kubernetes.Version); cluster > 0 {
		eks.At("version").FailIf(own > cluster || own < cluster-maxSkew, "a pool's version is from 1.%d to 1.%d", cluster-maxSkew, cluster)
	}
	eks.At("release").FailIf(p.Release != "" && !p.image.Bottlerocket() && !strings.HasPrefix(p.Release, p.Version+"."),
		"%s is not a release of Kubernetes %s", p.Release, p.Version)
	amiForm.check(eks.At("ami"), p.AMI)
	priceForm.check(eks.At("spotPrice"), p.SpotPrice)
	roleForm.check(eks.At("role"), p.Role)
	subnetForm.check(eks.At("subnets"), p.Subnets...)
	eks.At("subnets").FailIf(len(p.Subnets) > 0 && f.eks.VPC == nil, "subnets needs a VPC that exists, under provider.eks.vpc")
	groupForm.check(eks.At("securityGroup"), p.SecurityGroup)
	groupForm.check(eks.At("extraSecurityGroups"), p.ExtraSecurityGroups...)
	groupForm.check(eks.At("remoteAccess", "securityGroups"), p.RemoteAccess.SecurityGroups...)
	flagForm.check(eks.At("kubeletArgs"), p.KubeletArgs...)
	eks.At("metadata", "hopLimit").FailIf(p.Metadata.HopLimit < 0 || p.Metadata.HopLimit > 64, "hopLimit must be from 1 to 64")
	checkTags(eks.At("groupTags"), p.GroupTags, false)
	for _, kind := range sortedKeys(p.TemplateTags) {
		taggedForm.check(eks.At("templateTags", kind), kind)
		checkTags(eks.At("templateTags", kind), p.TemplateTags[kind], false)
	}
	if key := p.RemoteAccess.PublicKey; key != "" {
		_, _, _, _, err := ssh.ParseAuthorizedKey([]byte(key))
		eks.At("remoteAccess", "publicKey").FailIf(err != nil, "publicKey is not the line of a .pub file, such as ssh-ed25519 AAAA…")
	}
	if _, err := p.userData(f.placeholder()); err != nil {
		at.At("userData").FailIf(true, "%v", err)
	}
	checkLabels(at.At("labels"), p)
	checkMachine(at, p)
	f.checkExclusions(at, p)
}

// checkLabels refuses those that EKS does, or that a kubelet may not give itself and so would not start with.
func checkLabels(at config.Checker, p pool) {
	for _, key := range sortedKeys(p.settings.Labels) {
		domain, _, _ := strings.Cut(key, "/")
		within := func(parent string) bool {
			return strings.Contains(key, "/") && strings.HasSuffix("."+domain, "."+parent)
		}
		reserved := (within("kubernetes.io") || within("k8s.io")) && !within("node.kubernetes.io") && !within("kubelet.kubernetes.io")
		at.At(key).FailIf(reserved || p.managed && within("eks.amazonaws.com"), "a node on EKS cannot give itself a label under %s: choose another prefix", domain)
		at.At(key).FailIf(p.managed && (p.settings.Labels[key] == "" || len(key) > 63), "a managed group's label needs a value, and a key of up to 63 characters")
	}
}

func checkMachine(at config.Checker, p pool) {
	types := at.At("machine", "type")
	if len(p.InstanceTypes) > 0 {
		types = at.At("eks", "instanceTypes")
	}
	typeForm.check(types, p.types...)
	types.FailIf(len(p.types) > 20, "a managed group takes up to 20 instance types")
	for _, name := range p.types {
		types.FailIf(node.ArchOf(name) != p.image.Arch(), "%s is %s, and the pool's image %s is not", name, node.ArchOf(name), p.image)
	}
	arch := p.settings.Machine.Arch
	at.At("machine", "arch").FailIf(arch != "" && arch != p.image.Arch(), "the pool's image %s is not %s", p.image, arch)

	v, volume := p.RootVolume, at.At("eks", "rootVolume")
	volume.At("type").FailIf(v.Type == "sc1" || v.Type == "st1", "a node cannot boot from %s", v.Type)
	volume.At("iops").FailIf(v.IOPS < 0 || v.IOPS > 0 && !takesIOPS(v.Type), "iops is a number above zero, for gp3, io1 and io2")
	volume.At("type").FailIf(v.IOPS == 0 && strings.HasPrefix(string(v.Type), "io"), "%s needs iops", v.Type)
	volume.At("throughput").FailIf(v.Throughput < 0 || v.Throughput > 0 && !slices.Contains([]v1.EBSType{"", "gp3"}, v.Type),
		"throughput is a number above zero, for gp3")
	keyForm.check(volume.At("kmsKey"), v.KMSKey)
	volume.At("kmsKey").FailIf(v.KMSKey != "" && !orTrue(v.Encrypted), "kmsKey needs encryption")
}

// checkExclusions refuses each field that another would make Strake ignore.
func (f file) checkExclusions(at config.Checker, p pool) {
	s, access := p.settings, p.RemoteAccess
	userData, kubeletArgs := given{"userData", s.UserData != ""}, given{"eks.kubeletArgs", len(p.KubeletArgs) > 0}
	bootstrap, release := given{"eks.bootstrap", len(p.Bootstrap) > 0}, given{"eks.release", p.Release != ""}
	override := given{"eks.userDataOverride", p.UserDataOverride != ""}

	if p.managed {
		exclude(at, "is not for a managed group: remove it, or set eks.managed to false",
			given{"eks.spotPrice", p.SpotPrice != ""}, given{"eks.instanceProfile", p.InstanceProfile != ""})
		exclude(at, "needs eks.ami on a managed group, since EKS otherwise adds its own user data", given{override.path, override.set && p.AMI == ""})
	} else {
		exclude(at, "is only for a managed group", release,
			given{"eks.instanceTypes", len(p.InstanceTypes) > 0}, given{"eks.launchTemplate", p.LaunchTemplate != nil})
	}
	if p.image.Bottlerocket() {
		exclude(at, "is not for Bottlerocket, which only takes settings: use eks.bootstrap", userData, kubeletArgs)
	}
	if override.set {
		exclude(at, "would have no effect beside eks.userDataOverride", userData, kubeletArgs, bootstrap,
			given{"labels", !p.managed && len(s.Labels) > 0}, given{"taints", !p.managed && len(s.Taints) > 0})
	}
	exclude(at, "cannot go with eks.ami", given{release.path, release.set && p.AMI != ""}, given{"eks.version", f.Pools[p.name].EKS.Version != "" && p.AMI != ""})
	exclude(at, "cannot go with machine.type", given{"eks.instanceTypes", len(p.InstanceTypes) > 0 && f.Pools[p.name].Machine.Type != ""})
	exclude(at, "cannot go with eks.subnets", given{"eks.public", p.Public && len(p.Subnets) > 0})
	exclude(at, "cannot go with eks.instanceProfile, which has a role", given{"eks.role", p.Role != "" && p.InstanceProfile != ""})
	exclude(at, "cannot go with keyName", given{"eks.remoteAccess.publicKey", access.PublicKey != "" && access.KeyName != ""})
	exclude(at, "asks for spot instances, and machine.spot is false", given{"eks.spotPrice", p.SpotPrice != "" && !orTrue(s.Machine.Spot)})
	exclude(at, "needs spot instances of a self-managed group", given{
		"eks.templateTags.spot-instances-request", p.TemplateTags["spot-instances-request"] != nil && (p.managed || !p.spot),
	})

	if t := p.LaunchTemplate; t != nil {
		template := at.At("eks", "launchTemplate")
		template.FailIf((t.ID == "") == (t.Name == ""), "launchTemplate has exactly one of id and name")
		templateForm.check(template.At("id"), t.ID)
		template.At("version").FailIf(t.Version < 1, "version is a number from 1")
		exclude(at, "belongs in the launch template that the pool names", userData, kubeletArgs, bootstrap, override,
			given{"machine.rootDisk", s.Machine.RootDisk != ""}, given{"firewall", len(s.Firewall) > 0},
			given{"eks.ami", p.AMI != ""}, given{"eks.rootVolume", p.RootVolume != v1.EKSVolume{}},
			given{"eks.publicIP", p.PublicIP != nil}, given{"eks.securityGroup", p.SecurityGroup != ""},
			given{"eks.extraSecurityGroups", len(p.ExtraSecurityGroups) > 0}, given{"eks.templateTags", len(p.TemplateTags) > 0},
			given{"eks.metadata", p.Metadata != v1.EKSMetadata{}}, given{"machine.arch", s.Machine.Arch != ""},
			given{"eks.remoteAccess", access.KeyName+access.PublicKey != "" || len(access.SecurityGroups) > 0})
	}
}
