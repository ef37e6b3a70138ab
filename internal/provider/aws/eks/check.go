package eks

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
	"github.com/strake-k8s/strake/internal/release"
)

// form is a shape of text, with the words that describe it.
type form struct {
	*regexp.Regexp

	what string
}

func formOf(expression, what string) form {
	return form{regexp.MustCompile(`^(?:` + expression + `)$`), what}
}

var (
	regionForm    = formOf(`[a-z]{2,4}(-[a-z]+)+-[0-9]+`, "a region, such as eu-west-1")
	roleForm      = formOf(`arn:aws[a-z-]*:iam::[0-9]{12}:role/[!-~]+`, "the ARN of a role, such as arn:aws:iam::123456789012:role/admins")
	principalForm = formOf(`arn:aws[a-z-]*:iam::[0-9]{12}:(root|(role|user)/[!-~]+)`, "the ARN of an IAM role or user, such as arn:aws:iam::123456789012:role/admins")
	policyForm    = formOf(`(arn:aws[a-z-]*:iam::(aws|[0-9]{12}):policy/)?[\w+=,.@/-]+`, "the ARN of a policy, or the name of one of AWS's")
	keyForm       = formOf(`arn:aws[a-z-]*:kms:[a-z0-9-]+:[0-9]{12}:(key|alias)/[!-~]+`, "the ARN of a KMS key")
	vpcForm       = formOf(`default|vpc-[0-9a-f]+`, "the id of a VPC, or default")
	subnetForm    = formOf(`subnet-[0-9a-f]+`, "the id of a subnet")
	groupForm     = formOf(`sg-[0-9a-f]+`, "the id of a security group")
	nameForm      = formOf(`[0-9A-Za-z][\w-]{0,62}`, "a name of up to 63 letters, digits, - and _")
	accessForm    = formOf(`Amazon\w+Policy`, "the name of an access policy, such as AmazonEKSViewPolicy")
	addonVersion  = formOf(`v[0-9]+\.[0-9]+\.[0-9]+[\w.-]*`, "a version such as v1.20.4-eksbuild.1")
	vethForm      = formOf(`[A-Za-z0-9]{1,4}`, "up to four letters and digits")
)

// check lets an empty text pass.
func (f form) check(at config.Checker, texts ...string) {
	for _, text := range texts {
		at.FailIf(text != "" && !f.MatchString(text), "%q is not %s", text, f.what)
	}
}

// checkTags refuses those that AWS, Strake or Kubernetes keep for themselves.
func checkTags(at config.Checker, tags map[string]string, shared bool) {
	for _, key := range sortedKeys(tags) {
		objection := aws.CheckTag(key, tags[key])
		at.At(key).FailIf(objection != "", "%s", objection)
		at.At(key).FailIf(shared && (key == discoveryTag || strings.HasPrefix(key, "kubernetes.io/cluster/")),
			"the tag %s would land on several security groups, which breaks load balancers: remove it, since Strake puts it where it belongs", key)
	}
}

func check(c *config.Cluster) []config.Problem {
	f, root := fileOf(c), config.NewChecker()
	if f.eks == nil {
		return nil
	}
	at := root.At("provider", "eks")
	f.checkKubernetes(root.At("kubernetes"))
	f.checkCluster(root, at)
	f.checkNetwork(root, at)
	f.checkPrincipals(at.At("principals"))
	f.checkAccounts(at.At("serviceAccounts"))
	f.checkAddons(at)
	f.checkFargate(at.At("fargate"))
	f.checkStorage(at.At("storageClasses"))
	for _, p := range f.pools() {
		f.checkPool(root.Pool(p.name), p)
	}
	f.checkKarpenter(at.At("karpenter"))
	return root.Problems()
}

func (f file) checkKubernetes(at config.Checker) {
	k := f.Kubernetes
	at.At("version").FailIf(k.Version == "", "kubernetes.version is required, such as %s", release.NewestOnEKS().Minor)
	at.At("version").FailIf(k.Version != "" && minor(k.Version) == 0, "EKS chooses the patch release: write the version like %s, not %s",
		release.NewestOnEKS().Minor, k.Version)
	at.At("cni").FailIf(k.CNI != "", "EKS's pod network is the vpc-cni add-on: for another, turn that off under provider.eks.addons and install yours under addons")
	at.At("podCIDR").FailIf(k.PodCIDR != "", "on EKS pods take their addresses from the VPC: remove podCIDR")
	services, err := netip.ParsePrefix(k.ServiceCIDR)
	if err != nil {
		return
	}
	at = at.At("serviceCIDR")
	at.FailIf(f.eks.VPCCNI.IPv6, "EKS chooses the service range of an IPv6 cluster: remove serviceCIDR")
	at.FailIf(!services.Addr().IsPrivate() || services.Bits() < 12 || services.Bits() > 24, "EKS needs a private range from a /12 to a /24, such as 172.20.0.0/16")
	at.FailIf(f.eks.VPC == nil && f.Network.CIDR == "" && services.Overlaps(netip.MustParsePrefix(defaultCIDR)),
		"serviceCIDR overlaps the VPC's default range, %s: change it, or set network.cidr", defaultCIDR)
}

func (f file) checkCluster(root, at config.Checker) {
	e := f.eks
	regionForm.check(at.At("region"), e.Region)
	roleForm.check(at.At("creationRole"), e.CreationRole)
	roleForm.check(at.At("clusterRole"), e.ClusterRole)
	roleForm.check(at.At("nodeRole"), e.NodeRole)
	policyForm.check(at.At("nodePolicies"), e.NodePolicies...)
	at.At("nodePolicies").FailIf(len(e.NodePolicies) > 0 && e.NodeRole != "" && e.Karpenter == nil,
		"Strake does not change a role that it is given: attach these policies to nodeRole yourself")
	keyForm.check(at.At("secretsKey"), e.SecretsKey)
	at.At("secretsKey").FailIf(keyForm.MatchString(e.SecretsKey) && !strings.Contains(e.SecretsKey, ":kms:"+e.Region+":"), "the key must be in %s", e.Region)
	if proxy, err := url.Parse(e.Proxy); e.Proxy != "" {
		at.At("proxy").FailIf(err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme),
			"proxy is not a URL such as http://proxy.example.com:3128")
	}
	root.At("access", "ssh").FailIf(len(f.Access.SSH) > 0 && e.NodeSecurityGroup.ID != "",
		"access.ssh becomes a rule of the nodes' security group, and Strake does not change one that it is given")
	checkTags(root.At("defaults", "tags"), f.Defaults.Tags, true)
	checkTags(at.At("clusterTags"), e.ClusterTags, false)
	for name, group := range map[string]v1.EKSSecurityGroup{"clusterSecurityGroup": e.ClusterSecurityGroup, "nodeSecurityGroup": e.NodeSecurityGroup} {
		at := at.At(name)
		groupForm.check(at.At("id"), group.ID)
		at.At("id").FailIf(group.ID != "" && len(group.Rules)+len(group.Tags) > 0, "Strake does not change a group that it is given: remove id, or rules and tags")
		checkTags(at.At("tags"), group.Tags, true)
		for _, name := range sortedKeys(group.Rules) {
			checkRule(at.At("rules", name), group.Rules[name])
		}
	}
}

func checkRule(at config.Checker, rule v1.Rule) {
	if rule.Protocol == v1.ICMP || rule.Protocol == v1.AnyProtocol {
		at.At("ports").FailIf(rule.Ports != "", "%s takes no ports", rule.Protocol)
	} else {
		_, _, err := rule.Ports.Range()
		at.At("ports").FailIf(err != nil, "ports: %v", err)
	}
	at.At("from").FailIf(len(rule.From) == 0, "from needs at least one source")
	for _, source := range rule.From {
		_, _, err := v1.ParseSource(source)
		at.At("from").FailIf(err != nil, "from: %v", err)
	}
}

func (f file) checkNetwork(root, at config.Checker) {
	e := f.eks
	if vpc := e.VPC; vpc != nil {
		vpcForm.check(at.At("vpc", "id"), vpc.ID)
		subnetForm.check(at.At("vpc", "subnets"), vpc.Subnets...)
		at.At("vpc", "subnets").FailIf(len(set(vpc.Subnets)) == 1, "EKS needs subnets in at least two zones")
		at.At("zones").FailIf(len(e.Zones) > 0, "zones is for a VPC that Strake makes: choose with vpc.subnets instead")
		root.At("network", "cidr").FailIf(f.Network.CIDR != "", "the VPC exists and has its own range: remove network.cidr")
	} else {
		at.At("vpcCNI", "ipv6").FailIf(e.VPCCNI.IPv6, "an IPv6 cluster needs a VPC with IPv6 subnets: name one under vpc")
		at.At("zones").FailIf(len(set(e.Zones)) == 1, "EKS needs at least two zones")
		for _, zone := range e.Zones {
			at.At("zones").FailIf(!strings.HasPrefix(zone, e.Region), "%s is not a zone of %s", zone, e.Region)
		}
		if cidr, err := netip.ParsePrefix(f.Network.CIDR); err == nil {
			root.At("network", "cidr").FailIf(cidr.Bits() < 16 || cidr.Bits() > 22, "the VPC's range must be from a /16 to a /22, since every pod takes an address of it")
		}
	}
	isPublic, isPrivate := orTrue(e.Endpoint.Public), orTrue(e.Endpoint.Private)
	at.At("endpoint").FailIf(!isPublic && !isPrivate, "nothing could reach the API: turn public or private on")
	public, private := f.apiSources()
	api := root.At("access", "api")
	api.FailIf(isPublic && f.Access.API != nil && len(public) == 0, "access.api has no public address: add one, or set provider.eks.endpoint.public to false")
	api.FailIf(!e.VPCCNI.IPv6 && strings.Contains(strings.Join(public, " "), ":"), "the public endpoint of an IPv4 cluster takes no IPv6 source")
	api.FailIf(len(public) > 40, "access.api comes to %d ranges, and EKS allows 40", len(public))
	api.FailIf(isPublic && !isPrivate && len(private) > 0, "%s can only reach the private endpoint, which is off", strings.Join(private, ", "))
}

func (f file) checkPrincipals(at config.Checker) {
	entries := f.authentication() != v1.EKSAuthConfigMap
	for _, arn := range sortedKeys(f.eks.Principals) {
		p, at := f.eks.Principals[arn], at.At(arn)
		principalForm.check(at, arn)
		at.FailIf(entries && strings.Contains(arn, ":role/aws-service-role/"), "a service-linked role cannot have an access entry")
		at.FailIf(p.Node && (p.Username != "" || len(p.Groups)+len(p.Policies) > 0), "the role of nodes takes no username, groups or policies")
		at.At("policies").FailIf(!entries && len(p.Policies) > 0, "aws-auth has no access policies: use groups, or set authentication to both")
		accessForm.check(at.At("policies"), sortedKeys(p.Policies)...)
		prefix, _, found := strings.Cut(p.Username, ":")
		at.At("username").FailIf(entries && found && slices.Contains([]string{"system", "eks", "aws", "amazon", "iam"}, prefix),
			"EKS keeps names that begin with %s: for itself; for the role of nodes, set node: true", prefix)
		for _, group := range p.Groups {
			at.At("groups").FailIf(entries && group != masters && strings.HasPrefix(group, "system:"),
				"an access entry cannot have the group %s; for the role of nodes, set node: true", group)
		}
	}
}

func (f file) checkAccounts(at config.Checker) {
	for _, key := range sortedKeys(f.eks.ServiceAccounts) {
		account, at := f.eks.ServiceAccounts[key], at.At(key)
		namespace, name, _ := strings.Cut(key, "/")
		at.FailIf(len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0, "%q is not NAMESPACE/NAME, such as default/uploader", key)
		roleForm.check(at.At("role"), account.Role)
		policyForm.check(at.At("policies"), account.Policies...)
		grants := len(account.Policies)+len(account.Policy) > 0
		at.FailIf(account.Role != "" && grants, "Strake does not change a role that it is given: remove role, or policies and policy")
		at.FailIf(account.Role == "" && !grants && key != karpenterAccount, "the service account needs role, policies or policy")
		at.At("policy").FailIf(len(account.Policy) > 0 && account.Policy["Statement"] == nil, "a policy document needs a Statement")
		agent, named := f.eks.Addons[identityAgent]
		at.FailIf(!account.IRSA && named && !orTrue(agent.Enabled), "Pod Identity needs the add-on %s, which is turned off: set irsa", identityAgent)
	}
}

func (f file) checkAddons(at config.Checker) {
	for _, name := range sortedKeys(f.eks.Addons) {
		a, at := f.eks.Addons[name], at.At("addons", name)
		nameForm.check(at, name)
		addonVersion.check(at.At("version"), a.Version)
		roleForm.check(at.At("role"), a.Role)
		at.FailIf(!orTrue(a.Enabled) && (a.Version != "" || a.Role != "" || len(a.Configuration) > 0), "an add-on that is turned off takes no settings")
	}
	c := f.eks.VPCCNI
	at = at.At("vpcCNI")
	_, installed := f.baseAddons()[vpcCNI]
	at.FailIf(!installed && (len(cniValues(c)) > 0 || c.Privileged), "vpcCNI has settings for the add-on vpc-cni, which is turned off")
	pinned, err := version.ParseSemantic(f.eks.Addons[vpcCNI].Version)
	at.At("configureRPFilter").FailIf(c.ConfigureRPFilter != nil && (err != nil || pinned.AtLeast(version.MajorMinor(1, 15))),
		"the VPC CNI no longer has this setting: remove it, or pin the add-on vpc-cni to a version before v1.15")
	at.At("mtu").FailIf(c.MTU != nil && (*c.MTU < 576 || *c.MTU > 9001), "mtu must be from 576 to 9001")
	vethForm.check(at.At("vethPrefix"), c.VethPrefix)
	at.At("prefixDelegation").FailIf(c.IPv6 && !orTrue(c.PrefixDelegation), "IPv6 needs prefix delegation")
	for key, n := range map[string]*int{"warmENITarget": c.WarmENITarget, "warmIPTarget": c.WarmIPTarget, "warmPrefixTarget": c.WarmPrefixTarget} {
		at.At(key).FailIf(n != nil && *n < 0, "%s cannot be negative", key)
	}
}

func (f file) checkFargate(at config.Checker) {
	at.FailIf(len(f.eks.Fargate) > 10, "a cluster has up to ten Fargate profiles")
	for _, name := range sortedKeys(f.eks.Fargate) {
		profile, at := f.eks.Fargate[name], at.At(name)
		nameForm.check(at, name)
		at.FailIf(strings.HasPrefix(name, "eks-"), "EKS keeps names that begin with eks- for itself")
		roleForm.check(at.At("role"), profile.Role)
		subnetForm.check(at.At("subnets"), profile.Subnets...)
		at.At("subnets").FailIf(len(profile.Subnets) > 0 && f.eks.VPC == nil, "subnets needs a VPC that exists, under provider.eks.vpc")
		at.At("selectors").FailIf(len(profile.Selectors) < 1 || len(profile.Selectors) > 5, "a Fargate profile takes from one to five selectors")
		for _, selector := range profile.Selectors {
			at.At("selectors").FailIf(len(selector.Labels) > 5, "a selector takes up to five labels")
		}
	}
}

func (f file) checkStorage(at config.Checker) {
	first := ""
	for _, name := range sortedKeys(f.eks.StorageClasses) {
		class, at := f.eks.StorageClasses[name], at.At(name)
		at.FailIf(len(validation.IsDNS1123Subdomain(name)) > 0, "%q is not a name of lower-case letters, digits, hyphens and dots", name)
		at.FailIf(name == "gp2", "EKS makes a class gp2 of its own, which cannot change: choose another name")
		keyForm.check(at.At("kmsKey"), class.KMSKey)
		at.At("kmsKey").FailIf(class.KMSKey != "" && !orTrue(class.Encrypted), "kmsKey needs encryption")
		at.At("iopsPerGB").FailIf(class.IOPSPerGB < 0 || class.IOPSPerGB > 0 && !takesIOPS(class.Type), "iopsPerGB is a number above zero, for gp3, io1 and io2")
		at.At("default").FailIf(class.Default && first != "", "%s is already the default class", first)
		if class.Default {
			first = name
		}
	}
}

func takesIOPS(kind v1.EBSType) bool {
	return slices.Contains([]v1.EBSType{"", "gp3", "io1", "io2"}, kind)
}
