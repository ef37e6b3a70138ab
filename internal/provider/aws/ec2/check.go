package ec2

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"

	v1 "github.com/strake-k8s/strake/api/v1"
	"github.com/strake-k8s/strake/internal/config"
	"github.com/strake-k8s/strake/internal/provider/aws"
)

const defaultCIDR = "10.0.0.0/16"

var (
	regionShape = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-[0-9]+$`)
	roleShape   = regexp.MustCompile(`^arn:aws[a-z-]*:iam::[0-9]{12}:role/.+$`)
)

func complete(file *config.Cluster) []config.Problem {
	for i, node := range file.Nodes {
		if is(node.EC2.TerminationProtection) && node.Protect == nil {
			file.Nodes[i].Protect = new(true)
		}
		// A bastion for all nodes may be one of them.
		if node.SSH.Bastion != nil && node.SSH.Bastion.Address == node.Name {
			file.Nodes[i].SSH.Bastion = nil
		}
	}
	return nil
}

// checker collects the problems of a file.
type checker struct {
	config.Checker

	file     *config.Cluster
	settings *v1.EC2
	byName   map[string]*config.Node
	// node is the one being checked, or "".
	node string
	// claims holds the first node to use each thing that only one can.
	claims map[string]string
	// checkResults holds the outcome of checks that are too slow to repeat for each node of a pool.
	checkResults map[string]error
}

func (k *checker) once(key string, check func() error) error {
	if _, done := k.checkResults[key]; !done {
		k.checkResults[key] = check()
	}
	return k.checkResults[key]
}

func (k *checker) inProvider(keys ...string) config.Checker {
	return k.At("provider", "ec2").At(keys...)
}

func check(file *config.Cluster) []config.Problem {
	if file.Provider.EC2 == nil {
		return nil
	}
	k := &checker{
		Checker: config.NewChecker(), file: file, settings: file.Provider.EC2,
		claims: map[string]string{}, checkResults: map[string]error{}, byName: map[string]*config.Node{},
	}
	k.account()
	k.vpc()
	k.privateNetwork()
	if _, taken := file.LoadBalancers[apiBalancer]; taken {
		k.At("loadBalancers", apiBalancer).Failf("%s is the name of the API's own load balancer: choose another", apiBalancer)
	}
	k.tags(k.At("defaults", "tags"), file.Defaults.Tags)
	for i, node := range file.Nodes {
		k.byName[node.Name] = &file.Nodes[i]
	}
	for _, node := range file.Nodes {
		k.Checker, k.node = k.Node(node.Name), node.Name
		k.placement(node)
		k.bastion(node)
		k.machine(node)
		k.identity(node)
		k.disks(node)
	}
	return k.Problems()
}

func (k *checker) account() {
	if region := k.settings.Region; region != "" && !regionShape.MatchString(region) {
		k.inProvider("region").Failf("%q is not a region, such as eu-west-1", region)
	}
	if role := k.settings.Role; role != "" && !roleShape.MatchString(role) {
		k.inProvider("role").Failf("role must be an ARN, such as arn:aws:iam::123456789012:role/deploy")
	}
	for i, zone := range k.settings.Zones {
		k.zone(k.inProvider("zones", strconv.Itoa(i)), zone)
		if slices.Index(k.settings.Zones, zone) < i {
			k.inProvider("zones", strconv.Itoa(i)).Failf("%s is listed twice", zone)
		}
	}
	k.group(k.inProvider("securityGroup"), k.settings.SecurityGroup)
}

func (k *checker) zone(at config.Checker, zone string) {
	region := k.settings.Region
	if letter, ok := strings.CutPrefix(zone, region); regionShape.MatchString(region) && (!ok || len(letter) != 1) {
		at.Failf("%q is not a zone of %s, such as %[2]sa", zone, region)
	}
}

func (k *checker) group(at config.Checker, id string) {
	switch {
	case id == "":
	case !aws.IsID(id, "sg"):
		at.Failf("%q is not the id of a security group, such as sg-0123456789abcdef0", id)
	case k.settings.VPC == nil:
		at.Failf("a security group that exists belongs to a VPC that exists: name that under provider.ec2.vpc")
	}
}

// mainRange returns that of a VPC which Strake makes.
func mainRange(file *config.Cluster) netip.Prefix {
	prefix, _ := netip.ParsePrefix(cmp.Or(file.Network.CIDR, defaultCIDR))
	return prefix
}

// clash names the range of Kubernetes that overlaps one of the VPC's, or returns "".
func clash(file *config.Cluster, with netip.Prefix) string {
	for _, inner := range [][2]string{{"podCIDR", file.Kubernetes.PodCIDR}, {"serviceCIDR", file.Kubernetes.ServiceCIDR}} {
		if prefix, _ := netip.ParsePrefix(inner[1]); file.InstallsKubernetes() && prefix.Overlaps(with) {
			return fmt.Sprintf("kubernetes.%s (%s)", inner[0], prefix)
		}
	}
	return ""
}

func (k *checker) vpc() {
	given, cidr := k.settings.VPC, mainRange(k.file)
	switch {
	case given == nil && cidr.IsValid() && (!cidr.Addr().Is4() || cidr.Bits() < 16 || cidr.Bits() > 25):
		k.At("network", "cidr").Failf("a VPC's range must be IPv4, from a /16 to a /25")
	case given == nil && k.file.Network.CIDR == "" && clash(k.file, cidr) != "":
		k.inProvider().Failf("the VPC's default range, %s, overlaps %s: set network.cidr", cidr, clash(k.file, cidr))
	case given == nil:
	case k.file.Network.CIDR != "":
		k.At("network", "cidr").Failf("a VPC that exists has its own range: remove network.cidr, or provider.ec2.vpc")
	case (given.ID == "") == (given.Name == ""):
		k.inProvider("vpc").Failf("vpc needs an id or a name, and not both")
	case given.ID != "" && given.ID != "default" && !aws.IsID(given.ID, "vpc"):
		k.inProvider("vpc", "id").Failf("%q is not default, or the id of a VPC such as vpc-0123456789abcdef0", given.ID)
	}
}

func (k *checker) privateNetwork() {
	second := k.settings.PrivateNetwork
	if second == nil {
		return
	}
	cidr, _ := netip.ParsePrefix(second.CIDR)
	switch at := k.inProvider("privateNetwork", "cidr"); {
	case k.settings.VPC != nil && (second.CIDR != "" || len(second.Subnets) == 0):
		at.Failf("in a VPC that exists, privateNetwork has subnets and no cidr")
	case k.settings.VPC != nil:
	case len(second.Subnets) > 0:
		k.inProvider("privateNetwork", "subnets").Failf("subnets that exist belong to a VPC that exists: name that under provider.ec2.vpc, or give a cidr")
	case !cidr.Addr().Is4() || cidr != cidr.Masked() || cidr.Bits() < 16 || cidr.Bits() > 28:
		at.Failf("privateNetwork needs a cidr from a /16 to a /28, such as 10.1.0.0/24")
	case cidr.Overlaps(mainRange(k.file)):
		at.Failf("%s overlaps network.cidr (%s): each needs a range of its own", cidr, mainRange(k.file))
	case !joins(mainRange(k.file), cidr):
		at.Failf("AWS does not let %s join a VPC in %s: take a range from the same private block, or from 100.64.0.0/10", cidr, mainRange(k.file))
	case clash(k.file, cidr) != "":
		at.Failf("%s overlaps %s: each needs a range of its own", cidr, clash(k.file, cidr))
	}
	k.group(k.inProvider("privateNetwork", "securityGroup"), second.SecurityGroup)
	if second.SecurityGroup != "" && len(second.Firewall) > 0 {
		k.inProvider("privateNetwork", "firewall").Failf("a group that exists is never changed: remove firewall, or securityGroup")
	}
	for _, name := range slices.Sorted(maps.Keys(second.Firewall)) {
		k.rule(k.inProvider("privateNetwork", "firewall", name), second.Firewall[name])
	}
}

// joins reports whether AWS lets a VPC have a second range.
func joins(first, second netip.Prefix) bool {
	in := func(p netip.Prefix, block string) bool { return netip.MustParsePrefix(block).Overlaps(p) }
	for _, block := range []string{"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"} {
		if in(second, block) && !in(first, block) && first.IsValid() {
			return false
		}
	}
	return !in(second, "172.31.0.0/16") && !in(second, "198.19.0.0/16") && (!in(first, "10.0.0.0/15") || !in(second, "10.0.0.0/16"))
}

func (k *checker) rule(at config.Checker, rule v1.Rule) {
	_, last, err := rule.Ports.Range()
	switch portless := rule.Protocol == v1.ICMP || rule.Protocol == v1.AnyProtocol; {
	case portless && rule.Ports != "":
		at.At("ports").Failf("ports are for tcp and udp, not for %s", rule.Protocol)
	case !portless && (err != nil || last == 0):
		at.At("ports").Failf("the rule needs ports, such as 443 or 30000-32767")
	case len(rule.From) == 0:
		at.At("from").Failf("from needs at least one source")
	}
	for i, source := range rule.From {
		prefix, _ := netip.ParsePrefix(source)
		if _, _, err := v1.ParseSource(source); err != nil {
			at.At("from", strconv.Itoa(i)).Failf("%v", err)
		} else if prefix != prefix.Masked() {
			at.At("from", strconv.Itoa(i)).Failf("%s does not start at the first address of its range; did you mean %s?", source, prefix.Masked())
		}
	}
}

// mostTags leaves room for Strake's own and Kubernetes' one among EC2's 50. Each disk takes one more.
const mostTags = 33

func (k *checker) tags(at config.Checker, tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if objection := aws.CheckTag(key, tags[key]); objection != "" {
			at.At(key).Failf("%s", objection)
		}
	}
}

// publicKey reads the line of a key pair's file.
func publicKey(file *config.Cluster, path string) ([]byte, error) {
	content, err := file.ReadLocal(path)
	if err != nil {
		return nil, fmt.Errorf("keyPairFile %w", err)
	}
	key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(content))
	if err != nil || key.Type() != ssh.KeyAlgoRSA && key.Type() != ssh.KeyAlgoED25519 {
		return nil, errors.New("keyPairFile must hold an RSA or ed25519 public key, as a .pub file does")
	}
	return ssh.MarshalAuthorizedKey(key), nil
}
