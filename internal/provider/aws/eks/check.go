package eks

import (
	"fmt"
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

// spot is a place in the file that problems can be reported at.
type spot struct {
	found *[]config.Problem
	pool  string
	path  []string
}

func (s spot) at(keys ...string) spot {
	s.path = slices.Concat(s.path, keys)
	return s
}

func (s spot) refuse(broken bool, format string, args ...any) {
	if broken {
		*s.found = append(*s.found, config.Problem{Pool: s.pool, Path: s.path, Message: fmt.Sprintf(format, args...)})
	}
}

func (s spot) must(f form, text string) {
	s.refuse(text != "" && !f.MatchString(text), "%q is not %s", text, f.what)
}

func (s spot) mustEach(f form, texts []string) {
	for _, text := range texts {
		s.must(f, text)
	}
}

// tags refuses those that AWS, Strake or Kubernetes keep for themselves.
func (s spot) tags(tags map[string]string, shared bool) {
	for _, key := range sortedKeys(tags) {
		objection := aws.CheckTag(key, tags[key])
		s.at(key).refuse(objection != "", "%s", objection)
		s.at(key).refuse(shared && (key == discoveryTag || strings.HasPrefix(key, "kubernetes.io/cluster/")),
			"the tag %s would land on several security groups, which breaks load balancers: remove it, since Strake puts it where it belongs", key)
	}
}

func check(c *config.Cluster) []config.Problem {
	var found []config.Problem
	f, root := fileOf(c), spot{found: &found}
	if f.eks == nil {
		return nil
	}
	at := root.at("provider", "eks")
	f.checkKubernetes(root.at("kubernetes"))
	f.checkCluster(root, at)
	f.checkNetwork(root, at)
	f.checkPrincipals(at.at("principals"))
	f.checkAccounts(at.at("serviceAccounts"))
	f.checkAddons(at)
	f.checkFargate(at.at("fargate"))
	f.checkStorage(at.at("storageClasses"))
	for _, p := range f.pools() {
		f.checkPool(spot{found: &found, pool: p.name}, p)
	}
	return append(found, f.checkKarpenter(at.at("karpenter"))...)
}

func (f file) checkKubernetes(at spot) {
	k := f.Kubernetes
	at.at("version").refuse(k.Version == "", "kubernetes.version is required, such as %s", release.NewestOnEKS().Minor)
	at.at("version").refuse(k.Version != "" && minor(k.Version) == 0, "EKS chooses the patch release: write the version like %s, not %s",
		release.NewestOnEKS().Minor, k.Version)
	at.at("cni").refuse(k.CNI != "", "EKS's pod network is the vpc-cni add-on: for another, turn that off under provider.eks.addons and install yours under addons")
	at.at("podCIDR").refuse(k.PodCIDR != "", "on EKS pods take their addresses from the VPC: remove podCIDR")
	services, err := netip.ParsePrefix(k.ServiceCIDR)
	if err != nil {
		return
	}
	at = at.at("serviceCIDR")
	at.refuse(f.eks.VPCCNI.IPv6, "EKS chooses the service range of an IPv6 cluster: remove serviceCIDR")
	at.refuse(!services.Addr().IsPrivate() || services.Bits() < 12 || services.Bits() > 24, "EKS needs a private range from a /12 to a /24, such as 172.20.0.0/16")
	at.refuse(f.eks.VPC == nil && f.Network.CIDR == "" && services.Overlaps(netip.MustParsePrefix(defaultCIDR)),
		"serviceCIDR overlaps the VPC's default range, %s: change it, or set network.cidr", defaultCIDR)
}

func (f file) checkCluster(root, at spot) {
	e := f.eks
	at.at("region").must(regionForm, e.Region)
	at.at("creationRole").must(roleForm, e.CreationRole)
	at.at("clusterRole").must(roleForm, e.ClusterRole)
	at.at("nodeRole").must(roleForm, e.NodeRole)
	at.at("nodePolicies").mustEach(policyForm, e.NodePolicies)
	at.at("nodePolicies").refuse(len(e.NodePolicies) > 0 && e.NodeRole != "" && e.Karpenter == nil,
		"Strake does not change a role that it is given: attach these policies to nodeRole yourself")
	at.at("secretsKey").must(keyForm, e.SecretsKey)
	at.at("secretsKey").refuse(keyForm.MatchString(e.SecretsKey) && !strings.Contains(e.SecretsKey, ":kms:"+e.Region+":"), "the key must be in %s", e.Region)
	if proxy, err := url.Parse(e.Proxy); e.Proxy != "" {
		at.at("proxy").refuse(err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme),
			"proxy is not a URL such as http://proxy.example.com:3128")
	}
	root.at("access", "ssh").refuse(len(f.Access.SSH) > 0 && e.NodeSecurityGroup.ID != "",
		"access.ssh becomes a rule of the nodes' security group, and Strake does not change one that it is given")
	root.at("defaults", "tags").tags(f.Defaults.Tags, true)
	at.at("clusterTags").tags(e.ClusterTags, false)
	for name, group := range map[string]v1.EKSSecurityGroup{"clusterSecurityGroup": e.ClusterSecurityGroup, "nodeSecurityGroup": e.NodeSecurityGroup} {
		at := at.at(name)
		at.at("id").must(groupForm, group.ID)
		at.at("id").refuse(group.ID != "" && len(group.Rules)+len(group.Tags) > 0, "Strake does not change a group that it is given: remove id, or rules and tags")
		at.at("tags").tags(group.Tags, true)
		for _, name := range sortedKeys(group.Rules) {
			checkRule(at.at("rules", name), group.Rules[name])
		}
	}
}

func checkRule(at spot, rule v1.Rule) {
	if rule.Protocol == v1.ICMP || rule.Protocol == v1.AnyProtocol {
		at.at("ports").refuse(rule.Ports != "", "%s takes no ports", rule.Protocol)
	} else {
		_, _, err := rule.Ports.Range()
		at.at("ports").refuse(err != nil, "ports: %v", err)
	}
	at.at("from").refuse(len(rule.From) == 0, "from needs at least one source")
	for _, source := range rule.From {
		_, _, err := v1.ParseSource(source)
		at.at("from").refuse(err != nil, "from: %v", err)
	}
}

func (f file) checkNetwork(root, at spot) {
	e := f.eks
	if vpc := e.VPC; vpc != nil {
		at.at("vpc", "id").must(vpcForm, vpc.ID)
		at.at("vpc", "subnets").mustEach(subnetForm, vpc.Subnets)
		at.at("vpc", "subnets").refuse(len(set(vpc.Subnets)) == 1, "EKS needs subnets in at least two zones")
		at.at("zones").refuse(len(e.Zones) > 0, "zones is for a VPC that Strake makes: choose with vpc.subnets instead")
		root.at("network", "cidr").refuse(f.Network.CIDR != "", "the VPC exists and has its own range: remove network.cidr")
	} else {
		at.at("vpcCNI", "ipv6").refuse(e.VPCCNI.IPv6, "an IPv6 cluster needs a VPC with IPv6 subnets: name one under vpc")
		at.at("zones").refuse(len(set(e.Zones)) == 1, "EKS needs at least two zones")
		for _, zone := range e.Zones {
			at.at("zones").refuse(!strings.HasPrefix(zone, e.Region), "%s is not a zone of %s", zone, e.Region)
		}
		if cidr, err := netip.ParsePrefix(f.Network.CIDR); err == nil {
			root.at("network", "cidr").refuse(cidr.Bits() < 16 || cidr.Bits() > 22, "the VPC's range must be from a /16 to a /22, since every pod takes an address of it")
		}
	}
	isPublic, isPrivate := orTrue(e.Endpoint.Public), orTrue(e.Endpoint.Private)
	at.at("endpoint").refuse(!isPublic && !isPrivate, "nothing could reach the API: turn public or private on")
	public, private := f.apiSources()
	api := root.at("access", "api")
	api.refuse(isPublic && f.Access.API != nil && len(public) == 0, "access.api has no public address: add one, or set provider.eks.endpoint.public to false")
	api.refuse(!e.VPCCNI.IPv6 && strings.Contains(strings.Join(public, " "), ":"), "the public endpoint of an IPv4 cluster takes no IPv6 source")
	api.refuse(len(public) > 40, "access.api comes to %d ranges, and EKS allows 40", len(public))
	api.refuse(isPublic && !isPrivate && len(private) > 0, "%s can only reach the private endpoint, which is off", strings.Join(private, ", "))
}

func (f file) checkPrincipals(at spot) {
	entries := f.authentication() != v1.EKSAuthConfigMap
	for _, arn := range sortedKeys(f.eks.Principals) {
		p, at := f.eks.Principals[arn], at.at(arn)
		at.must(principalForm, arn)
		at.refuse(entries && strings.Contains(arn, ":role/aws-service-role/"), "a service-linked role cannot have an access entry")
		at.refuse(p.Node && (p.Username != "" || len(p.Groups)+len(p.Policies) > 0), "the role of nodes takes no username, groups or policies")
		at.at("policies").refuse(!entries && len(p.Policies) > 0, "aws-auth has no access policies: use groups, or set authentication to both")
		at.at("policies").mustEach(accessForm, sortedKeys(p.Policies))
		prefix, _, found := strings.Cut(p.Username, ":")
		at.at("username").refuse(entries && found && slices.Contains([]string{"system", "eks", "aws", "amazon", "iam"}, prefix),
			"EKS keeps names that begin with %s: for itself; for the role of nodes, set node: true", prefix)
		for _, group := range p.Groups {
			at.at("groups").refuse(entries && group != masters && strings.HasPrefix(group, "system:"),
				"an access entry cannot have the group %s; for the role of nodes, set node: true", group)
		}
	}
}

func (f file) checkAccounts(at spot) {
	for _, key := range sortedKeys(f.eks.ServiceAccounts) {
		account, at := f.eks.ServiceAccounts[key], at.at(key)
		namespace, name, _ := strings.Cut(key, "/")
		at.refuse(len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0, "%q is not NAMESPACE/NAME, such as default/uploader", key)
		at.at("role").must(roleForm, account.Role)
		at.at("policies").mustEach(policyForm, account.Policies)
		grants := len(account.Policies)+len(account.Policy) > 0
		at.refuse(account.Role != "" && grants, "Strake does not change a role that it is given: remove role, or policies and policy")
		at.refuse(account.Role == "" && !grants && key != karpenterAccount, "the service account needs role, policies or policy")
		at.at("policy").refuse(len(account.Policy) > 0 && account.Policy["Statement"] == nil, "a policy document needs a Statement")
		agent, named := f.eks.Addons[identityAgent]
		at.refuse(!account.IRSA && named && !orTrue(agent.Enabled), "Pod Identity needs the add-on %s, which is turned off: set irsa", identityAgent)
	}
}

func (f file) checkAddons(at spot) {
	for _, name := range sortedKeys(f.eks.Addons) {
		a, at := f.eks.Addons[name], at.at("addons", name)
		at.must(nameForm, name)
		at.at("version").must(addonVersion, a.Version)
		at.at("role").must(roleForm, a.Role)
		at.refuse(!orTrue(a.Enabled) && (a.Version != "" || a.Role != "" || len(a.Configuration) > 0), "an add-on that is turned off takes no settings")
	}
	c := f.eks.VPCCNI
	at = at.at("vpcCNI")
	_, installed := f.baseAddons()[vpcCNI]
	at.refuse(!installed && (len(cniValues(c)) > 0 || c.Privileged), "vpcCNI has settings for the add-on vpc-cni, which is turned off")
	pinned, err := version.ParseSemantic(f.eks.Addons[vpcCNI].Version)
	at.at("configureRPFilter").refuse(c.ConfigureRPFilter != nil && (err != nil || pinned.AtLeast(version.MajorMinor(1, 15))),
		"the VPC CNI no longer has this setting: remove it, or pin the add-on vpc-cni to a version before v1.15")
	at.at("mtu").refuse(c.MTU != nil && (*c.MTU < 576 || *c.MTU > 9001), "mtu must be from 576 to 9001")
	at.at("vethPrefix").must(vethForm, c.VethPrefix)
	at.at("prefixDelegation").refuse(c.IPv6 && !orTrue(c.PrefixDelegation), "IPv6 needs prefix delegation")
	for key, n := range map[string]*int{"warmENITarget": c.WarmENITarget, "warmIPTarget": c.WarmIPTarget, "warmPrefixTarget": c.WarmPrefixTarget} {
		at.at(key).refuse(n != nil && *n < 0, "%s cannot be negative", key)
	}
}

func (f file) checkFargate(at spot) {
	at.refuse(len(f.eks.Fargate) > 10, "a cluster has up to ten Fargate profiles")
	for _, name := range sortedKeys(f.eks.Fargate) {
		profile, at := f.eks.Fargate[name], at.at(name)
		at.must(nameForm, name)
		at.refuse(strings.HasPrefix(name, "eks-"), "EKS keeps names that begin with eks- for itself")
		at.at("role").must(roleForm, profile.Role)
		at.at("subnets").mustEach(subnetForm, profile.Subnets)
		at.at("subnets").refuse(len(profile.Subnets) > 0 && f.eks.VPC == nil, "subnets needs a VPC that exists, under provider.eks.vpc")
		at.at("selectors").refuse(len(profile.Selectors) < 1 || len(profile.Selectors) > 5, "a Fargate profile takes from one to five selectors")
		for _, selector := range profile.Selectors {
			at.at("selectors").refuse(len(selector.Labels) > 5, "a selector takes up to five labels")
		}
	}
}

func (f file) checkStorage(at spot) {
	first := ""
	for _, name := range sortedKeys(f.eks.StorageClasses) {
		class, at := f.eks.StorageClasses[name], at.at(name)
		at.refuse(len(validation.IsDNS1123Subdomain(name)) > 0, "%q is not a name of lower-case letters, digits, hyphens and dots", name)
		at.refuse(name == "gp2", "EKS makes a class gp2 of its own, which cannot change: choose another name")
		at.at("kmsKey").must(keyForm, class.KMSKey)
		at.at("kmsKey").refuse(class.KMSKey != "" && !orTrue(class.Encrypted), "kmsKey needs encryption")
		at.at("iopsPerGB").refuse(class.IOPSPerGB < 0 || class.IOPSPerGB > 0 && !takesIOPS(class.Type), "iopsPerGB is a number above zero, for gp3, io1 and io2")
		at.at("default").refuse(class.Default && first != "", "%s is already the default class", first)
		if class.Default {
			first = name
		}
	}
}

func takesIOPS(kind v1.EBSType) bool {
	return slices.Contains([]v1.EBSType{"", "gp3", "io1", "io2"}, kind)
}
