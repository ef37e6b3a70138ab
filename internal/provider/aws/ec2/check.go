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
	file     *config.Cluster
	settings *v1.EC2
	byName   map[string]*config.Node
	problems []config.Problem
	// node is the one that paths are relative to, or "".
	node string
	// claims holds the first node to use each thing that only one can.
	claims map[string]string
	// verdicts holds the outcome of checks that are too slow to repeat for each node of a pool.
	verdicts map[string]error
}

func (k *checker) fail(path []string, format string, args ...any) {
	k.problems = append(k.problems, config.Problem{Node: k.node, Path: path, Message: fmt.Sprintf(format, args...)})
}

func (k *checker) once(key string, check func() error) error {
	if _, done := k.verdicts[key]; !done {
		k.verdicts[key] = check()
	}
	return k.verdicts[key]
}

func at(path ...string) []string { return path }

func own(path ...string) []string { return append([]string{"provider", "ec2"}, path...) }

func check(file *config.Cluster) []config.Problem {
	if file.Provider.EC2 == nil {
		return nil
	}
	k := &checker{file: file, settings: file.Provider.EC2, claims: map[string]string{}, verdicts: map[string]error{}, byName: map[string]*config.Node{}}
	k.account()
	k.vpc()
	k.privateNetwork()
	if _, taken := file.LoadBalancers[apiBalancer]; taken {
		k.fail(at("loadBalancers", apiBalancer), "%s is the name of the API's own load balancer: choose another", apiBalancer)
	}
	k.tags(at("defaults", "tags"), file.Defaults.Tags)
	for i, node := range file.Nodes {
		k.byName[node.Name] = &file.Nodes[i]
	}
	for _, node := range file.Nodes {
		k.node = node.Name
		k.placement(node)
		k.bastion(node)
		k.machine(node)
		k.identity(node)
		k.disks(node)
	}
	return k.problems
}

func (k *checker) account() {
	if region := k.settings.Region; region != "" && !regionShape.MatchString(region) {
		k.fail(own("region"), "%q is not a region, such as eu-west-1", region)
	}
	if role := k.settings.Role; role != "" && !roleShape.MatchString(role) {
		k.fail(own("role"), "role must be an ARN, such as arn:aws:iam::123456789012:role/deploy")
	}
	for i, zone := range k.settings.Zones {
		k.zone(own("zones", strconv.Itoa(i)), zone)
		if slices.Index(k.settings.Zones, zone) < i {
			k.fail(own("zones", strconv.Itoa(i)), "%s is listed twice", zone)
		}
	}
	k.group(own("securityGroup"), k.settings.SecurityGroup)
}

func (k *checker) zone(path []string, zone string) {
	region := k.settings.Region
	if letter, ok := strings.CutPrefix(zone, region); regionShape.MatchString(region) && (!ok || len(letter) != 1) {
		k.fail(path, "%q is not a zone of %s, such as %[2]sa", zone, region)
	}
}

func (k *checker) group(path []string, id string) {
	switch {
	case id == "":
	case !aws.IsID(id, "sg"):
		k.fail(path, "%q is not the id of a security group, such as sg-0123456789abcdef0", id)
	case k.settings.VPC == nil:
		k.fail(path, "a security group that exists belongs to a VPC that exists: name that under provider.ec2.vpc")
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
		k.fail(at("network", "cidr"), "a VPC's range must be IPv4, from a /16 to a /25")
	case given == nil && k.file.Network.CIDR == "" && clash(k.file, cidr) != "":
		k.fail(own(), "the VPC's default range, %s, overlaps %s: set network.cidr", cidr, clash(k.file, cidr))
	case given == nil:
	case k.file.Network.CIDR != "":
		k.fail(at("network", "cidr"), "a VPC that exists has its own range: remove network.cidr, or provider.ec2.vpc")
	case (given.ID == "") == (given.Name == ""):
		k.fail(own("vpc"), "vpc needs an id or a name, and not both")
	case given.ID != "" && given.ID != "default" && !aws.IsID(given.ID, "vpc"):
		k.fail(own("vpc", "id"), "%q is not default, or the id of a VPC such as vpc-0123456789abcdef0", given.ID)
	}
}

func (k *checker) privateNetwork() {
	second := k.settings.PrivateNetwork
	if second == nil {
		return
	}
	cidr, _ := netip.ParsePrefix(second.CIDR)
	switch path := own("privateNetwork", "cidr"); {
	case k.settings.VPC != nil && (second.CIDR != "" || len(second.Subnets) == 0):
		k.fail(path, "in a VPC that exists, privateNetwork has subnets and no cidr")
	case k.settings.VPC != nil:
	case len(second.Subnets) > 0:
		k.fail(own("privateNetwork", "subnets"), "subnets that exist belong to a VPC that exists: name that under provider.ec2.vpc, or give a cidr")
	case !cidr.Addr().Is4() || cidr != cidr.Masked() || cidr.Bits() < 16 || cidr.Bits() > 28:
		k.fail(path, "privateNetwork needs a cidr from a /16 to a /28, such as 10.1.0.0/24")
	case cidr.Overlaps(mainRange(k.file)):
		k.fail(path, "%s overlaps network.cidr (%s): each needs a range of its own", cidr, mainRange(k.file))
	case !joins(mainRange(k.file), cidr):
		k.fail(path, "AWS does not let %s join a VPC in %s: take a range from the same private block, or from 100.64.0.0/10", cidr, mainRange(k.file))
	case clash(k.file, cidr) != "":
		k.fail(path, "%s overlaps %s: each needs a range of its own", cidr, clash(k.file, cidr))
	}
	k.group(own("privateNetwork", "securityGroup"), second.SecurityGroup)
	if second.SecurityGroup != "" && len(second.Firewall) > 0 {
		k.fail(own("privateNetwork", "firewall"), "a group that exists is never changed: remove firewall, or securityGroup")
	}
	for _, name := range slices.Sorted(maps.Keys(second.Firewall)) {
		k.rule(own("privateNetwork", "firewall", name), second.Firewall[name])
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

func (k *checker) rule(path []string, rule v1.Rule) {
	_, last, err := rule.Ports.Range()
	switch portless := rule.Protocol == v1.ICMP || rule.Protocol == v1.AnyProtocol; {
	case portless && rule.Ports != "":
		k.fail(append(path, "ports"), "ports are for tcp and udp, not for %s", rule.Protocol)
	case !portless && (err != nil || last == 0):
		k.fail(append(path, "ports"), "the rule needs ports, such as 443 or 30000-32767")
	case len(rule.From) == 0:
		k.fail(append(path, "from"), "from needs at least one source")
	}
	for i, source := range rule.From {
		prefix, _ := netip.ParsePrefix(source)
		if _, _, err := v1.ParseSource(source); err != nil {
			k.fail(slices.Concat(path, at("from", strconv.Itoa(i))), "%v", err)
		} else if prefix != prefix.Masked() {
			k.fail(slices.Concat(path, at("from", strconv.Itoa(i))), "%s does not start at the first address of its range; did you mean %s?", source, prefix.Masked())
		}
	}
}

// mostTags leaves room for Strake's own among EC2's 50. Each disk takes one more.
const mostTags = 34

func (k *checker) tags(path []string, tags map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if objection := aws.CheckTag(key, tags[key]); objection != "" {
			k.fail(slices.Concat(path, at(key)), "%s", objection)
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
