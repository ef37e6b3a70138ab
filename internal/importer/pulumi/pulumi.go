// Package pulumi imports Pulumi YAML programs that use @pulumi/eks, from its release 1.0.2 to 4.3.
package pulumi

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/strake-k8s/strake/internal/config/document"
	"github.com/strake-k8s/strake/internal/importer"
	"github.com/strake-k8s/strake/internal/importer/toeks"
)

// The kinds of resource that can be a part of the cluster.
const (
	clusterKind    = "eks:Cluster"
	managedKind    = "eks:ManagedNodeGroup"
	groupKind      = "eks:NodeGroup"
	groupV2Kind    = "eks:NodeGroupV2"
	firewallKind   = "eks:NodeGroupSecurityGroup"
	creatorKind    = "eks:ClusterCreationRoleProvider"
	addonKind      = "eks:Addon"
	plainAddonKind = "aws:eks:Addon"
	cniKind        = "eks:VpcCni"
	cniAddonKind   = "eks:VpcCniAddon"
	providerKind   = "pulumi:providers:aws"
	vpcKind        = "awsx:ec2:Vpc"
	plainVPCKind   = "aws:ec2:Vpc"
	subnetKind     = "aws:ec2:Subnet"
	roleKind       = "aws:iam:Role"
	profileKind    = "aws:iam:InstanceProfile"
	attachmentKind = "aws:iam:RolePolicyAttachment"
	inlineKind     = "aws:iam:RolePolicy"
)

var knownKinds = []string{
	clusterKind, managedKind, groupKind, groupV2Kind, firewallKind, creatorKind, addonKind, plainAddonKind, cniKind, cniAddonKind,
	providerKind, vpcKind, plainVPCKind, subnetKind, roleKind, profileKind, attachmentKind, inlineKind,
}

// Format returns the format.
func Format() importer.Format {
	return importer.Format{Name: "pulumi", Takes: "a Pulumi YAML program with eks:Cluster, its folder, or a stack's file", Convert: convert}
}

type resource struct {
	*importer.Field

	kind string
	// taken says that it is a part of the cluster.
	taken bool
}

type program struct {
	*toeks.Target

	roots      []*importer.Field
	references map[*document.Value]reference
	resources  []*resource
	byName     map[string]*resource

	cluster *resource
	// inputs are the cluster's.
	inputs *importer.Field
	net    network
	// roles holds the node roles that pools have: resources' names, or ARNs.
	roles map[string]bool
}

func convert(im *importer.Import, path string) error {
	project, err := load(im, path)
	if err != nil {
		return err
	}
	e := &evaluator{project: project, references: map[*document.Value]reference{}, used: map[string]bool{}, open: map[string]bool{}}
	p := &program{Target: toeks.New(im), references: e.references, byName: map[string]*resource{}, roles: map[string]bool{}}
	if p.roots, err = e.resolve(); err != nil {
		return err
	}
	if err := p.findCluster(); err != nil {
		return err
	}
	p.name(project.name)
	p.provider()
	p.network()
	p.controlPlane()
	p.access()
	p.addons()
	p.fargate()
	p.storage()
	p.groups()
	p.otherNodeRoles()
	p.ShareRoles()
	p.rest()
	return nil
}

func (p *program) findCluster() error {
	for _, root := range p.roots {
		for _, f := range root.Get("resources").Entries() {
			if f.Lookup("type").Peek() == "" {
				return f.Fail("needs a type")
			}
			r := &resource{Field: f, kind: kindOf(f.Lookup("type").Peek())}
			p.resources, p.byName[f.Key] = append(p.resources, r), r
		}
	}
	if clusters := p.all(clusterKind); len(clusters) > 0 {
		p.cluster = clusters[0]
		p.inputs = p.take(p.cluster)
		return nil
	}
	if plain := p.all("aws:eks:Cluster", "aws-native:eks:Cluster"); len(plain) > 0 {
		return plain[0].Fail("is the AWS provider's own cluster, and Strake reads only the eks:Cluster of @pulumi/eks")
	}
	if groups := p.all(managedKind, groupKind, groupV2Kind); len(groups) > 0 {
		return groups[0].Fail("joins a cluster that is not described here: give the program that has its eks:Cluster")
	}
	return p.roots[0].Fail("is no Pulumi YAML program with an eks:Cluster under resources")
}

// all returns the resources of some kinds that the program makes, in its order.
func (p *program) all(kinds ...string) []*resource {
	var found []*resource
	for _, r := range p.resources {
		if slices.Contains(kinds, r.kind) && r.Lookup("get") == nil {
			found = append(found, r)
		}
	}
	return found
}

// take makes a resource a part of the cluster, and returns its inputs.
func (p *program) take(r *resource) *importer.Field {
	if r == nil {
		return nil
	}
	if r.Skipped("properties") {
		r.Lookup("properties").Reject("cannot be worked out offline: write them out")
	}
	r.taken = true
	for _, key := range []string{"type", "name", "defaultprovider"} {
		r.Get(key).Use()
	}
	// Strake orders its own work, and has one provider.
	for _, key := range []string{"dependson", "parent", "version", "provider", "providers"} {
		reclaim(r.Get("options").Lookup(key))
	}
	r.Get("properties").Entries()
	return r.Get("properties")
}

// reclaim counts a field as mapped, with the references in it.
func reclaim(f *importer.Field) {
	f.Reclaim()
	for _, child := range f.Children() {
		reclaim(child)
	}
}

// refuse gives a field a reason in place of the one that it has for being a reference.
func refuse(f *importer.Field, format string, args ...any) {
	f.Reclaim()
	f.Skip(format, args...)
}

// target returns the resource that a field refers to, if it is of one of the kinds.
func (p *program) target(f *importer.Field, kinds ...string) *resource {
	if r := p.byName[p.references[f.Origin()].target]; r != nil && slices.Contains(kinds, r.kind) && r.Lookup("get") == nil {
		return r
	}
	return nil
}

// members takes the resources of some kinds whose key names the cluster.
func (p *program) members(key string, kinds ...string) []*resource {
	var found []*resource
	for _, r := range p.all(kinds...) {
		link := r.Lookup("properties").Lookup(key)
		if p.target(link, clusterKind) == p.cluster || link.Peek() != "" && link.Peek() == p.inputs.Lookup("name").Peek() {
			link.Reclaim()
			p.take(r)
			found = append(found, r)
		}
	}
	return found
}

func (p *program) name(project string) {
	if name := p.inputs.Get("name").Text(); name != "" {
		p.Name(name)
		return
	}
	p.Cluster.Name = cmp.Or(importer.Name(project), importer.Name(p.cluster.Key), "cluster")
	p.Comment(importer.At{"name"}, "Chosen here: Pulumi makes up the cluster's name.")
}

// setting returns a key of the configuration. Each file that has the key has the value that holds.
func (p *program) setting(key string) *importer.Field {
	var last *importer.Field
	for _, root := range p.roots {
		for _, section := range []*importer.Field{root.Get("template", "config"), root.Get("configuration"), root.Get("config")} {
			if f := section.Get(key); f != nil {
				last.Use()
				last = f
			}
		}
	}
	return last
}

// provider reads the settings of the cluster's AWS provider, which is a resource or else the configuration.
func (p *program) provider() {
	options := p.cluster.Get("options")
	explicit := p.target(options.Lookup("provider"), providerKind)
	for _, f := range options.Lookup("providers").Children() {
		explicit = cmp.Or(explicit, p.target(f, providerKind))
	}
	for _, r := range p.all(providerKind) {
		if r.Lookup("defaultprovider").Peek() == "true" {
			explicit = cmp.Or(explicit, r)
		}
	}
	own, creator := p.take(explicit), p.take(p.creator())
	pick := func(candidates ...*importer.Field) *importer.Field {
		chosen := cmp.Or(candidates...)
		for _, other := range candidates {
			if other != chosen && (other.IsMap() || other.Peek() != chosen.Peek()) {
				other.Skip("the cluster has another value for this")
			}
			if !other.IsMap() {
				other.Use()
			}
		}
		return chosen
	}
	p.Region(pick(creator.Get("region"), own.Get("region"), p.setting("aws:region")))
	p.EKS.Profile = pick(creator.Get("profile"), own.Get("profile"), p.inputs.Get("providerCredentialOpts", "profileName"), p.setting("aws:profile")).Text()
	p.Cluster.Defaults.Tags = toeks.Tags(pick(own.Get("defaultTags"), p.setting("aws:defaultTags")).Get("tags"), true)
	own.SkipRest("Strake takes credentials and endpoints from AWS's usual variables and files")
	toeks.Retire(p.inputs.Get("providerCredentialOpts"), "roleArn", "it is for the kubeconfig: use `strake kubeconfig --role`")
}

var kubeconfigOutput = regexp.MustCompile(`^\$\{(.*)\.kubeconfig(?:Json)?\}$`)

// rest accounts for all that is no part of the cluster.
func (p *program) rest() {
	for _, r := range p.resources {
		switch {
		case r.taken:
			r.Get("options").SkipRest("it steers Pulumi itself")
		case strings.HasPrefix(r.kind, "eks:"):
			r.Skip("a cluster file holds one cluster, and this is or belongs to another")
		case strings.HasPrefix(r.kind, "kubernetes:"), r.kind == "pulumi:providers:kubernetes":
			r.Skip("it is about what runs in the cluster: put its chart or manifest under addons")
		case strings.HasPrefix(r.kind, "aws:ec2:SecurityGroup"), strings.HasPrefix(r.kind, "aws:vpc:SecurityGroup"):
			r.Skip("Strake makes its own groups, which let all traffic out: put what may come in under a pool's firewall")
		default:
			r.Skip("Strake does not make this %.80s, so it stays with Pulumi", r.Lookup("type").Peek())
		}
	}
	for _, root := range p.roots {
		if text := root.Get("description").Screen().Text(); text != "" && !strings.Contains(text, "${") {
			p.Comment(nil, "%s", text)
		}
		for _, output := range root.Get("outputs").Entries() {
			if match := kubeconfigOutput.FindStringSubmatch(output.Peek()); match != nil && match[1] == p.cluster.Key {
				output.Use()
			}
		}
		root.Get("outputs").SkipRest("`strake status -o json` takes the place of outputs")
		root.Get("template").Use()
		// What is left of these has its reason already.
		for _, section := range []string{"variables", "config", "configuration"} {
			root.Get(section).Entries()
		}
		for _, key := range []string{"name", "runtime", "main"} {
			root.Get(key).Use()
		}
		toeks.Retire(root, "environment", "Strake opens no ESC environment, so it has none of the values that are set there")
		toeks.Retire(root, "components", "components are not followed")
		toeks.Retire(root, "author website license namespace backend options plugins packages pulumi stackconfigdir requiredpulumiversion "+
			"encryptionsalt encryptedkey secretsprovider", "it is Pulumi's own")
	}
}
